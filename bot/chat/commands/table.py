"""Every command: its names, what /help says of it, and what it does."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from bot.chat import strangers
from bot.chat.commands import history, projects, schedules, secrets, starting, status, steering, users
from bot.chat.context import MessageContext
from bot.chat.texts.spans import code, lines


@dataclass(frozen=True)
class ChatCommand:
    """A slash command and its handler. One with no `summary` stays out of the menu."""

    name: str
    run: Callable[[MessageContext, str], Awaitable[None]]
    summary: str = ""
    aliases: tuple[str, ...] = ()


async def _help(context: MessageContext, _: str) -> None:
    await context.reply(
        ["Write ", code("Start Ralph Loop on"), " and your task. "],
        "I plan it, work through it and tell you when it is done or I am stuck. ",
        "What you send meanwhile guides the next turn.\n\n",
        lines(*(f"/{name} — {summary}" for name, summary in MENU)),
    )


async def _start(context: MessageContext, link_code: str) -> None:
    if not (link_code and context.incoming.private and await strangers.enter(context, link_code)):
        await _help(context, "")


COMMANDS = (
    ChatCommand("status", status.status, "where the loop stands"),
    ChatCommand("plan", status.plan, "the whole plan"),
    ChatCommand("log", status.log, "what has happened, with times in UTC"),
    ChatCommand("diff", status.diff, "what the loop has changed"),
    ChatCommand("files", status.files, "the files that it made"),
    ChatCommand("checks", steering.show_checks, "the commands that judge the work"),
    ChatCommand("pause", steering.pause, "pause after this turn"),
    ChatCommand("resume", steering.resume, "go on after a pause or a stop", ("retry",)),
    ChatCommand("skip", steering.skip, "leave out the current step"),
    ChatCommand("undo", steering.undo, "take back the last step"),
    ChatCommand("approve", steering.approve, "say yes to what the loop asks"),
    ChatCommand("reject", steering.reject, "say no to it"),
    ChatCommand("cancel", steering.cancel, "end the loop at once", ("cancel_ralph", "stop")),
    ChatCommand("continue", starting.carry_on, "a new task on top of the last loop's work"),
    ChatCommand("project", projects.project, "choose, add or set up a repository"),
    ChatCommand("pr", projects.pull_request, "push the branch and open a pull request"),
    ChatCommand("secret", secrets.secret, "give the agent a password or key", ("secrets",)),
    ChatCommand("schedule", schedules.schedule, "run a task at set times"),
    ChatCommand("schedules", schedules.show, "what is scheduled here"),
    ChatCommand("unschedule", schedules.unschedule, "remove a schedule"),
    ChatCommand("timezone", schedules.timezone, "the time zone that schedules keep to"),
    ChatCommand("history", history.history, "this chat's recent loops"),
    ChatCommand("forget", history.forget, "erase a loop's text for good"),
    ChatCommand("invite", users.invite, "a link that lets someone in"),
    ChatCommand("users", users.users, "see or remove who is in"),
    ChatCommand("help", _help, "this list"),
    ChatCommand("start", _start),
    ChatCommand("budget", steering.budget),
    ChatCommand("timeout", steering.timeout),
    ChatCommand("drop", steering.drop_check),
    ChatCommand("replace", steering.replace_check),
    ChatCommand("choose", steering.choose),
    ChatCommand("run", starting.accept_offer),
    ChatCommand("follow", starting.follow_up),
)
BY_NAME = {name: command for command in COMMANDS for name in (command.name, *command.aliases)}
MENU = [(command.name, command.summary) for command in COMMANDS if command.summary]
