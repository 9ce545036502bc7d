"""/hosts: listing, adding and removing the hosts that a project's or a chat's loops may always reach."""

from dataclasses import dataclass

from bot.access.chats import VAULT_CHAT
from bot.chat.context import MessageContext
from bot.chat.project_registry import chosen_project
from bot.chat.texts.hosts import named
from bot.chat.texts.spans import Part, code, lines
from core.errors import UserError
from core.hosts import Host, parse_hosts
from core.loop.task import Project
from core.sandbox.access import Access

USAGE = "/hosts add HOST allows one, and /hosts remove HOST takes one away."


@dataclass(frozen=True)
class _Place:
    """A project or a chat that keeps hosts."""

    title: Part
    chat: str
    project: Project | None = None


async def hosts(context: MessageContext, argument: str) -> None:
    verb, *rest = argument.split(maxsplit=1) or ["list"]
    places = await _places(context)
    match verb.lower(), rest:
        case "list" | "show", []:
            await _list(context, places)
        case "add" | "allow", [text]:
            await _add(context, places[0], _parsed(text))
        case "remove" | "delete", [text]:
            await _remove(context, places, None if text.lower() == "all" else _parsed(text))
        case _:
            raise UserError(f"I changed nothing. {USAGE}")


async def _places(context: MessageContext) -> list[_Place]:
    """The places that the sender may see, beginning with that of the loop replied to, or open here, or to come."""
    chat = context.incoming.chat
    latest = await context.resolver.quoted() or await context.store.loops.current_in(chat)
    chosen = await chosen_project(context)
    projects = [latest.project if latest else chosen, chosen, None]
    if latest and latest.ended and chosen and not (context.incoming.quote or context.record.last_by_address):
        projects.insert(0, chosen)
    places = {
        project and project.path: _Place(code(project.name) if project else "this chat", chat, project)
        for project in projects
        if not project or "projects" in context.rights.held
    }
    has_vault = context.from_owner and context.services.settings.vault
    return [*places.values(), *([_Place("the vault's tasks", VAULT_CHAT)] if has_vault else [])]


def _parsed(text: str) -> tuple[Host, ...]:
    try:
        return parse_hosts(text) or (Host.parse(text),)
    except ValueError:
        raise UserError("I changed nothing. Write a host as example.com or example.com:443.") from None


async def _list(context: MessageContext, places: list[_Place]) -> None:
    kept = [(place, await context.store.hosts.of(place.chat, place.project)) for place in places]
    rows: list[Part] = [["Always allowed for ", place.title, ": ", named(hosts)] for place, hosts in kept if hosts]
    listed = [str(host) for host in context.services.settings.allowed_hosts if context.from_owner]
    operators: Part = ["In RALPH_ALLOWED_HOSTS: ", named(listed)] if listed else ""
    await context.reply(lines(*rows or ["No host has been allowed here for good."], operators, USAGE))


async def _add(context: MessageContext, place: _Place, added: tuple[Host, ...]) -> None:
    context.rights.require_owner("Only the bot's owner can allow a host.")
    if private := [str(host) for host in added if Access().cause_to_refuse(host) == "private"]:
        raise UserError(f"I changed nothing: {private[0]} is private or local, so it belongs in RALPH_ALLOWED_HOSTS.")
    await context.begin()
    await context.store.hosts.add(place.chat, place.project, names := [str(host) for host in added])
    await context.reply("Always allowed for ", place.title, ", from the next turn on: ", named(names))


async def _remove(context: MessageContext, places: list[_Place], unwanted: tuple[Host, ...] | None) -> None:
    await context.begin()
    rows: list[Part] = []
    for place in places:
        kept = await context.store.hosts.of(place.chat, place.project)
        if gone := [host for host in kept if unwanted is None or Host.parse(host).is_among(unwanted)]:
            await context.store.hosts.put(place.chat, place.project, (host for host in kept if host not in gone))
            rows.append(["No longer allowed for ", place.title, ": ", named(gone)])
    if not rows:
        raise UserError("I removed nothing: no such host is allowed here. /hosts lists them.")
    await context.reply(lines(*rows))
