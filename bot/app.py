"""The one place where the parts are wired together."""

import asyncio
import gc
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import structlog
from pydantic import SecretStr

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
from core.agents.roster import Roster
from core.engine.alarms import Alarms
from core.engine.engine import Engine
from core.engine.errands import Errands
from core.engine.performer import Performer
from core.engine.sites import Sites
from core.errors import UserError
from core.ports import Narrator
from core.projects.remote import Login
from core.secrets import Secrets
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
    _configure_logs(settings, Secrets())
    agents = roster(settings)
    if check_agent:
        agents.get("")
    if check_actions:
        declared_actions(settings)
    async with _open_services(settings, agents, Engine) as services:
        yield services


@asynccontextmanager
async def open_cluster(settings: Settings) -> AsyncIterator[Services]:
    """As `open_app`, with workers for the jobs."""
    _require_temporal()
    from bot.cluster.connection import connect
    from bot.cluster.engine import ClusterEngine
    from bot.cluster.errands import RemoteErrands
    from bot.cluster.hub import hosting
    from bot.cluster.office import Office
    from bot.cluster.roster import WorkersRoster

    declared_actions(settings)
    client = await connect(settings, "ralphbot")
    async with _open_services(settings, roster(settings, WorkersRoster), ClusterEngine) as services:
        assert isinstance(services.engine, ClusterEngine)
        async with hosting(client, Office(services.store, services.engine, services.sites, services.desk)):
            yield replace(services, errands=RemoteErrands(services.sites, services.store.homes, client))


@asynccontextmanager
async def open_worker(settings: Settings) -> AsyncIterator[None]:
    _require_temporal()
    from bot.cluster.checkpoints import Checkpoints
    from bot.cluster.connection import BOT_QUEUE, connect
    from bot.cluster.desk import RemoteDesk
    from bot.cluster.line import ask
    from bot.cluster.worker import lasting_name, working
    from bot.cluster.workshop import Workshop

    sites, agents = await _open_sites(settings, Secrets()), roster(settings)
    client = await connect(settings, name := lasting_name(settings.workspace))
    agents.get("")
    desk = RemoteDesk(partial(ask, client, BOT_QUEUE))
    checkpoints = Checkpoints(settings.checkpoint_remote, sites.git_login)
    workshop = Workshop(name, settings, sites, Performer(sites, agents, desk, Alarms()), desk, checkpoints)
    async with working(client, workshop):
        log.info("ready", worker=name, agent=agents.name_of(""), sandbox=sites.sandbox.name)
        yield


def _require_temporal() -> None:
    if not find_spec("temporalio"):
        raise UserError('A cluster needs the extra `temporal`: run pip install ".[temporal]".')


@asynccontextmanager
async def _open_services(
    settings: Settings, agents: Roster, make_engine: Callable[[Store, Narrator, Performer, int], Engine]
) -> AsyncIterator[Services]:
    async with Store.open(settings.home) as store:
        members = await Members.load(settings.allowed_users, store)
        await store.keyring.load()
        sites, alarms = await _open_sites(settings, store.keyring.secrets), Alarms()
        desk = Desk(Deeds(settings), settings.home, sites.secrets, sites.views.decoded)
        post = Post(lambda: members.owner if settings.telegram_bot_token else "", sites.secrets)
        engine = make_engine(store, post, Performer(sites, agents, desk, alarms), settings.max_parallel)
        brake = Brake(engine, settings.vault or settings.home)
        engine.watchers.append(KeepAwake())
        try:
            yield Services(settings, store, engine, sites, Errands(sites), agents, alarms, desk, brake, members)
        finally:
            await engine.stop()


async def _open_sites(settings: Settings, secrets: Secrets) -> Sites:
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    settings.workspace.mkdir(parents=True, exist_ok=True)
    _configure_logs(settings, secrets, LogFile(settings.home))
    sandbox, github = await open_sandbox(settings), settings.github()
    home, workspace, check_seconds = settings.home, settings.workspace, settings.check_timeout
    return Sites(home, workspace, sandbox, FileViews(), secrets, check_seconds, Login(github.token, github.host))


def _configure_logs(settings: Settings, secrets: Secrets, file: LogFile | None = None) -> None:
    tokens = [value.get_secret_value() for _, value in settings if isinstance(value, SecretStr)]
    configure_logs(tokens, secrets.masked_for_all, form=settings.log_format, file=file)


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
    agent = "each worker's own" if services.settings.temporal_url else services.agents.name_of("")
    async with healthz(services, TELEGRAM_CHATS, telegram.stalls):
        log.info("ready", agent=agent, sandbox=services.sites.sandbox.name)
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
