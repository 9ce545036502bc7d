"""Reads the issues that a goal names from their forges. It waits for the network, so call it outside a transaction."""

from contextlib import suppress
from dataclasses import dataclass, replace
from textwrap import indent

from bot.access.rights import Rights
from bot.chat.context import MessageContext
from bot.chat.issue_mentions import Mention, is_alone, mentions_in
from bot.chat.project_registry import (
    RepositoryAddress,
    checked,
    cloned_for_goal,
    known_projects,
    project_for,
    task_in_goal,
)
from bot.chat.pull_requests import ForgeRepository
from bot.services import Services
from core.errors import UserError
from core.loop.task import NamedIssue, Project
from core.projects import remote
from core.projects.forges.api import ForgeRefused
from core.projects.forges.protocol import Comment, ForgeError, ForgeUnavailable, Issue
from core.secrets import mask_credentials
from core.text import both_ends, count, one_line, printable

MAX_ISSUES = 10
TEXT_BUDGET = 30_000
"""Characters, which a goal's issues share."""
TITLE_LENGTH = 200
AS_TEXT = "If it is not meant to be read, put it in backticks."


@dataclass(frozen=True)
class GoalIssues:
    """What a goal names: the issues that it asks for work on, the others, and a sentence on each that was not read."""

    tasks: tuple[NamedIssue, ...] = ()
    related: tuple[NamedIssue, ...] = ()
    warnings: tuple[str, ...] = ()
    title: str = ""
    """The issue's title, if the goal says no more than to work on it."""


def mentions(services: Services, goal: str) -> list[Mention]:
    return mentions_in(task_in_goal(services, goal), [forge.host for forge in services.settings.forges])


def addressed_issue(services: Services, goal: str) -> Mention | None:
    """The first issue that the goal asks for work on by its address."""
    return next((each for each in mentions(services, goal) if each.host and each.is_task), None)


async def project_for_new_loop(context: MessageContext, goal: str) -> Project | None:
    return await project_for(context, goal) or await project_of_issue(context.services, context.rights, goal)


async def project_of_issue(services: Services, rights: Rights, goal: str) -> Project | None:
    """The project that an issue's address picks. It is cloned if it is new, and if the issue exists."""
    mention = addressed_issue(services, goal)
    if not (mention and "projects" in rights.held and (repository := _repository_named(services, mention, None))):
        return None
    if found := await _known_project_on(services, repository):
        return await checked(found)
    if not rights.is_owner:
        return None
    try:
        await repository.forge.issue(repository.name, mention.number)
    except ForgeError:
        return None  # `read_issues` reports it.
    url = f"{mention.host}/{mention.repository}"
    return await cloned_for_goal(services, RepositoryAddress(url, goal, url, url))


