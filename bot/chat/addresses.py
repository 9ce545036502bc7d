"""Recognising a repository's address at the start of a goal."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from core.projects.remote import without_login

FORGES = ("github.com", "gitlab.com", "codeberg.org", "bitbucket.org")

_LEADING = re.compile(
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
_OWNER_AND_NAME = re.compile(
    r"(?!(?:orgs|users|groups|topics|explore|settings|features|marketplace|sponsors|apps|trending|-)/)[^/]+/[^/]+"
)
_FILE_PAGE = re.compile(r"[^/]+/.+/(?:-|blob|tree|raw|src)/")
_HOST_AND_PATH = re.compile(r"(?:\w+://)?(?:[^/@]*@)?(?:www\.)?(?P<host>[^/:]*(?::\d+(?=/))?):?/*(?P<path>.*)")


@dataclass(frozen=True)
class Address:
    """The repository that a goal begins with."""

    url: str
    """As git takes it, with no login."""
    task: str
    """The rest of the goal."""
    typed: str
    typed_without_login: str


def leading_address(goal: str, github_host: str) -> Address | None:
    """None if the goal begins with anything else, such as a link to an issue. `github_host` has its scheme."""
    if not (found := _LEADING.match(goal)):
        return None
    root, is_forge = _root(found, github_host)
    path = found["path"].rstrip("/")
    if is_forge and _FILE_PAGE.match(path):
        return None
    is_for_git_alone = root.startswith(("git://", "ssh://"))
    if not (path.endswith(".git") or is_for_git_alone or (is_forge and _OWNER_AND_NAME.fullmatch(path))):
        return None
    typed = found["typed"]
    bare = without_login(typed).removeprefix(found["web_login"] or "")
    return Address(root + path, goal[found.end() :], typed, bare)


def same_repository(one: str, other: str) -> bool:
    """Whether two addresses differ only in protocol, `.git` or, on a forge, letter case."""
    return _identity(one) == _identity(other)


def _root(found: re.Match[str], github_host: str) -> tuple[str, bool]:
    """What comes before the repository's path, and whether that is a known forge."""
    if found["local"]:
        return found["local"].lower(), False
    forges = {name: f"https://{name}" for name in FORGES} | {urlsplit(github_host).netloc.lower(): github_host}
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
