"""Chooses a sandbox, proves that it confines, and hands out shells inside it."""

import os
import pwd
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from core.errors import UserError
from core.files import put_inside
from core.hosts import Host
from core.sandbox import advice, environment
from core.sandbox.access import REGISTRIES, Access, Network
from core.sandbox.backends import Bubblewrap, Landlock, Seatbelt
from core.sandbox.interpreter import python, python_files
from core.sandbox.limits import ResourceLimits, ResourceMonitor
from core.sandbox.policy import Backend, FileView, Policy, UnavailableError, Unconfined, lineage
from core.sandbox.routes import ROUTES
from core.sandbox.shell import Shell
from core.sandbox.toolchains import Toolchains
from core.text import one_line

_BACKENDS: Mapping[str, Callable[[], Backend]] = {"bubblewrap": Bubblewrap, "landlock": Landlock, "seatbelt": Seatbelt}

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store", "/snap"),
    *("/etc/resolv.conf", "/sys/devices/system/cpu", "/sys/fs/cgroup"),
)
# Not all of /System: the users' files lie under it too, in /System/Volumes/Data.
_MAC_SYSTEM = (
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/Applications/Xcode.app"),
    *("/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Library/Perl", "/Library/Ruby"),
    *("/Library/Preferences/com.apple.dt.Xcode.plist", "/var/db/dyld", "/var/db/timezone", "/var/select"),
)
# File permissions keep these from every user but root.
_SYSTEM_SECRETS = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private")

_SELF_TEST = '{ cat "$1" || { ln "$1" link && cat link; }; } && echo read; echo x >>"$1"; echo x >inside && echo ran'
_PROXY_TEST = "from urllib.request import urlopen; urlopen('http://trial.invalid')"


