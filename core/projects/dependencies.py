"""Makes a project's tests runnable in a checkout: with stand-ins for the user's packages, or by a recipe."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

from core.errors import UserError
from core.files import move_inside, read_inside, remove_tree, write_inside
from core.loop.task import Project
from core.projects.packages import find_packages
from core.sandbox.shell import Finished, Shell
from core.sandbox.toolchains import Toolchains
from core.tasks import in_thread
from core.text import printable, tail

# What pip, uv, Poetry, Hatch and PDM leave in site-packages to point at a project's source.
_POINTERS = ("*.pth", "*.egg-link", "_*editable*.py", "_virtualenv.py")
_PYTHON_SHEBANG = re.compile(rb"\A#!/.*/(?:python|pypy)[\d.]*(?=\s)(.*)")

SETUP_MINUTES = 30
_VENVS = (".venv", "venv")
SET_UP = "set-up"
# Nobody can answer a question, and a hook has no repository to go into.
_UNATTENDED = {"CI": "true", "HUSKY": "0", "POETRY_KEYRING_ENABLED": "false", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}


@dataclass(frozen=True)
class BorrowedPackages:
    """A virtual environment or node_modules of the user's `project`, made usable in the checkout in `directory`."""

    project: Path
    directory: Path
    relative: Path

    @property
    def original(self) -> Path:
        return self.project / self.relative

    @property
    def target(self) -> Path:
        return self.directory / self.relative

    @property
    def is_venv(self) -> bool:
        return self.relative.name != "node_modules"

    def build(self, draft: Path) -> None:
        """Makes the folder at `draft`, in a form that works once it is moved to the target."""
        if self.is_venv:
            self._layer_venv(draft)
        else:
            self._copy_node_modules(draft)

    def _copy_node_modules(self, draft: Path) -> None:
        """Copies it whole, because Node would follow links back to the original's workspace packages."""
        shutil.copytree(self.original, draft, symlinks=True, ignore=shutil.ignore_patterns(".cache"))
        for folder, folders, files in os.walk(draft):
            for path in (Path(folder, name) for name in (*folders, *files)):
                if path.is_symlink():
                    target = os.fsdecode(self._redirected(bytes(path.readlink())))
                    path.unlink()
                    path.symlink_to(target)
                elif path.parent.name == ".bin" and path.is_file():
                    path.write_bytes(self._redirected(path.read_bytes()))

    def _layer_venv(self, draft: Path) -> None:
        """An empty environment that falls back on the original's packages."""
        (draft / "bin").mkdir(parents=True)
        shutil.copyfile(self.original / "pyvenv.cfg", draft / "pyvenv.cfg")
        for program in filter(Path.is_file, (self.original / "bin").iterdir()):
            self._add_program(program, draft / "bin" / program.name)
        for packages in self.original.glob("lib/*/site-packages"):
            (layer := draft / packages.relative_to(self.original)).mkdir(parents=True)
            for pointer in (path for pattern in _POINTERS for path in packages.glob(pattern) if path.is_file()):
                (layer / pointer.name).write_bytes(self._redirected(pointer.read_bytes()))
            # Its name sorts first, for the other .pth files may import from there.
            paths = [*self._own_sources(packages), packages.resolve()]
            (layer / "00-ralphbot.pth").write_bytes(b"".join(bytes(path) + b"\n" for path in paths))
        (draft / "lib64").symlink_to("lib")
        for name in ("share", "etc"):
            if (self.original / name).exists():
                (draft / name).symlink_to(self.original.resolve() / name)

    def _add_program(self, program: Path, copy: Path) -> None:
        with program.open("rb") as file:
            is_script = file.read(2) == b"#!" or program.name.startswith("activate")
        if not is_script:
            copy.symlink_to(program.resolve())
            return
        # A shebang cannot hold a path that is long or has a space in it.
        python = os.fsencode(shlex.quote(str(self.target / "bin/python")))
        start = b"#!/bin/sh\n'''exec' %b%b \"$0\" \"$@\"\n' '''"
        text = self._redirected(program.read_bytes())
        copy.write_bytes(_PYTHON_SHEBANG.sub(lambda found: start % (python, found[1]), text))
        copy.chmod(0o755)

    def _own_sources(self, packages: Path) -> Iterator[Path]:
        """Where the checkout has the code that `pip install .` copied into the environment."""
        for record in packages.glob("*.dist-info/direct_url.json"):
            with suppress(ValueError, KeyError):
                origin = json.loads(record.read_bytes())
                if not origin["dir_info"].get("editable"):
                    folder = Path(unquote(urlsplit(origin["url"]).path)).resolve().relative_to(self.project.resolve())
                    has_src = (self.project / folder / "src").is_dir()
                    yield self.directory / folder / ("src" if has_src else "")

    def _redirected(self, text: bytes) -> bytes:
        moves = {
            bytes(self.original.resolve()): bytes(self.target),
            bytes(self.project.resolve()): bytes(self.directory),
            bytes(self.project): bytes(self.directory),
        }
        paths = b"|".join(map(re.escape, moves))
        return re.sub(rb"(?<![\w.])(?:%b)(?![\w.-])" % paths, lambda found: moves[found[0]], text)


