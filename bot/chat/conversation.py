"""What a message means. Every transport ends here."""

from bot.chat import starting, steering
from bot.chat.commands import BY_NAME
from bot.chat.exchange import Exchange, Services, exchanging
from bot.chat.incoming import Incoming
from bot.chat.texts.spans import code, joined, quoted
from bot.chat.triggers import is_trigger, parse_command, parse_trigger
from core.engine.site import take_in
from core.errors import UserError


class Conversation:
    def __init__(self, services: Services) -> None:
        self._services = services

    async def admits(self, user: str) -> bool:
        return user in map(str, self._services.settings.allowed_users)

    def is_trigger(self, text: str) -> bool:
        return is_trigger(text)

    async def handle(self, incoming: Incoming) -> None:
        async with exchanging(self._services, incoming) as exchange:
            try:
                await _route(exchange)
            except UserError as refusal:
                await exchange.reply(quoted(str(refusal)))


async def _route(exchange: Exchange) -> None:
    incoming = exchange.incoming
    name, argument = parse_command(incoming.text) or ("", "")
    in_hand = next(iter(await exchange.open_loops()), None)
    if command := BY_NAME.get(name):
        await command.run(exchange, argument)
    elif in_hand and incoming.quote and incoming.quote.role == "pause" and incoming.quote.loop == in_hand.id:
        await steering.tell(exchange, in_hand)
    elif trigger := parse_trigger(incoming.text):
        await starting.start(exchange, trigger)
    elif name:
        if incoming.private:
            await exchange.reply("I do not know ", code(f"/{name}"), ". /help lists the commands.")
    elif incoming.text and incoming.user in exchange.record.unfinished:
        await starting.complete_trigger(exchange)
    else:
        exchange.record.previous[incoming.user] = incoming.text
        await (steering.tell(exchange, in_hand) if in_hand else _while_idle(exchange))


async def _while_idle(exchange: Exchange) -> None:
    incoming = exchange.incoming
    if incoming.files:
        take_in(exchange.services.sites.directory_of(incoming.chat), incoming.files)
        exchange.record.files += incoming.files
        await exchange.reply("Kept ", joined(", ", [code(file.name) for file in incoming.files]), " for the next loop.")
    if incoming.text and incoming.private:
        await starting.offer(exchange)
