"""Stand-ins for what the user has installed in a project. They lead to the loop's code, and may be written."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

# What pip, uv, Poetry, Hatch and PDM leave in site-packages to point at a project's source.
_POINTERS = ("*.pth", "*.egg-link", "_*editable*.py", "_virtualenv.py")
_PYTHON_SHEBANG = re.compile(rb"\A#!/.*/(?:python|pypy)[\d.]*(?=\s)(.*)")


@dataclass(frozen=True)
class Installed:
    """The folder `relative` of the user's `project`, as the checkout in `directory` needs it."""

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
        """What is made at `draft` works once it is moved to the target."""
        if self.is_venv:
            self._layer_venv(draft)
        else:
            self._copy_node_modules(draft)

    def _copy_node_modules(self, draft: Path) -> None:
        """Links would not do: Node follows them, and would find the original's workspace packages from there."""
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
