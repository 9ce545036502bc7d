"""What the commands and the background service both need of a watch: whether it can go on, and how it ends."""

from dataclasses import dataclass, replace

from bot.access.rights import Rights
from bot.chat.project_registry import as_it_is_now
from bot.chat.pull_requests import ForgeRepository, pull_of, repository_at
from bot.services import Services, may_run_loops
from core.errors import UserError
from core.loop.state import Loop
from core.loop.task import Project
from storage.sqlite.pulls import PullRecord
from storage.sqlite.watches import Watch

ERASED = "The loop that was last pushed there has been erased, so there is nothing to go on from."


@dataclass(frozen=True)
class WatchedPull:
    """A watched pull request: its record, the loop that was pushed last, and its project as it is now."""

    record: PullRecord
    loop: Loop
    project: Project
    repository: ForgeRepository


async def subject_of(services: Services, watch: Watch) -> WatchedPull:
    """Loads what a watch is about. A UserError says why the watch cannot go on."""
    store = services.store
    if not may_run_loops(services.members, watch.user):
        raise UserError("The user who sent /watch is no longer in.")
    Rights.of(watch.user, services.members.owner, services.settings).require("projects")
    record = await store.pulls.get(watch.pull)
    if not (record and (loop := await store.loops.get(record.loop))):
        raise UserError(ERASED)
    if (own := await pull_of(store, loop)) and own.key != record.key:
        raise UserError("Its work has gone to another pull request with /pr new. /watch watches that one.")
    if not (repository := repository_at(services, record.remote)):
        raise UserError(f"I have no token for {record.remote}. Set GITHUB_TOKEN, or GITEA_URL and GITEA_TOKEN.")
    return WatchedPull(record, loop, await as_it_is_now(services, record.project), repository)


async def end_watch(services: Services, watch: Watch) -> None:
    """Turns the watch off and cancels its follow-up, whose causes a later /watch takes up again."""
    async with services.store.database.transaction():
        if running := await services.store.loops.open_in(watch.queue):
            await services.engine.cancel_all(running)
            watch = watch.reopened()
        await services.store.watches.put(replace(watch, is_on=False))


async def end_watches_needing(services: Services, loop: Loop) -> list[Watch]:
    """Ends the watches that cannot go on once this loop is erased, and keeps what it has cost in its own."""
    store, ended = services.store, []
    for watch in await store.watches.active():
        record = await store.pulls.get(watch.pull)
        if record and record.loop == loop.id:
            await end_watch(services, watch)
            ended.append(watch)
        elif loop.id in watch.costs:
            unpushed = "" if watch.unpushed == loop.id else watch.unpushed
            await store.watches.put(replace(watch, costs=watch.costs | {loop.id: loop.used.usd}, unpushed=unpushed))
    return ended
