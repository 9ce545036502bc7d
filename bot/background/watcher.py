"""Looks at the watched pull requests, and carries out what `watch_rules` decides."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import structlog

from bot.background import watch_rules as rules
from bot.background.watch_follow_ups import feedback_for, new_follow_up
from bot.background.watch_rules import PullView, Push, Start, Tell
from bot.chat.pull_requests import publish
from bot.chat.texts import watching
from bot.chat.watches import WatchedPull, end_watch, subject_of
from bot.services import Services, may_run_loops
from core.errors import UserError
from core.loop.state import Loop
from core.messages import Message
from core.ports import Watcher
from core.projects.forges.protocol import Pull
from storage.sqlite.watches import Watch

log = structlog.get_logger()

MAX_WAIT = 24 * 3600
"""A time further off than this came from a wrong clock."""


class _Outdated(Exception):
    """A command changed the watch, or all work was halted, while a look was under way."""


class PullWatcher(Watcher):
    """Serves the watches of the chats that match a GLOB pattern. With none, it sets no timer."""

    def __init__(self, services: Services, chats: str) -> None:
        self._services = services
        self._store = services.store
        self._chats = chats
        self._every = services.settings.watch_every
        self._wake = asyncio.Event()
        self._store.watches.listen(self._wake.set)
        services.engine.subscribe(self)

    def changed(self, loop: Loop) -> None:
        if loop.watched_pull and loop.ended:
            self._wake.set()

    async def run(self) -> None:
        await self._services.timers.repeat(self._run_due_now, self._wake)

    async def run_due(self, now: float) -> float | None:
        """Looks at each watch that is not backing off, and returns when to look next."""
        watches = await self._store.watches.active(self._chats)
        # One after another, as GitHub asks of its clients.
        for watch in watches:
            if not (self._services.kill_switch.is_on or now < watch.retry_at < now + MAX_WAIT):
                try:
                    await self._look(watch, now)
                except Exception:
                    log.exception("cannot watch a pull request; trying again", url=watch.url)
        return time.time() + self._every if watches else None

    async def _run_due_now(self) -> float | None:
        """Survives any failure, since a full disk must not end the bot."""
        try:
            return await self.run_due(time.time())
        except Exception:
            log.exception("cannot read the watches; trying again")
            return time.time() + self._every

    async def _look(self, watch: Watch, now: float) -> None:
        with suppress(_Outdated):
            try:
                subject = await subject_of(self._services, watch)
            except UserError as reason:
                await self._give_up(watch, reason)
                return
            try:
                await self._act(watch, subject, now)
            except UserError as error:
                await self._back_off(watch, subject, error, now)

    async def _act(self, stored: Watch, subject: WatchedPull, now: float) -> None:
        view = await self._view(stored, subject, now)
        watch, action = rules.decide(stored, view)
        watch = replace(watch, failures=0, retry_at=0, troubles=())
        match action:
            case Start():
                await self._start(stored, watch, subject, action)
            case Push(loop):
                await self._push(stored, watch, loop, now)
            case Tell():
                await self._tell(stored, watch, subject, action, view)
            case None if watch != stored:
                async with self._replacing(stored, watch):
                    pass
        if watch.settled != stored.settled:
            self._wake.set()  # What follows from a follow-up's end need not wait.

    async def _view(self, watch: Watch, subject: WatchedPull, now: float) -> PullView:
        record, forge, repository = subject.record, subject.repository.forge, subject.repository.name
        pull = await forge.pull(repository, record.number)
        # A /pr or /merge that the forge already shows has been recorded once this lock is free.
        async with self._services.pull_locks[watch.chat]:
            if await self._store.pulls.get(record.key) != record:
                raise _Outdated
        busy = [*await self._store.loops.open_in(watch.queue), *([] if subject.loop.ended else [subject.loop])]
        follow_up = busy[0] if busy else await self._store.loops.get(watch.follow_up)
        view = PullView(now, pull, record.commit, follow_up=follow_up)
        if busy or pull.state != "open":
            return view
        comments = await forge.comments(repository, record.number)
        authors = {comment.author for comment in rules.new_comments(watch, comments)}
        heads = [loop.head for loop_id in record.loops if (loop := await self._store.loops.get(loop_id))]
        return replace(
            view,
            pull=replace(pull, conflicts=await self._conflicts(pull, subject)),
            own=(*heads, *record.earlier_commits),
            checks=await forge.checks(repository, pull.head),
            comments=comments,
            writers=[author for author in sorted(authors) if await forge.may_write(repository, author)],
        )

    async def _conflicts(self, pull: Pull, subject: WatchedPull) -> bool | None:
        """Git's own answer, since Gitea gives none for a draft, and a false alarm while it is still looking."""
        if pull.conflicts is not False and pull.head == subject.record.commit:
            with suppress(UserError):
                return await self._services.queries.conflicts(subject.loop, pull.head, pull.base_branch)
        return pull.conflicts

    async def _start(self, stored: Watch, watch: Watch, subject: WatchedPull, start: Start) -> None:
        feedback = await feedback_for(subject.repository, start)
        loop = await new_follow_up(self._services, watch, subject, start, feedback)
        async with self._replacing(stored, replace(watch, costs=watch.costs | {loop.id: 0})):
            await self._services.engine.enqueue(loop)

    async def _push(self, stored: Watch, watch: Watch, loop: Loop, now: float) -> None:
        await self._require_current(stored)
        published = await publish(self._services, loop)
        if published.failure:
            log.warning("cannot update a pull request's description", url=watch.url, error=str(published.failure))
        async with self._replacing(stored, replace(watch, unpushed="", onto=published.record.commit, pushed_at=now)):
            await self._say(watch, watching.pushed(loop))

    async def _tell(self, stored: Watch, watch: Watch, subject: WatchedPull, tell: Tell, view: PullView) -> None:
        async with self._replacing(stored, watch):
            if not watch.is_on:
                await end_watch(self._services, stored)
            # /merge has said so itself.
            if not (tell.news == "merged" and subject.record.is_merged):
                await self._say(watch, watching.news(tell.news, tell.names, watch, subject.record, view.follow_up))

    async def _back_off(self, stored: Watch, subject: WatchedPull, error: UserError, now: float) -> None:
        log.warning("a watch is held up", url=stored.url, error=str(error))
        watch, is_news = rules.after_failure(stored, error, now, self._every)
        async with self._replacing(stored, watch):
            if is_news:
                await self._say(watch, watching.trouble(subject.record, error))

    async def _give_up(self, watch: Watch, reason: UserError) -> None:
        async with self._replacing(watch, watch):
            await end_watch(self._services, watch)
            if may_run_loops(self._services.members, watch.user) or watch.chat != watch.user:
                await self._say(watch, watching.given_up(watch, str(reason)))

    @asynccontextmanager
    async def _replacing(self, stored: Watch, watch: Watch) -> AsyncIterator[None]:
        """One transaction for the new watch and for what goes with it."""
        async with self._store.database.transaction():
            await self._require_current(stored)
            await self._store.watches.put(watch)
            yield

    async def _require_current(self, stored: Watch) -> None:
        if self._services.kill_switch.is_on or await self._store.watches.get(stored.url) != stored:
            raise _Outdated

    async def _say(self, watch: Watch, said: Message) -> None:
        await self._store.outbox.add(watch.chat, self._store.keyring.secrets.masked(watch.chat, said))
