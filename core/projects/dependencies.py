"""Makes a project's tests runnable in a loop's checkout: with what the user has installed, or by a set-up command."""

import asyncio
import os
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from core.errors import UserError
from core.loop.task import Project
from core.projects.installed import Installed
from core.projects.packages import find_packages
from core.text import printable, tail
from core.workspace.files import move_inside, read_inside, remove_tree, write_inside
from core.workspace.shell import Finished, Shell
from core.workspace.toolchains import Toolchains

SETUP_MINUTES = 30
_VENVS = (".venv", "venv")
_SET_UP = "set-up"
# The thread of a cancelled job runs on.
_BUILDING = threading.Lock()
# Nobody can answer a question, and a hook has no repository to go into.
_UNATTENDED = {"CI": "true", "HUSKY": "0", "POETRY_KEYRING_ENABLED": "false", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}


class SetupError(UserError):
    """A set-up command failed or did not end."""

    def __init__(self, command: str, ran: Finished) -> None:
        self.command, self.timed_out = command, ran.timed_out
        self.how = f"took over {SETUP_MINUTES} minutes" if ran.timed_out else f"failed with exit code {ran.exit_code}"
        self.output = "\n".join(
            tail(printable(text).strip(), 1000) for text in (ran.stdout, ran.stderr) if text.strip()
        )
        super().__init__(f"The set-up command `{command}` {self.how}. Mend it or what it needs.\n{self.output}".strip())


class Dependencies:
    """For a checkout that is open."""

    def __init__(self, project: Project, directory: Path, scratch: Path) -> None:
        self._project, self._directory, self._scratch = project, directory.absolute(), scratch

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
        """The virtual environments come first on PATH, the root's before those of the packages in subfolders."""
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
    def set_up_is_due(self) -> bool:
        record = os.fsencode(self._project.setup)
        return bool(record) and read_inside(self._scratch, _SET_UP, len(record) + 1) != record

    async def provide(self, shell: Shell) -> None:
        """Does only what has not been done."""
        if self.set_up_is_due:
            await self.set_up(shell)
        await self.bring_installed()

    async def set_up(self, shell: Shell, parts: Sequence[str] = ()) -> None:
        """Runs the set-up command, or the `parts` that it is made of."""
        for command in parts or [self._project.setup]:
            ran = await shell.run(command, env=_UNATTENDED, timeout=SETUP_MINUTES * 60)
            if ran.exit_code or ran.timed_out:
                raise SetupError(command, ran)
        write_inside(self._scratch, _SET_UP, os.fsencode(self._project.setup))

    async def bring_installed(self) -> None:
        for found in self._installed:
            if _is_missing(found):
                await asyncio.to_thread(_bring, found)

    @cached_property
    def _installed(self) -> list[Installed]:
        if self._project.setup or self._project.url:
            return []
        project, found = Path(self._project.path), []
        for folder, names, _ in os.walk(project):
            here = Path(folder).relative_to(project)
            wanted = [name for name in sorted(names) if holds_packages(Path(folder, name))]
            found += [Installed(project, self._directory, here / name) for name in wanted]
            names[:] = [name for name in names if name not in wanted and _is_folder(self._directory / here / name)]
        return found


def _activated(venvs: Sequence[Path], *programs: Path) -> dict[str, str]:
    folders = [*(venv / "bin" for venv in venvs), *programs]
    path = os.pathsep.join([*map(str, folders), os.environ.get("PATH", os.defpath)])
    return {"PATH": path, "VIRTUAL_ENV": str(venvs[0])}


def _bring(found: Installed) -> None:
    """It is built out of the agent's reach, and appears whole or not at all."""
    draft = found.directory.with_name(f".{found.directory.name}.draft")
    with _BUILDING:
        try:
            remove_tree(draft)
            if _is_missing(found):
                found.build(draft)
                move_inside(found.directory, str(found.relative), draft)
        except OSError as error:
            raise UserError(
                f"{found.original} cannot be brought into the checkout: {tail(str(error), 300)}. "
                "Mend that, or give the project a set-up command."
            ) from error
        finally:
            remove_tree(draft)


def _is_missing(found: Installed) -> bool:
    folders = (found.directory / folder for folder in found.relative.parents)
    return all(map(_is_folder, folders)) and not os.path.lexists(found.target)


def holds_packages(folder: Path) -> bool:
    return folder.name == "node_modules" or (folder.name in _VENVS and os.access(folder / "pyvenv.cfg", os.R_OK))


def _is_folder(path: Path) -> bool:
    return os.access(path, os.X_OK) and path.is_dir() and not path.is_symlink()
