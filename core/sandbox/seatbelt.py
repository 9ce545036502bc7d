"""The sandbox on macOS: a profile for `sandbox-exec` that denies whatever it does not name."""

import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from core.sandbox.backend import Policy, UnavailableError
from core.sandbox.process import Launch, Launcher, ProcessSupervisor

PROGRAM = "/usr/bin/sandbox-exec"

# A process's environment can be read through `process-info` and through `sysctl`, so both are narrow.
# The loader lists the root folder.
_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork)
(deny process-info*)
(allow process-info* (target same-sandbox))
(allow signal (target same-sandbox))
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name-prefix "kern.max") (sysctl-name-prefix "kern.proc.pid.") (sysctl-name-prefix "net.routetable.")
  (sysctl-name "kern.argmax") (sysctl-name "kern.boottime") (sysctl-name "kern.hostname") (sysctl-name "kern.ngroups")
  (sysctl-name "kern.secure_kernel") (sysctl-name "kern.usrstack64") (sysctl-name "kern.version")
  (sysctl-name "sysctl.proc_cputype") (sysctl-name "vm.loadavg"))
(allow ipc-posix-sem)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow system-socket (socket-domain AF_UNIX))
(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))"""

# Of the machine's Unix sockets, only the resolver's.
_NETWORK = """\
(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip))
(allow network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))
(allow mach-lookup
  (global-name "com.apple.dnssd.service") (global-name "com.apple.networkd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration") (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SecurityServer") (global-name "com.apple.ocspd") (global-name "com.apple.trustd.agent"))"""


class Seatbelt:
    """The sandbox back end for macOS, through `sandbox-exec`."""

    name = "seatbelt"

    def __init__(self) -> None:
        if not os.access(PROGRAM, os.X_OK):
            raise UnavailableError(f"it needs macOS, with {PROGRAM}")

    def launcher(self, policy: Policy) -> Launcher:
        return _SeatbeltLauncher(ProcessSupervisor(policy.directory), [PROGRAM, *options(policy)])


@dataclass(frozen=True)
class _SeatbeltLauncher:
    """Starts a command under `sandbox-exec`, through the supervisor."""

    supervisor: ProcessSupervisor
    prefix: Sequence[str]

    def prepare(self, argv: Sequence[str], lifeline: int) -> AbstractContextManager[Launch]:
        return self.supervisor.prepare([*self.prefix, "--", *argv], lifeline)

    def interrupt(self, pid: int) -> None:
        self.supervisor.interrupt(pid)


def options(policy: Policy) -> list[str]:
    """The arguments of `sandbox-exec`. Paths go as parameters, so that no name can be read as a rule."""
    names: dict[Path, str] = {}

    def named(path: Path) -> str:
        return '(param "{}")'.format(names.setdefault(path, f"PATH_{len(names)}"))

    def beneath(path: Path, but: Iterable[Path]) -> str:
        gaps = [f"(require-not ({kind} {named(gap)}))" for gap in but for kind in ("literal", "subpath")]
        whole = f"(subpath {named(path)})"
        return f"(require-all {whole} {' '.join(gaps)})" if gaps else whole

    directory, scratch = policy.directory.resolve(), policy.scratch.resolve()
    holes = sorted(policy.view.holes())
    rules = [_BASE, _NETWORK] if policy.network else [_BASE]
    for path in sorted(policy.view.shown):
        rules.append(f"(allow file-read* {beneath(path, (hole for hole in holes if path in hole.parents))})")
    rules.append(f"(allow file-read* (subpath {named(directory)}))")
    for folder in map(named, [scratch, directory] if policy.writable else [scratch]):
        rules += [
            f"(allow file-read* file-write* (subpath {folder}))",
            f"(allow network-bind network-inbound (local unix-socket (subpath {folder})))",
            f"(allow network-outbound (remote unix-socket (subpath {folder})))",
            # Else the folder itself could be swapped for a link, which the next command's rules would follow.
            f"(deny file-write-unlink (literal {folder}))",
        ]
    return ["-p", "\n".join(rules), *(f"-D{name}={path}" for path, name in names.items())]
