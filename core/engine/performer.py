"""Carries out a loop's job and says how it came out. It knows nothing of the database or of who hosts the machine."""

import asyncio
import time
from typing import assert_never

import structlog

from core.agents.protocol import Agent, Observer
from core.engine.alarms import Alarms
from core.engine.site import Site, Sites, take_in
from core.engine.turns import commit_message, take_turn
from core.errors import UserError
from core.loop import events as e
from core.loop.jobs import Close, Park, Prepare, RunTurn, Wait
from core.loop.state import Loop

log = structlog.get_logger()


class Performer:
    def __init__(self, sites: Sites, agent: Agent, alarms: Alarms) -> None:
        self._sites, self._agent, self._alarms = sites, agent, alarms
        self._open: dict[str, Site] = {}

    async def perform(self, loop: Loop, observe: Observer) -> e.JobEnded:
        assert loop.job
        if isinstance(loop.job, Wait):
            await self._alarms.sleep_until(loop.job.until)
            return e.JobEnded(loop.job_number, e.Elapsed())
        started = time.monotonic()
        try:
            outcome, head = await self._perform(loop, loop.job, observe)
        except Exception as error:
            expected = isinstance(error, UserError | OSError)
            log.error("job failed", loop=loop.id, job=loop.job.job, error=str(error), exc_info=not expected)
            self._open.pop(loop.id, None)
            outcome, head = e.Blocked(str(error) if expected else f"A fault in ralphbot itself: {error!r}"), ""
        return e.JobEnded(loop.job_number, outcome, time.monotonic() - started, head, len(loop.guidance))

    async def _perform(
        self, loop: Loop, job: Prepare | RunTurn | Park | Close, observe: Observer
    ) -> tuple[e.Outcome, str]:
        if isinstance(job, Close) and not loop.directory:
            return e.Closed(), ""
        site = self._open[loop.id] = self._open.get(loop.id) or await self._sites.open(loop)
        match job:
            case Prepare():
                take_in(site.directory, loop.attachments)
                return e.Prepared(str(site.directory)), await site.repository.checkpoint(f"Start: {loop.title}")
            case RunTurn(kind):
                take_in(site.directory, [file for guidance in loop.unread for file in guidance.files])
                site.show(loop)
                outcome = await take_turn(self._agent, site, loop, kind, observe)
                return outcome, await site.repository.checkpoint(commit_message(loop, outcome))
            case Park():
                del self._open[loop.id]
                site.show(loop)
                return e.Parked(), await site.repository.checkpoint("Keep unfinished work")
            case Close():
                del self._open[loop.id]
                return await _close(site, loop, job)
            case _:
                assert_never(job)


async def _close(site: Site, loop: Loop, job: Close) -> tuple[e.Closed, str]:
    site.clear_views()
    head = await site.repository.checkpoint("Keep unfinished work")
    changed = await site.repository.changed_files(loop.base)
    files = () if job.ending == "cancelled" else await asyncio.to_thread(site.send_out, loop.files)
    return e.Closed(tuple(changed), files), head
