"""Which repository a chat's loops work on, and who may say so."""

import os
import re
import secrets
from dataclasses import replace
from pathlib import Path

from bot.chat.exchange import Exchange, Services
from bot.chat.texts.spans import MOST_BUTTONS, Part, code, lines, message, quoted
from bot.settings.values import PROJECT_NAME, is_project_name
from bot.terminal.chats import is_terminal
from core.errors import UserError
from core.loop.task import Project
from core.messages import Button
from core.projects import remote
from core.projects.checkout import check_project


async def project(exchange: Exchange, argument: str) -> None:
    require_right(exchange)
    word, *rest = argument.split() or [""]
    if not word:
        await _list(exchange)
    elif word.lower() == "add":
        await _add(exchange, rest)
    elif word.lower() == "none":
        exchange.record.project = ""
        await exchange.reply("New loops here use no project: they work in this chat's own directory.")
    elif found := (await _known(exchange.services)).get(argument.strip().lower()):
        await _choose(exchange, await _checked(found))
    else:
        raise UserError("There is no project of that name. /project lists them, and /project add URL clones one.")


def require_right(exchange: Exchange) -> None:
    user = exchange.incoming.user
    if not exchange.from_owner and user not in map(str, exchange.services.settings.project_users):
        raise UserError(f"Projects belong to the owner, who can share them by adding {user} to RALPH_PROJECT_USERS.")


async def chosen_project(exchange: Exchange) -> Project | None:
    chat, name = exchange.incoming.chat, exchange.record.project
    if not name:
        path = chat.partition(":")[2] if is_terminal(chat) else ""
        return await project_named(exchange.services, path) if path else None
    require_right(exchange)
    if (found := (await _known(exchange.services)).get(name.lower())) is None:
        raise UserError(f"This chat's project, {name}, is no longer set up. Choose another with /project.")
    return await _checked(found)


async def project_named(services: Services, name_or_path: str) -> Project:
    known = await _known(services)
    if found := known.get(name_or_path.lower()):
        return await _checked(found)
    path = await check_project(Path(os.path.expanduser(name_or_path)).absolute())  # noqa: PTH111 (it never raises)
    listed = (each for each in known.values() if Path(each.path).resolve() == path.resolve())
    unlisted = Project(path.name, str(path), setup=services.settings.setup_of(path.name))
    return replace(next(listed, unlisted), path=str(path))


async def _known(services: Services) -> dict[str, Project]:
    """By name in lower case, since phones capitalise."""
    settings = services.settings
    listed = [Project(name, str(path)) for name, path in settings.projects.items()]
    projects = [*await services.store.projects.all(), *listed]
    return {each.name.lower(): replace(each, setup=settings.setup_of(each.name)) for each in projects}


async def _checked(found: Project) -> Project:
    return found if found.url else replace(found, path=str(await check_project(Path(found.path))))


async def _list(exchange: Exchange) -> None:
    known, chosen = await _known(exchange.services), exchange.record.project.lower()
    if not known and not chosen:
        raise UserError("There are no projects yet. Send /project add URL, or name some in RALPH_PROJECTS.")
    rows = [
        ["✓ " if key == chosen else "• ", code(each.name), " ", quoted(each.url or each.path)]
        for key, each in sorted(known.items())
    ]
    buttons = [Button(each.name, f"/project {each.name}") for _, each in sorted(known.items())][:MOST_BUTTONS]
    text = lines(["Choose with ", code("/project NAME"), ", or leave it with ", code("/project none"), "."], *rows)
    await exchange.send(message(text, buttons=[*buttons, Button("No project", "/project none")]))


async def _choose(exchange: Exchange, chosen: Project, note: Part = "") -> None:
    exchange.record.project = chosen.name
    await exchange.reply("New loops here work on ", code(chosen.name), ", each on a branch of its own.", note)


async def _add(exchange: Exchange, words: list[str]) -> None:
    if not exchange.from_owner:
        raise UserError("Only the owner can add a project.")
    if len(words) not in (1, 2):
        raise UserError("Write it as: /project add URL, and then a name if you like.")
    services, url = exchange.services, remote.address(words[0])
    name = words[1] if words[1:] else re.split(r"[/:]", url.removesuffix(".git").rstrip("/"))[-1]
    if not is_project_name(name):
        raise UserError(f"Give it a name of {PROJECT_NAME}: /project add URL NAME.")
    added = (await _known(services)).get(name.lower())
    if added is None:
        added = Project(name, str(services.sites.workspace / "projects" / f"{name}-{secrets.token_hex(4)}.git"), url)
        github = services.settings.github()
        await remote.clone(added, remote.Login(github.token, github.host))
        await exchange.begin()
        await exchange.store.projects.put(added)
    elif added.url.removesuffix(".git") != url.removesuffix(".git"):
        raise UserError(f"Another project is named {added.name}. Give this one its own name: /project add URL NAME.")
    had_login = remote.without_login(words[0]) != words[0]
    await _choose(exchange, added, " I did not keep the login in that address: delete your message." * had_login)
