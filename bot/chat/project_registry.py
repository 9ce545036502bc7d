"""The projects that the bot knows: finding one by name or by an address in a goal, and cloning a new one."""

import os
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from urllib.parse import urlsplit

from bot.access.chats import is_terminal
from bot.chat.context import MessageContext
from bot.services import Services
from bot.settings.values import is_project_name
from core.errors import UserError
from core.loop.state import Loop
from core.loop.task import Project
from core.projects import remote
from core.projects.checkout import check_project
from core.projects.remote import without_login
from core.text import lazy_pattern

FORGES = ("github.com", "gitlab.com", "codeberg.org", "bitbucket.org")

_LEADING = lazy_pattern(
    r"""
    (?:<|\(|`+|["'“‘])?
    (?P<typed>
        (?P<root>
            (?P<scheme>https?|ssh|git)://(?:[^\s/]*@|[^\s/:@]*:\S*@)?(?P<host>[\w.-]+(?::\d+)?|\[[\w:]+\](?::\d+)?)/
          | (?P<local>file:///|/)
          | (?P<ssh_user>\w[\w.-]*)@(?P<ssh_host>\w[\w.-]*):(?!\d+/)/?
          | (?P<web_login>[^\s/]+@)?(?P<web_host>[\w-]+(?:\.[\w-]+)+(?::\d+)?)/
        )
        (?P<path>[\w.~%+@/-]{1,500}?)
    )
    /?(?:\?\w[\w=&%+-]*)?(?:\#[a-z][\w-]*)?              # as copied from a browser: ?tab=readme, #readme
    (?:[>)`"'”’]+|(?=[:,;—–]|[.!?-]*(?:\s|\Z)))
    (?:\s*(?:[:,;—–]|[.!?-]+(?=\s|\Z)))*\s*              # what sets it apart from the task
    """,
    re.VERBOSE | re.IGNORECASE,
)
_OWNER_AND_NAME = lazy_pattern(
    r"(?!(?:orgs|users|groups|topics|explore|settings|features|marketplace|sponsors|apps|trending|-)/)[^/]+/[^/]+"
)
_FILE_PAGE = lazy_pattern(r"[^/]+/.+/(?:-|blob|tree|raw|src)/")
_HOST_AND_PATH = lazy_pattern(r"(?:\w+://)?(?:[^/@]*@)?(?:www\.)?(?P<host>[^/:]*(?::\d+(?=/))?):?/*(?P<path>.*)")

SUBCOMMANDS = ("setup", "checks", "remove")
SHORT_NAME_LENGTH = 50
MAX_CHAIN = 30
OWNER_ADDS = "Only the owner can add a project."


@dataclass(frozen=True)
class RepositoryAddress:
    """The repository that a goal begins with."""

    url: str
    """The address as git takes it, with no login."""
    task: str
    """The rest of the goal."""
    typed: str
    typed_without_login: str


@dataclass(frozen=True)
class Origin:
    """Where a loop starts: in its chat's directory, or on a project, perhaps from an earlier loop's branch."""

    project: Project | None = None
    branch: str = ""
    notes: tuple[str, ...] = ()
    follows: tuple[str, ...] = ()
    has_outside_text: bool = False
    merge_from: str = ""


def origin_after(last: Loop, project: Project | None) -> Origin:
    return Origin(project, last.branch, follows=(*last.follows, last.id)[-MAX_CHAIN:], has_outside_text=last.is_exposed)


def leading_address(goal: str, *hosts: str) -> RepositoryAddress | None:
    """The repository that the goal begins with; a link to an issue is none. `hosts` are forges, with their schemes."""
    if not (found := _LEADING.match(goal)):
        return None
    root, is_forge = _root(found, hosts)
    path = found["path"].rstrip("/")
    # A forge may be served under a path.
    below = next((f"{root}{path}"[len(host) + 1 :] for host in hosts if f"{root}{path}".startswith(f"{host}/")), None)
    is_forge = is_forge and (below is not None or not any(host.startswith(root) for host in hosts))
    if is_forge and _FILE_PAGE.match(below or path):
        return None
    is_for_git_alone = root.startswith(("git://", "ssh://"))
    if not (path.endswith(".git") or is_for_git_alone or (is_forge and _OWNER_AND_NAME.fullmatch(below or path))):
        return None
    typed = found["typed"]
    bare = without_login(typed).removeprefix(found["web_login"] or "")
    return RepositoryAddress(root + path, goal[found.end() :], typed, bare)


def same_repository(one: str, other: str) -> bool:
    """Whether two addresses differ only in protocol, `.git` or, on a forge, letter case."""
    return _identity(one) == _identity(other)


def _root(found: re.Match[str], hosts: Sequence[str]) -> tuple[str, bool]:
    """What comes before the repository's path, and whether that is a known forge."""
    if found["local"]:
        return found["local"].lower(), False
    forges = {name: f"https://{name}" for name in FORGES}
    forges |= {parts.netloc.lower(): f"{parts.scheme}://{parts.netloc}" for parts in map(urlsplit, hosts)}
    host = (found["host"] or found["ssh_host"] or found["web_host"]).lower()
    forge = forges.get(host.removeprefix("www."))
    scheme = (found["scheme"] or "https").lower()
    if user := found["ssh_user"]:
        return f"{'git' if user == 'Git' else user}@{found['root'].partition('@')[2].lower()}", bool(forge)
    if scheme in ("ssh", "git"):
        return without_login(scheme + found["root"][len(scheme) :]), bool(forge)
    return f"{forge or f'{scheme}://{host}'}/", bool(forge)


