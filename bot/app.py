"""The one place where the parts are wired together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from bot.chat.commands import MENU
from bot.chat.conversation import Conversation
from bot.chat.exchange import Services
from bot.chat.live_cards import LiveCards
from bot.chat.texts.narrator import narrate
from bot.logs import configure_logs
from bot.settings import Settings
from bot.terminal.chats import is_terminal
from core.agents.command import CommandAgent
from core.agents.protocol import Agent
from core.engine.alarms import Alarms
from core.engine.engine import Engine
from core.engine.performer import Performer
from core.engine.site import Sites
from core.errors import UserError
from core.workspace.sandbox import Sandbox
from storage.files.views import FileViews
from storage.sqlite.store import Store


@asynccontextmanager
async def open_app(settings: Settings) -> AsyncIterator[Services]:
    configure_logs(token.get_secret_value() for token in (settings.telegram_bot_token, settings.github_token) if token)
    agent = _agent(settings)
    async with Store.open(settings.home) as store:
        settings.workspace.mkdir(parents=True, exist_ok=True)
        git_token = settings.github_token.get_secret_value() if settings.github_token else None
        sandbox = await open_sandbox(settings)
        sites = Sites(
            settings.home,
            settings.workspace,
            sandbox,
            FileViews(),
            settings.check_timeout,
            git_token,
            settings.github().host,
        )
        performer = Performer(sites, agent, Alarms())
        engine = Engine(store, narrate, performer, settings.max_parallel)
        try:
            yield Services(settings, store, engine, sites)
        finally:
            await engine.stop()


async def open_sandbox(settings: Settings) -> Sandbox:
    hidden = [path for path in (settings.home, settings.workspace, settings.env_file) if path]
    return await Sandbox.open(settings.sandbox, hidden=hidden, network=settings.network)


async def serve_telegram(services: Services, token: str) -> None:
    store = services.store
    cards = LiveCards(store.loops)
    services.engine.watchers.append(cards)
    await services.engine.recover(lambda chat: not is_terminal(chat))
    # The import takes seconds, and in a thread it holds up neither loops nor signals.
    await asyncio.to_thread(__import__, "bot.telegram.service")
    from bot.telegram.service import TelegramService

    telegram = TelegramService(
        token,
        services.settings.telegram_api_url,
        inbox=store.inbox,
        outbox=store.outbox,
        spool=services.sites.spool,
        conversation=Conversation(services),
        card=cards.current,
        menu=MENU,
    )
    cards.on_change = telegram.refresh_card
    await telegram.connect()
    await telegram.run()


def _agent(settings: Settings) -> Agent:
    if settings.agent == "command" or (settings.agent == "auto" and settings.agent_command):
        if not settings.agent_command:
            raise UserError("RALPH_AGENT=command needs RALPH_AGENT_COMMAND: set it to the line that runs your agent.")
        variables = {name: settings.variables[name] for name in settings.agent_env if name in settings.variables}
        return CommandAgent(settings.agent_command, variables, sees_pictures=bool(settings.sees_pictures))
    if settings.agent == "auto" and not settings.model:
        raise UserError("No agent is set up: run `ralphbot setup`, or set RALPH_MODEL. `ralphbot demo` needs none.")
    config = settings.builtin()
    config.check()
    from core.agents.builtin.agent import BuiltinAgent

    return BuiltinAgent(config, sees_pictures=settings.sees_pictures)
