"""The sandbox as a Landlock ruleset: built here, and applied by the supervisor just before it runs the command."""

import ctypes
import os
import stat
import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from core.errors import UserError
from core.sandbox.backend import FileView, Policy, UnavailableError
from core.sandbox.process import Launch, Launcher, ProcessSupervisor

_CREATE_RULESET, _ADD_RULE = 444, 445
_ASK_VERSION = _PATH_BENEATH = 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _LIST = 1, 2, 4, 8
_TRUNCATE, _DEVICE_CONTROL, _CONNECT = 1 << 14, 1 << 15, 1 << 16
_READ = _EXECUTE | _READ_FILE | _LIST
_EVERYTHING = (1 << 17) - 1
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _DEVICE_CONTROL | _CONNECT

# What each version of Landlock can deny, by the version that brought it.
_FILE_RIGHTS = {1: (1 << 15) - 1, 5: _DEVICE_CONTROL, 9: _CONNECT}
_NETWORK_RIGHTS = {4: 0b0011, 10: 0b1100}  # TCP; UDP
_SCOPES = {6: 0b11}  # abstract sockets and signals
_MIN_VERSION = 3  # before it, any file could be truncated

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")

Rules = Sequence[tuple[Path, int]]


class Landlock:
    """The sandbox back end that uses Linux's Landlock."""

    name = "landlock"

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise UnavailableError("it needs Linux")
        self._libc = ctypes.CDLL(None, use_errno=True)
        self.version: int = self._libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION)
        if self.version < _MIN_VERSION:
            raise UnavailableError("it needs Linux 6.2 or later, with Landlock switched on")

    def launcher(self, policy: Policy) -> Launcher:
        if not policy.network and not self._known(_NETWORK_RIGHTS):
            raise UserError("Landlock cannot turn the network off before Linux 6.7. Install bubblewrap.")
        rules = [
            *_read_rules(policy.view),
            *((Path(device), _FOR_FILES) for device in _DEVICES),
            (Path("/proc"), _READ),
            (policy.directory, _EVERYTHING if policy.writable else _READ),
            (policy.scratch, _EVERYTHING),
        ]
        return _LandlockLauncher(self, ProcessSupervisor(policy.directory), rules, policy.network)

    @contextmanager
    def ruleset(self, rules: Rules, network: bool) -> Iterator[int]:
        rights = self._known(_FILE_RIGHTS)
        denied = struct.pack("=QQQ", rights, 0 if network else self._known(_NETWORK_RIGHTS), self._known(_SCOPES))
        ruleset = self._call(_CREATE_RULESET, denied, ctypes.c_size_t(len(denied)), 0)
        try:
            for path, allowed in rules:
                with suppress(FileNotFoundError, PermissionError):
                    self._allow(ruleset, path, allowed & rights)
            yield ruleset
        finally:
            os.close(ruleset)

    def _allow(self, ruleset: int, path: Path, rights: int) -> None:
        target = os.open(path, os.O_PATH)
        try:
            if not stat.S_ISDIR(os.fstat(target).st_mode):
                rights &= _FOR_FILES
            self._call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, target), 0)
        finally:
            os.close(target)

    def _known(self, rights: dict[int, int]) -> int:
        return sum(bits for version, bits in rights.items() if version <= self.version)

    def _call(self, number: int, *arguments: object) -> int:
        result: int = self._libc.syscall(number, *arguments)
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return result


@dataclass(frozen=True)
class _LandlockLauncher:
    """Starts a command through the supervisor, with a Landlock ruleset."""

    landlock: Landlock
    supervisor: ProcessSupervisor
    rules: Rules
    network: bool

    @contextmanager
    def prepare(self, argv: Sequence[str], lifeline: int) -> Iterator[Launch]:
        with self.landlock.ruleset(self.rules, self.network) as ruleset:
            yield Launch(self.supervisor.command(argv, lifeline, ruleset), [ruleset])

    def interrupt(self, pid: int) -> None:
        self.supervisor.interrupt(pid)


def _read_rules(view: FileView) -> Rules:
    """The rules for reading. One covers all beneath it, so a folder with a hidden path goes entry by entry."""
    holes = view.holes()
    split = {folder for hole in holes for folder in hole.parents}
    unlisted = {folder for hole in holes if not hole.is_file() for folder in hole.parents}
    rules = []
    ahead = list(view.shown)
    while ahead:
        path = ahead.pop()
        if path not in split:
            rules.append((path, _READ))
            continue
        if path not in unlisted:
            rules.append((path, _LIST))
        with suppress(OSError):
            ahead += [entry for entry in path.iterdir() if entry not in view.hidden and not entry.is_symlink()]
    return rules
