"""Bytes to text, as people's editors save it."""

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

SNIFFED = 4096
# Without this list, charset-normalizer takes French for Windows-1250.
_ENCODINGS = [
    *("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"),
    *("cp1251", "koi8_r", "cp1253", "cp1255", "cp1256", "cp932", "euc_jp", "gb18030", "big5", "cp949"),
]
_NEVER_IN_TEXT = frozenset(map(chr, (*range(7), *range(14, 26))))
_DOS_END_OF_FILE = "\x1a"


def decode(data: bytes, *, keep_line_ends: bool = False, allow_controls: bool = False) -> str | None:
    """The text of a file, or None if the file is binary. `allow_controls` is for logs and other programs' output."""
    reading = _best_reading(data)
    if reading is None or not (allow_controls or _NEVER_IN_TEXT.isdisjoint(str(reading)[:SNIFFED])):
        return None
    text = str(reading).lstrip("\ufeff").removesuffix(_DOS_END_OF_FILE)
    return text if keep_line_ends else text.replace("\r\n", "\n").replace("\r", "\n")


def encoding_of(data: bytes) -> str:
    """The codec for appending to a text file: its own, in the form that writes no byte order mark."""
    encoding = reading.encoding if (reading := _best_reading(data)) else "utf_8"
    if encoding in ("utf_16", "utf_32"):
        return f"{encoding}_le" if data.startswith(b"\xff") else f"{encoding}_be"
    return encoding


def _best_reading(data: bytes) -> "CharsetMatch | None":
    from charset_normalizer import from_bytes

    # With no threshold, a text that is mostly symbols keeps its reading as UTF-8.
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    return min((one for one in readings if "\0" not in str(one)), key=_rank, default=None)


def _rank(reading: "CharsetMatch") -> tuple[bool, float, bool]:
    """Sort key: UTF-8 first, then Windows-1252 among the readings that are about as likely.

    The library's own order takes UTF-8 with a few accents or symbols, and "It's" with a curly quote, for Japanese.
    """
    encodings = reading.could_be_from_charset
    return "utf_8" not in encodings, round(reading.chaos, 1), "cp1252" not in encodings
