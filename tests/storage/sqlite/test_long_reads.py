"""No chat waits for a read that grows with the database."""

import asyncio
import sqlite3
import time
from contextlib import closing
from dataclasses import replace

from storage.sqlite import retention
from storage.sqlite.store import Store
from tests.support.driver import new_loop


async def test_the_search_for_old_data_leaves_the_shared_connection_free(tmp_path):
    async with Store.open(tmp_path) as store:
        shared = []
        await store.database._connection.set_trace_callback(shared.append)
        await store.retention.ended_before(time.time())
        await store.retention.files_awaited()
        assert shared and not [statement for statement in shared if "loops" in statement]


async def test_old_updates_are_deleted_a_few_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(retention, "DELETED_AT_ONCE", 2)
    async with Store.open(tmp_path) as store:
        updates = await store.inbox.add("telegram", [(str(number), "{}") for number in range(5)])
        await store.inbox.close([update.id for update in updates])
        count = "SELECT count(*) FROM inbox"
        _, meanwhile = await asyncio.gather(store.retention.drop_updates_before(time.time()), store.database.row(count))
        assert (meanwhile, await store.database.row(count)) == ((3,), (0,))


async def test_the_reads_of_open_loops_go_through_no_finished_ones(tmp_path):
    async with Store.open(tmp_path) as store:
        statements = []
        await store.database._connection.set_trace_callback(statements.append)
        loops = store.loops
        await asyncio.gather(loops.unsettled(), loops.all_open(), loops.next_due("*"), loops.paused_after("*", 0))
    with closing(sqlite3.connect(tmp_path / "ralph.db")) as database:
        plans = [database.execute(f"EXPLAIN QUERY PLAN {statement}").fetchone()[-1] for statement in statements]
    assert len(plans) == 4 and all("USING INDEX loops_" in plan for plan in plans), plans


async def test_open_loops_are_read_in_pages_past_damaged_ones_and_only_the_wanted_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("storage.sqlite.loops.PAGE_SIZE", 2)
    async with Store.open(tmp_path) as store:
        for number, chat in enumerate("babbbcab"):
            await store.loops.add(replace(new_loop(), id=str(number), chat=chat))
        await store.database.write("UPDATE loops SET snapshot = 'x' WHERE id = '2'")
        reading = store.loops.all_open(lambda loop: loop.id != "4")
        found, damaged_meanwhile = await asyncio.gather(reading, damaged_at_next_turn(store))
        assert [loop.id for loop in found] == list("160375") and not damaged_meanwhile
        assert [damaged.id for damaged in store.loops.damaged] == ["2"]


async def damaged_at_next_turn(store):
    await store.database.row("SELECT 1")
    return store.loops.damaged
