"""The files that a person sent, on their way from the spool into a loop's directory."""

from collections.abc import Iterable
from pathlib import Path

from core.messages import File
from core.workspace.files import write_inside


def take_in(directory: Path, files: Iterable[File], *, keep: bool = False) -> None:
    """Each file moves in once, so that a job that runs again does not undo what the agent made of it."""
    for file in files:
        if (source := Path(file.path)).exists():
            directory.mkdir(parents=True, exist_ok=True)
            write_inside(directory, file.name, source.read_bytes())
            if not keep:
                source.unlink()