class SetupError(UserError):
    """A set-up command failed or did not end."""

    def __init__(self, command: str, ran: Finished) -> None:
        self.command, self.timed_out = command, ran.timed_out
        self.how = f"took over {SETUP_MINUTES} minutes" if ran.timed_out else f"failed with exit code {ran.exit_code}"
        printed = [text for text in (ran.stdout, ran.stderr) if text.strip()]
        self.output = "\n".join(tail(printable(text).strip(), 1000) for text in printed)
        super().__init__(f"The set-up command `{command}` {self.how}. Mend it or what it needs.\n{self.output}".strip())


class Dependencies:
    """Provides an open checkout with its packages, and says what its shells need to find them."""

    def __init__(self, project: Project, directory: Path, scratch: Path) -> None:
        self._project, self._directory, self._scratch = project, directory.absolute(), scratch

    async def survey(self) -> None:
        """Works out the cached properties off the event loop, since they walk the project."""
        await in_thread(lambda: (self.exclude, self.readable, self.env))

    @cached_property
    def exclude(self) -> list[str]:
        return [f"/{found.relative}/" for found in self._installed if found.relative.name == "venv"]

    @cached_property
    def readable(self) -> list[Path]:
        """The user's virtual environments, and the Pythons that they were made from."""
        venvs = [found.original for found in self._installed if found.is_venv]
        toolchains = Toolchains({"PATH": os.pathsep.join(str(venv / "bin") for venv in venvs)}, [Path.home().resolve()])
        return [*venvs, *sorted(path for path in toolchains.readable if os.access(path, os.F_OK))]

    @cached_property
    def env(self) -> dict[str, str]:
        """The variables that put the virtual environments first on PATH, the root's before those in subfolders."""
        if self._project.setup:
            folders = [package.folder for package in find_packages(self._directory) if package.ecosystem == "python"]
            venvs = [self._directory / folder / name for folder in folders for name in _VENVS]
            home = self._scratch.absolute() / "home"
            return _activated(venvs, home / ".local/bin", home / ".gem/bin") | {"GEM_HOME": str(home / ".gem")}
        venvs = [found.target for found in self._installed if found.is_venv]
        # uv sees only the top layer, and would install everything again.
        return _activated(venvs) | {"UV_NO_SYNC": "1"} if venvs else {}

    @property
    def borrows(self) -> bool:
        return bool(self._installed)

    @property
    def borrowed(self) -> list[Path]:
        return [found.original for found in self._installed]

    @property
    def set_up_is_due(self) -> bool:
        record = os.fsencode(self._project.setup)
        return bool(record) and read_inside(self._scratch, SET_UP, len(record) + 1) != record

    async def provide(self, shell: Shell) -> None:
        """Runs the set-up command and brings the user's packages, unless that has been done."""
        if self.set_up_is_due:
            await self.run_set_up(shell)
            self.mark_set_up()
        await self.bring_installed()

    async def run_set_up(self, shell: Shell, parts: Sequence[str] = ()) -> None:
        """Runs the set-up command, or the `parts` that it is made of."""
        for command in parts or [self._project.setup]:
            ran = await shell.run(command, env=_UNATTENDED, timeout=SETUP_MINUTES * 60)
            if ran.exit_code or ran.timed_out:
                raise SetupError(command, ran)

    def mark_set_up(self) -> None:
        write_inside(self._scratch, SET_UP, os.fsencode(self._project.setup))

    async def bring_installed(self) -> None:
        for found in self._installed:
            if _is_missing(found):
                await in_thread(_bring, found)

    @cached_property
    def _installed(self) -> list[BorrowedPackages]:
        if self._project.setup or self._project.url:
            return []
        project, found = Path(self._project.path), []
        for folder, names, _ in os.walk(project):
            here = Path(folder).relative_to(project)
            wanted = [name for name in sorted(names) if holds_packages(Path(folder, name))]
            found += [BorrowedPackages(project, self._directory, here / name) for name in wanted]
            names[:] = [name for name in names if name not in wanted and _is_folder(self._directory / here / name)]
        return found


def _activated(venvs: Sequence[Path], *programs: Path) -> dict[str, str]:
    folders = [*(venv / "bin" for venv in venvs), *programs]
    path = os.pathsep.join([*map(str, folders), os.environ.get("PATH", os.defpath)])
    return {"PATH": path, "VIRTUAL_ENV": str(venvs[0])}


def draft_beside(directory: Path) -> Path:
    """Where a checkout's packages are built. A crash may leave that folder behind."""
    return directory.with_name(f".{directory.name}.draft")


def _bring(found: BorrowedPackages) -> None:
    """Builds the folder out of the agent's reach and moves it in, so that it appears whole or not at all."""
    draft = draft_beside(found.directory)
    try:
        remove_tree(draft)
        found.build(draft)
        move_inside(found.directory, str(found.relative), draft)
    except OSError as error:
        raise UserError(
            f"{found.original} cannot be brought into the checkout: {tail(str(error), 300)}. "
            "Mend that, or give the project a set-up command."
        ) from error
    finally:
        remove_tree(draft)


def _is_missing(found: BorrowedPackages) -> bool:
    folders = (found.directory / folder for folder in found.relative.parents)
    return all(map(_is_folder, folders)) and not os.path.lexists(found.target)


def holds_packages(folder: Path) -> bool:
    return folder.name == "node_modules" or (folder.name in _VENVS and os.access(folder / "pyvenv.cfg", os.R_OK))


def _is_folder(path: Path) -> bool:
    return os.access(path, os.X_OK) and path.is_dir() and not path.is_symlink()
