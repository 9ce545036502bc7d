"""Every command: its names, what /help says of it, and what it does."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from bot.chat import (
    approving,
    checks,
    door,
    files,
    history,
    looking,
    projects,
    pull_requests,
    schedules,
    secrets,
    starting,
    steering,
    users,
)
from bot.chat.exchange import Exchange
from bot.chat.texts.spans import code, lines


@dataclass(frozen=True)
class Command:
    """One with no `summary` is named by the messages that need it, and stays out of the menu."""

    name: str
    run: Callable[[Exchange, str], Awaitable[None]]
    summary: str = ""
    aliases: tuple[str, ...] = ()


async def _help(exchange: Exchange, _: str) -> None:
    await exchange.reply(
        lines(
            [
                "Write ",
                code("Start Ralph Loop on"),
                " and your task. I plan it, work through it and tell you when it"
                " is done or I am stuck. What you send meanwhile guides the next turn.\n",
            ],
            *(f"/{name} — {summary}" for name, summary in MENU),
        )
    )


async def _start(exchange: Exchange, link_code: str) -> None:
    if not (link_code and exchange.incoming.private and await door.enter(exchange, link_code)):
        await _help(exchange, "")


COMMANDS = (
    Command("status", looking.status, "where the loop stands"),
    Command("plan", looking.plan, "the whole plan"),
    Command("log", looking.log, "what has happened, with times in UTC"),
    Command("diff", looking.diff, "what the loop has changed"),
    Command("files", files.files, "the files that it made"),
    Command("checks", checks.show, "the commands that judge the work"),
    Command("pause", steering.pause, "pause after this turn"),
    Command("resume", steering.resume, "go on after a pause or a stop", ("retry",)),
    Command("skip", steering.skip, "leave out the current step"),
    Command("undo", steering.undo, "take back the last step"),
    Command("approve", approving.approve, "say yes to what the loop asks"),
    Command("reject", approving.reject, "say no to it"),
    Command("cancel", steering.cancel, "end the loop at once", ("cancel_ralph", "stop")),
    Command("continue", starting.carry_on, "a new task on top of the last loop's work"),
    Command("project", projects.project, "choose, add or set up a repository"),
    Command("pr", pull_requests.pull_request, "push the branch and open a pull request"),
    Command("secret", secrets.secret, "give the agent a password or key", ("secrets",)),
    Command("schedule", schedules.schedule, "run a task at set times"),
    Command("schedules", schedules.show, "what is scheduled here"),
    Command("unschedule", schedules.unschedule, "remove a schedule"),
    Command("timezone", schedules.timezone, "the time zone that schedules keep to"),
    Command("history", history.history, "this chat's recent loops"),
    Command("forget", history.forget, "erase a loop's text for good"),
    Command("invite", users.invite, "a link that lets someone in"),
    Command("users", users.users, "see or remove who is in"),
    Command("help", _help, "this list"),
    Command("start", _start),
    Command("budget", approving.budget),
    Command("timeout", approving.timeout),
    Command("drop", checks.drop),
    Command("replace", checks.replace),
    Command("choose", steering.choose),
    Command("run", starting.accept_offer),
    Command("follow", starting.follow_up),
)
BY_NAME = {name: command for command in COMMANDS for name in (command.name, *command.aliases)}
MENU = [(command.name, command.summary) for command in COMMANDS if command.summary]
