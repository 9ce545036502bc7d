"""Four ways to run one instant agent again and again. The agent notes the time, which is all that is measured."""

import shutil
import signal
import statistics
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.rig import RALPHBOT, running, wait_for

AGENT = "sh agent.sh"
FILES = {
    "agent.sh": "date +%s.%N >work.txt; read now <work.txt; echo $now >>ticks.log\n",
    ".gitignore": "ticks.log\n",
    "RALPH.md": f"---\nagent: {AGENT}\n---\nGo on.\n",
}
FLOOR = f"""while :; do
    bwrap --ro-bind / / --dev /dev --proc /proc --bind "$PWD" "$PWD" --unshare-pid --die-with-parent {AGENT} <RALPH.md
    git add -A; git commit --quiet --message Iteration
    echo $((++n)) >../state; sync ../state
done"""
COMMANDS = {
    "ralphbot": [RALPHBOT, "run", "/ralph_loop Go on."],
    "floor": ["bash", "-ec", FLOOR],
    "ralphify": [Path(sys.prefix, "ralphify/bin/ralph"), "run", "."],
    "while": ["bash", "-ec", f"while :; do {AGENT} <RALPH.md; done"],
}


def make_repository(path: Path, files: int, more: Mapping[str, str] = {}) -> Path:
    """Twenty files of a kilobyte to a folder, committed and packed."""
    sources = {f"src/{n // 1000}/{n // 20}/{n}.txt": f"line of file {n:5}\n" * 54 for n in range(files - len(FILES))}
    for name, text in {**FILES, **sources, **more}.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text)
    script = "git init -q; git config user.name Bench; git config user.email bench@localhost"
    script += "; git -c core.bigFileThreshold=1 add -A; git commit -qm Start"  # Straight into a pack.
    subprocess.run(["sh", "-ec", script], cwd=path, env={"PATH": str(Path(shutil.which("git")).parent)}, check=True)
    return path


@dataclass
class Runner:
    process: subprocess.Popen
    folder: Path
    repository: Path

    def ticks(self) -> list[float]:
        logs = [*self.folder.glob("workspace/checkouts/*/ticks.log"), *self.repository.glob("ticks.log")]
        return [float(line) for log in logs[:1] for line in log.read_text().split()]

    def advance(self, iterations: int) -> float:
        """The mean time of that many more. Between calls the runner is frozen, so that another has the machine."""
        first = len(self.ticks()) + 1
        self.process.send_signal(signal.SIGCONT)
        ticks = wait_for(lambda: self.ticks()[first + iterations :] and self.ticks(), self.process, every=0.1)
        self.process.send_signal(signal.SIGSTOP)
        return (ticks[first + iterations] - ticks[first]) / iterations


@contextmanager
def runner(name: str, folder: Path, repository: Path) -> Iterator[Runner]:
    with running(COMMANDS[name], folder, repository, RALPH_AGENT_COMMAND=AGENT) as process:
        yield Runner(process, folder, repository)


def race(runners: dict[str, Runner], rounds: int, iterations: int) -> dict[str, float]:
    """They take turns, so that noise falls on all alike. Each gets the median of its rounds."""
    times = [{name: one.advance(iterations) for name, one in runners.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in times) for name in runners}
