"""The sandbox as namespaces: a file system made of what is shown, and processes that end with the first of them."""

import os
import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from core.sandbox.backend import Policy, UnavailableError, lineage, trace
from core.sandbox.process import Launch, Launcher

_ISOLATION = ("--unshare-pid", "--unshare-ipc", "--as-pid-1", "--die-with-parent", "--cap-drop", "ALL")
# Process 1: when it has exited, so has every other. The bot may die before --die-with-parent takes hold, and the
# lifeline may break only later, when the bot's last thread is gone. So a watcher fills the line, blocks on it until
# it breaks, and then ends the namespace's processes: only under process 1, for elsewhere -1 is all of the user's.
_INIT = (
    'echo >"/proc/self/fd/$1" || exit; '
    '(trap "" PIPE; while printf %70000s; do :; done; [ $$ = 1 ] && kill -KILL -1) >"/proc/self/fd/$1" 2>&- & '
    'shift; (exec "$@"); exit'
)
_TMP = Path("/tmp")


class Bubblewrap:
    """The sandbox back end that uses Linux namespaces, through `bwrap`."""

    name = "bubblewrap"

    def __init__(self) -> None:
        if not (program := shutil.which("bwrap")):
            raise UnavailableError("bwrap is not installed")
        self._program = str(Path(program).absolute())

    def launcher(self, policy: Policy) -> Launcher:
        network = [] if policy.network else ["--unshare-net"]
        options = [*_ISOLATION, *network, *_mounts(policy), "--chdir", str(policy.directory)]
        return _BubblewrapLauncher([self._program, *options])


@dataclass(frozen=True)
class _BubblewrapLauncher:
    """Starts a command under `bwrap`, with a small init as process 1."""

    options: Sequence[str]

    def prepare(self, argv: Sequence[str], lifeline: int) -> AbstractContextManager[Launch]:
        return nullcontext(Launch([*self.options, "--", "/bin/sh", "-c", _INIT, "sh", str(lifeline), *argv]))

    def interrupt(self, pid: int) -> None:
        import psutil

        with suppress(psutil.NoSuchProcess):
            for init in psutil.Process(pid).children():
                init.kill()


def _mounts(policy: Policy) -> list[str]:
    view, links = policy.view, dict(policy.view.links)
    directory, scratch = trace(policy.directory, links), trace(policy.scratch, links)
    mounts: dict[Path, tuple[str, ...]] = {Path("/proc"): ("--proc",), Path("/dev"): ("--dev",)}
    mounts |= {link: ("--symlink", target) for link, target in links.items() if not view.shows(link)}
    mounts |= {path: ("--ro-bind-try", str(path)) for path in view.shown}
    mounts |= {path: ("--tmpfs",) if path.is_dir() else ("--ro-bind", "/dev/null") for path in _present(view.holes())}
    mounts[directory] = ("--bind" if policy.writable else "--ro-bind", str(directory))
    mounts[scratch] = ("--bind", str(scratch))
    # Mount points must not be made in a folder where the agent can plant links.
    has_mounts_in_tmp = any(_TMP in lineage(path) for path in mounts)
    mounts.setdefault(_TMP, ("--tmpfs",) if has_mounts_in_tmp else ("--bind", str(scratch)))
    # Root can change the kernel's settings without any capability.
    mounts |= {path: ("--ro-bind-try", str(path)) for path in (Path("/proc/sys"), Path("/proc/sysrq-trigger"))}
    return [word for path in sorted(mounts) for word in (*mounts[path], str(path))] + ["--remount-ro", "/"]


def _present(paths: Sequence[Path]) -> list[Path]:
    return [path for path in paths if os.access(path, os.F_OK)]
