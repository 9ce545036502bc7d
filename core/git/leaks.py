"""Finds the secrets that commits add, in files of any size.

Each file is streamed and compared with its earlier version by the number of times that it holds a value. A patch
would have to fit in memory, and git makes none of a file over 1 GB.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import IO

from core.files import CHUNK_BYTES
from core.git import history
from core.git.process import GitReader
from core.tasks import in_thread

Counting = Callable[[Iterable[bytes]], Counter[str]]
"""Counts each secret's values in a stream, by the secret's name."""


async def secrets_added(git: GitReader, ranges: Sequence[str], count: Counting) -> tuple[str, ...]:
    """The names of the secrets that a commit in those ranges adds, even if a later one takes them out again."""
    changes = [change for each in ranges for change in await history.changes(git, each, find_renames=True)]
    now = await _counts(git, (change.new for change in changes if change.leaves_a_blob), count)
    suspects = [change for change in changes if change.new in now]
    before = await _counts(git, (change.old for change in suspects), count)
    added = (name for change in suspects for name in now[change.new] - before.get(change.old, Counter()))
    return tuple(sorted(await in_thread(set, added)))


async def _counts(git: GitReader, blobs: Iterable[str], count: Counting) -> dict[str, Counter[str]]:
    """The secrets in each blob that holds any."""
    if not (wanted := await in_thread(set, blobs)):
        return {}
    return await git.read(["cat-file", "--batch", "--buffer"], partial(_count_in_batch, count), wanted)


def _count_in_batch(count: Counting, batch: IO[bytes]) -> dict[str, Counter[str]]:
    counts = {}
    while header := batch.readline().decode().split():
        # The earlier version of a new file is reported as missing, with no size.
        if header[-1].isdigit():
            if found := count(_chunks(batch, int(header[-1]))):
                counts[header[0]] = found
            batch.readline()
    return counts


def _chunks(stream: IO[bytes], size: int) -> Iterator[bytes]:
    while chunk := stream.read(min(size, CHUNK_BYTES)):
        size -= len(chunk)
        yield chunk
