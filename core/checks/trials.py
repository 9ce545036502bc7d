"""Runs checks on a directory that is changed for just that run."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from core.checks.planted import PlantedTests, may_hold_tests
from core.checks.report import Report
from core.checks.run import run_check
from core.files import read_inside, remove_inside, write_inside
from core.git.history import Change
from core.git.recovery import ThrowawayTree
from core.loop.review import HiddenFile
from core.sandbox.shell import Shell
from core.tasks import in_thread


@dataclass(frozen=True)
class Trials:
    """Runs commands with other code, other test files or planted tests, and then puts the directory back."""

    shell: Shell
    tree: ThrowawayTree
    timeout: float

    async def run(
        self,
        commands: Iterable[str],
        changes: Sequence[Change] = (),
        *,
        files: Sequence[HiddenFile] = (),
        planted: PlantedTests | None = None,
    ) -> dict[str, Report]:
        """Each command's report. If there is no file to plant a test in and nothing else differs, none is run."""
        directory = self.shell.directory
        async with self.tree.trying(changes):
            with holding(directory, files):
                if planted:
                    paths = [file.path for file in files] or filter(may_hold_tests, await self.tree.tracked())
                    await in_thread(planted.plant, directory, paths)
                    if not (planted.files or changes):
                        return {}
                return {one: await run_check(self.shell, one, timeout=self.timeout) for one in dict.fromkeys(commands)}


@contextmanager
def holding(directory: Path, files: Sequence[HiddenFile]) -> Iterator[None]:
    """Puts files in a directory for the block, and takes the new ones out before git can store them."""
    with ExitStack() as stack:
        for file in files:
            if read_inside(directory, file.path, 0) is None:
                stack.callback(remove_inside, directory, file.path)
            write_inside(directory, file.path, file.text.encode(), executable=file.executable)
        yield
