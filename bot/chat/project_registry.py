"""The projects that the bot knows: finding one, cloning a new one, and who may use them."""

import os
import re
import secrets
from collections.abc import Collection
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from bot.chat.addresses import Address, leading_address, same_repository
from bot.chat.exchange import Exchange, Services
from bot.settings.values import is_project_name
from bot.terminal.chats import is_terminal
from core.errors import UserError
from core.loop.task import Project
from core.projects import remote
from core.projects.checkout import check_project

SUBCOMMANDS = ("setup", "checks", "remove")
SHORT_NAME_LENGTH = 50


def require_right(exchange: Exchange) -> None:
    user = exchange.incoming.user
    if not exchange.from_owner and user not in map(str, exchange.services.settings.project_users):
        raise UserError(f"Projects belong to the owner, who can share them by adding {user} to RALPH_PROJECT_USERS.")


def address_in(services: Services, goal: str) -> Address | None:
    return leading_address(goal, services.settings.github().host)


async def known_projects(services: Services) -> dict[str, Project]:
    """By name in lower case, since phones capitalise."""
    settings = services.settings
    listed = [Project(name, str(path)) for name, path in settings.projects.items()]
    projects = [*await services.store.projects.all(), *listed]
    return {each.name.lower(): replace(each, setup=settings.setup_of(each.name)) for each in projects}


async def checked(found: Project) -> Project:
    return found if found.url else replace(found, path=str(await check_project(Path(found.path))))


async def chosen_project(exchange: Exchange) -> Project | None:
    chat, name = exchange.incoming.chat, exchange.record.project
    if not name:
        path = chat.partition(":")[2] if is_terminal(chat) else ""
        return await project_named(exchange.services, path) if path else None
    require_right(exchange)
    if (found := (await known_projects(exchange.services)).get(name.lower())) is None:
        raise UserError(f"This chat's project, {name}, is no longer set up. Choose another with /project.")
    return await checked(found)


async def project_named(services: Services, name_or_path: str) -> Project:
    known = await known_projects(services)
    if found := known.get(name_or_path.lower()):
        return await checked(found)
    path = await check_project(Path(os.path.expanduser(name_or_path)).absolute())  # noqa: PTH111 (it never raises)
    listed = (each for each in known.values() if Path(each.path).resolve() == path.resolve())
    unlisted = Project(path.name, str(path), setup=services.settings.setup_of(path.name))
    return replace(next(listed, unlisted), path=str(path))


async def as_it_is_now(services: Services, project: Project) -> Project:
    """An earlier loop's project, with today's settings. One that has been removed is refused."""
    if not project.url:
        return await project_named(services, project.path)
    for each in (await known_projects(services)).values():
        if each.path == project.path:
            return each
    raise UserError(f"The project {project.name} was removed. Choose another with /project.")


async def project_for(exchange: Exchange, goal: str) -> Project | None:
    """The project at the address that the goal begins with, cloned if it is new; else the chat's chosen one."""
    services = exchange.services
    if not (address := address_in(services, goal)):
        return await chosen_project(exchange)
    try:
        require_right(exchange)
        if found := await known_at(services, address.url, prefer=exchange.record.project):
            return found
        require_owner(exchange, "add")
    except UserError as refusal:
        raise UserError(f"{refusal} To only mention a repository, put other words before its address.") from None
    return await cloned_for_goal(services, address)


async def cloned_for_goal(services: Services, address: Address) -> Project:
    try:
        return await add_project(services, remote.address(address.url))
    except UserError as error:
        raise UserError(f"{error} Nothing was started: send the task again with an address that I can clone.") from None


def require_owner(exchange: Exchange, verb: str) -> None:
    if not exchange.from_owner:
        raise UserError(f"Only the owner can {verb} a project.")


async def known_at(services: Services, url: str, *, prefer: str = "") -> Project | None:
    """The project at that address. If several are, `prefer` names the one to take."""
    known = await known_projects(services)
    there = {name: each for name, each in known.items() if same_repository(each.url or each.path, url)}
    found = there.get(prefer.lower()) or next(iter(there.values()), None)
    return await checked(found) if found else None


def short_name(url: str) -> str:
    return re.split(r"[/:]", url.removesuffix(".git").rstrip("/"))[-1]


async def add_project(services: Services, url: str, name: str = "") -> Project:
    """Clones the repository and stores it, under its short name by default. A name that is taken gets a number."""
    reserved = () if name else SUBCOMMANDS
    name = name or re.sub(r"[^\w.-]", "-", short_name(url)).lstrip(".-")[:SHORT_NAME_LENGTH] or "project"
    added = Project(name, str(services.sites.workspace / "projects" / f"{name}-{secrets.token_hex(4)}.git"), url)
    await remote.clone(added, services.sites.git_login)
    # Another chat may have taken the name during the clone.
    async with services.store.database.transaction():
        added = replace(added, name=_free_name(name, [*await known_projects(services), *reserved]))
        await services.store.projects.put(added)
    return replace(added, setup=services.settings.setup_of(added.name))


def _free_name(wanted: str, taken: Collection[str]) -> str:
    names = chain([wanted], (f"{wanted[:SHORT_NAME_LENGTH]}-{number}" for number in count(2)))
    return next(name for name in names if is_project_name(name) and name.lower() not in taken)
