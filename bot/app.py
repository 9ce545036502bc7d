"""The one place where the parts are wired together."""

import asyncio
import gc
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import structlog

from bot.actions import Deeds, declared_actions
from bot.agents import roster
from bot.brake import Brake
from bot.chat.commands import MENU
from bot.chat.conversation import Conversation
from bot.chat.exchange import Services
from bot.chat.full_disk import announce_shortages
from bot.chat.live_cards import LiveCards
from bot.chat.post import Post
from bot.chat.reminders import Reminders
from bot.health import healthz
from bot.logs import configure_logs
from bot.members import Members
from bot.schedules.scheduler import Scheduler
from bot.settings import Settings
from bot.telegram.address import TELEGRAM_CHATS, is_telegram
from bot.tidying import keep_tidy
from bot.vault.cycle import Vault
from bot.voice.transcribers import transcriber
from core.actions.desk import Desk
from core.engine.alarms import Alarms
from core.engine.engine import Engine
from core.engine.performer import Performer
from core.engine.site import Sites
from core.workspace.awake import KeepAwake
from core.workspace.sandbox import Sandbox
from storage.files.views import FileViews
from storage.log_file import LogFile
from storage.sqlite.store import Store

log = structlog.get_logger()


@asynccontextmanager
async def open_app(
    settings: Settings, *, check_agent: bool = True, check_actions: bool = True
) -> AsyncIterator[Services]:
    hidden = (settings.telegram_bot_token, settings.github_token, settings.mail_password)
    tokens = [token.get_secret_value() for token in hidden if token]
    configure_logs(tokens, form=settings.log_format)
    agents = roster(settings)
    if check_agent:
        agents.get("")
    if check_actions:
        declared_actions(settings)
    async with Store.open(settings.home) as store:
        members = await Members.load(settings.allowed_users, store)
        await store.keyring.load()
        secrets = store.keyring.secrets
        configure_logs(tokens, secrets.masked_for_all, form=settings.log_format, file=LogFile(settings.home))
        settings.workspace.mkdir(parents=True, exist_ok=True)
        git_token = settings.github_token.get_secret_value() if settings.github_token else None
        sandbox = await open_sandbox(settings)
        sites = Sites(
            settings.home,
            settings.workspace,
            sandbox,
            FileViews(),
            secrets,
            settings.check_timeout,
            git_token,
            settings.github().host,
        )
        alarms = Alarms()
        desk = Desk(Deeds(settings), settings.home, secrets)
        post = Post(lambda: members.owner if settings.telegram_bot_token else "", secrets)
        engine = Engine(store, post, Performer(sites, agents, desk, alarms), settings.max_parallel)
        brake = Brake(engine, settings.vault or settings.home)
        engine.watchers.append(KeepAwake())
        try:
            yield Services(settings, store, engine, sites, agents, alarms, desk, brake, members)
        finally:
            await engine.stop()


async def open_sandbox(settings: Settings) -> Sandbox:
    hidden = [path for path in (settings.home, settings.workspace, settings.env_file) if path]
    return (await Sandbox.open(settings.sandbox, hidden=hidden, network=settings.network)).capped(settings.caps())


async def serve_telegram(services: Services, token: str) -> None:
    store = services.store
    cards = LiveCards(store.loops)
    services.engine.watchers.append(cards)
    vault = await take_up_work(services, is_telegram)
    # The import takes seconds, and in a thread it holds up neither loops nor signals.
    await asyncio.to_thread(__import__, "bot.telegram.service")
    from bot.pairing import seek_owner
    from bot.telegram.service import TelegramService
    from bot.telegram.webhook import Endpoint

    _settle_imports()
    url, listen = services.settings.webhook_url, services.settings.webhook_listen
    telegram = TelegramService(
        token,
        services.settings.telegram_api_url,
        inbox=store.inbox,
        outbox=store.outbox,
        moves=store.moves,
        spool=services.sites.spool,
        conversation=Conversation(services),
        card=cards.current,
        menu=MENU,
        transcribe=transcriber(services.settings),
        on_connected=partial(seek_owner, services.members),
        webhook=Endpoint(url, *listen) if url else None,
    )
    cards.on_change = telegram.refresh_card
    await telegram.connect()
    async with healthz(services, TELEGRAM_CHATS, telegram.stalls):
        log.info("ready", agent=services.agents.name_of(""), sandbox=services.sites.sandbox.name)
        await together(
            telegram.run(),
            Reminders(services, TELEGRAM_CHATS).run(),
            Scheduler(services, TELEGRAM_CHATS).run(),
            services.brake.watch(),
            announce_shortages(services.sites.room, store.loops, telegram.send_unrecorded),
            keep_tidy(services),
            *([vault.run()] if vault else []),
        )


def _settle_imports() -> None:
    """The collector goes back to its usual pace, and no longer walks aiogram's models while every chat waits."""
    gc.freeze()
    gc.set_threshold(700)


async def take_up_work(services: Services, owns: Callable[[str], bool]) -> Vault | None:
    """That of the chats which this process `owns`, and of RALPH_VAULT."""
    vault = Vault(services, services.settings.vault) if services.settings.vault else None
    await services.brake.fit(lambda chat: owns(chat) or (vault is not None and chat == vault.chat))
    return vault


async def together(*parts: Coroutine[Any, Any, None]) -> None:
    """The first to fail ends the others."""
    try:
        async with asyncio.TaskGroup() as group:
            for part in parts:
                group.create_task(part)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
