"""Files on their way in and out: names, size limits and downloads."""

import asyncio
import mimetypes
import os
import re
from dataclasses import dataclass
from pathlib import Path

from aiogram import types
from aiogram.methods import GetFile

from bot.telegram.api import Api, Fault, Flooded, Passing, Refused
from core.messages import MOST_FILE_BYTES, File
from core.text import printable

DOWNLOAD_BYTES = 20 * 1024 * 1024
PHOTO_BYTES = 10 * 1024 * 1024
NAME_BYTES = 160
DOWNLOAD_ATTEMPTS = 3

_TOO_BIG = "it is over 20 MB, the most that Telegram lets a bot download"


@dataclass(frozen=True)
class Attachment:
    file_id: str
    name: str
    size: int | None


def attachment_of(message: types.Message) -> Attachment | None:
    if file := message.document or message.video or message.audio:
        unnamed = f"file-{message.message_id}{mimetypes.guess_extension(file.mime_type or '') or ''}"
        return Attachment(file.file_id, safe_name(file.file_name or unnamed), file.file_size)
    if message.photo:
        largest = message.photo[-1]
        return Attachment(largest.file_id, f"photo-{message.message_id}.jpg", largest.file_size)
    return None


def safe_name(name: str) -> str:
    """One path component that is neither hidden nor an option, and that any file system and header can hold."""
    last = re.split(r"[/\\]", printable(name))[-1]
    clean = re.sub(r'[\t\n"]', "_", last).lstrip(".- ").rstrip() or "file"
    if len(clean.encode()) <= NAME_BYTES:
        return clean
    suffix = Path(clean).suffix[:10]
    return clean.encode()[: NAME_BYTES - len(suffix.encode())].decode(errors="ignore") + suffix


def why_unsendable(file: File) -> str:
    path = Path(file.path)
    if not path.is_file() or not os.access(path, os.R_OK):
        return "it is no longer there"
    size = path.stat().st_size
    if size > MOST_FILE_BYTES:
        return "it is over 50 MB, the most that Telegram lets a bot send"
    return "" if size else "it is empty"


def is_photo(file: File) -> bool:
    """By its content, whatever its name. Telegram would flatten a GIF, and shows no SVG."""
    path = Path(file.path)
    with path.open("rb") as content:
        return content.read(4).startswith((b"\x89PNG", b"\xff\xd8\xff")) and path.stat().st_size <= PHOTO_BYTES


class Spool:
    """The folder that holds the bot's own copies of files."""

    def __init__(self, api: Api, folder: Path) -> None:
        self._api = api
        self._folder = folder

    async def download(self, attachment: Attachment, label: str) -> File:
        """Raises a `Fault` that says why not. Named by its label, so a second try after a crash leaves no litter."""
        path = self._folder / f"{label}-{attachment.name}"
        if (attachment.size or 0) > DOWNLOAD_BYTES:
            raise Refused(_TOO_BIG)
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            await self._fetch_patiently(attachment.file_id, path)
        except Fault as fault:
            path.unlink(missing_ok=True)
            raise Refused(_TOO_BIG if "too big" in str(fault) else f"the download failed ({fault})") from None
        return File(attachment.name, str(path))

    def discard(self, file: File) -> None:
        path = Path(file.path)
        if path.parent.resolve().is_relative_to(self._folder.resolve()) and path.is_file():
            path.unlink()

    async def _fetch_patiently(self, file_id: str, path: Path) -> None:
        for attempt in range(1, DOWNLOAD_ATTEMPTS):
            try:
                return await self._fetch(file_id, path)
            except Passing as fault:
                await asyncio.sleep(fault.seconds if isinstance(fault, Flooded) else self._api.timing.backoff(attempt))
        return await self._fetch(file_id, path)

    async def _fetch(self, file_id: str, path: Path) -> None:
        remote = await self._api.call(GetFile(file_id=file_id))
        if not remote.file_path or (remote.file_size or 0) > DOWNLOAD_BYTES:
            raise Refused("file is too big")
        await self._api.download(remote.file_path, path)
