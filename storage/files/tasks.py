"""Telling a file that is the task itself from any other attachment."""

from collections.abc import Callable
from dataclasses import dataclass

from core.errors import UserError
from core.loop.task import TaskFile
from core.text import one_line, printable
from storage.files import checklist, prd_reader, repeat
from storage.files.decoding import decode

MOST_BYTES = 5_000_000
NAME_LENGTH = 80


@dataclass(frozen=True)
class Kind:
    """Both take a file's name and text. `is_evident` must be quick: it is all that an oversized file gets."""

    is_evident: Callable[[str, str], bool]
    read: Callable[[str, str], TaskFile | None]


# The checklist comes last, because a repeat loop's prompt may be one.
KINDS = (
    Kind(prd_reader.is_evident, prd_reader.read),
    Kind(repeat.is_evident, repeat.read),
    Kind(checklist.is_evident, checklist.read),
)


def read_task_file(name: str, data: bytes) -> TaskFile | None:
    """None for any other file. One that is meant as a task but cannot be used raises UserError."""
    text = decode(data, keep_line_ends=True) or ""
    try:
        if len(data) <= MOST_BYTES:
            return next((task for kind in KINDS if (task := kind.read(name, text))), None)
        if any(kind.is_evident(name, text[:MOST_BYTES]) for kind in KINDS):
            raise UserError("it is larger than 5 MB. Split it into smaller files.")
    except UserError as error:
        raise UserError(f"Cannot use {one_line(printable(name), NAME_LENGTH)}: {error}") from None
    return None
