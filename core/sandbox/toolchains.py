"""What the programs on PATH need to read, and no more of the folders around them."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

_SYSTEM_PROGRAMS = {Path(name) for name in ("/bin", "/sbin", "/usr/bin", "/usr/sbin")}
_PROGRAM_FOLDERS = {"bin", "sbin", "shims", "condabin"}
# A folder that holds one of these is a toolchain and nothing else: venv, conda, pyenv, asdf, Go, a JDK, Homebrew.
_MARKS = ("pyvenv.cfg", "conda-meta", "shims", "go.env", "jmods", "Cellar", "tools/image")
_LIBRARIES = ("lib", "lib64", "libexec", "include")
_CREDENTIALS = (".env", ".git-credentials", ".netrc", ".npmrc", ".condarc", "etc/npmrc", "credentials.toml")


class Toolchains:
    """Finds the folders and variables that the programs on PATH need, and the credentials to hide in them."""

    def __init__(self, variables: Mapping[str, str], hidden: Collection[Path]) -> None:
        self.readable: set[Path] = set()
        self.credentials: set[Path] = set()
        self.variables: dict[str, str] = {}
        # The `share` of ~/.local is where programs keep the user's data and keyrings.
        self._personal = {*hidden, *((folder / ".local").resolve() for folder in hidden)}
        for folder in map(Path, dict.fromkeys(variables["PATH"].split(os.pathsep))):
            if folder.is_absolute() and os.access(folder, os.R_OK) and folder not in _SYSTEM_PROGRAMS:
                self._add_folder(folder)
                for program in _programs(folder):
                    self._add_program(program)
                    if interpreter := _interpreter(program):
                        self._add_program(interpreter)

    def _add_folder(self, folder: Path) -> None:
        if folder in self.readable or folder in _SYSTEM_PROGRAMS:
            return
        self.readable.add(folder)
        self.credentials.update(folder / name for name in _CREDENTIALS)
        if folder.name in _PROGRAM_FOLDERS:
            for prefix in {folder.parent, folder.resolve().parent}:
                self._add_prefix(prefix)
            self._add_settings(folder)
        elif folder.name == ".bin":
            self.readable.add(folder.parent)

    def _add_prefix(self, prefix: Path) -> None:
        self.credentials.update(prefix / name for name in _CREDENTIALS)
        self.readable.update(prefix / name for name in (*_LIBRARIES, "pyvenv.cfg"))
        if prefix.name != ".local" and prefix.resolve() not in self._personal:
            marked = any(os.access(prefix / mark, os.F_OK) for mark in _MARKS)
            self.readable.add(prefix if marked else prefix / "share")
        with suppress(OSError, ValueError):
            for line in (prefix / "pyvenv.cfg").read_text().splitlines():
                key, _, value = line.partition("=")
                if key.strip() == "home":
                    self._add_folder(Path(value.strip()))

    def _add_settings(self, folder: Path) -> None:
        """Sets the variables of tools that would look under HOME, which is another folder in the sandbox."""
        prefix = folder.parent
        if prefix.name == ".local" and any(prefix.glob("lib/python*")):
            self.variables.setdefault("PYTHONUSERBASE", str(prefix))
        elif prefix.name == ".cargo":
            self.variables.setdefault("RUSTUP_HOME", str(prefix.with_name(".rustup")))
        elif prefix.name == ".asdf":
            self.variables.setdefault("ASDF_DATA_DIR", str(prefix))
        elif prefix.name == ".volta":
            self.variables.setdefault("VOLTA_HOME", str(prefix))

    def _add_program(self, program: Path) -> None:
        if program.parent.name in _PROGRAM_FOLDERS:
            self._add_folder(program.parent)
        if not program.is_symlink():
            return
        self.readable.add(program)
        target = program.resolve()
        if packages := [folder for folder in target.parents if folder.name == "node_modules"]:
            self.readable.add(packages[-1])
        elif target.parent.name in _PROGRAM_FOLDERS:
            self._add_folder(target.parent)


def _programs(folder: Path) -> Iterator[Path]:
    with suppress(OSError):
        yield from filter(_is_program, folder.iterdir())


def _is_program(path: Path) -> bool:
    return os.access(path, os.X_OK) and path.is_file()


def _interpreter(script: Path) -> Path | None:
    with suppress(OSError, ValueError, IndexError), script.open("rb") as file:
        if file.read(2) == b"#!":
            interpreter = Path(os.fsdecode(file.readline(512).split()[0]))
            return interpreter if interpreter.is_absolute() and _is_program(interpreter) else None
    return None


def with_home(command: str) -> str:
    """Expands `~` and $HOME in the paths of a command's files, since the sandbox has another home."""

    def spelt_out(match: re.Match[str]) -> str:
        path = Path.home() / match[1]
        return str(path) if path.is_file() else match[0]

    return re.sub(r"(?:(?<!\S)~|\$HOME|\$\{HOME\})/([\w./-]+)", spelt_out, command)


def files_named_in(command: str) -> list[Path]:
    """The files that a command names by absolute path. An operator's script may lie in the hidden home."""
    words = ["".join(parts) for parts in re.findall(r""""(/[^"]*)"|'(/[^']*)'|(?<![^\s=])(/[^\s;|&)]+)""", command)]
    return [Path(word) for word in words if os.path.isfile(word) and not word.startswith(("/dev/", "/proc/"))]  # noqa: PTH113
