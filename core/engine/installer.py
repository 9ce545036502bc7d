"""Runs a project's recipe in a loop's checkout, and keeps what it makes out of the commits."""

import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from core.engine.warm_start import WarmStart
from core.files import read_inside, remove_inside, remove_tree, write_inside
from core.git.commits import DRAFT
from core.git.recovery import ThrowawayTree
from core.git.repository import Repository
from core.loop.task import Project, Recipe
from core.projects.dependencies import Dependencies, SetupError, holds_packages
from core.projects.ignored_files import IgnoredFiles
from core.projects.install_inputs import inputs_of
from core.projects.installed_files import InstalledFiles
from core.projects.kept_installs import KeptInstall
from core.sandbox.access import Network
from core.sandbox.shell import Shell
from core.tasks import cleaning_up, in_thread

UNFINISHED = "Keep unfinished work"

_RECORD = "installed.json"
_MAX_RECORD_BYTES = 50_000_000
# Git tries each name on each untracked file, so beyond this many their folders stand for them.
_MAX_GENERATED_FILES = 1000


@dataclass(frozen=True)
class _Record:
    """What is known of the installs in one checkout. It is kept with the history, where no agent can write."""

    supplied: Sequence[str] = ()
    """The untracked files that a person put there, such as an attachment that git ignores."""
    left_by_search: Mapping[str, int] | None = field(default_factory=dict)
    """The untracked files as the search for a recipe left them, each with its time. None while it is under way."""
    generated: Sequence[str] = ()
    """What the recipe made and the project does not ignore."""
    inputs: str = ""
    """The hash of what the recipe read when it last ran to its end."""


