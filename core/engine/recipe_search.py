"""Finds the recipe under which a project's tests load and run. The run that proves a recipe is the baseline too."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import structlog

from core.checks.baseline import Baseline
from core.checks.commands import could_run, folder_of, in_folder, is_test_run, unloaded
from core.checks.compare import named
from core.checks.counting import total
from core.checks.judged_files import has_test_files
from core.checks.report import Report
from core.engine.workspace import LoopWorkspace
from core.loop.events import RecipesTried
from core.loop.state import Loop
from core.loop.task import Recipe
from core.projects.dependencies import SetupError
from core.projects.kept_installs import KeptInstall
from core.projects.packages import Package, find_packages
from core.projects.recipes import ONLY_PYTEST, TOOLCHAINS, declared_recipes, must_be_installed
from core.sandbox.access import Access, Network
from core.tasks import in_thread
from core.text import head, one_line, tail

log = structlog.get_logger()

OUTPUT_LENGTH = 1200


@dataclass(frozen=True)
class _Trial:
    """A recipe that ran to its end, and how the checks fared under it."""

    recipe: Recipe
    baseline: Baseline

    @property
    def test_runs(self) -> dict[str, Report]:
        left_out = {command: Report(127, why, cannot_start=True) for command, why in self.baseline.left_out.items()}
        reports = {**self.baseline.reports, **left_out}
        return {command: report for command, report in reports.items() if is_test_run(command, report)}

    @property
    def not_running(self) -> dict[str, Report]:
        """The test commands that cannot run, in the folders where no other can."""
        proved = [self.baseline.reports[check] for check in self.recipe.checks if check in self.baseline.reports]
        if proved and all(named(report, "passed") and not unloaded(report) for report in proved):
            return {}
        runs = self.test_runs
        running = {folder_of(command) for command, report in runs.items() if could_run(command, report)}
        return {
            command: report for command, report in runs.items() if folder_of(command) not in running or unloaded(report)
        }

    @property
    def unloaded(self) -> int:
        return sum(len(unloaded(report)) for report in self.test_runs.values())

    @property
    def passing(self) -> int:
        return tests.passed if (tests := total(self.baseline.reports)) else 0

    @property
    def passes_all(self) -> bool:
        tests = total(self.baseline.reports)
        return not (tests and (tests.failed or tests.skipped))

    @property
    def runs_in_part(self) -> bool:
        """Whether every test command passes some tests, although it cannot load them all."""
        return all(named(report, "passed") for report in self.not_running.values())

    @property
    def works(self) -> bool:
        return not self.not_running or (self.runs_in_part and self.unloaded <= self.recipe.unloaded)


@dataclass
class RecipeSearch:
    """One search. It tries the user's recipe, the agent's, the stored one, none, and what the repository declares."""

    workspace: LoopWorkspace
    loop: Loop
    agent_takes_setup_turns: bool
    network: Network
    _trials: list[_Trial] = field(default_factory=list)
    _in_place: _Trial | None = None
    _failures: dict[str, str] = field(default_factory=dict)
    """By package folder, why its install did not come about."""
    _proposal_failure: str = ""
    _agent_cannot_help: bool = False

    async def run(self) -> RecipesTried:
        project = self.loop.project
        assert project and self.workspace.installer
        if command := project.setup or project.settings.setup:
            return await self._use_the_users(Recipe(command, "user"))
        best = await self._find()
        if best is not self._in_place:
            best = await self._try(best.recipe) or await self._install(Recipe())
        if not (self.loop.start_from or self._failures):
            await self.workspace.installer.share_downloads()
        return await self._outcome(best)

    async def _use_the_users(self, recipe: Recipe) -> RecipesTried:
        assert self.workspace.installer
        self._agent_cannot_help = True
        try:
            trial = await self._install(recipe)
        except SetupError as error:
            outcome = await self._outcome(await self._install(Recipe()))
            cautions = (f"The set-up command {error.how}.", *outcome.baseline.cautions)
            baseline = replace(outcome.baseline, cautions=cautions)
            return replace(outcome, baseline=baseline, problem=str(error), needs_user=True)
        if not self.loop.start_from:
            await self.workspace.installer.share_downloads()
        return await self._outcome(trial)

    async def _find(self) -> _Trial:
        assert self.loop.project and self.workspace.installer
        proposal, stored = self.loop.setup.proposal, self.loop.project.settings.recipe
        # That none was needed is found out again at no cost, and may have changed.
        known = [proposal, stored if stored and stored != Recipe() else None]
        for recipe in filter(None, known):
            if (trial := await self._try(recipe)) and trial.works:
                return trial
        directory = self.workspace.directory
        packages = await in_thread(find_packages, directory)
        needs_install = any(must_be_installed(directory, package) for package in packages)
        borrows = await self.workspace.installer.has_borrowed_packages()
        may_need_none = not needs_install or borrows
        if may_need_none and (trial := await self._install(Recipe())).works:
            is_settled = trial.passes_all or stored == Recipe() or borrows
            return trial if is_settled else await self._improve(trial, packages)
        if declared := await self._try_declared(packages):
            return declared
        if not self._trials:
            await self._install(Recipe())
        return max(self._trials, key=lambda trial: (trial.passing, -len(trial.not_running), -trial.unloaded))

    async def _improve(self, bare: _Trial, packages: list[Package]) -> _Trial:
        """Tries the declared recipe too, since tests that skip or fail may only lack a package."""
        declared = await self._try_declared(packages)
        self._failures.clear()
        return declared if declared and declared.passing > bare.passing else bare

    async def _try_declared(self, packages: list[Package]) -> _Trial | None:
        """Tries the declared commands. A package takes its next while its install fails or its tests do not run."""
        waiting = await in_thread(self._all_declared, packages)
        while waiting:
            alone = len(waiting) == 1
            parts = {package: _part(package, commands[0], alone=alone) for package, commands in waiting.items()}
            try:
                trial = await self._install(Recipe(" && ".join(parts.values())), tuple(parts.values()))
            except SetupError as error:
                failed = next(package for package, part in parts.items() if part == error.command)
                self._note_failure(failed, error)
                waiting[failed] = [] if error.timed_out else waiting[failed][1:]
                waiting = {package: commands for package, commands in waiting.items() if commands}
                continue
            for package in waiting:
                self._failures.pop(package.folder, None)
            if trial.works:
                return trial
            folders = {folder_of(command) for command in trial.not_running}
            affected = [one for one in waiting if one.folder in folders or not one.folder or "" in folders]
            if not (behind := [one for one in affected if waiting[one][1:]]):
                break
            waiting |= {package: waiting[package][1:] for package in behind}
        return None

    def _all_declared(self, packages: list[Package]) -> dict[Package, list[str]]:
        declared = {package: commands for package in packages if (commands := self._declared(package))}
        if Package("", "python") not in declared:
            return declared
        # Beside the project's own environment, a folder of scripts with its own requirements needs none.
        idle = [one for one in declared if one.ecosystem == "python" and one.folder]
        idle = [one for one in idle if not has_test_files(self.workspace.directory / one.folder)]
        return {package: commands for package, commands in declared.items() if package not in idle}

    def _declared(self, package: Package) -> list[str]:
        path, toolchain = self.workspace.search_path, TOOLCHAINS[package.ecosystem]
        commands = declared_recipes(self.workspace.directory, package, path)
        not_started = [command for trial in self._trials for command in trial.baseline.left_out]
        if package.ecosystem == "python" and not commands:
            lacks_pytest = any("pytest" in command and folder_of(command) == package.folder for command in not_started)
            commands = [ONLY_PYTEST] if lacks_pytest else []
        if shutil.which(toolchain.program, path=path) or (package.ecosystem == "python" and not commands):
            return commands
        self._agent_cannot_help = True
        self._failures[package.folder] = (
            f"{_name(package.folder)} needs `{toolchain.program}`, which is not on ralphbot's PATH. "
            f"Install it on this machine, as with `{toolchain.cure}`."
        )
        return []

    def _note_failure(self, package: Package, error: SetupError) -> None:
        """Keeps the error of a package's first command, which is the likeliest."""
        self._agent_cannot_help |= error.timed_out
        cause = f"{_name(package.folder)} could not be installed: the command {error.how}."
        self._failures.setdefault(package.folder, f"{cause}\n$ {error.command}\n{error.output}")

    async def _try(self, recipe: Recipe) -> _Trial | None:
        is_proposal = recipe is self.loop.setup.proposal
        try:
            trial = await self._install(recipe)
        except SetupError as error:
            if is_proposal:
                self._proposal_failure = f"The agent's recipe {error.how}:\n$ {error.command}\n{error.output}"
            return None
        if is_proposal and not trial.works:
            self._proposal_failure = f"Under the agent's recipe `{recipe.command}`: {_why_not(trial.not_running)}"
        return trial

    async def _install(self, recipe: Recipe, parts: tuple[str, ...] = (), *, afresh: bool = False) -> _Trial:
        """Installs the recipe and runs the checks, unless either is kept. Raises SetupError if the recipe fails."""
        installer = self.workspace.installer
        assert installer and self.loop.project
        attempt = "trying a recipe" if recipe.command else "trying with no install"
        log.info(attempt, loop=self.loop.id, recipe=recipe.command)
        self._in_place = None
        # With no recipe stored, as after `/project setup auto`, all is done anew.
        reuse = not afresh and bool(self.loop.project.settings.recipe or recipe.source == "user")
        kept = copied = await installer.install_afresh(recipe, parts, network=self.network, reuse=reuse)
        # An earlier loop's branch holds its agent's work, which an install may run.
        may_keep = installer.is_untouched and not self.loop.start_from
        if recipe.command and may_keep and not copied and self.network and not self._was_refused_a_host:
            kept = await installer.warm_start.keep_install(recipe, await installer.installed_files())
        trial = _Trial(recipe, await self._baseline(recipe, kept, reuse=reuse))
        if kept and may_keep and not trial.runs_in_part:
            await in_thread(kept.remove)
        if copied and not trial.works:
            return await self._install(recipe, parts, afresh=True)
        self._in_place = trial
        self._trials.append(trial)
        return trial

    async def _baseline(self, recipe: Recipe, kept: KeptInstall | None, *, reuse: bool) -> Baseline:
        workspace, loop, network = self.workspace, self.loop, self.network
        installer = workspace.installer
        assert installer and loop.project
        given = [check.command for check in loop.checks if not check.goal]
        added = [check for check in (*loop.project.settings.added, *recipe.checks) if check not in loop.dropped]
        hosts = (network.listed, network.approved) if isinstance(network, Access) else network
        installed = await self._name_of_install(recipe, kept) if installer.is_untouched else ""
        inputs = (given, added, sorted({*loop.dropped}), hosts, installed)
        warm_start, borrowed = installer.warm_start, installer.dependencies.borrowed
        if installed and reuse:
            commit = await workspace.throwaway.head()
            if found := await warm_start.find_baseline(commit, inputs, borrowed):
                return found
        gate = await workspace.gate(network=network)
        async with workspace.running_checks():
            baseline = await gate.measure(given, added, loop.dropped)
        if installed and not self._was_refused_a_host:
            await warm_start.keep_baseline(baseline, inputs, borrowed)
        return baseline

    @property
    def _was_refused_a_host(self) -> bool:
        return isinstance(self.network, Access) and bool(self.network.refusals.causes)

    async def _name_of_install(self, recipe: Recipe, kept: KeptInstall | None) -> str:
        """What tells these installed packages from any others. Empty if they cannot be read."""
        assert self.workspace.installer
        if kept or not recipe.command:
            return kept.folder.name if kept else "none"
        with suppress(OSError):
            return recipe.command + await in_thread((await self.workspace.installer.installed_files()).digest)
        return ""

    async def _outcome(self, best: _Trial) -> RecipesTried:
        verdict = await (await self.workspace.gate(network=self.network)).keep(best.baseline)
        recipe = replace(best.recipe, unloaded=best.unloaded)
        failed = tuple(failure.partition("\n")[0] for failure in self._failures.values())
        if best.works and not await self._lacks_a_test_command(best):
            cautions = (*failed, *verdict.cautions) if verdict.cautions else ()
            return RecipesTried(recipe, replace(verdict, cautions=cautions))
        stuck = {command: report for command, report in best.not_running.items() if not named(report, "passed")}
        folders = {folder_of(command) for command in stuck}
        causes = [why for folder, why in self._failures.items() if folders & {folder, ""} or (folders and not folder)]
        problem = "\n\n".join(filter(None, [*(causes or [_why_not(best.not_running)]), self._proposal_failure]))
        return RecipesTried(
            recipe,
            replace(verdict, cautions=(*failed, *verdict.cautions)),
            problem,
            agent_may_help=self.agent_takes_setup_turns and not self._agent_cannot_help,
            needs_user=bool(causes) or any(report.cannot_start for report in stuck.values()),
            worth_storing=best.runs_in_part,
        )

    async def _lacks_a_test_command(self, trial: _Trial) -> bool:
        """Whether there are test files that nothing runs, and nobody has chosen the commands."""
        assert self.loop.project
        chosen = (*trial.recipe.checks, *self.loop.project.settings.added, *self.loop.dropped)
        if trial.test_runs or chosen or not trial.baseline.detected:
            return False
        return await in_thread(has_test_files, self.workspace.directory)


def _part(package: Package, command: str, *, alone: bool) -> str:
    """A package's part of a recipe: a subshell, so that its folder and environment do not reach the next part."""
    command = in_folder(package.folder, command)
    return command if alone else f"({command})"


def _name(folder: str) -> str:
    return f"The package in {folder}" if folder else "The project"


def _why_not(not_running: Mapping[str, Report]) -> str:
    for command, report in not_running.items():
        if report.cannot_start:
            return f"`{one_line(command, 200)}` cannot run: {report.trouble}."
        details = [f"{name}: {report.details[name]}" for name in unloaded(report)[:3]]
        shown = head("\n".join(details), OUTPUT_LENGTH) or tail(report.output.strip(), OUTPUT_LENGTH)
        return f"The tests do not load under `{one_line(command, 200)}`.\n{shown}"
    return "The repository has test files, but no command that runs them was found."
