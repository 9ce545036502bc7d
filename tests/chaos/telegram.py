"""The Telegram emulator with faults on. It notes what the checks need in order to tell a fair repeat from a bug."""

import time
from collections import Counter
from dataclasses import dataclass

from tests.support.telegram import HANG, LOSE_ANSWER, ApiError, TelegramEmulator

FLOOD_SECONDS = 3
_FLOOD = ApiError(429, "Too Many Requests", retry_after=FLOOD_SECONDS)
_SENDING = {"429": _FLOOD, "5xx": 502, "dropped reply": LOSE_ANSWER}
FAULTS = {
    "sendMessage": _SENDING,
    "sendDocument": _SENDING,
    "editMessageText": _SENDING,
    "getUpdates": {"5xx": 500, "dropped reply": LOSE_ANSWER, "stalled poll": HANG},
}


@dataclass(frozen=True)
class Flood:
    chat: str
    at: float
    life: int


class FaultyTelegram(TelegramEmulator):
    def __init__(self, dice):
        super().__init__()
        self.rate, self.life = 0, 0
        self.faults, self.floods, self.update_ids = Counter(), [], []
        self.life_of, self.unanswered = {}, set()
        """By message id: in which of the bot's lives it was sent, and whether the bot never learned of that."""
        self._dice, self._failed_last = dice, set()

    def push(self, **update):
        self.update_ids.append(next(self._update_ids))
        super().push(update_id=self.update_ids[-1], **update)

    def _fault_for(self, method, fields):
        """No upload fails twice in a row: one that keeps failing is given up on purpose."""
        chat = fields.get("chat_id")
        spared = method == "sendDocument" and chat in self._failed_last
        if method == "sendDocument":
            self._failed_last.discard(chat)
        if spared or method not in FAULTS or self._dice.random() >= self.rate:
            return super()._fault_for(method, fields)
        name, outcome = self._dice.choice(list(FAULTS[method].items()))
        self.faults[name] += 1
        fields["fault"] = outcome
        if method == "sendDocument":
            self._failed_last.add(chat)
        if outcome is _FLOOD:
            self.floods.append(Flood(chat, time.monotonic(), self.life))
        return outcome

    def _post(self, fields, **content):
        answer = super()._post(fields, **content)
        self.life_of[answer["message_id"]] = self.life
        if fields.get("fault") == LOSE_ANSWER:
            self.unanswered.add(answer["message_id"])
        return answer
