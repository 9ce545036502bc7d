"""How far a schedule has read the inbox."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

from core.actions.mail.fields import MailId
from core.actions.mail.imap import Mailbox


@dataclass(frozen=True)
class Bookmark:
    validity: int
    uid: int
    day: date
    """Nothing unseen arrived before it. That still holds when the server numbers the mail anew."""

    @classmethod
    def resume(cls, stored: str, box: Mailbox, top: MailId) -> "Bookmark":
        """With nothing stored, what came since yesterday is new."""
        try:
            validity, uid, day = stored.split()
            last = cls(int(validity), int(uid), date.fromisoformat(day))
        except ValueError:
            last = cls(-1, 0, _yesterday())
        if last.validity == top.validity:
            return last
        return cls(top.validity, min(box.search(date_gte=last.day), default=top.uid + 1) - 1, last.day)

    def moved_to(self, uid: int, *, is_last: bool) -> "Bookmark":
        return replace(self, uid=uid, day=_yesterday() if is_last else self.day)

    def __str__(self) -> str:
        return f"{self.validity} {self.uid} {self.day}"


def _yesterday() -> date:
    """Not today, since the server's day may lag ours."""
    return date.today() - timedelta(days=1)
