"""Without a Mac: the profile's meaning as text, the self-test's refusal, and the supervisor's fallback."""

import os
import re
import select
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from core.engine.keep_awake import KeepAwake
from core.errors import UserError
from core.loop.jobs import RunTurn
from core.loop.state import Loop
from core.sandbox import backends
from core.sandbox.policy import FileView, Policy
from core.sandbox.process import ProcessSupervisor
from core.sandbox.sandbox import Sandbox
from tests.support.requirements import needs

ODD = Path('/Users/me/work/a "b") (allow default) \\ =é\n;')
VIEW = FileView(
    hidden=frozenset(map(Path, ["/Users/me", "/opt/bot", "/opt/bot/venv/.env"])),
    shown=frozenset(map(Path, ["/opt", "/opt/bot/venv", "/Users/me/.nvm"])),
)
POLICY = Policy(VIEW, ODD, Path("/opt/bot/scratch"), writable=True, network=True)


def parsed(profile):
    stack = [[]]
    for token in re.findall(r'"[^"]*"|[()]|[^\s()]+', profile):
        if token == "(":
            stack.append([])
        else:
            item = stack.pop() if token == ")" else token.strip('"')
            stack[-1].append(item)
    [rules] = stack
    return rules


def allows(policy, operation, path):
    """The last rule that matches decides."""
    _, profile, *definitions = backends.seatbelt_options(policy)
    parameters = dict(definition.removeprefix("-D").split("=", 1) for definition in definitions)

    def matches(kind, *parts):
        if kind.startswith("require-"):
            return all(matches(*part) for part in parts) == (kind == "require-all")
        named = Path(parts[0] if isinstance(parts[0], str) else parameters[parts[0][1]])
        return {"literal": Path(path) == named, "subpath": Path(path).is_relative_to(named)}[kind]

    for verdict, *parts in reversed(parsed(profile)):
        names, filters = [p for p in parts if isinstance(p, str)], [p for p in parts if isinstance(p, list)]
        applies = any(name == "default" or operation.startswith(name.rstrip("*")) for name in names)
        if applies and (not filters or any(matches(*each) for each in filters)):
            return verdict == "allow"
    pytest.fail("The profile has no default.")


def test_the_profile_says_what_the_policy_does():
    readable = ["/opt/x", "/opt/bottle", "/opt/bot/venv/bin/python", "/Users/me/.nvm/node"]
    private = ["/opt/bot", "/opt/bot/db", "/opt/bot/venv/.env", "/Users/me/.ssh/id", "/Users/other", "/private/tmp/x"]
    own = [ODD / "file", POLICY.scratch / "file"]
    everything = [*readable, *private, *own]
    assert [path for path in everything if allows(POLICY, "file-read-data", path)] == readable + own
    assert [path for path in everything if allows(POLICY, "file-write-data", path)] == own
    assert [allows(POLICY, "file-write-unlink", path) for path in (ODD, POLICY.scratch, own[0])] == [False, False, True]
    reviewing = replace(POLICY, writable=False)
    assert [path for path in everything if allows(reviewing, "file-write-create", path)] == own[1:]
    assert allows(reviewing, "file-read-data", own[0])


def test_no_path_reaches_the_profile_and_the_network_can_be_off():
    online, offline = (backends.seatbelt_options(replace(POLICY, network=on))[1] for on in (True, False))
    assert "Users" not in online and "allow default" not in online
    assert ["allow", "network-outbound", ["remote", "ip"]] in parsed(online)
    assert " ip)" not in offline and "mDNSResponder" not in offline


async def test_on_a_mac_auto_tries_seatbelt_and_refuses_one_that_confines_nothing(home, tmp_path, monkeypatch):
    lax = tmp_path / "sandbox-exec"
    lax.write_text('#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done; shift; exec "$@"\n')
    lax.chmod(0o755)
    monkeypatch.setattr(backends, "SANDBOX_EXEC", str(lax))
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(UserError, match=r"\(seatbelt: a trial command was not confined\)"):
        await Sandbox.open("auto", hidden=[])
    lax.unlink()
    with pytest.raises(UserError, match="needs macOS"):
        await Sandbox.open("seatbelt", hidden=[])


@needs("/bin/ps")
def test_without_linux_the_supervisor_ends_a_child_that_left_its_group(tmp_path):
    ours, theirs = os.pipe()
    stray = "import os, time; os.setsid(); print('up', flush=True); time.sleep(60)"
    python, *_, supervisor = (command := ProcessSupervisor(tmp_path).command([], theirs))[:4]
    as_mac = "import ctypes, runpy, subprocess, sys; sys.platform = 'darwin'; del sys.argv[0]; "
    as_mac += "runpy.run_path(sys.argv[0], run_name='__main__')"
    shell = ["/bin/sh", "-c", '"$0" -c "$1" & wait', python, stray]
    argv = [python, "-c", as_mac, supervisor, *command[4:], *shell]
    with subprocess.Popen(argv, pass_fds=[theirs], stdout=subprocess.PIPE) as process:
        os.close(theirs)
        assert process.stdout.readline() == b"up\n"
        os.close(ours)
        assert process.wait(30) == 137
        assert select.select([process.stdout], [], [], 20)[0], "the stray still holds its output open"


def test_the_machine_is_held_awake_while_any_loop_has_a_job(tmp_path):
    program = tmp_path / "caffeinate"
    program.write_text('#!/bin/sh\necho "$@" >"$0.said"; read -r _ <"$0.never"\n')
    program.chmod(0o755)
    for name in ("said", "never"):
        os.mkfifo(f"{program}.{name}")
    awake, before = KeepAwake(str(program)), set(psutil.Process().children())
    first, second = (Loop(name, "chat", "user", None, None, "goal", "title", 0, job=RunTurn("work")) for name in "ab")

    def holders():
        return len(set(psutil.Process().children()) - before)

    try:
        awake.busy_with(first, "taken up after a restart")
        assert Path(f"{program}.said").read_text() == f"-i -w {os.getpid()}\n"
        awake.changed(second)
        awake.changed(replace(first, job=None))
        assert holders() == 1
    finally:
        for loop in (first, second):
            awake.changed(replace(loop, job=None))
    awake.busy_with(first, "a late word")
    KeepAwake(None).changed(first)
    assert holders() == 0
