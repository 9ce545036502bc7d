"""/project setup and /project checks: the recipe and the checks that are stored with a project."""

import re
from contextlib import suppress
from dataclasses import replace

from bot.chat.context import MessageContext
from bot.chat.flags import DASHES
from bot.chat.project_registry import as_it_is_now, chosen_project
from bot.chat.texts.spans import Part, code, lines
from bot.settings.values import setup_variable
from core.errors import UserError
from core.loop.events import RecipeSet
from core.loop.task import Project, ProjectSettings
from core.text import printable

CHECKS_USAGE = "Change them with /project checks add COMMAND, drop N, replace N COMMAND or reset."
RECIPE_SOURCES = {
    "user": "set with /project setup",
    "repository": "worked out from the repository",
    "agent": "found by the agent",
}

_PLAIN_QUOTES = str.maketrans("“”„‘’‚", "\"\"\"'''")
_IN_BACKTICKS = re.compile(r"(`++)(?:(?<=```)(?:sh|bash|shell)\n)?(?P<command>(?:(?!\1).)*)\1", re.DOTALL)


def first_word(text: str) -> tuple[str, str]:
    """The first word in lower case, and the rest as it was written."""
    word, rest, *_ = *text.split(maxsplit=1), "", ""
    return word.lower(), rest


async def setup(context: MessageContext, argument: str) -> None:
    project = await _project_meant(context)
    if argument.lower() in ("", "show"):
        await context.reply(_recipe(project, await context.store.projects.settings_of(project.path)))
    else:
        await _set_recipe(context, project, "" if argument.lower() == "auto" else _command(argument))


async def checks(context: MessageContext, argument: str) -> None:
    project = await _project_meant(context)
    await context.begin()
    settings = await context.store.projects.settings_of(project.path)
    if argument.lower() in ("", "show"):
        await context.reply(lines(_check_list(project, settings), CHECKS_USAGE))
        return
    settings = _changed(settings, argument)
    await context.store.projects.put_settings(project.path, settings)
    await context.reply(lines("Changed, for later loops.", _check_list(project, settings)))


async def _project_meant(context: MessageContext) -> Project:
    """The project of the loop replied to or paused for its setup, else the chat's chosen one, else its latest."""
    chat = context.incoming.chat
    loops = context.store.loops
    if (to := await context.resolver.resolve("setup")) and to.loop.project and to.loop.chat == chat:
        return await as_it_is_now(context.services, to.loop.project)
    if chosen := await chosen_project(context):
        return chosen
    for loop in await loops.recent_in(chat, 1) or await loops.recent_beside(chat, 1):
        if loop.project:
            return await as_it_is_now(context.services, loop.project)
    raise UserError("No project is chosen here. Choose one with /project, then send that again.")


def _command(typed: str) -> str:
    """As a shell needs it: without backticks around the whole, or a phone's curly quotes and long dashes."""
    if found := _IN_BACKTICKS.fullmatch(typed):
        typed = found["command"].strip()
    if not typed.strip("`"):
        raise UserError("The command is missing. Send that again with the command at the end.")
    if printable(typed) != typed:
        raise UserError("That command holds a control character. Type it again without.")
    return re.sub(DASHES, "--", typed).translate(_PLAIN_QUOTES)


def _recipe(project: Project, settings: ProjectSettings) -> Part:
    name, found = code(project.name), settings.recipe
    if project.setup:
        command, source = project.setup, f"from {setup_variable(project.name)}"
    elif settings.setup:
        command, source = settings.setup, RECIPE_SOURCES["user"]
    elif found and found.command:
        command, source = found.command, RECIPE_SOURCES[found.source]
    else:
        state = "needs no recipe" if found else "has no recipe yet: its next loop looks for one"
        return [name, f" {state}. /project setup COMMAND sets your own."]
    how = "/project setup COMMAND changes it, and /project setup auto has me look for one again."
    if project.setup:
        how = "That setting outranks /project setup."
    return lines(["The recipe of ", name, f", {source}:"], code(command), how)


async def _set_recipe(context: MessageContext, project: Project, command: str) -> None:
    """An empty command forgets the user's recipe and the one that was found."""
    await context.begin()
    stored = await context.store.projects.settings_of(project.path)
    changed = replace(stored, setup=command, recipe=stored.recipe if command else None)
    await context.store.projects.put_settings(project.path, changed)
    name, variable = code(project.name), setup_variable(project.name)
    said: Part = ["Forgot the recipe of ", name, ". I will look for one myself."]
    if command:
        said = lines(["The recipe of ", name, " is now:"], code(command))
    await context.reply(lines(said, f"{variable} is set, and outranks this for later loops." if project.setup else ""))
    for loop in [*await context.open_loops(), *await context.store.loops.beside(context.incoming.chat)]:
        if loop.project and loop.project.path == project.path:
            with suppress(UserError):  # A loop that has its baseline, or that the sender may not steer, goes on.
                await context.request(loop, RecipeSet(command), otherwise="")


def _in_force(settings: ProjectSettings) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*_without(settings.checks, *settings.dropped), *settings.added]))


def _check_list(project: Project, settings: ProjectSettings) -> Part:
    rows: list[Part] = [[f"{number}. ", code(command)] for number, command in enumerate(_in_force(settings), 1)]
    if not rows:
        return ["No checks are stored for ", code(project.name), ". Each loop looks for the repository's own."]
    return lines(["The checks of ", code(project.name), ":"], *rows)


def _changed(settings: ProjectSettings, argument: str) -> ProjectSettings:
    action, rest = first_word(argument)
    match action:
        case "add":
            return _added(settings, _command(rest))
        case "drop":
            return _dropped(settings, rest)
        case "replace":
            number, command = first_word(rest)
            return _added(_dropped(settings, number), _command(command))
        case "reset" if not rest:
            detected = dict.fromkeys([*_without(settings.checks, *settings.added), *settings.dropped])
            return replace(settings, checks=tuple(detected), added=(), dropped=())
    raise UserError(f"I changed no checks. {CHECKS_USAGE}")


def _added(settings: ProjectSettings, command: str) -> ProjectSettings:
    if command in _in_force(settings):
        return settings
    if command in settings.dropped:
        # A baseline taken since the drop no longer lists it.
        detected = dict.fromkeys([*settings.checks, command])
        return replace(settings, checks=tuple(detected), dropped=_without(settings.dropped, command))
    return replace(settings, added=(*settings.added, command))


def _dropped(settings: ProjectSettings, number: str) -> ProjectSettings:
    command = {str(place): each for place, each in enumerate(_in_force(settings), 1)}.get(number.strip("#.:"))
    if command is None:
        raise UserError("Name one check by its number. /project checks shows them.")
    if command in settings.added:
        return replace(settings, checks=_without(settings.checks, command), added=_without(settings.added, command))
    return replace(settings, dropped=(*settings.dropped, command))


def _without(commands: tuple[str, ...], *unwanted: str) -> tuple[str, ...]:
    return tuple(command for command in commands if command not in unwanted)
