"""Bytes to text, as people's editors save it."""

import codecs

SNIFFED = 4096
# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((codecs.BOM_UTF8,), "utf-8"),
)
_NEVER_IN_TEXT = frozenset(map(chr, (*range(7), *range(14, 26))))
_DOS_END_OF_FILE = "\x1a"


def decode(data: bytes, *, keep_line_ends: bool = False) -> str | None:
    """None for a file that is not text."""
    text = _characters(data).lstrip("\ufeff").removesuffix(_DOS_END_OF_FILE)
    if "\0" in text or not _NEVER_IN_TEXT.isdisjoint(text[:SNIFFED]):
        return None
    return text if keep_line_ends else text.replace("\r\n", "\n").replace("\r", "\n")


def _characters(data: bytes) -> str:
    if encoding := _marked(data) or _unmarked_utf16(data[:SNIFFED]):
        return data.decode(encoding, errors="replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def _marked(data: bytes) -> str | None:
    return next((encoding for marks, encoding in _MARKS if data.startswith(marks)), None)


def _unmarked_utf16(start: bytes) -> str | None:
    """In any script, its spaces and punctuation put zero bytes on one side of each pair."""
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) <= max(len(start) // 40, 3 * min(even, odd)):
        return None
    return "utf-16-be" if even > odd else "utf-16-le"
