"""Hosts the machine on asyncio: one transaction an event, and one task a job."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import structlog

from core.agents.protocol import Activity, Usage
from core.engine.job_runner import JobRunner
from core.engine.slots import FairSlots
from core.engine.timers import CLOCK_TOLERANCE
from core.loop.events import Began, Cancelled, Completed, DailyLimitReached, Event, JobEnded, JobNews, Spent
from core.loop.jobs import AwaitChildren, Checking, CheckPage, Close, Job, RunAction, RunTurn, StartChildJob, Wait
from core.loop.machine import addressed, decide
from core.loop.notices import HostsKept, Notice, RecipeFound, Record, Remember
from core.loop.results import PlanResult, WorkResult
from core.loop.state import Loop, root_of
from core.messages import Message, Span
from core.ports import DamagedLoop, Narrator, Records, Watcher
from core.tasks import cancel_once, end_task

log = structlog.get_logger()

MAX_RETRY_DELAY = 30
DAY = 24 * 3600
NEED_A_SLOT = RunTurn | Checking
CANCELLING = Close("cancelled")
DAMAGED = (
    "⚠️ My record of loop {loop} is damaged, so I have set that loop aside. Its files are kept. "
    "If it had not finished, send its task again."
)

Admits = Callable[[str], bool]
"""Whether a user's loops may run. Those of anyone else are cancelled."""


Briefer = Callable[[Loop], Awaitable[Loop]]
"""Fills in a loop's briefing."""


def anyone(_user: str) -> bool:
    return True


async def _as_it_is(loop: Loop) -> Loop:
    return loop


def _spent_in(event: Event, loop: Loop) -> Spent | None:
    """What the event adds to the ledger. An agent that answers and has reported no usage has an unknown cost."""
    if isinstance(event, JobEnded) and isinstance(event.outcome, PlanResult | WorkResult) and loop.cost_usd is None:
        return Spent(0, None)
    return event if isinstance(event, Spent) else None


