"""The one place where the parts are wired together."""

import asyncio
import gc
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import structlog
from pydantic import SecretStr

from bot.access.chats import TERMINAL
from bot.access.members import Members
from bot.background.health import Alert, announce_shortages, healthz
from bot.background.reminders import ReminderSender, reminders_lock
from bot.background.retention import keep_tidy
from bot.background.scheduler import Reminders, Scheduler
from bot.background.watcher import PullWatcher
from bot.chat.briefing import briefed
from bot.chat.commands.table import MENU
from bot.chat.conversation import Conversation
from bot.chat.live_cards import LiveCards
from bot.chat.notice_router import NoticeRouter
from bot.chat.reminder_action import SetReminder
from bot.chat.timetable import Timetable
from bot.logs import configure_logs
from bot.services import KillSwitch, Services, may_run_loops
from bot.settings import Settings
from bot.settings.actions import ActionRegistry, declared_actions
from bot.settings.agents import agent_registry
from bot.settings.vault import require_mounted
from bot.telegram.address import TELEGRAM_CHATS, is_telegram
from bot.telegram.lazy_models import import_aiogram
from bot.terminal.session import Session, show
from bot.vault.log import ActionLog
from bot.voice.transcribers import transcriber
from core.actions.executor import ActionExecutor
from core.agents.registry import AgentRegistry
from core.engine.engine import Admits, Engine
from core.engine.job_runner import JobRunner
from core.engine.keep_awake import KeepAwake
from core.engine.queries import WorkspaceQueries
from core.engine.timers import Timers
from core.engine.workspace import WorkspaceFactory
from core.errors import UserError
from core.git.in_process import import_library
from core.loop.notices import Notice
from core.loop.state import Loop
from core.messages import Message
from core.ports import Narrator
from core.projects.remote import GitLogin
from core.sandbox.sandbox import Sandbox
from core.secrets import Secrets
from core.tasks import in_background, together
from storage.files.views import FileViews
from storage.locks import ProcessLock
from storage.log_file import LogFile
from storage.sqlite.database import despite_full_disk
from storage.sqlite.store import Store

if TYPE_CHECKING:
    from bot.vault.cycle import Vault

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
        services.engine.on_recover(Conversation(services).answerer.recover)
        yield services


@asynccontextmanager
async def open_cluster(settings: Settings) -> AsyncIterator[Services]:
    """Opens the services of a bot whose jobs run on workers."""
    _require_temporal()
    from bot.cluster.answer_turns import RemoteAnswerTurns
    from bot.cluster.coordinator import CoordinatorApi, run_coordinator
    from bot.cluster.engine import ClusterEngine
    from bot.cluster.proxies import RemoteAgents, RemoteQueries
    from bot.cluster.rpc import connect

    declared_actions(settings)
    client = await connect(settings, "ralphbot")
    async with _open_services(settings, agent_registry(settings, RemoteAgents), ClusterEngine) as services:
        assert isinstance(services.engine, ClusterEngine)
        workspaces, placements = services.workspaces, services.store.placements
        answer_turns = RemoteAnswerTurns(workspaces, services.agents, placements, client)
        api = CoordinatorApi(services.store, services.engine, workspaces, services.executor, answer_turns)
        remote = replace(
            services, queries=RemoteQueries(workspaces, placements, client), remote_answer_turns=answer_turns
        )
        remote.engine.on_recover(Conversation(remote).answerer.recover)
        async with run_coordinator(client, api):
            yield remote


