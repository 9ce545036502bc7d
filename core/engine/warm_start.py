"""Spares a loop the install and the baseline that an earlier loop on its project has already run.

Each is kept under a hash of what went into it, so a change leads to another key and nothing has to be invalidated.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import structlog

from core import checks
from core.checks.baseline import Baseline
from core.checks.kept_baselines import KeptBaselines
from core.files import read_inside, remove_tree
from core.git.repository import Repository
from core.loop.task import Recipe
from core.projects import fingerprints
from core.projects.download_cache import DownloadCache
from core.projects.install_inputs import inputs_of, is_built_from_sources
from core.projects.installed_files import InstalledFiles
from core.projects.kept_installs import KeptInstall, KeptInstalls
from core.sandbox.sandbox import Sandbox
from core.secrets import Secrets
from core.tasks import in_thread

log = structlog.get_logger()

# Beside the commit, these decide a checkout's files: the line-end rules, and the submodules that the user has fetched.
_CHECKOUT_RULES = ("info/attributes", "info/global-attributes", "info/project-config", "objects/info/alternates")


@dataclass(frozen=True)
class ProjectCaches:
    """What a project's loops leave for later ones. Retention clears each of the three folders by its own age."""

    folder: Path

    @property
    def downloads(self) -> DownloadCache:
        return DownloadCache(self.folder)

    @property
    def installs(self) -> KeptInstalls:
        return KeptInstalls(self.folder.with_suffix(".installs"))

    @property
    def baselines(self) -> KeptBaselines:
        return KeptBaselines(self.folder.with_suffix(".baselines"))

    def remove(self) -> None:
        for folder in (self.folder, *self.folder.parent.glob(f"{self.folder.name}.*")):
            remove_tree(folder)


@dataclass(frozen=True)
class WarmStart:
    """One loop's use of its project's kept installs and baselines."""

    caches: ProjectCaches
    repository: Repository
    scratch: Path
    sandbox: Sandbox
    secrets: Secrets
    chat: str
    check_seconds: float

    async def restore_install(self, recipe: Recipe) -> KeptInstall | None:
        """Copies the recipe's kept install into a checkout that has none. The user's own recipe always runs."""
        if recipe.source == "user":
            return None
        keys = await in_thread(self._install_keys, recipe, await self._index())
        if not (kept := await in_thread(self.caches.installs.find, keys)):
            return None
        self.scratch.mkdir(parents=True, exist_ok=True)
        if not await in_thread(kept.copy_to, InstalledFiles(self.repository.directory, self.scratch)):
            log.info("the kept install cannot be copied", folder=str(kept.folder))
            return None
        log.info("copied the kept install", folder=str(kept.folder))
        return kept

    async def keep_install(self, recipe: Recipe, files: InstalledFiles) -> KeptInstall | None:
        """Keeps what the recipe has just made. Call it only where no agent has had a part in that."""
        if recipe.source == "user" or await self.repository.changed_in_submodules():
            return None
        return await in_thread(self._keep_install, recipe, files, await self._index())

    def _keep_install(self, recipe: Recipe, files: InstalledFiles, index: Sequence[str]) -> KeptInstall | None:
        if recipe.source == "agent" and _has_environment_in_home(files):
            return None
        by_manifests, by_all_files = self._install_keys(recipe, index)
        is_built = is_built_from_sources(files.directory, files.products, index)
        return self.caches.installs.keep(by_all_files if is_built else by_manifests, files)

    def _install_keys(self, recipe: Recipe, index: Sequence[str]) -> tuple[str, str]:
        """The key of an install of packages alone, and that of one which built something from the sources."""
        key = fingerprints.digest(inputs_of(recipe, self.repository.directory, index), self._surroundings())
        return key, fingerprints.digest(key, index)

    async def find_baseline(self, commit: str, given: object, borrowed: Sequence[Path]) -> Baseline | None:
        """`given` stands for the checks, their network and the install. `borrowed` holds the user's own packages."""
        if not self.caches.baselines.has_any(commit):
            return None
        if found := await in_thread(self.caches.baselines.find, commit, await self._baseline_key(given, borrowed)):
            log.info("took the kept baseline", commit=commit)
        return found

    async def keep_baseline(self, baseline: Baseline, given: object, borrowed: Sequence[Path]) -> None:
        # A test or a finding that is named after this loop's folders would look new in another's.
        if baseline.reports and os.fsencode(self.scratch.name) not in await in_thread(baseline.encoded):
            key = await self._baseline_key(given, borrowed)
            await in_thread(self.caches.baselines.keep, await in_thread(self._masked, baseline), key)

    async def _baseline_key(self, given: object, borrowed: Sequence[Path]) -> str:
        tags = await self.repository.git("for-each-ref", "refs/tags")
        # Another version of ralphbot may detect other checks, or name their tests differently.
        code = await in_thread(fingerprints.of_folders, [Path(checks.__file__).parent, *borrowed])
        return fingerprints.digest(given, tags, code, self.check_seconds, await in_thread(self._surroundings))

    def _masked(self, baseline: Baseline) -> Baseline:
        """The baseline without the secrets that its checks printed."""
        masked, reports = partial(self.secrets.masked, self.chat), {}
        for command, report in baseline.reports.items():
            details = {name: masked(text) for name, text in report.details.items()}
            reports[command] = replace(report, output=masked(report.output), details=details)
        return replace(baseline, reports=reports)

    def _surroundings(self) -> str:
        """A hash of what any command in the checkout depends on, other than the commit."""
        git_dir = self.repository.git_dir
        rules = [(read_inside(git_dir, name, -1) or b"").replace(bytes(git_dir), b"") for name in _CHECKOUT_RULES]
        machine = fingerprints.of_machine(os.environ.get("PATH", os.defpath))
        secrets = sorted(self.secrets.of(self.chat).items())
        return fingerprints.digest(self.scratch.parent.resolve(), rules, machine, self.sandbox.settings, secrets)

    async def _index(self) -> list[str]:
        return (await self.repository.git("ls-files", "-z", "--stage")).split("\0")


def _has_environment_in_home(files: InstalledFiles) -> bool:
    """Poetry, Pipenv and Hatch find such an environment by a hash of the checkout's path, so no other would."""
    return any("pyvenv.cfg" in names for _, _, names in os.walk(files.scratch))
