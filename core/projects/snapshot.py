"""A copy of a working tree to run checks in. Landlock cannot guard a .git inside a folder that may be written."""

import asyncio
import os
import shutil
import stat
from pathlib import Path

from core.errors import UserError
from core.files import write_inside
from core.git.process import file_mode
from core.projects.dependencies import holds_packages
from core.projects.source import Source
from core.text import tail

_COPIED = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


async def take_snapshot(root: Path, copy: Path, *, without: Path) -> list[Path]:
    """Copies the tree, less dependencies, caches and the folder `without`. Returns what git must read there."""

    def left_out(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if (path := Path(folder, name)) in (root / ".git", without) or _is_spare(path)]

    source = Source(root)
    own_git_dir = await source.git("rev-parse", "--absolute-git-dir")
    try:
        await asyncio.to_thread(shutil.copytree, root, copy, symlinks=True, ignore=left_out)
    except OSError as error:
        raise UserError(f"{root} cannot be copied for the checks: {tail(str(error), 300)}. Mend that first.") from error
    write_inside(copy, ".git", os.fsencode(f"gitdir: {own_git_dir}\n"))
    return [await source.git_dir()]


def _is_spare(path: Path) -> bool:
    kind = stat.S_IFMT(file_mode(path))
    if kind not in _COPIED or (kind != stat.S_IFLNK and not os.access(path, os.R_OK)):
        return True
    return path.name == "__pycache__" or holds_packages(path) or os.access(path / "CACHEDIR.TAG", os.F_OK)
