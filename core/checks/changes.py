"""What the work has changed since the start, told apart into code and test files."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from core.checks import rust_tests
from core.checks.judged_files import holds_settings, is_test_code, is_test_file, settings_differ
from core.checks.outline import sources_by_title, title_of
from core.git.history import Change
from core.git.recovery import ThrowawayTree
from core.tasks import in_thread

_MAX_READ_FILES = 500
_SUBMODULE = "160000"
_FILE_OF_A_TEST = re.compile(r"(?:[^:]*/)?([^:/]+\.(?:py|rb|[cm]?[jt]sx?))::")
_SETS_UP_A_RUNNER = re.compile(r"conftest\.py$|sitecustomize|\.(?:ini|toml)$|(?:config|setup\w*)\.\w+$|rc(?:\.\w+)?$")


@dataclass
class Sources:
    """The source of each test in the changed files, by title. Several tests may share a title."""

    _by_title: defaultdict[str, list[tuple[str, str]]] = field(default_factory=lambda: defaultdict(list))

    def add(self, path: str, content: bytes) -> list[str]:
        """Takes in a file's tests, and returns their titles."""
        found = list(sources_by_title(content.decode("utf-8-sig", errors="replace")))
        for title, source in found:
            self._by_title[title].append((path.rpartition("/")[2], source))
        return [title for title, _ in found]

    def of(self, test: str) -> list[str]:
        """The sources with that test's title: in its file, where its identity names one."""
        named = _FILE_OF_A_TEST.match(test)
        namesakes = self._by_title.get(title_of(test), ())
        return sorted(source for file, source in namesakes if not named or named[1] == file)


@dataclass
class Changes:
    """The changes that take back the code, those that take back the test files, and the tests on both sides."""

    to_old_code: list[Change] = field(default_factory=list)
    to_old_tests: list[Change] = field(default_factory=list)
    tests_before: Sources = field(default_factory=Sources)
    tests_now: Sources = field(default_factory=Sources)
    in_new_code: set[str] = field(default_factory=set)
    """The titles of the tests that lie in a new file of code, and so have no place in the old code."""
    touches_runner: bool = False
    """Whether a runner's settings have changed, or a file that it loads by itself."""

    @classmethod
    async def since(cls, start: str, tree: ThrowawayTree, support: Collection[str] = ()) -> "Changes":
        """The files in `support` count as test files, whatever they are called."""
        changes = cls()
        for back in await tree.changes_to(start):
            if back.mode == _SUBMODULE:
                continue
            if is_test_file(back.path) or back.path in support:
                await changes._add_test_file(back, tree)
                changes.touches_runner |= back.path in support
            elif back.path.endswith(".rs"):
                await changes._add_rust_file(back, tree)
            elif holds_settings(back.path) and await _changes_settings(back, tree):
                changes.to_old_tests.append(back)
                changes.touches_runner = True
            else:
                changes.to_old_code.append(back)
        return changes

    @property
    def digest_of_tests(self) -> str:
        """Stays the same for as long as no test file changes. It is empty while they are as at the start."""
        listing = "\0".join(f"{change.old} {change.path}" for change in self.to_old_tests)
        return _digest(os.fsencode(listing)) if listing else ""

    def edits_file(self, name: str) -> bool:
        """Whether a test file of that name was there at the start, and has changed."""
        return any(back.leaves_a_blob and back.path.rpartition("/")[2] == name for back in self.to_old_tests)

    async def _add_test_file(self, back: Change, tree: ThrowawayTree) -> None:
        self.to_old_tests.append(back)
        self.touches_runner |= _SETS_UP_A_RUNNER.search(back.path) is not None
        if is_test_code(back.path) and len(self.to_old_tests) <= _MAX_READ_FILES:
            await in_thread(self.tests_before.add, back.path, await tree.content(back.new))
            await in_thread(self.tests_now.add, back.path, await tree.content(back.old))

    async def _add_rust_file(self, back: Change, tree: ThrowawayTree) -> None:
        now, before = await tree.content(back.old), await tree.content(back.new)
        tests_now, tests_before = [await in_thread(rust_tests.tests_in, side) for side in (now, before)]
        self.tests_before.add(back.path, tests_before)
        titles = self.tests_now.add(back.path, tests_now)
        if not before and now.strip() != tests_now.strip():
            self.in_new_code.update(titles)
        if tests_now == tests_before or not (now and before):
            self.to_old_code.append(back)
            return
        old_code, old_tests = rust_tests.with_tests_of(before, now), rust_tests.with_tests_of(now, before)
        if old_code != rust_tests.with_tests_of(now, now):
            self.to_old_code.append(replace(back, new=await tree.store(old_code)))
        # `old` names the tests alone, so that a later change of the code beside them is no change of a test file.
        self.to_old_tests.append(replace(back, old=_digest(tests_now), new=await tree.store(old_tests)))


async def _changes_settings(back: Change, tree: ThrowawayTree) -> bool:
    now, before = [(await tree.content(blob)).decode("utf-8-sig", errors="replace") for blob in (back.old, back.new)]
    return settings_differ(back.path, before, now)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
