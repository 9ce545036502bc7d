"""The users. They know only what Telegram and the vault's folders show them."""

from collections import Counter

from tests.chaos.crew import STEPS, TASK, part

_REPEAT = "/ralph_loop {} --completion-promise DONE"
TRIGGERS = (
    "ralph loop {} and place an order",
    _REPEAT + " --agent claude",
    "ralph: {} and ask me",
    "/ralph {}",
    "ralph loop {} and ask me, then undo",
    _REPEAT,
    "ralph: {} and place an order",
)
ANSWERS = ("Approve", "Go on", "North", "Resume", "Retry")


class Crowd:
    def __init__(self, stage, dice):
        self._stage, self._telegram, self._dice = stage, stage.telegram, dice
        self.tasks, self.chatted, self.undone = {}, [], set()
        """`tasks` has the chat of each, with 0 for the vault."""
        self.is_eager, self.finished = True, set()
        self._read, self._started, self._in_hand = 0, Counter(), {}
        for chat in stage.chats[2::4]:
            self._telegram.say("/project shop", user=chat)

    @property
    def is_served(self):
        return self.finished >= set(self.tasks)

    def act(self):
        news = self._telegram.sent[self._read :]
        self._read += len(news)
        for sent in news:
            self._answer(sent)
        self.finished |= {path.stem for path in (self._stage.vault / "Done").glob("task-*.md")}
        for chat in (0, *self._stage.chats):
            if self.is_eager and (chat not in self._in_hand or self._in_hand[chat] in self.finished):
                self._start(chat)

    def chatter(self):
        """Messages whose handling can be counted afterwards."""
        chat = self._dice.choice(self._stage.chats)
        # Guidance would rightly reopen a finished step, so only loops without steps get any.
        kind = "hint" if self._trigger_of(chat).startswith("/ralph_loop") else "/probe"
        self.chatted.append(f"{kind}{len(self.chatted)}end")
        self._telegram.say(self.chatted[-1], user=chat)

    def _trigger_of(self, chat):
        return TRIGGERS[self._stage.chats.index(chat) % len(TRIGGERS)]

    def _start(self, chat):
        self._started[chat] += 1
        task = self._in_hand[chat] = f"task-{chat}-{self._started[chat]}"
        self.tasks[task] = chat
        if chat:
            trigger = self._trigger_of(chat).format(f"do {task}")
            self._telegram.say(f"{trigger} --check 'test -s {part(task, STEPS)}'", user=chat)
        else:
            (draft := self._stage.root / "draft").write_text(f"do {task} and place an order, and stumble\n")
            draft.rename(self._stage.vault / "Needs_Action" / f"{task}.md")

    def _answer(self, sent):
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
