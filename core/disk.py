"""Writes that outlast a crash, in folders that no agent can reach."""

import os
from pathlib import Path
from tempfile import NamedTemporaryFile


def replace_whole(path: Path, data: bytes) -> None:
    """The file holds either what it held or all of `data`. Only its owner can read the new one."""
    with NamedTemporaryFile(dir=path.parent, suffix=".draft", delete=False) as draft:
        try:
            draft.write(data)
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
