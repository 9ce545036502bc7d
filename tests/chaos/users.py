"""The users. They know only what Telegram and the vault's folders show them."""

from collections import Counter
from dataclasses import dataclass

from tests.chaos.agent import SECRET, STEPS, TASK, part

_REPEAT = "/ralph_loop {} --completion-promise DONE"
TRIGGERS = (
    "ralph loop {} and place an order --parallel 2",
    _REPEAT + " --agent claude",
    "ralph: {} and ask me --parallel 3",
    "/ralph {}",
    "ralph loop {} and ask me, then undo",
    _REPEAT,
    "ralph: {} and place an order",
    "ralph loop {} and share a list --parallel 3",
    "ralph loop {} and place an order",
)
ANSWERS = ("Approve", "Go on", "North", "Resume", "Retry")
SECRET_RATE = 0.25
DEBRIS = "debris.txt"
SCHEDULED_TASK = "task-0-0"
SCHEDULE_SECONDS = 3
SCHEDULE = f"/schedule every {SCHEDULE_SECONDS}s {_REPEAT.format(f'do {SCHEDULED_TASK}')}"


@dataclass(frozen=True)
class GivenSecret:
    chat: int
    message_id: int
    name: str
    value: str


@dataclass(frozen=True)
class SentFile:
    """A file that a user sent: with the trigger of `task`, or else with a hint."""

    chat: int
    name: str
    text: str
    task: str


class Users:
    def __init__(self, bot, dice):
        self._bot, self._telegram, self._dice = bot, bot.telegram, dice
        self.tasks, self.chatted, self.undone = {}, [], set()
        """`tasks` has the chat of each, with 0 for the vault."""
        self.is_eager, self.finished = True, set()
        self._read, self._started, self._in_hand = 0, Counter(), {}
        self.secrets, self.files = [], []
        self.project_chats = bot.chats[2::4]
        for chat in self.project_chats:
            self._telegram.say("/project shop", user=chat)
        for chat in bot.chats:
            self._give_secret(chat, SECRET)
        self._telegram.say("/timezone UTC", user=bot.schedule_chat)
        self._telegram.say(SCHEDULE, user=bot.schedule_chat)

    @property
    def is_served(self):
        return self.finished >= set(self.tasks)

    def act(self):
        news = self._telegram.sent[self._read :]
        self._read += len(news)
        for sent in news:
            self._answer(sent)
        self.finished |= {path.stem for path in (self._bot.vault / "Done").glob("task-*.md")}
        for chat in (0, *self._bot.chats):
            if self.is_eager and (chat not in self._in_hand or self._in_hand[chat] in self.finished):
                self._start(chat)

    def chatter(self):
        """Messages whose handling can be counted afterwards."""
        chat = self._dice.choice(self._bot.chats)
        # Guidance would rightly reopen a finished step, so only loops without steps get any.
        kind = "hint" if self._trigger_of(chat).startswith("/ralph_loop") else "/probe"
        self.chatted.append(f"{kind}{len(self.chatted)}end")
        document = self._document(chat) if kind == "hint" else None
        self._telegram.say(self.chatted[-1], user=chat, document=document)
        if self._dice.random() < SECRET_RATE:
            self._give_secret(self._dice.choice(self._bot.chats), f"KEY_{len(self.secrets)}")

    def stop_starting(self):
        self.is_eager = False
        self._telegram.say("/unschedule all", user=self._bot.schedule_chat)

    def _give_secret(self, chat, name):
        """Every other one comes as a file."""
        value = f"dummy-{self._dice.getrandbits(64):016x}"
        if len(self.secrets) % 2:
            said = self._telegram.say(f"/secret {name}", user=chat, document=("key.txt", value.encode()))
        else:
            said = self._telegram.say(f"/secret {name} {value}", user=chat)
        self.secrets.append(GivenSecret(chat, said["message_id"], name, value))

    def _document(self, chat, task=""):
        number = len(self.files)
        self.files.append(file := SentFile(chat, f"sent{number}.csv", f"row,{number}", task))
        return file.name, file.text.encode()

    def _trigger_of(self, chat):
        return TRIGGERS[self._bot.chats.index(chat) % len(TRIGGERS)]

    def _start(self, chat):
        self._started[chat] += 1
        task = self._in_hand[chat] = f"task-{chat}-{self._started[chat]}"
        self.tasks[task] = chat
        if chat:
            trigger = self._trigger_of(chat).format(f"do {task}")
            check = f"echo junk > {DEBRIS} && sleep 0.2 && test -s {part(task, STEPS)}"
            self._telegram.say(f"{trigger} --check '{check}'", user=chat, document=self._document(chat, task))
        else:
            (draft := self._bot.root / "draft").write_text(f"do {task} and place an order, and stumble\n")
            draft.rename(self._bot.vault / "Needs_Action" / f"{task}.md")

    def _answer(self, sent):
        if sent.chat == self._bot.schedule_chat:
            return
        if "Task complete" in sent.text:
            self.finished.add(TASK.search(sent.text)[0])
        elif "Ralph Loop stopped" in sent.text:
            self._telegram.say("/resume", user=sent.chat)
        elif sent.rang and (label := self._choice(sent)):
            self._telegram.press(sent, label, user=sent.chat)

    def _choice(self, sent):
        task = self._in_hand[sent.chat]
        if "undo" in self._trigger_of(sent.chat) and "Undo step" in sent.buttons and task not in self.undone:
            self.undone.add(task)
            return "Undo step"
        return next((label for label in ANSWERS if label in sent.buttons), None)
