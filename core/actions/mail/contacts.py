"""Who may be written to without asking. Mail that comes in never adds to them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from core.errors import UserError

_HEADING = "# Mail to these addresses is sent without asking. One a line.\n"


@dataclass(frozen=True)
class Contacts:
    listed: tuple[str, ...]
    file: Path

    def strangers_among(self, addresses: Iterable[str]) -> list[str]:
        written = re.split(r"[\s,;<>]+", re.sub(r"(?m)(^|\s)#.*", "", self._text()))
        known = {address.lower() for address in (*self.listed, *written)}
        return [address for address in dict.fromkeys(map(str.lower, addresses)) if address not in known]

    def add(self, addresses: Iterable[str]) -> None:
        if not (strangers := self.strangers_among(addresses)):
            return
        lines = [*(self._text() or _HEADING).splitlines(), *strangers]
        draft = self.file.with_suffix(".draft")
        try:
            draft.write_text("\n".join(lines) + "\n", encoding="utf-8")
            draft.replace(self.file)
        except OSError as error:
            raise UserError(f"Cannot write {self.file} ({error.strerror}): mend that, and ask again.") from None

    def _text(self) -> str:
        try:
            raw = self.file.read_bytes()
        except FileNotFoundError:
            return ""
        except OSError as error:
            raise UserError(f"Cannot read {self.file} ({error.strerror}): mend that, and ask again.") from None
        return raw.decode("utf-16" if raw.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig", errors="replace")
