"""`ralphbot serve`: the Telegram bot or, without a token, the same chat in the terminal."""

import asyncio

from bot.app import open_app, open_cluster, open_worker, serve_telegram, take_up_work, together
from bot.health import healthz
from bot.schedules.scheduler import Scheduler
from bot.settings import Settings
from bot.terminal.chats import TERMINAL
from bot.terminal.session import Session
from bot.tidying import keep_tidy
from core.errors import UserError
from storage.claims import Claim

GREETING = "No bot token is set, so this is the chat. Write “Start Ralph Loop on” and your task, or /help."


async def serve(settings: Settings) -> int:
    if not Claim(settings.home, "serve").take():
        raise UserError(f"Another `ralphbot serve` is already running on {settings.home}: stop it, or set RALPH_HOME.")
    if settings.telegram_bot_token:
        async with (open_cluster if settings.temporal_url else open_app)(settings) as services:
            await serve_telegram(services, settings.telegram_bot_token.get_secret_value())
        return 0
    claim = Claim(settings.home, TERMINAL)
    if not claim.take():
        raise UserError("A `ralphbot run` is already using the terminal chat: wait for it, or `ralphbot cancel` it.")
    async with open_app(settings) as services, healthz(services, TERMINAL):
        print(f"{GREETING} The agent is {services.agents.name_of('')}.\n", flush=True)
        if settings.temporal_url:
            print("The terminal's loops run on this machine: RALPH_TEMPORAL_URL is for the Telegram bot.\n", flush=True)
        session = Session(services, TERMINAL, claim)
        vault = await take_up_work(services, TERMINAL.__eq__)
        session.read_input()
        scheduler = Scheduler(services, TERMINAL)
        background = asyncio.create_task(together(scheduler.run(), services.brake.watch(), keep_tidy(services)))
        try:
            # A vault is kept going after the input has ended.
            await together(session.run(stay=True), *([vault.run()] if vault else []))
        finally:
            background.cancel()
            await asyncio.wait([background])
    return 0


async def work(settings: Settings) -> int:
    if not Claim(settings.workspace, "worker").take():
        raise UserError(f"Another worker is already running on {settings.workspace}: stop it, or set RALPH_WORKSPACE.")
    async with open_worker(settings):
        await asyncio.Event().wait()
    return 0
