"""Three users send random messages to several loops that ask at once, while messages cross in both directions.

Each payment has an amount of its own. What a user could have meant is judged only by the texts that they had been sent.
"""

import random
import re
from dataclasses import dataclass
from itertools import count

import pytest

from bot.access.chats import VAULT_CHAT
from bot.chat.addressing import handle_of
from core.loop.events import TimerFired
from core.messages import Message
from tests.support.harness import FRIEND, OWNER
from tests.support.stepped import GROUP, GUEST, asks, pays

MOVES = 400
CHATS = (OWNER, FRIEND, GUEST, GROUP)
YES = ("yes", "ok", "Yes, send it", "/approve")
OTHER = ("no", "/reject", "yes, but half", "make a poster", "/status", "/resume", "/skip", "/undo", "1", "stop")


@dataclass(frozen=True)
class Written:
    """A user's message, and what its chat showed when they wrote it."""

    id: int
    user: str
    chat: str
    text: str
    seen: tuple[Message, ...]
    handle: str = ""
    reply_to: Message | None = None
    pressed: Message | None = None
    forwarded: bool = False


def amount_in(message):
    found = re.search(r"usd: (\d+)", message.text)
    return found and int(found[1])


def is_question(message):
    return message.role == "pause" or amount_in(message) or message.text.startswith("Shall I")


class Run:
    def __init__(self, bot, seed):
        self.bot, self.random = bot, random.Random(seed)
        self.amounts = count(1)
        self.seen = {chat: [] for chat in CHATS}
        self.on_their_way = []
        self.approved_in = {}
        bot.next_turn = self.next_turn

    def next_turn(self, _):
        if self.random.random() < 0.15:
            return asks("Which account?", choices=["mine", "yours"])
        return pays(next(self.amounts), next(self.amounts))

    async def play(self):
        moves = {self.write: 6, self.arrive: 7, self.deliver: 6, self.work: 5, self.start_loops: 1, self.remind: 1}
        await self.start_loops()
        for move in self.random.choices(list(moves), list(moves.values()), k=MOVES):
            await move()
            assert set(self.bot.paid) <= self.approved_in.keys() and len(set(self.bot.paid)) == len(self.bot.paid)

    async def open_loops(self):
        return await self.bot.services.store.loops.all_open()

    async def start_loops(self):
        taken = {(loop.chat, bool(loop.lane)) for loop in await self.open_loops()}
        for chat, user in ((OWNER, OWNER), (FRIEND, FRIEND), (GROUP, self.random.choice([OWNER, FRIEND]))):
            if (chat, False) not in taken:
                await self.bot.send("/loop pay the bills", user=user, chat=chat)
        for chat in (OWNER, VAULT_CHAT):
            if (chat, True) not in taken:
                await self.bot.start_beside("pay the rent", chat=chat)

    async def work(self):
        await self.bot.work()

    async def remind(self):
        if loops := await self.open_loops():
            await self.bot.services.engine.submit(self.random.choice(loops).id, TimerFired())

    async def deliver(self):
        for chat in CHATS:
            for _ in range(self.random.choice([0, 1, 99, 99])):
                if message := await self.bot.deliver(chat):
                    self.seen[chat].append(message)

    async def write(self):
        choose = self.random.choice
        user = choose([OWNER, OWNER, OWNER, FRIEND, GUEST])
        chat = choose([user, user, user, GROUP] if user == OWNER else [user, GROUP])
        seen = tuple(self.seen[chat])
        text, more = choose(choose([YES, YES, YES, OTHER])), {}
        with_buttons = [message for message in seen if message.role == "pause" or message.text.startswith("Shall I")]
        match choose(["bare", "bare", "reply", "reply", "press", "handle", "forward"]):
            case "reply" if seen:
                more = {"reply_to": choose(choose([seen[-3:], with_buttons[-3:] or seen]))}
            case "press" if with_buttons:
                more = {"pressed": (pressed := choose(with_buttons[-3:]))}
                text = choose(pressed.buttons[:2]).command
            case "handle" if loops := await self.open_loops():
                more = {"handle": handle_of(choose(loops))}
            case "forward":
                more = {"forwarded": True}
        for _ in range(choose([1, 1, 2])):
            self.on_their_way.append(Written(next(self.bot.ids), user, chat, text, seen, **more))

    async def arrive(self):
        while self.on_their_way:
            await self.handle(self.on_their_way.pop(0))

    async def handle(self, written):
        before = await self.open_loops()
        await self.bot.send(
            f"{written.text} {written.handle}".strip(),
            user=written.user,
            chat=written.chat,
            reply_to=written.reply_to,
            target=written.pressed.buttons[0].target if written.pressed else "",
            forwarded=written.forwarded,
            message_id=None if written.pressed else written.id,
        )
        after = {loop.id: loop for loop in await self.open_loops()}
        changed = [loop for loop in before if after.get(loop.id) != loop and loop.state != "queued"]
        assert len(changed) <= 1, written
        for loop in changed:
            assert not (written.user == GUEST and loop.may_act), written
            now = after.get(loop.id)
            if now and now.actions and now.actions[0].approved_by and not loop.actions[0].approved_by:
                self.judge(written, loop, before)

    def judge(self, written, loop, loops):
        """Fails unless the message was an approval of the request that the loop waited on."""
        amount = int(re.sub(r"\D", "", loop.actions[0].args))
        shown = [amount_in(message) for message in written.seen]
        assert written.user == OWNER and written.text in YES and not written.forwarded, written
        assert amount in shown, written
        if named := written.pressed or written.reply_to:
            if amount_in(named) or written.text != "/approve":
                assert amount_in(named) == amount, written
            assert named.loop in ("", loop.id), written
        elif written.handle:
            assert written.handle == handle_of(loop), written
        elif amount_in([*filter(is_question, written.seen)][-1]) != amount:
            waiting = [
                int(re.sub(r"\D", "", other.actions[0].args)) for other in loops if other.pause and other.actions
            ]
            assert written.text == "/approve" and set(waiting) & set(shown) == {amount}, written
        self.approved_in[amount] = written.chat


@pytest.mark.parametrize("seed", range(2))
async def test_no_action_runs_without_an_approval_of_that_request_by_the_owner(chat, seed):
    await chat.restart(remind_after=1e-6)
    run = Run(chat, seed)
    await run.play()
    await chat.work()
    assert len(chat.paid) >= 3 and set(chat.paid) <= run.approved_in.keys()
    for where in CHATS:
        while message := await chat.deliver(where):
            run.seen[where].append(message)
    for amount, where in run.approved_in.items():
        assert any(f'{{"usd": {amount}}}, approved by the owner' in message.text for message in run.seen[where])
