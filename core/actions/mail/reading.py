"""The action that reads mail, and changes nothing in the mailbox."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Self

from pydantic import Field, PositiveInt, model_validator

from core.actions.arguments import Arguments
from core.actions.deed import Args, Assessment, Done, Scene
from core.actions.mail.account import Account
from core.actions.mail.bookmark import Bookmark
from core.actions.mail.fields import Id, Line, MailId
from core.actions.mail.imap import Mailbox, in_mailbox
from core.actions.mail.received import Received
from core.actions.topics import MAIL
from core.errors import UserError
from core.text import count

INBOX = "INBOX"
MOST_MESSAGES = 50
# The engine cuts the middle out of a longer outcome, and a bookmark would then pass over what nobody saw.
ALL_LENGTH, ONE_LENGTH, EXCERPT_LENGTH = 26_000, 20_000, 2_000


class Query(Arguments):
    id: Id | None = None
    only_new: bool = False
    after: Id | None = None
    folder: Line = INBOX
    unread: bool = False
    sender: Line = Field(default="", alias="from")
    text: Line = ""
    since: date | None = None
    limit: PositiveInt = 20

    @property
    def criteria(self) -> dict[str, object]:
        given = {"from_": self.sender, "text": self.text, "date_gte": self.since}
        return {name: value for name, value in given.items() if value} | ({"seen": False} if self.unread else {})

    @model_validator(mode="after")
    def _skips_nothing(self) -> Self:
        if self.only_new and (self.id or self.criteria or self.folder.upper() != INBOX):
            raise ValueError("only_new gives all that is new in the inbox, and goes only with limit and after")
        return self


@dataclass(frozen=True)
class ReadEmail:
    account: Account
    name = "read_email"
    topic = MAIL
    description = (
        "Read mail, which stays unread. With only_new: true, all that reached the inbox since this schedule's last "
        "good run, oldest first. With id, that message at length. Otherwise the newest, narrowed by any of: folder, "
        "unread: true, from, text, since (YYYY-MM-DD). limit is 20 unless given."
    )

    async def assess(self, args: Args, scene: Scene) -> Assessment:
        Query.of(args)
        return Assessment(safe=True)

    async def perform(self, args: Args, scene: Scene) -> Done:
        query = Query.of(args)
        if query.id:
            return await self._one(query.id)
        return await (self._new(query, scene.bookmark) if query.only_new else self._newest(query))

    async def _one(self, id: MailId) -> Done:
        def look(box: Mailbox) -> Received:
            box.find([id])
            return Received.parse(id, box.fetch(id.uid))

        return Done(await (await in_mailbox(self.account, look)).shown(ONE_LENGTH), read_mail=True)

    async def _newest(self, query: Query) -> Done:
        def look(box: Mailbox) -> _Page:
            top = box.open(query.folder)
            return _Page.fetch(box, top, box.search(**query.criteria)[::-1], query)

        text, _ = await (await in_mailbox(self.account, look)).shown()
        return Done(text, read_mail=True)

    async def _new(self, query: Query, stored: str) -> Done:
        def look(box: Mailbox) -> tuple[Bookmark, _Page]:
            top = box.open(INBOX)
            start = Bookmark.resume(stored, box, top)
            # A range up to * holds the last message, however old that is.
            uids = [uid for uid in box.search(uid=f"{start.uid + 1}:*") if uid > start.uid]
            return start, _Page.fetch(box, top, uids, query)

        start, page = await in_mailbox(self.account, look)
        text, shown = await page.shown()
        last = page.first[shown - 1].id if shown else query.after
        reached = start.moved_to(max(start.uid, last.uid if last else 0), is_last=shown == page.total)
        return Done(text, read_mail=True, bookmark=str(reached))


@dataclass(frozen=True)
class _Page:
    first: Sequence[Received]
    total: int

    @classmethod
    def fetch(cls, box: Mailbox, top: MailId, uids: list[int], query: Query) -> "_Page":
        if after := query.after:
            if after != replace(top, uid=after.uid):
                raise UserError(f"{after} is not an id of this folder as it is now: ask again without after.")
            uids = [uid for uid in uids if (uid > after.uid if query.only_new else uid < after.uid)]
        first = uids[: min(query.limit, MOST_MESSAGES)]
        return cls([Received.parse(replace(top, uid=uid), box.fetch(uid)) for uid in first], len(uids))

    async def shown(self) -> tuple[str, int]:
        """As many as fit, and their number."""
        texts: list[str] = []
        for message in self.first:
            text = await message.shown(EXCERPT_LENGTH)
            if sum(map(len, texts)) + len(text) > ALL_LENGTH:
                break
            texts.append(text)
        heading = f"{count(len(texts), 'message')}."
        if left := self.total - len(texts):
            heading += f' For {left:,} more, ask the same with "after": "{self.first[len(texts) - 1].id}".'
        return "\n\n".join([heading, *texts]), len(texts)
