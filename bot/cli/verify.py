"""`ralphbot verify`: the gate alone, on a repository's working tree."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from uuid import uuid4

from bot.app import open_sandbox
from bot.settings import Settings
from core.checks.baseline import FILE_NAME, Baseline
from core.checks.commands import runs_tests
from core.checks.gate import Gate
from core.engine.workspace import folder_name
from core.errors import UserError
from core.files import read_inside, remove_tree
from core.loop.task import Project, TaskFile
from core.loop.verdict import Check, CheckResult, Verdict
from core.projects.checkout import take_snapshot
from core.projects.dependencies import Dependencies
from core.sandbox.shell import Shell
from core.text import printable
from storage.files.prd import PATH as PRD
from storage.files.tasks import MAX_BYTES, read_task_file

NOTHING_NEW, NEW_FAILURES, COULD_NOT_JUDGE = 0, 1, 2


async def verify(settings: Settings, project: Path, *, write_baseline: bool) -> int:
    root = _repository_around(project)
    key = folder_name(str(root))
    folder = settings.home / "baselines" / key
    if not write_baseline and not (folder / FILE_NAME).exists():
        raise UserError(f"{root} has no baseline. Run `ralphbot verify --write-baseline` there first.")
    prd = _prd_of(root)
    async with _shell_in_a_copy(settings, root, settings.workspace / "scratch" / f"verify-{key}") as shell:
        gate = Gate(shell, folder, timeout=settings.check_timeout, quality=(prd and prd.quality) or "production")
        if write_baseline:
            verdict = await gate.take_baseline(prd.feedback if prd else ())
        else:
            checks = [Check(command) for command in Baseline.load(folder).reports]
            verdict = await gate.judge(checks, goals=True, strict=True, excused=())
    if not (verdict.ran or verdict.left_out):
        raise UserError(f"Found no test, lint or build command in {root}. Add one, such as a `test` target for make.")
    outcomes = {ran.outcome for ran in verdict.ran}
    if not verdict.ran or (any(map(runs_tests, verdict.left_out)) and not verdict.tests):
        outcomes.add("could not judge")
    code = NEW_FAILURES if "failed" in outcomes else COULD_NOT_JUDGE if "could not judge" in outcomes else NOTHING_NEW
    if code == NEW_FAILURES and not Baseline.load(folder).subfolders:
        print("An earlier ralphbot wrote the baseline, and saw less. If these failures are old, write it again.")
    success = "Baseline written." if write_baseline else "Nothing new."
    print(printable("\n".join([*_account(verdict), (success, "New failures.", "Could not judge.")[code]])))
    return code


def _repository_around(path: Path) -> Path:
    if not (start := Path(os.path.realpath(os.path.expanduser(path)))).is_dir():  # noqa: PTH111 (`~nobody` raises)
        raise UserError(f"{path} is not a folder. Give --project the path of a git repository.")
    for folder in (start, *start.parents):
        if (folder / ".git").exists():
            return folder
    raise UserError(f"{start} is not a git repository. Run this inside one, or name one with --project.")


def _prd_of(root: Path) -> TaskFile | None:
    data = read_inside(root, PRD, MAX_BYTES + 1)
    return None if data is None else read_task_file(PRD, data)


@asynccontextmanager
async def _shell_in_a_copy(settings: Settings, root: Path, scratch: Path) -> AsyncIterator[Shell]:
    sandbox, holder = await open_sandbox(settings), settings.workspace / "checkouts" / f"verify-{uuid4().hex}"
    copy = holder / (root.name or "root")
    try:
        history = await take_snapshot(root, copy, without=settings.workspace.resolve())
        installed = Dependencies(Project(root.name, str(root)), copy, scratch)
        shell = sandbox.shell(copy, scratch, readable=[*history, *installed.readable], hidden=[root], env=installed.env)
        await installed.provide(shell)
        yield shell
    finally:
        remove_tree(holder)


def _account(verdict: Verdict) -> list[str]:
    lines = [_line(ran) for ran in verdict.ran]
    lines += [f"Warning: {warning}" for warning in (*verdict.cautions, *verdict.warnings)]
    lines += [f"Flaky: {name}" for name in verdict.flaky]
    lines += [f"Edited: {path}" for path in verdict.edited]
    if verdict.problems:
        lines += ["", verdict.problems, ""]
    if verdict.vanished:
        lines.append("If those tests should go, run `ralphbot verify --write-baseline`.")
    return lines


def _line(ran: CheckResult) -> str:
    mark = {"passed": "✓", "failed": "✗", "could not judge": "?", "proved nothing": "?"}[ran.outcome]
    counts = [f"{number:,} {name}" for name, number in vars(ran.tally).items() if number] if ran.tally else []
    return f"{mark} {ran.check.command}" + (f": {', '.join(counts)}" if counts else "")
