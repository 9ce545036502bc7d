"""One case through `ralphbot run`, in a repository and a home of its own."""

import json
import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.proof import agent
from benchmarks.proof.cases import Case
from benchmarks.rig import TIMEOUT
from bot.cli.main import main

PAUSED = 3
REFUSED, BROKEN = "refused", "broken"

# Importing the product takes longer than most checks, so each command is forked from a process that has done it.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__, "bot.cli.headless", "bot.cli.maintenance"])


def outcome(case: Case, folder: Path, *flags: str) -> str:
    """The loop's grade, `refused` if it paused after the work, or `broken` if it came to no verdict."""
    project = _repository(folder / "project", case)
    (folder / "agent.sh").write_text(agent.script(case))
    code = _ralphbot(folder, "run", case.task.text, "--project", str(project), *flags)
    if code not in (0, PAUSED) or _ralphbot(folder, "status", "--json"):
        return BROKEN
    [loop] = json.loads((folder / "status.out").read_text())
    if code == PAUSED:
        return REFUSED if loop["iteration"] and "The agent exited" not in (folder / "run.out").read_text() else BROKEN
    return loop.get("proof") or BROKEN


def _repository(path: Path, case: Case) -> Path:
    for name, text in case.before.files().items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text)
    script = "git init -q; git add -A; git -c user.name=Bench -c user.email=bench@localhost commit -qm Start"
    subprocess.run(["sh", "-ec", script], cwd=path, env={"PATH": os.environ["PATH"]}, check=True)
    return path


def _ralphbot(folder: Path, *arguments: str) -> int | None:
    process = _FORKS.Process(target=_as_ralphbot, args=(folder, arguments))
    process.start()
    process.join(TIMEOUT)
    if process.is_alive():
        process.kill()
        process.join()
    return process.exitcode


def _as_ralphbot(folder: Path, arguments: tuple[str, ...]) -> None:
    variables = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
        "HOME": str(folder / "user"),
        "RALPH_HOME": str(folder / "home"),
        "RALPH_WORKSPACE": str(folder / "workspace"),
        "RALPH_AGENT": "command",
        "RALPH_AGENT_COMMAND": f"sh {folder / 'agent.sh'}",
        "RALPH_AGENT_TURNS": "all",
    }
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(folder)
    for descriptor, name in enumerate([os.devnull, f"{arguments[0]}.out", f"{arguments[0]}.err"]):
        os.dup2(os.open(name, os.O_RDWR | os.O_CREAT), descriptor)
    sys.argv = ["ralphbot", *arguments]
    main()
