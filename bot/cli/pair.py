"""The end of `ralphbot setup`: the link for the bot's owner."""

import asyncio

import typer

from bot.access.members import Members, print_owner_link
from bot.settings import Settings
from bot.telegram.identity import Unreachable, bot_name
from storage.sqlite.store import Store


def pair(settings: Settings) -> None:
    if not settings.telegram_bot_token:
        return
    try:
        name = asyncio.run(bot_name(settings.telegram_bot_token.get_secret_value(), settings.telegram_api_url))
    except Unreachable as error:
        print(f"{error} If the bot has no owner, `ralphbot serve` prints a link once it gets through.")
        return
    if settings.allowed_users:
        print(f"The first of RALPH_ALLOWED_USERS owns @{name}.")
        return
    owner = asyncio.run(_name_of_owner(settings))
    if not owner or typer.confirm(f"{owner} owns @{name}. Pair a new owner?"):
        asyncio.run(_print_link(settings, name))
        print("The bot answers while `ralphbot serve` runs.")


async def _name_of_owner(settings: Settings) -> str:
    async with Store.open(settings.home) as store:
        members = await Members.load((), store)
        return members.name_of(members.owner)


async def _print_link(settings: Settings, name: str) -> None:
    async with Store.open(settings.home) as store:
        await print_owner_link(Members((), store, name))
