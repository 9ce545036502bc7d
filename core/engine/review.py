"""A review: a turn whose writes are thrown away, but for the files of the checks that it names."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from core.checks.judged_files import is_test_file
from core.checks.trials import holding
from core.engine.turns import Turns
from core.files import path_inside, read_inside, remove_inside
from core.loop import events as e
from core.loop.results import ReviewResult
from core.loop.review import HiddenFile
from core.tasks import in_thread
from core.text import one_line

MAX_FILE_BYTES = 40_000


async def review(turns: Turns) -> e.Outcome:
    """Takes the turn with the reviewer's earlier files in place, so that it can run and mend them."""
    workspace, earlier = turns.workspace, turns.loop.review.files
    directory, tree = workspace.directory, workspace.throwaway
    async with tree.trying():
        with holding(directory, earlier):
            outcome = await turns.take("review", {})
            if isinstance(outcome, ReviewResult):
                own = [file.path for file in earlier if (directory / file.path).exists()]
                code = {path for path in await tree.changed_files() if not is_test_file(path)}
                outcome = await in_thread(_keep_files, outcome, directory, own, set(await tree.written()), code)
        await tree.set_aside()
    return outcome


def _keep_files(
    result: ReviewResult, directory: Path, own: Sequence[str], written: Collection[str], code: Collection[str]
) -> e.Reviewed:
    """Takes the reviewer's files out of the directory: its `own` from before, and those that it wrote and named."""
    files, unusable = [], []
    for path in dict.fromkeys([*own, *(path_inside(directory, name) or name for name in result.files)]):
        content = read_inside(directory, path, MAX_FILE_BYTES + 1)
        if content is not None and path not in own and path not in written:
            continue
        if problem := _why_unusable(content, is_code=path in code and path not in own):
            unusable.append(f"The file {one_line(path, 200)} was not kept: {problem}.")
        elif content is not None:
            files.append(HiddenFile(path, content.decode(errors="replace"), os.access(directory / path, os.X_OK)))
            remove_inside(directory, path)
    return e.Reviewed(
        result.approved,
        tuple(result.findings),
        tuple(result.checks),
        tuple(files),
        tuple(result.withdraw),
        # Without checks, the files that it names are those that it has read.
        tuple(unusable if result.checks else ()),
    )


def _why_unusable(content: bytes | None, *, is_code: bool) -> str:
    if content is None:
        return "there is no such file in the current directory"
    if is_code:
        return "it is part of the work, so put the check in a file of its own"
    if len(content) > MAX_FILE_BYTES or b"\0" in content:
        return f"it must be text of at most {MAX_FILE_BYTES:,} bytes"
    return ""
