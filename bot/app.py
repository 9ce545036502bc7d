"""The one place where the parts are wired together."""

import asyncio
import gc
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import structlog
from pydantic import SecretStr

from bot.access.members import Members
from bot.background.disk_alerts import announce_shortages
from bot.background.health import healthz
from bot.background.reminders import Reminders
from bot.background.retention import keep_tidy
from bot.background.scheduler import Scheduler
from bot.chat.commands.table import MENU
from bot.chat.conversation import Conversation
from bot.chat.live_cards import LiveCards
from bot.chat.notice_router import NoticeRouter
from bot.logs import configure_logs
from bot.services import KillSwitch, Services
from bot.settings import Settings
from bot.settings.actions import ActionRegistry, declared_actions
from bot.settings.agents import agent_registry
from bot.telegram.address import TELEGRAM_CHATS, is_telegram
from bot.vault.cycle import Vault
from bot.voice.transcribers import transcriber
from core.actions.executor import ActionExecutor
from core.agents.registry import AgentRegistry
from core.engine.engine import Engine
from core.engine.job_runner import JobRunner
from core.engine.keep_awake import KeepAwake
from core.engine.queries import WorkspaceQueries
from core.engine.timers import Timers
from core.engine.workspace import WorkspaceFactory
from core.errors import UserError
from core.ports import Narrator
from core.projects.remote import GitLogin
from core.sandbox.sandbox import Sandbox
from core.secrets import Secrets
from core.tasks import together
from storage.files.views import FileViews
from storage.log_file import LogFile
from storage.sqlite.store import Store

log = structlog.get_logger()


@asynccontextmanager
async def open_app(
    settings: Settings, *, check_agent: bool = True, check_actions: bool = True
) -> AsyncIterator[Services]:
    _configure_logs(settings, Secrets())
    agents = agent_registry(settings)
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
    from bot.cluster.coordinator import hosting
    from bot.cluster.coordinator_api import CoordinatorApi
    from bot.cluster.engine import ClusterEngine
    from bot.cluster.proxies import RemoteAgents, RemoteQueries

    declared_actions(settings)
    client = await connect(settings, "ralphbot")
    async with _open_services(settings, agent_registry(settings, RemoteAgents), ClusterEngine) as services:
        assert isinstance(services.engine, ClusterEngine)
        async with hosting(
            client, CoordinatorApi(services.store, services.engine, services.workspaces, services.executor)
        ):
            yield replace(services, queries=RemoteQueries(services.workspaces, services.store.homes, client))


@asynccontextmanager
async def open_worker(settings: Settings) -> AsyncIterator[None]:
    _require_temporal()
    from bot.cluster.checkpoints import Checkpoints
    from bot.cluster.connection import BOT_QUEUE, connect
    from bot.cluster.proxies import RemoteExecutor
    from bot.cluster.rpc import ask
    from bot.cluster.worker import lasting_name, working
    from bot.cluster.worker_api import WorkerApi

    workspaces, agents = await _open_sites(settings, Secrets()), agent_registry(settings)
    client = await connect(settings, name := lasting_name(settings.workspace))
    agents.get("")
    executor = RemoteExecutor(partial(ask, client, BOT_QUEUE))
    checkpoints = Checkpoints(settings.checkpoint_remote, workspaces.git_login)
    api = WorkerApi(
        name, settings, workspaces, JobRunner(workspaces, agents, executor, Timers()), executor, checkpoints
    )
    async with working(client, api):
        log.info("ready", worker=name, agent=agents.name_of(""), sandbox=workspaces.sandbox.name)
        yield


def _require_temporal() -> None:
    if not find_spec("temporalio"):
        raise UserError('A cluster needs the extra `temporal`: run pip install ".[temporal]".')


@asynccontextmanager
async def _open_services(
    settings: Settings, agents: AgentRegistry, make_engine: Callable[[Store, Narrator, JobRunner, int], Engine]
) -> AsyncIterator[Services]:
    async with Store.open(settings.home) as store:
        members = await Members.load(settings.allowed_users, store)
        await store.keyring.load()
        workspaces, timers = await _open_sites(settings, store.keyring.secrets), Timers()
        executor = ActionExecutor(ActionRegistry(settings), settings.home, workspaces.secrets, workspaces.views.decoded)
        post = NoticeRouter(lambda: members.owner if settings.telegram_bot_token else "", workspaces.secrets)
        engine = make_engine(store, post, JobRunner(workspaces, agents, executor, timers), settings.max_parallel)
        kill_switch = KillSwitch(engine, settings.vault or settings.home)
        engine.watchers.append(KeepAwake())
        try:
            yield Services(
                settings,
                store,
                engine,
                workspaces,
                WorkspaceQueries(workspaces),
                agents,
                timers,
                executor,
                kill_switch,
                members,
            )
        finally:
            await engine.stop()


async def _open_sites(settings: Settings, secrets: Secrets) -> WorkspaceFactory:
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    settings.workspace.mkdir(parents=True, exist_ok=True)
    _configure_logs(settings, secrets, LogFile(settings.home))
    sandbox, github = await open_sandbox(settings), settings.github()
    home, workspace, check_seconds = settings.home, settings.workspace, settings.check_timeout
    return WorkspaceFactory(
        home, workspace, sandbox, FileViews(), secrets, check_seconds, GitLogin(github.token, github.host)
    )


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
    from bot.access.members import seek_owner
    from bot.telegram.service import TelegramService
    from bot.telegram.webhook import WebhookAddress

    _settle_imports()
    url, listen = services.settings.webhook_url, services.settings.webhook_listen
    telegram = TelegramService(
        token,
        services.settings.telegram_api_url,
        inbox=store.inbox,
        outbox=store.outbox,
        moves=store.moves,
        spool=services.workspaces.spool,
        conversation=Conversation(services),
        card=cards.current,
        menu=MENU,
        transcribe=transcriber(services.settings),
        on_connected=partial(seek_owner, services.members),
        webhook=WebhookAddress(url, *listen) if url else None,
    )
    cards.on_change = telegram.refresh_card
    await telegram.connect()
    agent = "each worker's own" if services.settings.temporal_url else services.agents.name_of("")
    async with healthz(services, TELEGRAM_CHATS, telegram.stalls):
        log.info("ready", agent=agent, sandbox=services.workspaces.sandbox.name)
        await together(
            telegram.run(),
            Reminders(services, TELEGRAM_CHATS).run(),
            Scheduler(services, TELEGRAM_CHATS).run(),
            services.kill_switch.watch(),
            announce_shortages(services.workspaces.disk_space, store.loops, telegram.send_unrecorded),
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
    await services.kill_switch.fit(lambda chat: owns(chat) or (vault is not None and chat == vault.chat))
    return vault
