"""Puts the `ralph-doc` command on a sandbox's PATH.

The command is a script that starts the bot's own Python in isolated mode. No variable is set, so nothing of ours is on
the import path of the agent's programs.
"""

import hashlib
import os
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from core.files import read_inside, write_inside
from core.sandbox.interpreter import library_folders, python, python_files
from core.sandbox.shell import Shell

COMMAND = "ralph-doc"

_IMPORTS = (
    *("charset_normalizer", "docx", "linkify_it", "lxml", "markdown_it", "typst", "xlsxwriter"),
    *("olefile", "openpyxl", "PIL", "pypdf", "pypdfium2", "python_calamine"),
)
_PACKAGE = Path(__file__).parents[1]
_USERS_FONTS = (".fonts", ".local/share/fonts", "Library/Fonts")
_MAC_FONTS = Path("/Library/Fonts")
# `core` is loaded by its path. In an editable install the folder above it is a checkout, which may hold a .env.
_BOOTSTRAP = """\
import importlib.util, sys
sys.path += {libraries!a}
spec = importlib.util.spec_from_file_location("core", {package!a})
sys.modules["core"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["core"])
from core.documents.command import main
sys.exit(main(sys.argv[1:]))
"""


@dataclass(frozen=True)
class DocumentCommand:
    """The command's script, in a folder that no agent can write."""

    folder: Path
    script: bytes
    program_files: tuple[Path, ...]

    @classmethod
    def under(cls, parent: Path) -> "DocumentCommand":
        libraries = list(map(str, library_folders(_IMPORTS)))
        program = _BOOTSTRAP.format(libraries=libraries, package=str(_PACKAGE / "__init__.py"))
        # Typst looks for the user's fonts under HOME. Nothing else there is readable.
        home = shlex.quote(str(_home()))
        start = shlex.join([str(python()), "-X", "utf8", "-BISc", program])
        script = os.fsencode(f'#!/bin/sh\nHOME={home} exec {start} "$@"\n')
        # Two installations may share a workspace.
        folder = parent.absolute() / hashlib.sha256(script).hexdigest()[:8]
        return cls(folder, script, (*python_files(_IMPORTS), _PACKAGE))

    def install(self) -> list[Path]:
        """Writes the script unless it is there, and returns what a shell must be able to read to run it."""
        if read_inside(self.folder, COMMAND, len(self.script) + 1) != self.script:
            self.folder.mkdir(parents=True, exist_ok=True)
            write_inside(self.folder, COMMAND, self.script, executable=True)
        fonts = [_MAC_FONTS, *(_home() / name for name in _USERS_FONTS)]
        return [self.folder, *self.program_files, *(folder for folder in fonts if os.access(folder, os.R_OK))]

    def on_path_of(self, shell: Shell) -> Shell:
        return replace(shell, env={**shell.env, "PATH": f"{shell.env['PATH']}{os.pathsep}{self.folder}"})


def _home() -> Path:
    return Path(os.path.expanduser("~"))  # noqa: PTH111 (never raises)
