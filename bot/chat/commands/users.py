"""The owner's commands for letting people in and out."""

from bot.access.members import LINK_SECONDS
from bot.chat.context import MessageContext
from bot.chat.texts.spans import MAX_BUTTONS, Part, bold, code, joined, lines, message, quoted
from core.errors import UserError
from core.messages import Button
from core.text import count, duration
from storage.sqlite.members import Member

USAGE = "Write /users to see who is in, or /users remove NAME."


async def invite(context: MessageContext, argument: str) -> None:
    _require_owner_in_private(context)
    if argument.lower() == "cancel":
        await context.begin()
        await context.store.invitations.withdraw_all()
        await context.reply("No unused link works any more.")
    elif argument:
        raise UserError("Write /invite alone for a link, or /invite cancel to end the unused ones.")
    else:
        await context.begin()
        link = await context.services.members.new_link("guest")
        terms = f"It works once, within {duration(LINK_SECONDS['guest'])}."
        text = f"Pass this link on. Whoever opens it can run loops at your cost. {terms}\n{link}"
        await context.send(message(text, buttons=[Button("Cancel unused links", "/invite cancel")]))


async def users(context: MessageContext, argument: str) -> None:
    _require_owner_in_private(context)
    word, *name = argument.lower().split() or [""]
    if not word:
        await _list(context)
    elif word == "remove" and (name or context.incoming.target):
        await _remove(context, _guest_meant(context, name))
    else:
        raise UserError(USAGE)


def _require_owner_in_private(context: MessageContext) -> None:
    context.rights.require_owner("Only the owner lets people in and out.")
    if not context.incoming.private or not context.services.members.bot_name:
        raise UserError("Send that in your private Telegram chat with me.")


async def _list(context: MessageContext) -> None:
    members = context.services.members
    rows: list[Part] = [["• ", quoted(guest.name)] for guest in members.guests]
    for user in members.listed[1:]:
        rows.append(["• ", quoted(members.name_of(user)), ", by ", code("RALPH_ALLOWED_USERS")])
    buttons = [Button(f"Remove {guest.name}", "/users remove", guest.user) for guest in members.guests[:MAX_BUTTONS]]
    hint: Part = [code("/users remove NAME"), " shuts one out and cancels their loops."] if buttons else ""
    text = lines("In, besides you:", *rows, hint) if rows else "Only you are in."
    await context.send(message(text, buttons=[*buttons, Button("Invite someone", "/invite")]))


def _guest_meant(context: MessageContext, words: list[str]) -> Member:
    """The guest with that id, else with those words in their name. A name never passes for an id."""
    members = context.services.members
    wanted = context.incoming.target or " ".join(words)
    if wanted in members.listed:
        raise UserError("RALPH_ALLOWED_USERS names that user. Take them out there, and restart me.")
    if wanted.isdecimal():
        found = [guest for guest in members.guests if guest.user == wanted]
    else:
        found = [guest for guest in members.guests if _words(wanted) <= _words(guest.name)]
    if not found:
        raise UserError("No such guest is in. /users lists them.")
    if len(found) > 1:
        choices = "\n".join(f"/users remove {guest.user} for {guest.name}" for guest in found)
        raise UserError(f"That fits several. Write one of:\n{choices}")
    return found[0]


def _words(name: str) -> set[str]:
    return {form for word in name.lower().split() for form in (word, word.removeprefix("@"))}


async def _remove(context: MessageContext, guest: Member) -> None:
    store = context.store
    await context.begin()
    await store.paired.remove(guest.user)
    await store.invitations.withdraw_all()  # The guest may hold a spare link.
    loops = await store.loops.all_open(lambda loop: loop.user == guest.user)
    await context.services.engine.cancel_all(loops)
    cancelled = f"Cancelled {count(len(loops), 'loop')}." if loops else ""
    await context.reply(joined(" ", [[bold(guest.name), " is out."], cancelled, "Unused links no longer work."]))
