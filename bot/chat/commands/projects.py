"""/project and /pr: listing, choosing, adding and removing projects, and pushing a loop's branch."""

from bot.chat.commands import project_settings
from bot.chat.commands.secrets import LOGIN_DROPPED
from bot.chat.context import MessageContext
from bot.chat.project_registry import (
    OWNER_ADDS,
    add_project,
    checked,
    chosen_project,
    known_at,
    known_projects,
    project_named,
    require_right,
    short_name,
)
from bot.chat.texts import receipt
from bot.chat.texts.spans import MAX_BUTTONS, Part, code, lines, message, quoted
from bot.settings.values import PROJECT_NAME, is_project_name
from core.errors import UserError
from core.loop.state import Loop
from core.loop.task import Project
from core.messages import Button
from core.projects import remote
from core.projects.github import GitHub
from core.text import one_line

__all__ = ["chosen_project", "project", "project_named", "require_right"]

NO_SUCH_PROJECT = "There is no project of that name. /project lists them, and /project add URL clones one."


async def project(context: MessageContext, argument: str) -> None:
    require_right(context)
    # A name comes first, since a project may be called "setup".
    if found := (await known_projects(context.services)).get(argument.strip().lower()):
        await _choose(context, await checked(found))
        return
    word, rest = project_settings.first_word(argument)
    match word:
        case "":
            await _list(context)
        case "add":
            await _add(context, rest.split())
        case "remove":
            await _remove(context, rest)
        case "setup":
            await project_settings.setup(context, rest)
        case "checks":
            await project_settings.checks(context, rest)
        case "none":
            _set_choice(context, "")
            await context.reply("New loops here use no project: they work in this chat's own directory.")
        case _:
            raise UserError(NO_SUCH_PROJECT)


async def _list(context: MessageContext) -> None:
    known, chosen = await known_projects(context.services), context.record.project.lower()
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
    context.rights.require_owner(OWNER_ADDS)
    if len(words) not in (1, 2):
        raise UserError("Write it as: /project add URL, and then a name if you like.")
    services, url = context.services, remote.address(words[0])
    if words[1:]:
        added = await _added_as(context, url, words[1])
    else:
        added = await known_at(services, url, prefer=short_name(url)) or await _added_as(context, url, short_name(url))
    had_login = remote.without_login(words[0]) != words[0]
    await _choose(context, added, [" ", LOGIN_DROPPED] if had_login else "")


async def _added_as(context: MessageContext, url: str, name: str) -> Project:
    if not is_project_name(name):
        raise UserError(f"Give it a name of {PROJECT_NAME}: /project add URL NAME.")
    if (found := (await known_projects(context.services)).get(name.lower())) is None:
        return await add_project(context.services, url, name)
    if found.url.removesuffix(".git") != url.removesuffix(".git"):
        raise UserError(f"Another project is named {found.name}. Give this one its own name: /project add URL NAME.")
    return found


async def _remove(context: MessageContext, name: str) -> None:
    """The clone stays: it holds branches that may never have been pushed, and objects that loops' histories borrow."""
    context.rights.require_owner("Only the owner can remove a project.")
    if not name:
        raise UserError("Write it as: /project remove NAME. /project lists the names.")
    await context.begin()
    if (found := (await known_projects(context.services)).get(name.lower())) is None:
        raise UserError(NO_SUCH_PROJECT)
    if not found.url:
        raise UserError(f"{found.name} comes from RALPH_PROJECTS. Take it out of that setting and restart ralphbot.")
    await _refuse_while_in_use(context, found)
    await context.store.projects.remove(found)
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


async def pull_request(context: MessageContext, _: str) -> None:
    require_right(context)
    loop = await context.whole_loop()
    if loop.project is None:
        raise UserError("That loop is not on a project, so it has no branch to push. /project chooses one.")
    if loop.job:
        raise UserError("That loop is still at work. Send /pr when it ends, or /pause it first.")
    if loop.head in ("", loop.base):
        raise UserError("That loop has changed nothing, so there is nothing to push.")
    github, url = context.services.settings.github(), await context.services.queries.push(loop)
    repository = github.repository_at(url)
    outcome = await _open(github, repository, loop) if repository else "Open a pull request for it there."
    await context.reply("Pushed ", code(loop.branch), " to ", quoted(repository or url), ". ", outcome)


async def _open(github: GitHub, repository: str, loop: Loop) -> Part:
    if not github.token:
        return "Set GITHUB_TOKEN, and /pr will open a pull request too."
    try:
        pull = await github.pull_request(repository, loop.branch, loop.title, receipt.account(loop))
    except UserError as refusal:
        return ["The pull request failed. ", quoted(str(refusal))]
    opened = "Opened a draft pull request" if pull.draft else "It allows no drafts, so I opened a plain pull request"
    return [opened if pull.new else "Its pull request is already open", ": ", pull.url]