class Installer:
    """Runs a recipe in a checkout, and again when the checkout is restored or the work changes a manifest."""

    def __init__(
        self,
        project: Project,
        recipe: Recipe | None,
        *,
        repository: Repository,
        ignored_files: IgnoredFiles,
        scratch: Path,
        warm_start: WarmStart,
        shell: Callable[[Network], Shell],
        apply_exclusions: Callable[[], Awaitable[None]],
    ) -> None:
        """`shell` makes one with that network. `apply_exclusions` is called when `generated` has changed."""
        self._project, self._repository, self._ignored_files = project, repository, ignored_files
        self._scratch, self._cache = scratch, warm_start.caches.downloads
        self.warm_start = warm_start
        self.is_untouched = False
        """Whether the search under way is the first thing to run in the checkout, which holds only committed files."""
        self._shell, self._apply_exclusions = shell, apply_exclusions
        self._tree = ThrowawayTree(repository)
        self._has_failed: bool
        self.dependencies: Dependencies
        self._use(recipe or Recipe(project.setup or project.settings.setup, "user"))

    @property
    def generated(self) -> Sequence[str]:
        return self._record().generated

    async def has_borrowed_packages(self) -> bool:
        """Whether the user's own checkout has packages installed, which serve where there is no recipe."""
        bare = Dependencies(replace(self._project, setup=""), self._repository.directory, self._scratch)
        return await in_thread(lambda: bare.borrows)

    async def ensure(self, *, network: Network) -> None:
        """Installs what a new or restored checkout lacks, from a kept install if one fits. It never keeps one."""
        if self.dependencies.set_up_is_due and not self._has_failed:
            try:
                await self._install(network, reuse=True)
            except SetupError:
                # If the work broke a recipe that was proved, the gate says so to the agent, who can mend it.
                if self._recipe.source == "user":
                    raise
                self._has_failed = True
        await self.dependencies.bring_installed()

    async def refresh(self, *, network: Network, is_merged: bool = False) -> None:
        """Installs again if the last checkpoint changed what the recipe reads.

        The user's own recipe runs again only for work that `is_merged` from elsewhere, where its agent installed.
        """
        is_repeatable = self._recipe.command and (is_merged or self._recipe.source != "user")
        if not (is_repeatable and self._shell(network).network) or await self._inputs() == self._record().inputs:
            return
        try:
            await self._install(network)
        except SetupError as error:
            if error.timed_out or self._recipe.source != "agent":
                raise
            # It was proved on a clean checkout only, and may trip over what it made there.
            await self._remove_products()
            await self._install(network)

    @asynccontextmanager
    async def searching(self) -> AsyncIterator[None]:
        """Surrounds a search for a recipe or a setup turn, to tell their files from those that a person adds."""
        record, is_first = self._record(), not (self._repository.git_dir / _RECORD).exists()
        if record.left_by_search is not None:
            now = await self._untracked_times()
            new = [name for name, time in now.items() if record.left_by_search.get(name) != time]
            self._save(replace(record, supplied=sorted({*record.supplied, *new}), left_by_search=None))
        self.is_untouched = is_first and not self._record().supplied
        async with cleaning_up(self._note_search_ended):
            yield

    async def _note_search_ended(self) -> None:
        self.is_untouched = False
        self._save(replace(self._record(), left_by_search=await self._untracked_times()))

    async def install_afresh(
        self, recipe: Recipe, parts: Sequence[str] = (), *, network: Network, reuse: bool = False
    ) -> KeptInstall | None:
        """Runs a recipe on a clean checkout, with nothing left of an earlier recipe or of a setup turn.

        A recipe that is made of `parts` runs part by part, so that a failure names the one that failed.
        With `reuse`, a kept install may take the place of the run, and is then returned.
        """
        await self._remove(await self._untracked("--directory"))
        await in_thread(remove_tree, self._scratch)
        self._use(recipe)
        self._save(replace(self._record(), generated=()))
        await self._apply_exclusions()
        if recipe.command:
            return await self._install(network, parts, reuse=reuse)
        await self._fill_home()
        await self.dependencies.bring_installed()
        return None

    async def installed_files(self) -> InstalledFiles:
        products = [name.removesuffix("/") for name in await self._untracked("--directory")]
        return InstalledFiles(self._repository.directory, self._scratch, products)

    async def share_downloads(self) -> None:
        await in_thread(self._cache.renew_from, self._scratch / "home", await self._inputs())

    def _use(self, recipe: Recipe) -> None:
        self._recipe, self._has_failed = recipe, False
        project = replace(self._project, setup=recipe.command)
        self.dependencies = Dependencies(project, self._repository.directory, self._scratch)

    async def _install(self, network: Network, parts: Sequence[str] = (), *, reuse: bool = False) -> KeptInstall | None:
        await self._repository.checkpoint(UNFINISHED, purpose=DRAFT)
        # A failed install may leave the packages of no commit, so even a revert has to install again.
        record = replace(self._record(), inputs="")
        self._save(record)
        async with self._tree.opened(), self._ignored_files.making_by_products() as work:
            # A file that a person supplied, such as an .npmrc, may change what is installed.
            kept = await self.warm_start.restore_install(self._recipe) if reuse and not record.supplied else None
            if not kept:
                await self._fill_home()
                await self.dependencies.run_set_up(self._shell(network), parts)
            generated = sorted({*record.generated, *await self._newly_generated(work)})
            self._save(replace(record, generated=generated, inputs=await self._inputs()))
            await self._apply_exclusions()
        # Only now, since an interruption above drops what the recipe made.
        self.dependencies.mark_set_up()
        return kept

    async def _newly_generated(self, work: Iterable[str]) -> set[str]:
        names = await self._untracked("--exclude-standard")
        if len(names) > _MAX_GENERATED_FILES:
            names = await self._untracked("--exclude-standard", "--directory", "--no-empty-directory")
        return set(names).difference(work)

    async def _remove_products(self) -> None:
        """Removes what the search left, apart from installed packages and whatever holds work."""
        directory, work = self._repository.directory, await self._ignored_files.names()
        products = set(await self._untracked("--directory")).intersection(self._record().left_by_search or ())
        holding_work = await in_thread(set, (place for file in work for place in (Path(file), *Path(file).parents)))
        spare = (name for name in products if Path(name) not in holding_work and not holds_packages(directory / name))
        await self._remove(await in_thread(list, spare))

    async def _remove(self, untracked: Iterable[str]) -> None:
        for name in set(untracked).difference(self._record().supplied):
            await in_thread(remove_inside, self._repository.directory, name.removesuffix("/"))

    async def _fill_home(self) -> None:
        if not os.path.lexists(home := self._scratch / "home"):
            await in_thread(self._cache.copy_to, home)

    async def _untracked(self, *options: str) -> list[str]:
        listed = await self._repository.git("ls-files", "-z", "--others", *options)
        return [name for name in listed.split("\0") if name]

    async def _untracked_times(self) -> dict[str, int]:
        names = await self._untracked("--directory")
        return await in_thread(lambda: {name: self._ignored_files.stamp(name) for name in names})

    async def _inputs(self) -> str:
        index = await self._repository.git("ls-files", "-z", "--stage")
        return await in_thread(inputs_of, self._recipe, self._repository.directory, index.split("\0"))

    def _record(self) -> _Record:
        with suppress(ValueError, TypeError):
            return _Record(**json.loads(read_inside(self._repository.git_dir, _RECORD, _MAX_RECORD_BYTES) or b""))
        return _Record()

    def _save(self, record: _Record) -> None:
        write_inside(self._repository.git_dir, _RECORD, json.dumps(vars(record)).encode())
