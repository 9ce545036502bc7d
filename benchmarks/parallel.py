"""The row that times a plan of independent stories, one at a time and four at once."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.rig import RALPHBOT, TIMEOUT, running, verdict
from benchmarks.runners import make_repository

STORIES, SECONDS, WIDTH, AIM = 8, 10, 4, 3
AGENT = f"""
if [ "$RALPH_TURN" = work ]; then sleep {SECONDS}; echo done >"story$RALPH_STEP.txt"; fi
echo '<result>{{"status": "done", "summary": "Done.", "approved": true}}</result>'
"""


def speedup(folder: Path) -> Iterator[str]:
    """8 independent stories of 10 s, 4 wide against 1 wide"""
    one, four = (_time_a_plan(folder / str(width), width) for width in (1, WIDTH))
    yield f"1 wide {one:.1f} s, {WIDTH} wide {four:.1f} s"
    yield f"{one / four:.2f}x as fast (at least {AIM}x: {verdict(one / four >= AIM)})"


def _time_a_plan(folder: Path, width: int) -> float:
    """From launch to exit, with a check at each gate, the review and the cleanup."""
    repository = make_repository(folder / "repository", 200, {"story.sh": AGENT, "Makefile": "test:\n\ttest -d src\n"})
    stories = [{"id": f"S{number}", "title": f"Story {number}", "passes": False} for number in range(1, STORIES + 1)]
    (plan := folder / "prd.json").write_text(json.dumps({"userStories": stories}))
    command = [RALPHBOT, "run", "ralph: go", "--file", plan, "--parallel", width]
    began = time.monotonic()
    with running(command, folder, repository, RALPH_AGENT_COMMAND="sh story.sh") as process:
        if process.wait(TIMEOUT):
            raise TimeoutError("The plan did not finish.")
    return time.monotonic() - began
