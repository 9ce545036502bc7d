"""The link that makes its opener the owner, shown where only the operator looks."""

import asyncio
import sys

import segno

from bot.members import LINK_SECONDS, Members
from core.text import duration


async def print_owner_link(members: Members) -> None:
    link = await members.new_link("owner")
    print(f"\nTo own @{members.bot_name}, open this link in Telegram and press Start.")
    print(f"It works once, within {duration(LINK_SECONDS['owner'])}. Keep it to yourself.\n\n{link}\n")
    if sys.stdout.encoding.lower().startswith("utf"):
        segno.make_qr(link).terminal(compact=True)
    sys.stdout.flush()


async def seek_owner(members: Members, bot_name: str) -> None:
    """Keeps a live link on show for as long as there is no owner."""
    members.bot_name = bot_name
    while not members.owner:
        await print_owner_link(members)
        await asyncio.sleep(LINK_SECONDS["owner"])