@asynccontextmanager
async def open_worker(settings: Settings) -> AsyncIterator[None]:
    _require_temporal()
    from bot.cluster.proxies import RemoteExecutor
    from bot.cluster.rpc import BOT_QUEUE, ask, connect
    from bot.cluster.worker import Checkpoints, WorkerApi, run_worker, worker_name

    workspaces = await _open_workspaces(settings, Secrets())
    name = worker_name(settings.workspace)
    client = await connect(settings, name)
    agents = agent_registry(settings)
    agents.get("")
    executor = RemoteExecutor(partial(ask, client, BOT_QUEUE))
    checkpoints = Checkpoints(settings.checkpoint_remote, workspaces.git_login)
    runner = JobRunner(workspaces, agents, executor, Timers())
    async with run_worker(client, WorkerApi(name, settings, workspaces, runner, executor, checkpoints)):
        log.info("ready", worker=name, agent=agents.name_of(""), sandbox=workspaces.sandbox.name)
        yield


def _require_temporal() -> None:
    if not find_spec("temporalio"):
        raise UserError('A cluster needs the extra `temporal`: run pip install ".[temporal]".')


@asynccontextmanager
async def _open_services(
    settings: Settings, agents: AgentRegistry, make_engine: Callable[[Store, Narrator, JobRunner, int, Admits], Engine]
) -> AsyncIterator[Services]:
    async with Store.open(settings.home) as store:
        members = await Members.load(settings.allowed_users, store)
        await store.keyring.load()
        store.reminders.announce = reminders_lock(settings.home).wake_holder
        workspaces = await _open_workspaces(settings, store.keyring.secrets)
        timers = Timers()
        router = NoticeRouter(lambda: members.owner if settings.telegram_bot_token else "", workspaces.secrets)
        actions = ActionRegistry(settings, [SetReminder(Timetable(store, settings), members)])
        executor = ActionExecutor(actions, settings.home, workspaces.secrets, workspaces.views.decoded)
        runner = JobRunner(workspaces, agents, executor, timers)
        action_log = ActionLog(settings, store.outbox, workspaces.secrets)

        def narrate(loop: Loop, notice: Notice) -> Iterator[tuple[str, Message]]:
            yield from router(loop, notice)
            yield from action_log.lines_for(loop, notice)

        engine = make_engine(store, narrate, runner, settings.max_parallel, partial(may_run_loops, members))
        engine.subscribe(KeepAwake())
        engine.brief_with(partial(briefed, store, members, settings))
        services = Services(
            settings=settings,
            store=store,
            engine=engine,
            workspaces=workspaces,
            queries=WorkspaceQueries(workspaces),
            agents=agents,
            timers=timers,
            executor=executor,
            kill_switch=KillSwitch(engine, settings.vault or settings.home, spare=settings.home),
            members=members,
        )
        async with action_log.writing():
            try:
                yield services
            finally:
                await engine.stop()


async def _open_workspaces(settings: Settings, secrets: Secrets) -> WorkspaceFactory:
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    settings.workspace.mkdir(parents=True, exist_ok=True)
    _configure_logs(settings, secrets, LogFile(settings.home))
    sandbox = await open_sandbox(settings)
    if sandbox.caveat:
        log.warning(sandbox.caveat)
    return WorkspaceFactory(
        settings.home,
        settings.workspace,
        sandbox,
        FileViews(),
        secrets,
        check_seconds=settings.check_timeout,
        git_login=GitLogin.for_forges(settings.forges),
        require_mounted=partial(require_mounted, settings.home),
    )


def _configure_logs(settings: Settings, secrets: Secrets, file: LogFile | None = None) -> None:
    tokens = [value.get_secret_value() for _, value in settings if isinstance(value, SecretStr)]
    configure_logs(tokens, secrets.masked_for_all, form=settings.log_format, file=file)


async def open_sandbox(settings: Settings) -> Sandbox:
    hidden = [path for path in (settings.home, settings.workspace, settings.env_file) if path]
    sandbox = await Sandbox.open(settings.sandbox, hidden=hidden, network=settings.network)
    return sandbox.capped(settings.caps()).asking(settings.network_asks, settings.allowed_hosts)


async def resume_work(services: Services, owns: Callable[[str], bool]) -> "Vault | None":
    """Opens RALPH_VAULT, and resumes its loops and those of the chats that this process `owns`."""
    from bot.vault.cycle import Vault

    vault = Vault(services, services.settings.vault) if services.settings.vault else None
    await services.kill_switch.start(lambda chat: owns(chat) or (vault is not None and chat == vault.chat))
    return vault


