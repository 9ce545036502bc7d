"""Pushes a chain of loops to one branch of origin, and opens or updates its pull request."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import TypeVar

from bot.chat.addressing import handle_of
from bot.chat.texts import description
from bot.services import Services
from core.errors import UserError
from core.loop.state import Loop
from core.loop.task import ProjectSettings
from core.projects.forges.protocol import Forge, ForgeError, Pull
from core.projects.outgoing import Destination, OriginState, Pushed
from core.secrets import mask_credentials_in
from storage.sqlite.pulls import PullRecord
from storage.sqlite.store import Store

T = TypeVar("T")

EARLIER_PUSHES_KEPT = 2


@dataclass(frozen=True)
class Published:
    """What `publish` did. The push has always succeeded."""

    record: PullRecord
    pushed: Pushed
    pull: Pull | None = None
    """None if the remote is no known forge, if its token is not set, or if there is a `failure`."""
    is_new: bool = False
    description_was_edited: bool = False
    """A person has edited the description, so it was left as it is."""
    failure: ForgeError | None = None


@dataclass(frozen=True)
class ForgeRepository:
    """A repository on a forge."""

    forge: Forge
    name: str

    @property
    def key(self) -> str:
        """Forges ignore the case of a name."""
        return f"{self.forge.host}/{self.name.lower()}"


def repository_at(services: Services, url: str) -> ForgeRepository | None:
    """The repository at that address, if there is a token for its forge."""
    forge = services.settings.forge_for(url)
    name = forge.repository_at(url) if forge and forge.token else None
    return ForgeRepository(forge, name) if forge and name else None


async def pull_of(store: Store, loop: Loop) -> PullRecord | None:
    """The record that the loop was pushed to, or that it would be pushed to as a follow-up."""
    line = (*loop.follows, loop.id)
    records = await store.pulls.holding(line)
    # One that /pr new began for a later loop holds this loop too, but is not this loop's own.
    return min(records, key=lambda record: record.opened_by not in line, default=None)


async def chain_of(store: Store, loop: Loop, record: PullRecord | None) -> list[Loop]:
    """The loop and those that it builds on, oldest first. The record knows them where `follows` has been cut short."""
    older = record.loops if record and record.loop in (*loop.follows, loop.id) else ()
    ids = [each for each in dict.fromkeys([*older, *loop.follows]) if each != loop.id]
    return [*[earlier for each in ids if (earlier := await store.loops.get(each))], loop]


def _wanted_base(loops: Sequence[Loop], record: PullRecord | None) -> str:
    return record.base_branch if record else loops[0].started_on


async def whole_diff(services: Services, loop: Loop, limit: int) -> tuple[str, str]:
    """All that the loop's pull request would show. If origin cannot be asked: the chain's changes, and the reason."""
    record = await pull_of(services.store, loop)
    loops = await chain_of(services.store, loop, record)
    try:
        origin = await services.queries.origin(loop)
        return await services.queries.whole_diff(loop, origin, origin.base_for(_wanted_base(loops, record)), limit), ""
    except UserError as error:
        return await services.queries.diff(replace(loop, base=loops[0].base), limit), str(error)


async def publish(services: Services, loop: Loop, *, new: bool = False) -> Published:
    """Pushes the loop, and opens or updates its pull request. `new` asks for another one, on another branch.

    A UserError says why nothing was pushed. It may be repeated after a crash at any line. It is slow, so call it
    outside any transaction. The caller checks the user's rights.
    """
    if loop.project is None:
        raise UserError("That loop is not on a project, so it has no branch to push. /project chooses one.")
    if loop.pause and loop.is_at_work:
        raise UserError("Its other steps are still at work. Send /pr when they have ended, or /pause them first.")
    if loop.job or loop.state == "queued":
        raise UserError("That loop is still at work. Send /pr when it ends, or /pause it first.")
    async with services.pull_locks[loop.chat]:
        known = await pull_of(services.store, loop)
        loops = await chain_of(services.store, loop, known)
        if loop.head in ("", loops[0].base):
            raise UserError("That loop has changed nothing, so there is nothing to push.")
        origin = await services.queries.origin(loop)
        return await _Publisher(services, loops, origin).publish(known, new=new)


class _Publisher:
    """One run of `publish`, for the last loop of a chain."""

    def __init__(self, services: Services, loops: Sequence[Loop], origin: OriginState) -> None:
        self._services, self._loops, self._loop, self._origin = services, loops, loops[-1], origin
        self._repository = repository_at(services, origin.url)

    async def publish(self, known: PullRecord | None, *, new: bool) -> Published:
        record = await self._record(known, new=new)
        try:
            pull, failure = await self._open_pull(record), None
        except ForgeError as error:
            pull, failure = None, error
        record = replace(record, base_branch=self._origin.base_for(pull.base_branch if pull else record.base_branch))
        to = Destination(self._origin, record.branch, record.base_branch, record.start, record.commit)
        if not (pushed := await self._services.queries.push_to(self._loop, to)):
            raise UserError(await self._why_not_pushed(record))
        record = self._after_push(record, pushed)
        await self._services.store.pulls.put(record)
        published = Published(record, pushed, failure=failure)
        if failure or not self._repository:
            return published
        try:
            return await self._describe(self._repository, published, pull)
        except ForgeError as error:
            return replace(published, failure=error)

    async def _record(self, known: PullRecord | None, *, new: bool) -> PullRecord:
        loop, origin = self._loop, self._origin
        if known and self._is_here(known) and (not new or (known.awaits_reply and known.loop == loop.id)):
            return known
        assert loop.project
        return PullRecord(
            key=secrets.token_hex(5),
            chat=loop.chat,
            user=loop.user,
            project=replace(loop.project, settings=ProjectSettings()),
            remote=origin.url,
            branch=await self._unused_branch() if new else await self._unrecorded_branch(),
            base_branch=_wanted_base(self._loops, known),
            start=known.start if known else self._loops[0].base,
            opened_by=loop.id,
            awaits_reply=new,
        )

    def _is_here(self, record: PullRecord) -> bool:
        """Whether origin is still the repository that was pushed to, perhaps under another form of its address."""
        forge_for = self._services.settings.forge_for
        is_same_forge = forge_for(record.remote) is forge_for(self._origin.url)
        return record.remote == self._origin.url or bool(
            is_same_forge and self._name and self._name == record.repository
        )

    @property
    def _name(self) -> str:
        """The repository's name on its forge, which is known even without a token."""
        forge = self._services.settings.forge_for(self._origin.url)
        return (forge and forge.repository_at(self._origin.url)) or ""

    async def _unrecorded_branch(self) -> str:
        """The branch that an earlier release pushed for this chain, if it is still in use, else the loop's own."""
        for loop in reversed(self._loops):
            if not (tip := self._origin.tips.get(loop.branch)):
                continue
            if loop is self._loop or (await self._pull_from(loop.branch) if self._repository else tip == loop.head):
                return loop.branch
        return self._loop.branch

    async def _unused_branch(self) -> str:
        """A name that origin lacks, or that holds only what a /pr new pushed before it was cut short."""
        loop = self._loop
        taken = {record.branch for record in await self._services.store.pulls.holding([loop.id])}
        names = chain([loop.branch], (f"{loop.branch}-pr{number}" for number in count(2)))
        while True:
            tip = self._origin.tips.get(name := next(names))
            if name not in taken and (not tip or (tip == loop.head and not await self._pull_from(name))):
                return name

    async def _pull_from(self, branch: str) -> Pull | None:
        if not (repository := self._repository):
            return None
        return await repository.forge.open_pull_from(repository.name, branch)

    async def _open_pull(self, record: PullRecord) -> Pull | None:
        """The record's pull request, if it has one. One that is no longer open is refused."""
        if not (self._repository and record.number):
            return await self._pull_from(record.branch)
        pull = await self._repository.forge.pull(self._repository.name, record.number)
        if pull.state == "open":
            return pull
        if pull.state == "merged":
            await self._services.store.pulls.put(replace(record, is_merged=True))
            raise UserError(f"Nothing was pushed: {pull.url} has been merged. /pr new opens another for later work.")
        raise UserError(f"Nothing was pushed: {pull.url} is closed. Reopen it and send /pr, or /pr new opens another.")

    async def _why_not_pushed(self, record: PullRecord) -> str:
        where = record.url or f"origin's {record.branch}"
        another = "/pr new opens another pull request" if record.url else "/pr new pushes to another branch"
        if not record.commit:
            return f"Nothing was pushed: {where} holds commits that are not this loop's. {another}."
        if self._origin.tips[record.branch] != record.commit:
            return (
                f"Nothing was pushed: someone else has pushed to {where}. "
                f"Merge origin's {record.branch} into {self._loop.branch} and send /pr again, or {another}."
            )
        last = await self._services.store.loops.get(record.loop)
        whose = f"the work of loop {handle_of(last)}" if last and last.id != self._loop.id else "commits"
        return f"Nothing was pushed: {where} holds {whose}, which this loop's branch lacks. {another}."

    def _after_push(self, record: PullRecord, pushed: Pushed) -> PullRecord:
        pushes = dict.fromkeys([record.commit, *record.earlier_commits[1:]])
        earlier = [commit for commit in pushes if commit not in ("", pushed.tip)][:EARLIER_PUSHES_KEPT]
        return replace(
            record,
            remote=self._origin.url,
            repository=self._name,
            commit=pushed.tip,
            loop=self._loop.id,
            loops=tuple(loop.id for loop in self._loops),
            step_bases=tuple(step.base for loop in self._loops for step in loop.steps if step.base),
            earlier_commits=(self._origin.tips.get(record.base_branch, record.start), *earlier),
            has_ci_files=pushed.has_ci_files,
        )

    async def _describe(self, repository: ForgeRepository, published: Published, found: Pull | None) -> Published:
        record, pushed, forge = published.record, published.pushed, repository.forge
        loops = self._masked(_described(self._loops, pushed))
        body = description.description(loops, _closed_by(loops, repository.name), pushed.tip)
        is_edited = bool(found and not description.is_unedited(found.body))
        if not (pull := found):
            title = description.title(loops[0], self._masked(pushed.commits))
            base_branch = record.base_branch or await forge.default_branch(repository.name)
            pull = await forge.create_pull(repository.name, record.branch, base_branch, title, body)
        record = replace(record, number=pull.number, url=pull.url, base_branch=pull.base_branch)
        await self._services.store.pulls.put(record)
        published = Published(record, pushed, pull, is_new=not found, description_was_edited=is_edited)
        if found and not is_edited and found.body != body:
            try:
                await forge.describe_pull(repository.name, found.number, body)
            except ForgeError as error:
                return replace(published, pull=None, failure=error)
        return published

    def _masked(self, value: T) -> T:
        """Masks secrets. Call it before the text is cut or escaped, which would hide a secret from the search."""
        services = self._services
        masked = services.store.keyring.secrets.masked(self._loop.chat, value)
        return mask_credentials_in(masked, services.settings.credentials)


def _described(loops: Sequence[Loop], pushed: Pushed) -> list[Loop]:
    """The loops whose work is in the pull request: not those that came to nothing, or that its base already has."""
    ids = {commit.id for commit in pushed.commits}
    was_rewritten = loops[-1].head not in ids
    worked = [loop for loop in loops if not loop.came_to_nothing]
    return [loop for loop in worked if was_rewritten or loop.head in ids] or [loops[-1]]


def _closed_by(loops: Sequence[Loop], repository: str) -> list[int]:
    """The issues that the loops were asked to work on. One of another repository is not this one's to close."""
    issues = [issue for loop in loops for issue in loop.issues if not issue.is_pull]
    return list(dict.fromkeys(issue.number for issue in issues if issue.repository.lower() == repository.lower()))
