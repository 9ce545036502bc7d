"""A program, not a module: runs one command, and ends all its descendants when it exits or the lifeline breaks.

    python -I -S supervisor.py LIFELINE RULESET DIRECTORY COMMAND...

LIFELINE is the writing end of a pipe that only the bot reads. RULESET is a Landlock ruleset, or -1.
It starts once for every command, so it imports as little as it can.
"""

# ruff: noqa: PTH123, PTH208

import _signal as signal  # type: ignore[import-not-found]  # `signal` would import `enum`
import ctypes
import os
import select
import sys

_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVILEGES = 1, 36, 38
_LANDLOCK_RESTRICT_SELF = 446
_CAPABILITIES_VERSION = 0x20080522
_KILLED = 137


def main(lifeline: int, ruleset: int, directory: str, command: list[str]) -> int:
    libc = ctypes.CDLL(None, use_errno=True)
    _prctl(libc, _SET_CHILD_SUBREAPER, 1)
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    child = os.fork()
    if child == 0:
        os.close(lifeline)
        _exec(libc, ruleset, directory, command)
    code = _KILLED
    try:
        code = _wait(child, lifeline, signals)
        return code
    finally:
        if code == _KILLED and sys.platform != "linux":
            for process in _process_tree(child):
                _kill(process)
        _kill(-child)
        _end_descendants()


def _exec(libc: ctypes.CDLL, ruleset: int, directory: str, command: list[str]) -> None:
    try:
        os.setsid()
        _prctl(libc, _SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        if ruleset >= 0:
            _confine(libc, ruleset)
        os.chdir(directory)
        # Not os.execvp: that imports a module, and Python's own files may be out of reach by now.
        argv = (ctypes.c_char_p * (len(command) + 1))(*map(os.fsencode, command))
        _check(libc.execvp(argv[0], argv))
    except OSError as error:
        os.write(2, os.fsencode(f"{command[0]}: {error.strerror}\n"))
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)
    finally:
        os._exit(126)


def _confine(libc: ctypes.CDLL, ruleset: int) -> None:
    _prctl(libc, _SET_NO_NEW_PRIVILEGES, 1)
    # With its capabilities, root would read the environment of the bot in /proc.
    _check(libc.capset((ctypes.c_uint32 * 2)(_CAPABILITIES_VERSION, 0), (ctypes.c_uint32 * 6)()))
    _check(libc.syscall(_LANDLOCK_RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)


def _wait(child: int, lifeline: int, signals: int) -> int:
    while lifeline not in select.select([lifeline, signals], [], [])[0]:
        if set(os.read(signals, 4096)) != {signal.SIGCHLD}:
            break
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code
    return _KILLED


def _end_descendants() -> None:
    """Kills children until none is left. Orphans become our children, so this reaches them all."""
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for child in _children():
                    _kill(child)
                os.waitpid(-1, 0)
    except ChildProcessError:
        return


def _process_tree(child: int) -> list[int]:
    """The child and its descendants. Outside Linux they must be found while their parents still live."""
    import subprocess

    try:
        table = subprocess.run(["/bin/ps", "-A", "-o", "pid=", "-o", "ppid="], capture_output=True, env={}).stdout
    except OSError:
        return []
    parents = {int(process): int(parent) for process, parent in map(bytes.split, table.splitlines())}
    family = [child] if parents.get(child) == os.getpid() else []
    for member in family:
        family += [process for process, parent in parents.items() if parent == member]
    return family


def _children() -> list[int]:
    processes = os.listdir("/proc") if sys.platform == "linux" else []
    return [int(name) for name in processes if name.isdigit() and _parent_of(name) == os.getpid()]


def _parent_of(process: str) -> int:
    try:
        with open(f"/proc/{process}/stat", "rb") as file:
            return int(file.read().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return 0


def _kill(process: int) -> None:
    try:
        os.kill(process, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        return


def _prctl(libc: ctypes.CDLL, option: int, value: int) -> None:
    if sys.platform == "linux":
        _check(libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def _check(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4:]))
