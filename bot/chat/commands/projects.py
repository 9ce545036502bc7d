"""/project: choosing, adding and removing projects, and their recipes and checks."""

import re
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

from bot.chat import project_registry as registry
from bot.chat.commands.secrets import LOGIN_DROPPED
from bot.chat.context import MessageContext
from bot.chat.flags import DASHES
from bot.chat.marks import without_backticks
from bot.chat.texts.spans import MAX_BUTTONS, Part, code, lines, message, quoted
from bot.settings.values import PROJECT_NAME, is_project_name, setup_variable
from core.errors import UserError
from core.loop.events import RecipeSet
from core.loop.task import Project, ProjectSettings
from core.messages import Button
from core.projects import remote
from core.tasks import in_thread
from core.text import one_line, printable

NO_SUCH_PROJECT = "There is no project of that name. /project lists them, and /project add URL clones one."
CHECKS_USAGE = "Change them with /project checks add COMMAND, drop N, replace N COMMAND or reset."
RECIPE_SOURCES = {
    "user": "set with /project setup",
    "repository": "worked out from the repository",
    "agent": "found by the agent",
}

_PLAIN_QUOTES = str.maketrans("“”„‘’‚", "\"\"\"'''")


async def project(context: MessageContext, argument: str) -> None:
    context.rights.require("projects")
    # A name comes first, since a project may be called "setup".
    if found := (await registry.known_projects(context.services)).get(without_backticks(argument.strip()).lower()):
        await _choose(context, await registry.checked(found))
        return
    word, rest = _first_word(argument)
    match word:
        case "":
            await _list(context)
        case "add":
            await _add(context, [without_backticks(word) for word in rest.split()])
        case "remove":
            await _remove(context, without_backticks(rest))
        case "setup":
            await _setup(context, rest)
        case "checks":
            await _checks(context, rest)
        case "none":
            _set_choice(context, "")
            await context.reply("New loops here use no project: they work in this chat's own directory.")
        case _:
            raise UserError(NO_SUCH_PROJECT)


async def _list(context: MessageContext) -> None:
    known = await registry.known_projects(context.services)
    chosen = context.record.project.lower()
    if not known and not chosen:
        raise UserError("There are no projects yet. Send /project add URL, or name some in RALPH_PROJECTS.")
    rows = [
        ["✓ " if key == chosen else "• ", code(each.name), " ", quoted(each.url or each.path)]
        for key, each in sorted(known.items())
    ]
    buttons = [Button(each.name, f"/project {each.name}") for _, each in sorted(known.items())][:MAX_BUTTONS]
    text = lines(["Choose with ", code("/project NAME"), ", or leave it with ", code("/project none"), "."], *rows)
    await context.send(message(text, buttons=[*buttons, Button("No project", "/project none")]))


async def _choose(context: MessageContext, chosen: Project, note: Part = "") -> None:
    _set_choice(context, chosen.name)
    await context.reply("New loops here work on ", code(chosen.name), ", each on a branch of its own.", note)


def _set_choice(context: MessageContext, name: str) -> None:
    context.record.project = name
    context.record.last_by_address = False


async def _add(context: MessageContext, words: list[str]) -> None:
    context.rights.require_owner(registry.OWNER_ADDS)
    if len(words) not in (1, 2):
        raise UserError("Write it as: /project add URL, and then a name if you like.")
    url = remote.address(words[0])
    if len(words) == 2:
        added = await _added_as(context, url, words[1])
    else:
        name = registry.short_name(url)
        added = await registry.known_at(context.services, url, prefer=name) or await _added_as(context, url, name)
    had_login = remote.without_login(words[0]) != words[0]
    await _choose(context, added, [" ", LOGIN_DROPPED] if had_login else "")


async def _added_as(context: MessageContext, url: str, name: str) -> Project:
    if not is_project_name(name):
        raise UserError(f"Give it a name of {PROJECT_NAME}: /project add URL NAME.")
    if (found := (await registry.known_projects(context.services)).get(name.lower())) is None:
        return await registry.add_project(context.services, url, name)
    if found.url.removesuffix(".git") != url.removesuffix(".git"):
        raise UserError(f"Another project is named {found.name}. Give this one its own name: /project add URL NAME.")
    return found


async def _remove(context: MessageContext, name: str) -> None:
    """Forget a project. Its clone stays, for its unpushed branches and the objects that loops' histories borrow."""
    context.rights.require_owner("Only the owner can remove a project.")
    if not name:
        raise UserError("Write it as: /project remove NAME. /project lists the names.")
    after_transaction = await context.scope.enter_async_context(AsyncExitStack())
    await context.begin()
    if (found := (await registry.known_projects(context.services)).get(name.lower())) is None:
        raise UserError(NO_SUCH_PROJECT)
    if not found.url:
        raise UserError(f"{found.name} comes from RALPH_PROJECTS. Take it out of that setting and restart ralphbot.")
    await _refuse_while_in_use(context, found)
    await context.store.projects.remove(found)
    after_transaction.push_async_callback(in_thread, context.services.workspaces.caches_of(found).remove)
    was_chosen = context.record.project.lower() == found.name.lower()
    if was_chosen:
        _set_choice(context, "")
    await context.reply(
        ["Removed ", code(found.name), " and its settings. "],
        ["Its clone, with the loops' branches, is kept in ", code(found.path), "."],
        " New loops here use no project." if was_chosen else "",
    )


