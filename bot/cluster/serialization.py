"""Packs events and files to cross from one machine to another."""

import base64
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from core.checks.baseline import FILE_NAME as BASELINE
from core.files import read_inside, write_inside
from core.loop import events as e
from core.loop.jobs import Prepare
from core.loop.state import Loop
from core.messages import MAX_FILE_BYTES, File
from storage.sqlite.codec import decode, encode

_KINDS: dict[str, Any] = {tag: kind for kind, tag in e.TAGS.items()}


def pack(event: e.Event | e.Outcome) -> str:
    """An event as JSON, with its tag, since many kinds have the same fields."""
    fields = json.loads(encode(event))
    if isinstance(event, e.JobEnded):
        fields["outcome"] = pack(event.outcome)
    return json.dumps({"kind": e.TAGS[type(event)], "fields": fields})


def unpack(text: str) -> Any:
    kind, fields = json.loads(text).values()
    if _KINDS[kind] is e.JobEnded:
        return e.JobEnded(**fields | {"outcome": unpack(fields["outcome"])})
    if issubclass(_KINDS[kind], BaseModel):
        # Through an adapter, a model whose build is deferred would be left with no serializer.
        return _KINDS[kind].model_validate(fields)
    return decode(_KINDS[kind], json.dumps(fields))


def to_text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def to_bytes(text: str) -> bytes:
    return base64.b64decode(text)


def read_files(folder: Path, paths: Iterable[str]) -> dict[str, str]:
    contents = ((path, read_inside(folder, path, MAX_FILE_BYTES + 1)) for path in paths)
    return {path: to_text(data) for path, data in contents if data is not None}


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    for path, content in files.items():
        write_inside(folder, path, to_bytes(content))


@dataclass(frozen=True)
class FileBlobs:
    """The contents of spooled files, by the names that they keep in the spool on the other side."""

    contents: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, files: Iterable[File]) -> "FileBlobs":
        contents = {}
        for path in (Path(file.path) for file in files):
            with suppress(FileNotFoundError):
                contents[path.name] = to_text(path.read_bytes())
        return cls(contents)

    def unload(self, spool: Path) -> None:
        spool.mkdir(parents=True, exist_ok=True)
        for name, content in self.contents.items():
            (spool / Path(name).name).write_bytes(to_bytes(content))


def baseline_in(folder: Path) -> str:
    """The gate's baseline, or nothing if the loop has none yet."""
    with suppress(FileNotFoundError):
        return (folder / BASELINE).read_text()
    return ""


def unload_baseline(baseline: str, folder: Path) -> None:
    if baseline:
        folder.mkdir(parents=True, exist_ok=True)
        write_inside(folder, BASELINE, baseline.encode())


def in_spool(files: Iterable[File], spool: Path) -> tuple[File, ...]:
    return tuple(replace(file, path=str(spool / Path(file.path).name)) for file in files)


def files_for(loop: Loop) -> tuple[File, ...]:
    """The spooled files that the loop's job moves into its directory."""
    if isinstance(loop.job, Prepare):
        return loop.attachments
    return tuple(file for guidance in loop.unread for file in guidance.files) if loop.directory else ()


def uncommitted(loop: Loop) -> tuple[File, ...]:
    """The attachments that no checkpoint holds yet, which the bot keeps for a change of workers."""
    return loop.attachments if loop.project and loop.head == loop.base else ()


def files_from(outcome: e.Outcome) -> tuple[File, ...]:
    match outcome:
        case e.Closed(files=files):
            return files
        case e.PageChecked(picture=File() as picture):
            return (picture,)
    return ()


def loop_at(loop: Loop, spool: Path) -> Loop:
    guidance = tuple(replace(entry, files=in_spool(entry.files, spool)) for entry in loop.guidance)
    return replace(loop, attachments=in_spool(loop.attachments, spool), guidance=guidance)


def outcome_at(outcome: e.Outcome, spool: Path) -> e.Outcome:
    files = in_spool(files_from(outcome), spool)
    if isinstance(outcome, e.PageChecked) and files:
        return replace(outcome, picture=files[0])
    return replace(outcome, files=files) if isinstance(outcome, e.Closed) else outcome
