import shlex
import sys

import pytest

from core.agents.programs.stream import streaming
from core.agents.protocol import AgentCrashed
from core.sandbox import limits
from core.sandbox.limits import ResourceLimits
from core.sandbox.sandbox import Sandbox
from tests.support.harness import PATH

MB = 1_000_000


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(limits, "POLL_INTERVAL", 0.1)


@pytest.fixture(params=["auto", "none"])
async def shell(request, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", PATH)
    sandbox = (await Sandbox.open(request.param, hidden=[])).capped(ResourceLimits(100 * MB, 20, MB))
    return sandbox.shell(tmp_path / "directory", tmp_path / "scratch")


def python(code):
    return shlex.join([sys.executable, "-ISc", f"import mmap, os, time; {code}"])


@pytest.mark.parametrize(
    ("command", "setting"),
    [
        (python("held = b'x' * 120_000_000; time.sleep(60)"), "100 MB of memory (RALPH_MAX_MEMORY)"),
        ("for n in $(seq 25); do (sleep 60 &); done; sleep 60", "20 processes at once (RALPH_MAX_PROCESSES)"),
        ("head -c 2000000 /dev/zero >&2; sleep 60", "1 MB (RALPH_MAX_OUTPUT)"),
    ],
    ids=["memory", "orphans", "output"],
)
async def test_a_command_over_a_cap_is_ended_and_told_why(shell, command, setting):
    ran = await shell.run(command, timeout=30)
    assert ran.exit_code == 137 and setting in ran.stderr[-200:]


async def test_memory_that_is_only_reserved_or_is_shared_does_not_count(shell):
    code = "space = mmap.mmap(-1, 10**10, mmap.MAP_PRIVATE, 0); held = b'x' * 30_000_000; os.fork(); os.fork()"
    assert (await shell.run(python(f"{code}; time.sleep(0.5)"))).exit_code == 0


async def test_an_agent_program_over_a_cap_has_crashed(shell):
    with pytest.raises(AgentCrashed, match="RALPH_MAX_OUTPUT"):
        async with streaming(shell, "head -c 2000000 /dev/zero; sleep 30", {}) as stream:
            assert [event async for event in stream] == []


async def test_the_next_attempt_and_the_user_are_told(bot, agent):
    agent.work = "for n in $(seq 25); do sleep 30 & done; wait"
    await bot.restart(max_processes=20)
    pause = await bot.say("ralph loop beans")
    assert "more than 20 processes" in pause.text and "more than 20 processes" in agent.of("work")[1].prompt
