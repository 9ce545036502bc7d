"""Every kind of message, filled with hostile text and judged by Telegram's own parser.

The kinds come from `Notice`, `PauseReason` and `COMMANDS`, and their contents from their annotations, so a new one is
covered as it is declared. If its text needs more of the loop than any state gives, say so in `loops_for`.
"""

import random
from dataclasses import fields, is_dataclass, replace
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin, get_type_hints

import pytest

from bot.chat.commands.table import COMMANDS
from bot.chat.notice_router import narrate
from bot.chat.texts import progress, watching
from bot.telegram import files as transport
from bot.telegram.render import keyboard, render, units
from core.loop import notices
from core.loop.jobs import Ending
from core.loop.state import Loop, Pause, PauseReason
from storage.sqlite.pulls import PullRecord
from storage.sqlite.watches import Ask, Watch
from tests.support.scripted import answers
from tests.support.telegram_parser import HOSTILE, parsed
from tests.support.telegram_rules import buttons_of

ROUNDS = 6
MARK = "☣"
"""Begins each outside text, so that one can be told among the bot's own words."""
hints = cache(get_type_hints)


def outside_text(chance, pieces=HOSTILE):
    return MARK + "".join(chance.choices(pieces, k=chance.choice([1, 3, 3, 30])))


def any_value(kind, chance):
    origin, parts = get_origin(kind), get_args(kind)
    if is_dataclass(kind):
        return kind(**{field.name: any_value(hints(kind)[field.name], chance) for field in fields(kind)})
    if origin is Literal:
        return chance.choice(parts)
    if origin in (Union, UnionType):
        return any_value(chance.choice([part for part in parts if part is not NoneType]), chance)
    if origin in (tuple, list):
        return origin(any_value(parts[0], chance) for _ in range(chance.randrange(4)))
    if origin is dict:
        return {outside_text(chance): any_value(parts[1], chance)}
    if origin is Annotated:
        return any_value(parts[0], chance)
    return kind(chance.randrange(2 if kind is bool else 5)) if kind in (bool, int, float) else outside_text(chance)


def loops_for(notice, loop):
    """The states that a loop can be in when it gives this notice."""
    match notice:
        case notices.Paused():
            pauses = [replace(loop.pause, reason=reason) for reason in get_args(PauseReason)]
            return [replace(loop, state="paused", pause=pause) for pause in pauses]
        case notices.Refused((), ()):
            return []
        case notices.Cautioned():
            return [replace(loop, cautions=(*loop.cautions, loop.title))]
        case notices.Ended():
            return [replace(loop, state=ending, pause=None) for ending in get_args(Ending)]
    return [loop]


def any_loop(chance):
    loop = any_value(Loop, chance)
    children = tuple(replace(child, own_step=n) for n, child in enumerate(loop.children[: len(loop.steps)], 1))
    asking = children[0].id if children and chance.random() < 0.5 else ""
    return replace(loop, id="0123456789ab", own_step=0, children=children, asking=asking)


def shown(message):
    """The text on the phone, once it is clear that Telegram takes every part and that it is the message's."""
    parts = render(message)
    texts = [parsed(part)["text"] for part in parts]
    assert texts and all(0 < units(text) <= 4096 for text in texts)
    if any(span.style == "link" for span in message.spans):  # A link shows less than its whole address.
        as_code = [replace(span, style="code") if span.style == "link" else span for span in message.spans]
        return shown(replace(message, spans=tuple(as_code)))
    assert "".join(texts).strip() == message.text.strip()
    assert not [span for span in message.spans if span.style == "own" and MARK in span.text]
    if message.buttons:
        assert buttons_of(keyboard(message.buttons).model_dump())
    return "".join(texts)


@pytest.mark.parametrize("kind", get_args(notices.Notice), ids=lambda kind: kind.__name__)
def test_every_notice(kind):
    chance = random.Random(kind.__name__)
    for _ in range(ROUNDS):
        notice = any_value(kind, chance)
        for loop in loops_for(notice, any_loop(chance)):
            shown(narrate(loop, notice))


@pytest.mark.parametrize("reason", ["failures", "question", "command", "idle", "blocked", "review"])
def test_a_pause_shows_the_exact_words(reason):
    chance = random.Random(reason)
    # A question is Markdown, in which marks, addresses and the spaces around a line's end mean something.
    pieces = [piece for piece in HOSTILE if reason != "question" or (piece.strip("\n *_`") and "//" not in piece)]
    for _ in range(ROUNDS):
        pause = Pause(reason, outside_text(chance, pieces))
        assert pause.detail in shown(narrate(replace(any_loop(chance), pause=pause), notices.Paused()))


def test_every_view_of_a_loop_and_what_the_transport_says():
    chance = random.Random(3)
    for _ in range(ROUNDS):
        loop, text = any_loop(chance), outside_text(chance)
        for state in [loop, replace(loop, state="running"), *loops_for(notices.Paused(), loop)]:
            shown(progress.status(state, [loop], [loop]))
            shown(progress.card(state, text))
        for message in (progress.plan(loop), transport.not_sent(text, text), transport.not_received(text, text)):
            shown(message)


@pytest.mark.parametrize("news", get_args(watching.News))
def test_all_that_a_watch_says(news):
    chance = random.Random(news)
    for ask in get_args(Ask):
        watch, loop = replace(any_value(Watch, chance), asking=ask), any_loop(chance)
        record = replace(any_value(PullRecord, chance), loop=loop.id)
        shown(watching.news(news, [outside_text(chance)], watch, record, loop))
        shown(watching.pushed(loop))


async def test_the_reply_to_every_command(bot, agent):
    chance = random.Random(4)
    # No command is handed an address that it might go to.
    pieces = [piece for piece in HOSTILE if not any(sign in piece for sign in (":", "@", ".рф"))]

    def text():
        return outside_text(chance, pieces)

    agent.plan = answers(title=text(), steps=[text(), text()])
    agent.work = answers(status="ask", summary=text(), choices=[text()])
    await bot.say(text(), files={f"{MARK}<b> & main.py": "words"})
    for _ in range(2):
        await bot.say(f"ralph loop {text()}")
    for command in COMMANDS:
        for argument in (text(), ""):
            await bot.say(f"/{command.name} {argument}")
    assert len(bot.heard) >= 2 * len(COMMANDS)
    for message in bot.heard:
        shown(message)