async def read_issues(context: MessageContext, goal: str, project: Project | None) -> GoalIssues:
    """Reads the issues that the goal names.

    Only an issue that is surely the task stops the loop, with a UserError, if it cannot be read.
    """
    services = context.services
    if not ("projects" in context.rights.held and (named := mentions(services, goal))):
        return GoalIssues()
    own = await _repository_of(services, project) if project else None
    wanted: dict[tuple[str, int], tuple[ForgeRepository, Mention]] = {}
    for mention in sorted(named, key=lambda each: not each.is_task):
        if repository := _repository_named(services, mention, own):
            wanted.setdefault((repository.key, mention.number), (repository, mention))
    warnings = [f"I read only the first {MAX_ISSUES} of the issues that it names."] if len(wanted) > MAX_ISSUES else []
    task = task_in_goal(services, goal)
    read: list[tuple[Mention, str, Issue]] = []
    for repository, mention in list(wanted.values())[:MAX_ISSUES]:
        # The token is the owner's, and may open more than the projects that they share.
        if not (context.from_owner or repository is own or await _known_project_on(services, repository)):
            warnings.append(f"I did not read {mention.typed}: only the owner can name an issue outside the projects.")
            continue
        try:
            read.append((mention, repository.name, await _fetch(repository, mention.number)))
        except ForgeError as error:
            warnings += _warning(error, repository, mention, task)
            if isinstance(error, ForgeUnavailable):
                break
    issues = [(mention, _named(context, name, issue, TEXT_BUDGET // len(read))) for mention, name, issue in read]
    return GoalIssues(
        tasks=tuple(issue for mention, issue in issues if mention.is_task),
        related=tuple(issue for mention, issue in issues if not mention.is_task),
        warnings=tuple(warnings),
        title=next((issue.title for mention, issue in issues if mention.is_task and is_alone(mention, task)), ""),
    )


def _warning(error: ForgeError, repository: ForgeRepository, mention: Mention, task: str) -> list[str]:
    """What the chat is told of an issue that could not be read. It is raised, if the loop should not start."""
    forge = repository.forge
    is_missing = isinstance(error, ForgeRefused) and error.status in (404, 410)
    if is_missing and not (mention.is_task or mention.host):
        return []
    cause = f"I could not read #{mention.number} of {repository.name}. {error}"
    if is_missing:
        access = "has access to it" if forge.token else "is set, if the repository is private"
        cause = (
            f"{forge.name} has no issue #{mention.number} in {repository.name}. "
            f"Check the number, and that {forge.token_variable} {access}."
        )
    # With no token the forge may never answer, and a goal that says more can do without it.
    if mention.is_task and (forge.token or is_alone(mention, task)):
        raise UserError(f"{cause} Nothing was started. {AS_TEXT}")
    return [f"{cause} The loop runs without its text."]


async def _fetch(repository: ForgeRepository, number: int) -> Issue:
    """An issue with all its comments. A pull request has only those of people with write access, as under /watch."""
    forge, name = repository.forge, repository.name
    issue = await forge.issue(name, number)
    if not issue.is_pull:
        return issue
    comments = await forge.comments(name, number) if forge.token else []
    writers = {author for author in {each.author for each in comments} if await forge.may_write(name, author)}
    return replace(issue, comments=tuple(each for each in comments if each.author in writers))


def _named(context: MessageContext, repository: str, issue: Issue, budget: int) -> NamedIssue:
    """The issue within the budget. The newest comments are kept, and each text is masked before it is cut."""
    tokens = [forge.token for forge in context.services.settings.forges]

    def clean(text: str) -> str:
        return mask_credentials(context.store.keyring.secrets.masked(context.incoming.chat, printable(text)), tokens)

    def quotation(heading: str, text: str, limit: int) -> str:
        lines = indent("\n".join(clean(text).strip().splitlines()) or "(no text)", "> ", lambda _: True)
        return f"{one_line(clean(heading), TITLE_LENGTH)}:\n{both_ends(lines, limit)}"

    opened = f"Opened by {issue.author or 'someone'}{'' if issue.is_open else ', and now closed'}"
    opening = quotation(opened, issue.text, budget * 2 // 3 if issue.comments else budget)
    room, kept = budget - len(opening), list[str]()
    for comment in reversed(issue.comments):
        text = quotation(_heading(comment), comment.text, budget // 5)
        if (room := room - len(text)) < 0:
            kept.append(f"(Left out: {count(len(issue.comments) - len(kept), 'earlier comment')}.)")
            break
        kept.append(text)
    title = one_line(clean(issue.title), TITLE_LENGTH)
    text = "\n".join([opening, *reversed(kept)])
    return NamedIssue(repository, issue.number, one_line(clean(issue.url), 500), title, issue.is_pull, text)


def _heading(comment: Comment) -> str:
    return ", ".join(filter(None, [f"Comment by {comment.author or 'someone'}", comment.verdict, comment.place]))


def _repository_named(services: Services, mention: Mention, own: ForgeRepository | None) -> ForgeRepository | None:
    """The repository that a mention means.

    `owner/name#N` is on the project's forge or, without one, on the first forge that has a token.
    """
    if not mention.repository or (own and own.key == f"{mention.host or own.forge.host}/{mention.repository.lower()}"):
        return own
    forges = services.settings.forges
    if mention.host:
        forge = next((each for each in forges if each.host == mention.host), None)
    else:
        forge = own.forge if own else next((each for each in forges if each.token), None)
    name = forge.repository_at(f"{forge.host}/{mention.repository}") if forge else None
    return ForgeRepository(forge, name) if forge and name else None


async def _repository_of(services: Services, project: Project) -> ForgeRepository | None:
    with suppress(UserError):
        url = project.url or await remote.origin(project)
        if (forge := services.settings.forge_for(url)) and (name := forge.repository_at(url)):
            return ForgeRepository(forge, name)
    return None


async def _known_project_on(services: Services, repository: ForgeRepository) -> Project | None:
    for project in (await known_projects(services)).values():
        if (found := await _repository_of(services, project)) and found.key == repository.key:
            return project
    return None