class Engine:
    """Runs the loops' state machine, with one transaction for each event and one asyncio task for each job."""

    def __init__(
        self, records: Records, narrate: Narrator, runner: JobRunner, max_parallel: int, admits: Admits = anyone
    ) -> None:
        self._records = records
        self._transactions = records.database
        self._loops = records.loops
        self._narrate = narrate
        self._runner = runner
        self._slots = FairSlots(max_parallel)
        self._latest_task: dict[str, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._waits: set[asyncio.Task[None]] = set()
        self._beside: dict[int, asyncio.Task[None]] = {}
        self._recoveries: list[Callable[[Callable[[str], bool]], Awaitable[None]]] = []
        self._stopping = False
        self._halt_conditions: list[Callable[[], bool]] = []
        self._owns: Callable[[str], bool] = lambda _chat: False
        self._admits = admits
        self._brief: Briefer = _as_it_is
        self.watchers: list[Watcher] = []
        self._loops.on_damage(self._damage_found)

    def subscribe(self, watcher: Watcher) -> None:
        self.watchers.append(watcher)

    def brief_with(self, briefer: Briefer) -> None:
        self._brief = briefer

    async def briefed(self, loop: Loop) -> Loop:
        """The loop as its job gets it: with the briefing of this moment, if it runs an agent, checks or an action."""
        return await self._brief(loop) if isinstance(loop.job, RunTurn | Checking | RunAction) else loop

    def halt_while(self, condition: Callable[[], bool]) -> None:
        """Starts no job but a cancellation while the condition holds. `recover` starts the jobs that were held back."""
        self._halt_conditions.append(condition)

    def halted(self) -> bool:
        return any(condition() for condition in self._halt_conditions)

    def on_recover(self, recovery: Callable[[Callable[[str], bool]], Awaitable[None]]) -> None:
        """Has `recover` pass its argument on, for the work that runs beside the loops."""
        self._recoveries.append(recovery)

    def run_beside(self, key: int, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Starts work of no loop's, unless it is under way. It takes no slot, and is halted and stopped as jobs are."""
        if self._stopping or key in self._beside or self.halted():
            return
        self._tasks.add(task := asyncio.create_task(work()))
        self._beside[key] = task
        task.add_done_callback(lambda _: self._tasks.discard(self._beside.pop(key)))

    def end_beside(self, key: int) -> None:
        if task := self._beside.get(key):
            cancel_once(task)

    async def recover(self, owns: Callable[[str], bool]) -> None:
        """Resumes the unfinished loops of the chats that this process `owns`."""
        self._owns = owns
        if not all(user and self._admits(user) for user in await self._loops.users_with_open_loops()):
            unadmitted = await self._loops.all_open(lambda loop: owns(loop.chat) and not self._admits(loop.user))
            await self.cancel_all(unadmitted)
        await self._set_aside_damaged()
        for loop in await self._loops.unsettled():
            if owns(loop.chat):
                for one in (loop, *(loop.as_child(child) for child in loop.children if child.job)):
                    await self._resume(one)
        for recovery in self._recoveries:
            await recovery(owns)

    async def _resume(self, loop: Loop) -> None:
        if loop.id in self._latest_task:
            return
        if isinstance(loop.job, Wait) and await self._loops.saved_at(loop.root_id) > time.time() + CLOCK_TOLERANCE:
            # Its end was worked out from a clock that has since been set back.
            await self.submit(loop.id, JobEnded(loop.job_number, Completed()))
        elif loop.job:
            self._launch(loop)
        else:
            await self._begin_next(loop.queue)

    async def cancel_all(self, loops: Iterable[Loop]) -> None:
        # Queued ones first, or the end of a running one would start them.
        for loop in sorted(loops, key=lambda loop: loop.state != "queued"):
            await self.submit(loop.id, Cancelled())

    async def cancel_if_unadmitted(self, loop: Loop) -> bool:
        """Cancels the loop if its user has been taken off the list, and returns whether it did."""
        if self._admits(loop.user):
            return False
        log.info("cancelling the loop of a user who is no longer in", loop=loop.id, user=loop.user)
        await self.record(loop.id, Cancelled())
        return True

    def _damage_found(self) -> None:
        """Acts in a task of its own, since the read that met the damage may be in a transaction that fails."""
        if not self._stopping:
            self._tasks.add(task := asyncio.create_task(self._set_aside_damaged()))
            task.add_done_callback(self._tasks.discard)

    async def _set_aside_damaged(self) -> None:
        for damaged in self._loops.damaged:
            if self._owns(damaged.chat):
                await self._until_stored(damaged.id, partial(self._set_aside, damaged))

    async def _set_aside(self, damaged: DamagedLoop) -> None:
        if task := self._latest_task.get(damaged.id):
            await end_task(task)
        async with self._transactions.transaction():
            if await self._loops.set_aside(damaged.id):
                log.error("set aside a loop whose snapshot is damaged", loop=damaged.id)
                text = Span(DAMAGED.format(loop=damaged.id))
                await self._records.outbox.add(damaged.chat, Message((text,), role="ending", loop=damaged.id))
                await self._begin_next(damaged.queue)

    async def enqueue(self, loop: Loop) -> None:
        async with self._transactions.transaction():
            await self._loops.add(loop)
            await self._begin_next(loop.queue)

    async def submit(self, loop_id: str, event: Event) -> bool:
        """Applies the event in one transaction, and returns whether it changed the loop. The id may be a child's."""
        async with self._transactions.transaction():
            if (before := await self._loops.get(root_of(loop_id))) is None:
                return False
            now = time.time()
            loop, effects = decide(before, addressed(loop_id, event), now)
            if loop != before:
                await self._loops.save(loop, event, now)
            if spent := _spent_in(event, loop):
                await self._records.ledger.charge(loop.user, spent, now, loop.id)
            for effect in effects:
                if not isinstance(effect, Job | StartChildJob):
                    await self._store_effect(loop, effect)
                elif started := loop.with_id(effect.child) if isinstance(effect, StartChildJob) else loop:
                    self._transactions.after_commit(partial(self._launch, started))
            for watcher in self.watchers:
                self._transactions.after_commit(partial(watcher.changed, loop))
            if loop.ended:
                await self._begin_next(loop.queue)
            return loop != before

    async def _store_effect(self, loop: Loop, effect: Notice | Record) -> None:
        match effect:
            case Remember(kind, text):
                await self._records.notes.add(loop, kind, text)
            case RecipeFound(recipe, checks):
                assert loop.project
                stored = await self._records.projects.settings_of(loop.project.path)
                found = stored.recipe if recipe.source == "user" else recipe
                settings = replace(stored, recipe=found, checks=checks)
                await self._records.projects.put_settings(loop.project.path, settings)
            case HostsKept(hosts):
                await self._records.hosts.add(loop.chat, loop.project, hosts)
            case _:
                for chat, message in self._narrate(loop, effect):
                    await self._records.outbox.add(chat, message)

    async def settle(self) -> None:
        """Waits until every submitted event has been applied. Only a cluster's engine has to wait."""

    @property
    def is_busy(self) -> bool:
        """Whether any job runs. A loop that only waits for a time does not count."""
        return bool(self._tasks - self._waits)

    async def stop(self) -> None:
        self._stopping = True
        await self.interrupt()

    async def interrupt(self) -> None:
        """Ends every running job. Each stays in its snapshot, and runs again at the next `recover`."""
        for task in self._tasks:
            cancel_once(task)
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _begin_next(self, queue: str) -> None:
        async with self._transactions.transaction():
            waiting = await self._loops.open_in(queue)
            if waiting and waiting[0].state == "queued":
                loop = waiting[0]
                settings = await self._records.projects.settings_of(loop.project.path) if loop.project else None
                await self.submit(loop.id, Began(tuple(await self._records.notes.recall(loop)), settings))

    def _launch(self, loop: Loop) -> None:
        if self._stopping or (loop.job != CANCELLING and self.halted()):
            return
        replaced = self._latest_task.get(loop.id)
        task = self._latest_task[loop.id] = asyncio.create_task(self._run_job(loop, replaced))
        self._tasks.add(task)
        if isinstance(loop.job, Wait):
            self._waits.add(task)
        task.add_done_callback(partial(self._forget, loop.id))

    def _forget(self, loop_id: str, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._waits.discard(task)
        if self._latest_task.get(loop_id) is task:
            del self._latest_task[loop_id]

    async def _run_job(self, loop: Loop, replaced: asyncio.Task[None] | None) -> None:
        # Requested while the loop's last job still has its slot, or that would always go to someone else.
        with self._slots.request(loop.user) if isinstance(loop.job, NEED_A_SLOT) else nullcontext() as granted:
            if replaced:
                # Two jobs of one loop never overlap.
                await end_task(replaced)
            del replaced  # Its traceback holds its loop and the task before it, and so every job that the loop ran.
            if isinstance(loop.job, AwaitChildren):
                return
            if granted:
                await granted.wait()
            # Guidance may have come while the job waited for its slot.
            latest = await self._loops.get(loop.id)
            if latest is None or latest.job_number != loop.job_number:
                return
            if isinstance(loop.job, NEED_A_SLOT | RunAction) and await self.cancel_if_unadmitted(loop):
                return
            observe = partial(self._observe, latest)
            ended = await self.over_daily_limit(latest) or await self._runner.perform(
                await self.briefed(latest), observe
            )
            await self.record(loop.id, ended)

    async def over_daily_limit(self, loop: Loop) -> JobEnded | None:
        if not (isinstance(loop.job, RunTurn | CheckPage) and loop.limits.daily_usd):
            return None
        spent = await self.spent_today(loop.user)
        return JobEnded(loop.job_number, DailyLimitReached(spent)) if spent >= loop.limits.daily_usd else None

    async def spent_today(self, user: str) -> float:
        """What counts against the user's daily budget: the last 24 hours."""
        now = time.time()
        return await self._records.ledger.spent(user, now - DAY, now + CLOCK_TOLERANCE)

    async def _observe(self, loop: Loop, seen: Activity | Usage | JobNews) -> None:
        if isinstance(seen, JobNews):
            await self.record(loop.id, seen)
        elif isinstance(seen, Usage):
            # The money is gone even if the turn is ended just now.
            await asyncio.shield(self.record(loop.id, seen.spent))
        else:
            log.info(seen.text, loop=loop.id)
            self.show_activity(loop, seen.text)

    def show_activity(self, loop: Loop, activity: str) -> None:
        for watcher in self.watchers:
            watcher.busy_with(loop, activity)

    async def record(self, loop_id: str, event: Event) -> None:
        """Submits an event that nobody would send again, and retries until it is stored, even through a full disk."""
        await self._until_stored(loop_id, partial(self.submit, loop_id, event))

    async def _until_stored(self, loop_id: str, write: Callable[[], Awaitable[object]]) -> None:
        for tries in count():
            try:
                await write()
                return
            except Exception as error:
                log.error("cannot save progress; trying again", loop=loop_id, error=str(error))
                await self._runner.disk_space.wait()
                await asyncio.sleep(min(2**tries, MAX_RETRY_DELAY))
