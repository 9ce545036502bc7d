"""Bytes to text, as people's editors save it."""

import codecs
import re

SNIFFED = 4096
# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_LEGACY = ["cp1251", "koi8_r", "cp1253", "cp1255", "cp1256", "cp932", "euc_jp", "gb18030", "big5", "cp949"]
_NO_ASCII = re.compile(rb"[\x80-\xff]{4,}")
_NEVER_IN_TEXT = frozenset(map(chr, (*range(7), *range(14, 26))))
_DOS_END_OF_FILE = "\x1a"


def decode(data: bytes, *, keep_line_ends: bool = False) -> str | None:
    """None for a file that is not text."""
    text = data.decode(encoding_of(data), errors="replace").lstrip("\ufeff").removesuffix(_DOS_END_OF_FILE)
    if "\0" in text or not _NEVER_IN_TEXT.isdisjoint(text[:SNIFFED]):
        return None
    return text if keep_line_ends else text.replace("\r\n", "\n").replace("\r", "\n")


def encoding_of(data: bytes) -> str:
    """A codec that neither reads nor writes a byte order mark, so that it serves for appending too."""
    if encoding := _marked(data) or _unmarked_utf16(data[:SNIFFED]):
        return encoding
    try:
        data.decode()
    except UnicodeDecodeError:
        return _other_script(data[:SNIFFED]) or "cp1252"
    return "utf-8"


def _other_script(start: bytes) -> str | None:
    """Western text has no whole words outside ASCII, and guessing at it does more harm than good."""
    if len(words := _NO_ASCII.findall(start)) < 2 and not any(word[8:] for word in words):
        return None
    from charset_normalizer import from_bytes

    guess = from_bytes(start.rpartition(b"\n")[0] if len(start) == SNIFFED else start, cp_isolation=_LEGACY).best()
    return guess.encoding if guess else None


def _marked(data: bytes) -> str | None:
    return next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None)


def _unmarked_utf16(start: bytes) -> str | None:
    """In any script, its spaces and punctuation put zero bytes on one side of each pair."""
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) <= max(len(start) // 40, 3 * min(even, odd)):
        return None
    return "utf-16-be" if even > odd else "utf-16-le"
