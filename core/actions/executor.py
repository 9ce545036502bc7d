"""Decides whether an action may run, and runs it at most once."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any

from core.actions.handler import ActionContext, ActionHandler, Assessment, InDoubt
from core.actions.topics import topics_of
from core.errors import UserError
from core.files import from_keys, sync, to_keys
from core.loop import events as e
from core.loop.jobs import Action
from core.loop.state import Loop
from core.secrets import Secrets
from core.text import printable

MAX_SHOWN_LENGTH = 30_000
# The joiners of Persian and of emoji, and the spaces of French and Japanese.
_PART_OF_WRITING = "\n\u200c\u200d\u00a0\u202f\u3000"
# A marker file's keys, each with the field that it fills.
_MARKER_KEYS = {
    "text": "text",
    "succeeded": "succeeded",
    "read_mail": "read_mail",
    "bookmark": "bookmark",
    "file": "file",
}


@dataclass
class ActionQuota:
    """How many more actions one chat's loops may run, and whether even safe ones need approval."""

    left: int
    always_asks: bool = False


@dataclass
class ActionExecutor:
    """Lists the actions that a loop may use, holds unsafe ones for approval, and runs each at most once."""

    handlers: Callable[[], Awaitable[Sequence[ActionHandler]]]
    home: Path
    secrets: Secrets
    decode: Callable[[bytes], str] = lambda _data: ""
    """Reads a loop's attachments. Without it, only their names bring up an action."""
    quotas: dict[str, ActionQuota] = field(default_factory=dict)

    async def offered(self, loop: Loop) -> dict[str, str]:
        """The descriptions of the actions that this task has use for, by name."""
        if not (handlers := await self._handlers_for(loop)):
            return {}
        wanted = {None, *await asyncio.to_thread(topics_of, loop, self.decode)}
        useful = [handler for handler in handlers.values() if getattr(handler, "topic", None) in wanted]
        return {handler.name: handler.description for handler in useful}

    async def act(self, loop: Loop, action: Action, directory: Path) -> e.ActionOutcome:
        marker = self._marker(loop, action)
        if (earlier := marker.read()) is not None:
            if not earlier:
                return e.ActionInDoubt("ralphbot stopped while carrying it out.")
            return e.ActionEnded(**from_keys(earlier, _MARKER_KEYS))
        if (handler := (await self._handlers_for(loop)).get(action.name)) is None:
            return e.ActionEnded("No such action is available to this loop.", succeeded=False)
        args = json.loads(action.args)
        context = self._context(loop, action, directory)
        try:
            assessment = await handler.assess(args, context)
        except UserError as refusal:
            return e.ActionEnded(printable(str(refusal)), succeeded=False)
        if obstacle := self._reason_not_to_run(loop, action, assessment):
            return obstacle
        await asyncio.to_thread(marker.begin)
        try:
            done = await handler.perform(args, replace(context, covers=assessment.covers))
            ended = e.ActionEnded(printable(done.text), True, done.read_mail, done.bookmark, str(done.file or ""))
        except UserError as failure:
            ended = e.ActionEnded(printable(str(failure)), succeeded=False)
        except InDoubt as doubt:
            return e.ActionInDoubt(printable(str(doubt)))
        await asyncio.to_thread(marker.end, to_keys(self.secrets.masked(loop.chat, ended), _MARKER_KEYS))
        return ended

    def file_of(self, loop: Loop, action: Action) -> str:
        """The path of the file that an ended action made for the user, if any."""
        return str((self._marker(loop, action).read() or {}).get("file", ""))

    def _marker(self, loop: Loop, action: Action) -> "ActionMarker":
        return ActionMarker(self.home / "loops" / loop.root_id / f"action-{action.number}")

    async def would_ask(self, loop: Loop, action: Action, directory: Path) -> bool:
        """Whether the action would wait for approval. Nothing runs, and a UserError says why that is not known yet."""
        handler = (await self._handlers_for(loop))[action.name]
        if (whatever_its_arguments := getattr(handler, "needs_approval", None)) is not None:
            return bool(whatever_its_arguments)
        return not (await handler.assess(json.loads(action.args), self._context(loop, action, directory))).safe

    def _context(self, loop: Loop, action: Action, directory: Path) -> ActionContext:
        return ActionContext(
            directory,
            bool(action.approved_by),
            loop.bookmark,
            secrets_in=partial(self.secrets.names_in, loop.chat),
            chat=loop.chat,
            user=loop.user,
            timezone=loop.timezone,
            secrets_in_chunks=self.secrets.counter(loop.chat),
            turn_began_at=loop.turn_began_at,
            remote=loop.remote,
            loop=loop.root_id,
        )

    async def _handlers_for(self, loop: Loop) -> dict[str, ActionHandler]:
        return {handler.name: handler for handler in await self.handlers()} if loop.may_act else {}

    def _reason_not_to_run(self, loop: Loop, action: Action, assessment: Assessment) -> e.ActionOutcome | None:
        args = {name: value for name, value in json.loads(action.args).items() if name not in assessment.quotes}
        quota = self.quotas.get(loop.chat)
        lines = [*starmap(_format_argument, args.items()), assessment.covers]
        shown = _escape_invisible("\n".join(lines).strip() or "no arguments")
        is_approved = action.approved_by and action.shown == shown
        if not is_approved and (action.shown or not assessment.safe or (quota and quota.always_asks)):
            too_long = e.ActionEnded(f"Over {MAX_SHOWN_LENGTH:,} characters: too long to approve.", succeeded=False)
            return too_long if len(shown) > MAX_SHOWN_LENGTH else e.ActionHeld(shown, assessment.question)
        if quota:
            if quota.left <= 0:
                return e.ActionDeferred()
            quota.left -= 1
        return None


def _format_argument(name: str, value: object) -> str:
    """Formats an argument. Further lines are indented, so that no value can pass for another argument."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"{name}: {text}".replace("\n", "\n  ")


def _escape_invisible(text: str) -> str:
    """Escapes the characters that could hide or reorder the text around them."""
    return "".join(char if char.isprintable() or char in _PART_OF_WRITING else ascii(char)[1:-1] for char in text)


@dataclass(frozen=True)
class ActionMarker:
    """A file that records that an action began and how it ended, so that a restart does not repeat it."""

    path: Path

    def read(self) -> dict[str, Any] | None:
        """The recorded outcome: None if the action never began, and empty if it never ended."""
        try:
            outcome: dict[str, Any] = json.loads(self.path.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError:
            return {}
        return outcome

    def begin(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch(mode=0o600, exist_ok=False)
        sync(self.path, *self.path.parents[:3])

    def end(self, outcome: dict[str, Any]) -> None:
        self.path.write_text(json.dumps(outcome))
        sync(self.path)
