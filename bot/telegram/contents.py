"""Fetching what messages hold besides their text: files, and the words of voice notes."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from aiogram import types

from bot.telegram import notices
from bot.telegram.api import Fault
from bot.telegram.files import Attachment, Spool, attachment_of
from bot.voice.transcribers import Transcriber
from core.errors import UserError
from core.messages import File, Message

VOICE_MINUTES = 10

Cancellation = Callable[[], Awaitable[None]]
"""Returns once the chat has asked to cancel, which must not wait minutes for a transcript."""


class NotTaken(Exception):
    def __init__(self, notice: Message) -> None:
        self.notice = notice


@dataclass
class Contents:
    files: list[File] = field(default_factory=list)
    transcript: str = ""

    def discard(self) -> None:
        for file in self.files:
            Path(file.path).unlink(missing_ok=True)


class Fetcher:
    def __init__(self, spool: Spool, transcribe: Transcriber | None) -> None:
        self._spool = spool
        self._transcribe = transcribe

    async def contents(self, messages: Sequence[types.Message], receipt: int, cancelled: Cancellation) -> Contents:
        """All of it, or `NotTaken`: a task with a part missing is another task."""
        contents = Contents()
        try:
            for message in messages:
                label = f"{receipt}-{message.message_id}"
                if message.voice:
                    words = await self._words(message.voice, label, cancelled)
                    contents.transcript = f"{contents.transcript}\n{words}".strip()
                elif attachment := attachment_of(message):
                    contents.files.append(await self._download(attachment, label))
        except NotTaken:
            contents.discard()
            raise
        return contents

    async def _download(self, attachment: Attachment, label: str) -> File:
        try:
            return await self._spool.download(attachment, label)
        except Fault as fault:
            raise NotTaken(notices.not_received(attachment.name, str(fault))) from None

    async def _words(self, voice: types.Voice, label: str, cancelled: Cancellation) -> str:
        if not self._transcribe:
            raise NotTaken(notices.NO_VOICE)
        if voice.duration > VOICE_MINUTES * 60:
            raise NotTaken(notices.not_heard(f"it is over {VOICE_MINUTES} minutes long"))
        suffix = {"audio/mpeg": "mp3", "audio/mp4": "m4a"}.get(voice.mime_type or "", "ogg")
        recording = Path(
            (await self._download(Attachment(voice.file_id, f"voice.{suffix}", voice.file_size), label)).path
        )
        try:
            words = (await _unless(cancelled, self._transcribe(recording))).strip()
        except UserError as failure:
            raise NotTaken(notices.not_heard(str(failure))) from None
        finally:
            recording.unlink()
        if not words:
            raise NotTaken(notices.not_heard("I heard no words in it"))
        return words


async def _unless(cancelled: Cancellation, transcript: Awaitable[str]) -> str:
    hearing, waiting = asyncio.ensure_future(transcript), asyncio.ensure_future(cancelled())
    try:
        await asyncio.wait([hearing, waiting], return_when=asyncio.FIRST_COMPLETED)
    finally:
        hearing.cancel()
        waiting.cancel()
        await asyncio.wait([hearing, waiting])
    if hearing.cancelled():
        raise UserError("you cancelled before I had heard it")
    return hearing.result()
