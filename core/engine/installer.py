"""Runs a project's recipe in a loop's checkout, and keeps what it makes out of the commits."""

import asyncio
import hashlib
import json
import os
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from core.files import read_inside, remove_inside, remove_tree, write_inside
from core.git.repository import Repository
from core.git.rules import literal_pattern
from core.git.throwaway import ThrowawayTree
from core.loop.task import Project, Recipe
from core.projects.dependencies import Dependencies, SetupError
from core.projects.download_cache import DownloadCache
from core.projects.ignored_files import IgnoredFiles
from core.sandbox.shell import Shell

UNFINISHED = "Keep unfinished work"

_RECORD, _MAX_RECORD_BYTES = "installed.json", 50_000_000
_MANIFEST = re.compile(
    r"[\t/](?:package\.json|package-lock\.json|pnpm-lock\.yaml|yarn\.lock|bun\.lockb?|Gemfile|Gemfile\.lock|go\.mod"
    r"|Cargo\.toml|Cargo\.lock|pyproject\.toml|setup\.py|setup\.cfg|uv\.lock|poetry\.lock|Pipfile|.*requirements.*\.txt)$"
)
# An editable install follows the Python code, but not what it had to compile.
_COMPILED = re.compile(r"\.(?:c|cc|cpp|h|hpp|pyx|pxd|rs)$")


@dataclass(frozen=True)
class _Record:
    """What is known of the installs in one checkout. It is kept with the history, where no agent can write."""

    untracked_at_first: Sequence[str] | None = None
    """The files that were there before any install, such as an attachment that git ignores."""
    made: Sequence[str] = ()
    """What the recipe made and the project does not ignore."""
    inputs: str = ""


class Installer:
    def __init__(
        self,
        project: Project,
        recipe: Recipe | None,
        *,
        repository: Repository,
        ignored_files: IgnoredFiles,
        scratch: Path,
        cache: DownloadCache,
        shell: Callable[[], Shell],
        apply_exclusions: Callable[[], Awaitable[None]],
    ) -> None:
        """`apply_exclusions` is called when `exclude` has changed."""
        self._project, self._repository, self._ignored_files = project, repository, ignored_files
        self._scratch, self._cache = scratch, cache
        self._shell, self._apply_exclusions = shell, apply_exclusions
        self._tree = ThrowawayTree(repository)
        self._has_failed: bool
        self.dependencies: Dependencies
        self._use(recipe or Recipe(project.setup or project.settings.setup, "user"))

    @property
    def exclude(self) -> list[str]:
        return [*self.dependencies.exclude, *(f"/{literal_pattern(name)}" for name in self._record().made)]

    @property
    def has_borrowed_packages(self) -> bool:
        """Whether the user's own checkout has packages installed, which serve where there is no recipe."""
        return Dependencies(replace(self._project, setup=""), self._repository.directory, self._scratch).borrows

    async def ensure(self) -> None:
        """Installs what a new or restored checkout lacks."""
        if self.dependencies.set_up_is_due and not self._has_failed:
            await self._fill_home()
            try:
                await self._install()
            except SetupError:
                # If the work broke a recipe that was proved, the gate says so to the agent, who can mend it.
                if self._recipe.source == "user":
                    raise
                self._has_failed = True
        await self.dependencies.bring_installed()

    async def refresh(self) -> None:
        """After a checkpoint, installs again if the work changed what the recipe reads. The user's own runs once."""
        is_repeatable = self._recipe.command and self._recipe.source != "user" and self._shell().network
        if is_repeatable and await self._inputs() != self._record().inputs:
            await self._install()

    async def install_afresh(self, recipe: Recipe, parts: Sequence[str] = ()) -> None:
        """On a clean checkout, with nothing left of an earlier recipe or of a setup turn.

        A recipe that is made of `parts` runs part by part, so that a failure names the one that failed.
        """
        await self._clean()
        self._use(recipe)
        self._save(replace(self._record(), made=()))
        await self._apply_exclusions()
        await self._fill_home()
        if recipe.command:
            await self._install(parts)
        await self.dependencies.bring_installed()

    async def share_downloads(self) -> None:
        await asyncio.to_thread(self._cache.renew_from, self._scratch / "home", await self._inputs())

    def _use(self, recipe: Recipe) -> None:
        self._recipe, self._has_failed = recipe, False
        project = replace(self._project, setup=recipe.command)
        self.dependencies = Dependencies(project, self._repository.directory, self._scratch)

    async def _install(self, parts: Sequence[str] = ()) -> None:
        await self._repository.checkpoint(UNFINISHED)
        async with self._tree.opened(), self._ignored_files.making_by_products():
            await self.dependencies.set_up(self._shell(), parts)
            record, new = self._record(), await self._untracked("--exclude-standard", "--no-empty-directory")
            self._save(replace(record, made=sorted({*record.made, *new}), inputs=await self._inputs()))
            await self._apply_exclusions()

    async def _clean(self) -> None:
        await self._tree.recover()
        record, untracked = self._record(), await self._untracked()
        if record.untracked_at_first is None:
            self._save(replace(record, untracked_at_first=untracked))
        else:
            for name in set(untracked).difference(record.untracked_at_first):
                await asyncio.to_thread(remove_inside, self._repository.directory, name.removesuffix("/"))
        await asyncio.to_thread(remove_tree, self._scratch)

    async def _fill_home(self) -> None:
        if not os.path.lexists(home := self._scratch / "home"):
            await asyncio.to_thread(self._cache.copy_to, home)

    async def _untracked(self, *options: str) -> list[str]:
        listed = await self._repository.git("ls-files", "-z", "--others", "--directory", *options)
        return [name for name in listed.split("\0") if name]

    async def _inputs(self) -> str:
        """A hash of the recipe and the committed files that it reads. An agent's recipe may read any."""
        entries = (await self._repository.git("ls-files", "-z", "--stage")).split("\0")
        compiles = "pip install" in self._recipe.command
        if self._recipe.source != "agent":
            entries = [entry for entry in entries if _MANIFEST.search(entry) or (compiles and _COMPILED.search(entry))]
        return hashlib.sha256("\0".join([self._recipe.command, *entries]).encode(errors="replace")).hexdigest()

    def _record(self) -> _Record:
        with suppress(ValueError, TypeError):
            return _Record(**json.loads(read_inside(self._repository.git_dir, _RECORD, _MAX_RECORD_BYTES) or b""))
        return _Record()

    def _save(self, record: _Record) -> None:
        write_inside(self._repository.git_dir, _RECORD, json.dumps(vars(record)).encode())