async def _run_with_background(services: Services, chats: str, alert: Alert, work: Coroutine[Any, Any, None]) -> None:
    """Runs the work, and beside it the background services for the chats that match a GLOB pattern."""
    background = together(
        Reminders(services, chats).run(),
        Scheduler(services, chats).run(),
        ReminderSender(services, chats).run(),
        PullWatcher(services, chats).run(),
        despite_full_disk(partial(Timetable(services.store, services.settings).start_waiting, chats)),
        services.kill_switch.watch(),
        announce_shortages(services.workspaces.disk_space, services.store.loops, alert),
        keep_tidy(services),
    )
    async with in_background(background) as background_task, in_background(work) as work_task:
        ended, _ = await asyncio.wait([work_task, background_task], return_when=asyncio.FIRST_COMPLETED)
    await asyncio.gather(*ended)


async def _beside_vault(work: Coroutine[Any, Any, None], vault: "Vault | None") -> None:
    """Runs the work and the vault, which goes on after the work has ended."""
    await (together(work, vault.run()) if vault else work)


async def serve_telegram(services: Services, token: str) -> None:
    settings, store = services.settings, services.store
    cards = LiveCards(store.loops)
    services.engine.subscribe(cards)
    vault = await resume_work(services, is_telegram)
    # The imports take a second, and in a thread they hold up neither loops nor signals.
    await asyncio.to_thread(import_aiogram)
    await asyncio.to_thread(__import__, "bot.telegram.service")
    if not settings.temporal_url:
        # At the first checkpoint, this import would hold up every chat.
        await asyncio.to_thread(import_library)
    from bot.telegram.receivers import WebhookAddress
    from bot.telegram.service import TelegramService

    # Every chat waits while the collector runs. It skips what was imported, and walks all the rest a tenth as often as
    # by default: with 200 loops that takes 50 ms, and finds little that its quick passes have not.
    gc.freeze()
    gc.set_threshold(700, 10, 100)
    telegram = TelegramService(
        token,
        settings.telegram_api_url,
        inbox=store.inbox,
        outbox=store.outbox,
        moves=store.migrated_chats,
        spool=services.workspaces.spool,
        conversation=Conversation(services),
        card=cards.current,
        menu=MENU,
        transcribe=transcriber(settings),
        on_connected=services.members.seek_owner,
        webhook=WebhookAddress(settings.webhook_url, *settings.webhook_listen) if settings.webhook_url else None,
    )
    cards.subscribe(telegram.refresh_card)
    await telegram.connect()
    agent = "each worker's own" if settings.temporal_url else services.agents.name_of("")
    async with healthz(services, TELEGRAM_CHATS, telegram.stalls):
        log.info("ready", agent=agent, sandbox=services.workspaces.sandbox.name)
        work = _beside_vault(telegram.run(), vault)
        await _run_with_background(services, TELEGRAM_CHATS, telegram.send_unrecorded, work)


async def serve_terminal(services: Services, lock: ProcessLock) -> None:
    session = Session(services, TERMINAL, lock)
    vault = await resume_work(services, lambda chat: chat == TERMINAL)
    session.read_input()
    work = _beside_vault(session.run(stay=True), vault)
    await _run_with_background(services, TERMINAL, partial(_print_alert, TERMINAL), work)


async def serve_vault(services: Services, vault: "Vault", *, once: bool) -> None:
    await services.kill_switch.start(lambda chat: chat == vault.chat)
    # The pattern matches no chat: a vault has no schedules, and its cycle fires its loops' timers.
    await _run_with_background(services, "", partial(_print_alert, vault.chat), vault.cycle() if once else vault.run())


async def _print_alert(own_chat: str, chat: str, message: Message) -> None:
    if chat == own_chat:
        show(message)
