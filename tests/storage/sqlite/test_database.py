import asyncio
import sqlite3
from contextlib import closing

import pytest

from core.errors import UserError
from core.messages import Message, Span
from storage.sqlite.store import FILE_NAME, Store
from tests.support.driver import new_loop

HELLO = Message((Span("hello"),))


async def test_a_newer_database_is_refused_untouched(tmp_path):
    path = tmp_path / FILE_NAME
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("CREATE TABLE future (x); PRAGMA user_version = 999")
    before = path.read_bytes()
    with pytest.raises(UserError, match="newer ralphbot"):
        async with Store.open(tmp_path):
            pass
    assert path.read_bytes() == before


async def test_a_damaged_database_is_named(tmp_path):
    (tmp_path / FILE_NAME).write_text("not a database, but long enough to be read as one" * 10)
    with pytest.raises(UserError, match=FILE_NAME):
        async with Store.open(tmp_path):
            pass


async def test_a_newer_snapshot_is_refused(tmp_path):
    async with Store.open(tmp_path) as store:
        assert await store.database.row("PRAGMA journal_mode") == ("wal",)
        await store.loops.add(new_loop())
        await store.database.write("UPDATE loops SET version = version + 1")
        with pytest.raises(UserError, match="newer ralphbot"):
            await store.loops.all()


async def test_a_failed_transaction_leaves_nothing_even_beside_a_good_one(tmp_path):
    async with Store.open(tmp_path) as store:
        announced = []
        store.outbox.listen(announced.append)

        async def doomed():
            async with store.database.transaction():
                await store.outbox.add("doomed", HELLO)
                await asyncio.sleep(0.02)
                raise RuntimeError

        await asyncio.gather(doomed(), store.outbox.add("good", HELLO), return_exceptions=True)
        assert await store.outbox.waiting_chats() == announced == ["good"]