@dataclass(frozen=True)
class Sandbox:
    """Makes shells whose commands are confined by the back end that works on this machine."""

    _backend: Backend
    _view: FileView = field(repr=False)
    _variables: Mapping[str, str] = field(repr=False)
    _network: bool
    _monitor: ResourceMonitor = field(default=ResourceMonitor(ResourceLimits()), repr=False)
    _npmrc: str = field(default="", repr=False)
    caveat: str = ""
    """Why `auto` settled for the weaker back end, and the cure. Empty if it did not, or if there is no cure."""
    asks: bool | None = None
    """Whether every loop's network goes through the proxy. None leaves that to the loop."""
    _operators_hosts: tuple[Host, ...] = ()

    @classmethod
    async def open(cls, kind: str, *, hidden: Sequence[Path], network: bool = True) -> "Sandbox":
        """Finds a back end that works. `hidden` and the user's home cannot be read, except for toolchains."""
        if kind not in ("auto", "none", *_BACKENDS):
            raise UserError(f"RALPH_SANDBOX={kind} is not available. Use auto, {', '.join(_BACKENDS)} or none.")
        view, variables = _base_view_and_variables(hidden)
        npmrc = environment.npmrc(os.environ)
        if kind == "none":
            if not network:
                raise UserError("RALPH_SANDBOX=none cannot turn the network off. Use auto, or leave the network on.")
            return cls(Unconfined(), view, variables, network, _npmrc=npmrc)
        reasons = []
        native = ["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]
        for name in native if kind == "auto" else [kind]:
            try:
                sandbox = cls(_BACKENDS[name](), view, variables, network, _npmrc=npmrc)
                await sandbox._self_test()
            except (UnavailableError, UserError, OSError) as error:
                reasons.append(f"{name}: {one_line(str(error), 200)}")
            else:
                return replace(sandbox, caveat=advice.about_landlock(reasons[0])) if reasons else sandbox
        raise UserError(
            f"No sandbox works here ({'; '.join(reasons)}). {advice.cure(kind)} "
            "Or set RALPH_SANDBOX=none to let the agent do all that you can."
        )

    def capped(self, caps: ResourceLimits) -> "Sandbox":
        return replace(self, _monitor=ResourceMonitor(caps))

    def asking(self, asks: bool | None, allowed_hosts: tuple[Host, ...] = ()) -> "Sandbox":
        """The sandbox under RALPH_NETWORK and RALPH_ALLOWED_HOSTS. It refuses an `ask` that it cannot enforce."""
        if asks and not self.can_filter:
            raise UserError(
                f"RALPH_NETWORK=ask cannot be enforced: the sandbox here ({self.name}) cannot limit the network to "
                f"some hosts. {advice.to_filter()} Or set RALPH_NETWORK to on or off."
            )
        return replace(self, asks=asks, _operators_hosts=allowed_hosts)

    @property
    def name(self) -> str:
        return self._backend.name

    @property
    def settings(self) -> tuple[object, ...]:
        """What it gives every command, in a form that is equal from one start to the next if that is."""
        return self.name, self._network, self._npmrc, sorted(self._variables.items())

    @property
    def can_filter(self) -> bool:
        return self._network and self.name in ROUTES

    @cached_property
    def allowed_hosts(self) -> tuple[Host, ...]:
        """The hosts that every command reaches through the proxy unasked."""
        return (*self._operators_hosts, *environment.index_hosts(os.environ), *REGISTRIES)

    def shell(
        self,
        directory: Path,
        scratch: Path,
        *,
        writable: bool = True,
        readable: Sequence[Path] = (),
        hidden: Sequence[Path] = (),
        env: Mapping[str, str] = {},
        network: Network = True,
    ) -> Shell:
        """Makes a shell, and its folders. No agent may reach their parents, or those of `readable`."""
        directory, scratch = directory.absolute(), scratch.absolute()
        for folder in (directory, scratch):
            folder.mkdir(parents=True, exist_ok=True)
        if self._npmrc:
            put_inside(scratch, "home/.npmrc", self._npmrc.encode())
        # What lies in these two is readable anyway, and may be a link of the agent's.
        outside = [path for path in readable if {directory, scratch}.isdisjoint(lineage(path.absolute()))]
        view = replace(self._view, hidden=self._view.hidden | _real(hidden))
        policy = Policy(view.including(outside), directory, scratch, writable, network is True and self._network)
        variables = {**self._variables, **environment.private(scratch), "PWD": str(directory), **env}
        route = None
        if isinstance(network, Access) and self.can_filter:
            route = ROUTES[self.name](self._backend, policy, network)
        is_online = policy.network or bool(route) or isinstance(self._backend, Unconfined)
        launcher = self._backend.launcher(policy)
        return Shell(directory, scratch, writable, launcher, variables, self._monitor, is_online, route)

    async def proxy_works(self) -> bool:
        """Whether a trial command gets as far as the proxy, which refuses its host without looking it up."""
        access = Access()
        with tempfile.TemporaryDirectory(prefix="ralphbot-") as name:
            root = Path(name).resolve()
            shell = self.shell(root / "directory", root / "scratch", readable=python_files(()), network=access)
            await shell.run([str(python()), "-I", "-S", "-c", _PROXY_TEST], timeout=30)
        return bool(access.refusals.of("unknown"))

    async def _self_test(self) -> None:
        with tempfile.TemporaryDirectory(prefix="ralphbot-") as name:
            root = Path(name).resolve()
            outside = root / "outside"
            outside.touch()
            trial = replace(self, _view=replace(self._view, hidden=self._view.hidden | {root}))
            shell = trial.shell(root / "directory", root / "scratch")
            ran = await shell.run(["/bin/sh", "-c", _SELF_TEST, "sh", str(outside)], timeout=30)
            if "ran" not in ran.stdout.split():
                raise UnavailableError(ran.stderr or "a trial command did not run")
            if "read" in ran.stdout.split() or outside.stat().st_size:
                raise UnavailableError("a trial command was not confined")


def _base_view_and_variables(hidden: Sequence[Path]) -> tuple[FileView, dict[str, str]]:
    """What every command may read, and the variables that it starts with."""
    system = [Path(name) for name in (*_SYSTEM, *(_MAC_SYSTEM if sys.platform == "darwin" else ()))]
    homes = [os.environ.get("HOME")]
    with suppress(KeyError):
        homes.append(pwd.getpwuid(os.getuid()).pw_dir)
    # The home of a system account may be a system folder.
    private = _real(hidden) | (_real(Path(home) for home in homes if home) - _real(system))
    variables = environment.inherited({**environment.index_variables(os.environ), **os.environ})
    toolchains = Toolchains(variables, private)
    variables = toolchains.variables | variables
    secrets = [path for path in (*toolchains.credentials, *map(Path, _SYSTEM_SECRETS)) if os.access(path, os.R_OK)]
    wanted = [*system, *toolchains.readable, *environment.named_files(variables)]
    return FileView(private | _real(secrets)).including(path for path in wanted if os.access(path, os.F_OK)), variables


def _real(paths: Iterable[Path]) -> frozenset[Path]:
    return frozenset(path.resolve() for path in paths)
