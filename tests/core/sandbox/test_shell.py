import asyncio
import fcntl
import os
import sys
from pathlib import Path

import pytest

from core.sandbox.backends import Landlock
from tests.support.harness import ROOT
from tests.support.waiting import eventually

# Holds a lock for as long as it lives, out of the command's session and deaf to SIGTERM.
LINGER = """
setsid sh -c 'trap "" TERM; exec 9>lock; flock 9; touch held; sleep 60' &
until [ -e held ]; do sleep 0.01; done
"""
BOT = """
import asyncio, pathlib, sys
from core.workspace.sandbox import Sandbox

async def main(kind, directory, scratch, command):
    sandbox = await Sandbox.open(kind, hidden=[])
    await sandbox.shell(pathlib.Path(directory), pathlib.Path(scratch)).run(command)

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture(params=["bubblewrap", "landlock", "none"])
def kind(request):
    return request.param


def lingers(shell):
    with (shell.directory / "lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


async def test_a_command_gets_its_input_and_gives_its_output(shell):
    ran = await shell.run('cat; pwd; printf "$WORD\\377" >/dev/stderr; exit 7', stdin=b"in\n", env={"WORD": "é"})
    assert (ran.exit_code, ran.stdout, ran.stderr) == (7, f"in\n{shell.directory}\n", "é\ufffd")
    assert (await shell.run(["printf", "%s", "$HOME; *"])).stdout == "$HOME; *"
    assert (await shell.run("kill $$; sleep 5")).exit_code == 143
    assert (await shell.run("yes | head -1")).stderr == ""


async def test_a_command_that_cannot_start_says_why(shell):
    missing = await shell.run(["no-such-program"])
    assert missing.exit_code == 127 and "no-such-program" in missing.stderr
    assert "null byte" in (await shell.run("echo \0")).stderr
    assert "too long" in (await shell.run("#" * 3_000_000)).stderr


async def test_output_keeps_its_ends_and_unread_input_blocks_nothing(shell):
    ran = await shell.run("echo first; head -c 5000000 /dev/zero; echo last", stdin=b"x" * 5_000_000, limit=1000)
    assert ran.stdout.startswith("first") and ran.stdout.endswith("last\n") and "5,000,011 bytes" in ran.stdout
    assert len(ran.stdout.encode()) == 1000


async def test_nothing_outlives_the_command(shell):
    ran = await shell.run(LINGER + "echo bye")
    assert (ran.exit_code, ran.stdout, ran.timed_out) == (0, "bye\n", False)
    assert not lingers(shell)


@pytest.mark.parametrize("seconds", [0, 0.1])
async def test_a_timeout_ends_the_command(shell, seconds):
    ran = await shell.run("sleep 600", timeout=seconds)
    assert ran.timed_out and ran.exit_code != 0


async def test_cancelling_ends_everything_first_even_when_repeated(shell):
    task = asyncio.create_task(shell.run(LINGER + "yes"))
    await eventually((shell.directory / "held").exists)
    assert lingers(shell)
    while task.cancel():
        await asyncio.sleep(0)
    assert task.cancelled() and not lingers(shell)


async def test_cancelling_during_the_start_leaks_nothing(shell):
    before = len(list(Path("/dev/fd").iterdir()))
    for ticks in range(1, 6):
        task = asyncio.create_task(shell.run("sleep 600"))
        for _ in range(ticks):
            await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    await eventually(lambda: len(list(Path("/dev/fd").iterdir())) <= before)


async def test_a_started_program_talks_and_ends_with_its_context(shell):
    async with shell.start(LINGER + 'read word; echo "got $word"; yes') as process:
        process.stdin.write(b"it\n")
        assert await process.stdout.readline() == b"got it\n"
        assert lingers(shell)
    assert not lingers(shell) and await process.wait() != 0


async def test_nothing_survives_the_killing_of_the_bot(shell, kind):
    arguments = [kind, shell.directory, shell.scratch, LINGER + "sleep 60"]
    bot = await asyncio.create_subprocess_exec(sys.executable, "-c", BOT, *arguments, cwd=ROOT)
    try:
        await eventually((shell.directory / "held").exists)
        assert lingers(shell)
    finally:
        bot.kill()
        await bot.wait()
    await eventually(lambda: not lingers(shell))


@pytest.mark.parametrize("kind", ["landlock"])
async def test_the_supervisor_is_out_of_the_commands_reach(shell):
    if Landlock().version < 6:
        pytest.skip("this kernel cannot scope signals")
    ran = await shell.run(LINGER + "kill -9 $PPID")
    assert "not permitted" in ran.stderr and not lingers(shell)


async def test_loader_variables_reach_the_command_but_not_its_launcher(shell):
    ran = await shell.run(["true"], env={"LD_DEBUG": "libs"})
    assert "true" in ran.stderr
    assert "bwrap" not in ran.stderr and os.fspath(sys.executable) not in ran.stderr


async def test_a_broken_lifeline_alone_ends_the_command(shell):
    """As when the bot dies in the instant before the kernel has been asked to pass that on."""
    ours, theirs = os.pipe()
    with shell.launcher.prepare(["/bin/sh", "-c", "echo running; sleep 60; echo survived"], theirs) as launch:
        kept = (theirs, *launch.descriptors)
        process = await asyncio.create_subprocess_exec(*launch.argv, pass_fds=kept, stdout=asyncio.subprocess.PIPE)
    os.close(theirs)
    assert await process.stdout.readline() == b"running\n"
    os.close(ours)
    assert (await process.communicate())[0] == b""
