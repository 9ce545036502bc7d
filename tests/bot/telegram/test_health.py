import socket
import time

import aiohttp
import pytest

from bot.background import health
from bot.background.scheduler import Scheduler
from bot.telegram.address import TELEGRAM_CHATS
from core.errors import UserError
from tests.support.waiting import eventually


@pytest.fixture
async def port(bot):
    with socket.create_server(("127.0.0.1", 0)) as free:
        number = free.getsockname()[1]
    await bot.restart(health_listen=str(number))
    return number


@pytest.fixture
async def turns(bot, rig, port):
    """Waits until exactly these parts are stuck."""
    await rig.start(poll=1)

    async def wait(*stuck):
        async def status():
            async with aiohttp.request("GET", f"http://127.0.0.1:{port}/healthz") as response:
                parts = await response.json()
            return {part for part, state in parts.items() if state != "ok"} == set(stuck) and response.status

        assert await eventually(status) == (503 if stuck else 200)

    async with health.healthz(bot.services, TELEGRAM_CHATS, rig.service.stalls):
        await wait()
        yield wait


@pytest.mark.parametrize(("part", "method"), [("polling", "getUpdates"), ("delivery", "sendMessage")])
async def test_it_is_red_while_a_direction_is_stuck(rig, telegram, turns, monkeypatch, part, method):
    monkeypatch.setitem(health.STALL_TIMEOUTS, part, 0.3)
    telegram.fail(method, 502, times=10_000)
    await rig.post("Hello")
    await rig.until(lambda: len(telegram.calls_to(method)) > 3)
    await turns(part)
    telegram.heal()
    await turns()


async def test_it_is_red_while_a_schedule_is_overdue_unless_work_is_halted(bot, turns):
    await bot.say("/timezone UTC")
    await bot.say("/schedule every 1h water the beans --dry-run")
    await bot.services.store.database.write("UPDATE schedules SET due_at = 1, record = json_set(record, '$.due_at', 1)")
    await turns("scheduler")
    await bot.services.kill_switch.pull()
    await turns()
    await bot.services.kill_switch.lift()
    await turns("scheduler")
    await Scheduler(bot.services, TELEGRAM_CHATS).run_due(time.time())
    await turns()


async def test_it_is_red_while_the_database_is_held(bot, turns, monkeypatch):
    monkeypatch.setitem(health.STALL_TIMEOUTS, "database", 0.2)
    async with bot.services.store.database.transaction():
        await turns("database")


async def test_a_port_in_use_is_named(bot, port):
    with socket.create_server(("127.0.0.1", port)), pytest.raises(UserError, match="RALPH_HEALTH_LISTEN"):
        async with health.healthz(bot.services, TELEGRAM_CHATS):
            pass
