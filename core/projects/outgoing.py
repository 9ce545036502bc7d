"""What a loop's branch holds that origin lacks, and pushing that to a branch of origin without force."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from core.errors import UserError
from core.loop.task import Project
from core.projects import remote
from core.projects.branch import note_push
from core.projects.remote import GitLogin
from core.projects.source import Source, revision

MAX_COMMITS = 1000
_CI_FILES = (".github/workflows", ".gitea/workflows", ".forgejo/workflows", ".woodpecker", ".woodpecker.yml")


@dataclass(frozen=True)
class OriginState:
    """A project's origin as it is now. `tips` has the commit of each of its branches."""

    url: str
    default_branch: str
    tips: dict[str, str]

    def base_for(self, wanted: str) -> str:
        """The branch that a pull request goes into: the wanted one if origin has it, else the default."""
        return wanted if wanted in self.tips else self.default_branch


@dataclass(frozen=True)
class Destination:
    """The branch of origin to push to. `start` is where the loops began, and `last` is what was last pushed there."""

    origin: OriginState
    branch: str
    base_branch: str
    start: str
    last: str = ""


@dataclass(frozen=True)
class CommitSummary:
    """A commit's id and subject."""

    id: str
    subject: str


@dataclass(frozen=True)
class Pushed:
    """What a push did. Its lists are oldest first."""

    tip: str
    commits: tuple[CommitSummary, ...]
    """All that the base branch lacks."""
    sent: tuple[CommitSummary, ...]
    """Those that the branch on origin did not have yet."""
    users_own: tuple[CommitSummary, ...]
    """Those from before the loops began that were on no branch of origin."""
    has_ci_files: bool


async def origin_state(project: Project, login: GitLogin) -> OriginState:
    url = await remote.origin(project)
    arguments = ["ls-remote", "--symref", "origin", "HEAD", "refs/heads/*"]
    listed = await remote.git(project.path, arguments, f"Could not reach {url}", login)
    default = re.match(r"ref: refs/heads/(\S+)\tHEAD", listed)
    tips = {name: commit for commit, name in re.findall(r"^(\w+)\trefs/heads/(\S+)$", listed, re.MULTILINE)}
    return OriginState(url, default[1] if default else "", tips)


class Outgoing:
    """Compares a loop's branch with origin, and pushes it."""

    def __init__(self, project: Project, branch: str, login: GitLogin) -> None:
        self._project, self._branch, self._login = project, branch, login
        self._source = Source(Path(project.path))

    async def tip(self) -> str:
        if not (commit := await self._source.commit(revision(self._branch))):
            raise UserError(f"The branch {self._branch} is no longer in {self._source.path}. Bring it back first.")
        return commit

    async def fetch_base(self, origin: OriginState, branch: str) -> str:
        """The tip of that branch of origin, or nothing if there is none. It fetches objects, and moves no ref."""
        commit = origin.tips.get(branch, "")
        if commit and not await self._source.commit(commit):
            options = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap="]
            arguments = ["fetch", *options, "origin", revision(branch)]
            await remote.git(self._project.path, arguments, f"Could not fetch {branch}", self._login)
        return commit

    async def fork_point(self, tip: str, base: str) -> str:
        """What a pull request's diff starts from: the last commit that it shares with its base, or the empty tree."""
        listed = await self._log(tip, [base], "--boundary", "--format=%m")
        if "-" in listed.split():
            return await self._source.git("merge-base", tip, base)
        return await self._source.git("hash-object", "-t", "tree", "--stdin") if listed else tip

    async def messages(self, tip: str, base: str) -> str:
        return await self._log(tip, [base], "--format=%B")

    async def push(self, tip: str, base: str, to: Destination) -> Pushed | None:
        """Pushes `tip` to the branch on origin.

        None, with nothing pushed, if the branch on origin is not at the last push or a later commit of the loops.
        """
        there = to.origin.tips.get(to.branch, "")
        # Being an ancestor is not enough, since a prd.json may name any branch, such as main.
        own = await self._log(tip, [f"{to.last}^@" if to.last else to.start], "--format=%H")
        if there and there not in own.split():
            return None
        if not (commits := await self._commits(tip, [base])):
            raise UserError(f"Nothing was pushed: origin's {to.base_branch} already has all of this work.")
        pushed = Pushed(
            tip,
            commits,
            sent=await self._commits(tip, [base, there]),
            users_own=await self._commits(to.start, to.origin.tips.values()),
            has_ci_files=bool(await self._source.git("ls-tree", "--full-tree", tip, "--", *_CI_FILES)),
        )
        await note_push(self._source, self._branch)
        if there != tip:
            await remote.push_commit(self._project, tip, to.branch, self._login)
        return pushed

    async def _commits(self, tip: str, without: Iterable[str]) -> tuple[CommitSummary, ...]:
        listed = await self._log(tip, without, f"--max-count={MAX_COMMITS}", "--reverse", "--format=%H %s")
        return tuple(CommitSummary(*line.split(" ", 1)) for line in listed.split("\n") if line)

    async def _log(self, tip: str, without: Iterable[str], *options: str) -> str:
        """Lists the commits of `tip` less those of the others, which need not be in this repository."""
        revisions = "".join([f"{tip}\n", *(f"^{commit}\n" for commit in without if commit)])
        arguments = ["log", "--no-show-signature", "--topo-order", "--ignore-missing", *options, "--stdin"]
        return (await self._source.output(*arguments, stdin=revisions)).decode(errors="replace")