async def _refuse_while_in_use(context: MessageContext, project: Project) -> None:
    def where(chat: str) -> str:
        return "here" if chat == context.incoming.chat else "in another chat"

    for loop in await context.store.loops.all_open():
        if loop.project and loop.project.path == project.path:
            title = one_line(loop.title, 40)
            raise UserError(f"The loop “{title}” {where(loop.chat)} uses {project.name}. Let it end, or /cancel it.")
    for schedule in await context.store.schedules.all():
        if schedule.project.lower() == project.name.lower():
            number = schedule.number
            raise UserError(f"A schedule {where(schedule.chat)} uses {project.name}. /unschedule {number} removes it.")
    for watch in await context.store.watches.active():
        if (record := await context.store.pulls.get(watch.pull)) and record.project.path == project.path:
            raise UserError(f"A watch {where(watch.chat)} uses {project.name}, for {watch.url}. /unwatch ends it.")


def _first_word(text: str) -> tuple[str, str]:
    """The first word in lower case, and the rest as it was written."""
    word, rest, *_ = *text.split(maxsplit=1), "", ""
    return word.lower(), rest


async def _setup(context: MessageContext, argument: str) -> None:
    project = await _project_meant(context)
    if argument.lower() in ("", "show"):
        await context.reply(_recipe(project, await context.store.projects.settings_of(project.path)))
    else:
        await _set_recipe(context, project, "" if argument.lower() == "auto" else _command(argument))


async def _checks(context: MessageContext, argument: str) -> None:
    project = await _project_meant(context)
    await context.begin()
    settings = await context.store.projects.settings_of(project.path)
    if argument.lower() in ("", "show"):
        await context.reply(lines(_check_list(project, settings), CHECKS_USAGE))
        return
    settings = _edit_checks(settings, argument)
    await context.store.projects.put_settings(project.path, settings)
    await context.reply(lines("Changed, for later loops.", _check_list(project, settings)))


async def _project_meant(context: MessageContext) -> Project:
    """The project of the loop replied to or paused for its setup, else the chat's chosen one, else its latest."""
    chat = context.incoming.chat
    loops = context.store.loops
    if (to := await context.resolver.resolve("setup")) and to.loop.project and to.loop.chat == chat:
        return await registry.as_it_is_now(context.services, to.loop.project)
    if chosen := await registry.chosen_project(context):
        return chosen
    for loop in await loops.recent_in(chat, 1) or await loops.recent_beside(chat, 1):
        if loop.project:
            return await registry.as_it_is_now(context.services, loop.project)
    raise UserError("No project is chosen here. Choose one with /project, then send that again.")


def _command(typed: str) -> str:
    """The command as a shell needs it: without backticks around it, or a phone's curly quotes and long dashes."""
    typed = without_backticks(typed)
    if not typed.strip("`"):
        raise UserError("The command is missing. Send that again with the command at the end.")
    if printable(typed) != typed:
        raise UserError("That command holds a control character. Type it again without.")
    return re.sub(DASHES, "--", typed).translate(_PLAIN_QUOTES)


def _recipe(project: Project, settings: ProjectSettings) -> Part:
    name = code(project.name)
    found = settings.recipe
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
    """Store the user's recipe. An empty command forgets both that and the one that was found."""
    await context.begin()
    stored = await context.store.projects.settings_of(project.path)
    changed = replace(stored, setup=command, recipe=stored.recipe if command else None)
    await context.store.projects.put_settings(project.path, changed)
    variable = setup_variable(project.name)
    said: Part = ["Forgot the recipe of ", code(project.name), ". I will look for one myself."]
    if command:
        said = lines(["The recipe of ", code(project.name), " is now:"], code(command))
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


def _edit_checks(settings: ProjectSettings, argument: str) -> ProjectSettings:
    action, rest = _first_word(argument)
    match action:
        case "add":
            return _with_check(settings, _command(rest))
        case "drop":
            return _without_check(settings, rest)
        case "replace":
            number, command = _first_word(rest)
            return _with_check(_without_check(settings, number), _command(command))
        case "reset" if not rest:
            detected = dict.fromkeys([*_without(settings.checks, *settings.added), *settings.dropped])
            return replace(settings, checks=tuple(detected), added=(), dropped=())
    raise UserError(f"I changed no checks. {CHECKS_USAGE}")


def _with_check(settings: ProjectSettings, command: str) -> ProjectSettings:
    if command in _in_force(settings):
        return settings
    if command in settings.dropped:
        # A baseline taken since the drop no longer lists it.
        detected = dict.fromkeys([*settings.checks, command])
        return replace(settings, checks=tuple(detected), dropped=_without(settings.dropped, command))
    return replace(settings, added=(*settings.added, command))


def _without_check(settings: ProjectSettings, number: str) -> ProjectSettings:
    command = {str(place): each for place, each in enumerate(_in_force(settings), 1)}.get(number.strip("#.:"))
    if command is None:
        raise UserError("Name one check by its number. /project checks shows them.")
    if command in settings.added:
        return replace(settings, checks=_without(settings.checks, command), added=_without(settings.added, command))
    return replace(settings, dropped=(*settings.dropped, command))


def _without(commands: tuple[str, ...], *unwanted: str) -> tuple[str, ...]:
    return tuple(command for command in commands if command not in unwanted)