def _identity(url: str) -> tuple[str, str]:
    parts = _HOST_AND_PATH.match(url)
    assert parts
    host, path = parts["host"].lower(), parts["path"].removesuffix(".git").rstrip("/")
    return host, path.lower() if host in FORGES else path


def require_right(context: MessageContext) -> None:
    context.rights.require("projects")


def address_in(services: Services, goal: str) -> RepositoryAddress | None:
    return leading_address(goal, *(forge.host for forge in services.settings.forges))


def task_in_goal(services: Services, goal: str) -> str:
    """The goal, less the repository's address that it may begin with."""
    address = address_in(services, goal)
    return address.task if address else goal


async def known_projects(services: Services) -> dict[str, Project]:
    """All projects by name, in lower case since phones capitalise."""
    settings = services.settings
    listed = [Project(name, str(path)) for name, path in settings.projects.items()]
    projects = [*await services.store.projects.all(), *listed]
    return {each.name.lower(): replace(each, setup=settings.setup_of(each.name)) for each in projects}


async def checked(found: Project) -> Project:
    """The project with the top of its repository as its path, and the folder that it was named by."""
    if found.url:
        return found
    root, named = await check_project(Path(found.path)), Path(os.path.realpath(found.path))
    is_inside = root in named.parents and ".git" not in named.relative_to(root).parts
    return replace(found, path=str(root), folder=named.relative_to(root).as_posix() if is_inside else found.folder)


async def chosen_project(context: MessageContext) -> Project | None:
    chat = context.incoming.chat
    if not (name := context.record.project):
        path = chat.partition(":")[2] if is_terminal(chat) else ""
        return await project_named(context.services, path) if path else None
    require_right(context)
    if (found := (await known_projects(context.services)).get(name.lower())) is None:
        raise UserError(f"This chat's project, {name}, is no longer set up. Choose another with /project.")
    return await checked(found)


async def project_named(services: Services, name_or_path: str) -> Project:
    known = await known_projects(services)
    if found := known.get(name_or_path.lower()):
        return await checked(found)
    found = await checked(Project("", os.path.expanduser(name_or_path)))  # noqa: PTH111 (it never raises)
    path = Path(found.path)
    listed = (each for each in known.values() if Path(each.path).resolve() == path.resolve())
    unlisted = Project(path.name, str(path), setup=services.settings.setup_of(path.name))
    return replace(next(listed, unlisted), path=found.path, folder=found.folder)


async def as_it_is_now(services: Services, project: Project) -> Project:
    """An earlier loop's project, with today's settings. One that has been removed is refused."""
    if not project.url:
        return replace(await project_named(services, project.path), folder=project.folder)
    for each in (await known_projects(services)).values():
        if each.path == project.path:
            return each
    raise UserError(f"The project {project.name} was removed. Choose another with /project.")


async def project_for(context: MessageContext, goal: str) -> Project | None:
    """The project at the address that the goal begins with, cloned if it is new; else the chat's chosen one."""
    services = context.services
    if not (address := address_in(services, goal)):
        return await chosen_project(context)
    try:
        require_right(context)
        if found := await known_at(services, address.url, prefer=context.record.project):
            return found
        context.rights.require_owner(OWNER_ADDS)
    except UserError as refusal:
        raise UserError(f"{refusal} To only mention a repository, put other words before its address.") from None
    return await cloned_for_goal(services, address)


async def cloned_for_goal(services: Services, address: RepositoryAddress) -> Project:
    try:
        return await add_project(services, remote.address(address.url))
    except UserError as error:
        raise UserError(f"{error} Nothing was started: send the task again with an address that I can clone.") from None


async def known_at(services: Services, url: str, *, prefer: str = "") -> Project | None:
    """The project at that address. If several are, `prefer` names the one to take."""
    known = await known_projects(services)
    there = {name: each for name, each in known.items() if same_repository(each.url or each.path, url)}
    found = there.get(prefer.lower()) or next(iter(there.values()), None)
    return await checked(found) if found else None


def short_name(url: str) -> str:
    return re.split(r"[/:]", url.removesuffix(".git").rstrip("/"))[-1]


async def add_project(services: Services, url: str, name: str = "") -> Project:
    """Clone the repository and store it, under its short name by default. A name that is taken gets a number."""
    reserved = () if name else SUBCOMMANDS
    name = name or re.sub(r"[^\w.-]", "-", short_name(url)).lstrip(".-")[:SHORT_NAME_LENGTH] or "project"
    added = Project(name, str(services.workspaces.workspace / "projects" / f"{name}-{secrets.token_hex(4)}.git"), url)
    await remote.clone(added, services.workspaces.git_login)
    # Another chat may have taken the name during the clone.
    async with services.store.database.transaction():
        taken = [*await known_projects(services), *reserved]
        names = chain([name], (f"{name[:SHORT_NAME_LENGTH]}-{number}" for number in count(2)))
        added = replace(added, name=next(one for one in names if is_project_name(one) and one.lower() not in taken))
        await services.store.projects.put(added)
    return replace(added, setup=services.settings.setup_of(added.name))
