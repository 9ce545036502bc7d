"""The commands that change a loop's course, its limits or its checks, and those that answer its pause."""

import re
import time

from bot.chat import inquiries
from bot.chat.addressing import STALE
from bot.chat.answers import choice_at, how_long_in, is_yes, parse_answer
from bot.chat.context import MessageContext
from bot.chat.flags import Flags, with_flag
from bot.chat.marks import without_backticks
from bot.chat.pull_requests import pull_of
from bot.chat.texts import pulls
from bot.chat.texts.spans import Part, code, joined, lines
from core.errors import UserError
from core.loop import events as e
from core.loop.machine import decide
from core.loop.pauses import PAUSE_RULES, accepts, question_of, rule_of
from core.loop.state import Loop
from core.text import dollars, duration, one_line

NOTHING_RUNS = "No loop is running here."
NOTHING_WAITS = "Nothing waits for approval."
EXACTLY_AS_SHOWN = "I approved nothing: /approve is for exactly what was shown. To change that, reply to it."
NO_CHANGE = "That changes nothing."
STILL_PAUSED = "The loop is still paused. Answer it, or send /resume."
OWNER_HALTS = "Only the bot's owner can halt or release all work."

# Released names, which only outside code reads.
YES_OR_NO = tuple(reason for reason, rule in PAUSE_RULES.items() if "yes" in rule.answers)
FOR_THE_OWNER = tuple(reason for reason, rule in PAUSE_RULES.items() if rule.only_owner_approves)


async def tell(context: MessageContext, loop: Loop) -> None:
    """Pass the message to the loop: as an answer if it is paused, else as guidance."""
    if await answered(context, loop):
        return
    incoming = context.incoming
    # A question may turn out to be a request minutes after it was written.
    is_late = incoming.handed_on and bool(loop.pause) and loop.paused_at > incoming.asked_at
    words = e.UserMessage(incoming.text, incoming.files, quotation=incoming.quotation, before_pause=is_late)
    await context.request(loop, words, otherwise=NOTHING_RUNS)
    if is_late:
        await context.reply("Noted as guidance for the next turn. The loop has paused since, and still waits for you.")
    elif loop.state == "paused" and not incoming.handed_on:
        await context.acknowledge()
    elif rule_of(loop).text_is == "answer":
        await context.reply("Noted as your answer.")
    else:
        await context.reply("Noted as guidance for the next turn.")


async def answered(context: MessageContext, loop: Loop) -> bool:
    """Carry out a bare yes, no, figure, choice or command word at a pause. False for any other message."""
    incoming = context.incoming
    if not loop.pause or incoming.files or incoming.forwarded:
        return False
    answer = parse_answer(loop, incoming.text, _who(context))
    if answer is None or answer == e.UserMessage(incoming.text, pause=loop.pause_number):
        return False
    if isinstance(answer, e.LimitSet):
        await _set_limit(context, loop, answer)
    else:
        await context.request(loop, answer, otherwise=NO_CHANGE)
    return True


async def cancel(context: MessageContext, what: str) -> None:
    if not context.resolver.names_a_loop:
        await context.mark_overtaken("withdrawn")
    if _is_all(what):
        context.rights.require_owner(OWNER_HALTS)
        await context.services.kill_switch.pull()
        await context.reply("🛑 All work is halted, and nothing starts until /resume all.")
    elif await _dropped_unfinished_trigger(context):
        await context.reply("Nothing was started.")
    elif not (context.resolver.names_a_loop or await context.open_loops()) and await inquiries.dropped(context):
        await context.reply("I stopped answering.")
    else:
        to = await context.recipient()
        await context.request(to.loop, e.Cancelled(to.pause), otherwise=NOTHING_RUNS)
        if to.loop.queue == context.incoming.chat and to.loop.state != "queued":
            await context.mark_overtaken("outdated")
            await context.store.inbox.mark(await inquiries.waiting(context.store, to.loop.queue), "outdated")


def _is_all(argument: str) -> bool:
    return argument.lower().rstrip(".!") == "all"


async def _dropped_unfinished_trigger(context: MessageContext) -> bool:
    """Drop the sender's trigger that lacks a task. True if that is all that the cancel can be for."""
    if context.resolver.names_a_loop or not context.record.unfinished.pop(context.incoming.user, None):
        return False
    return not await context.open_loops()


async def pause(context: MessageContext, _: str) -> None:
    loop = await context.loop()
    if loop.state == "paused" and not loop.is_at_work:
        raise UserError("It is paused already. /status shows what it waits for.")
    if not (loop.state == "running" and loop.pause_wanted):
        state = "ending" if loop.state == "running" else loop.state
        await context.request(loop, e.PauseAsked(), otherwise=f"Nothing to pause: the loop is {state}.")
    if loop.is_at_work:
        turns = "these turns end" if len(loop.children) > 1 else "this turn ends"
        await context.reply(f"Pausing when {turns}. /cancel ends it at once.")


async def resume(context: MessageContext, what: str) -> None:
    if _is_all(what):
        context.rights.require_owner(OWNER_HALTS)
        await context.refuse_if_marked("withdrawn")
        await context.services.kill_switch.lift()
        await context.reply("Work goes on from where it was halted.")
        return
    await context.warn_if_halted()
    to = await context.recipient("answer")
    await context.request(to.loop, e.Resumed(to.pause), otherwise=f"Nothing to resume: the loop is {to.loop.state}.")
    if to.loop.state == "running":
        await context.reply("It goes on without the pause.")


async def skip(context: MessageContext, _: str) -> None:
    to = await context.recipient()
    await context.request(to.loop, e.Skipped(to.pause), otherwise=_why_no_skip(to.loop))


def _why_no_skip(loop: Loop) -> str:
    if loop.replan_is_due and not loop.ended:
        return "Nothing was skipped: a new plan is about to replace the open steps."
    if loop.has_baseline or loop.ended or not loop.mode.plans:
        return "There is no step to skip."
    if loop.pause:
        return "Nothing was skipped: no step has begun, and the loop waits for you. /status says for what."
    return "Nothing was skipped: the loop is still getting ready. Send /skip again once a step has begun."


async def undo(context: MessageContext, _: str) -> None:
    to = await context.recipient()
    why = " /undo takes back the agent's work, and never a merge." if to.loop.merge else ""
    await context.request(to.loop, e.Undone(to.pause), otherwise=f"There is no step to undo.{why}")
    record, step = await pull_of(context.store, to.loop), to.loop.step_to_undo
    if record and step and to.loop.steps[step - 1].base in record.step_bases:
        await context.reply(pulls.still_has_the_change(record))


async def replan(context: MessageContext, change: str) -> None:
    incoming = context.incoming
    with context.keeping_files_if_refused():
        loop = await context.loop()
        if not change and loop.mode.plans:
            raise UserError("Say what to change, as in: /replan only the Italian menu")
        await context.request(
            loop, e.ReplanAsked(change, incoming.files, incoming.quotation), otherwise=_why_no_replan(loop)
        )
    await context.warn_if_halted()
    when = {"queued": "when this loop's turn comes", "waiting": "when the wait is over"}.get(loop.state, "next")
    kept = " What is done stays." if any(step.passed for step in loop.steps) else ""
    await context.reply(f"I will make a new plan {when}.{kept}")


def _why_no_replan(loop: Loop) -> str:
    if not loop.mode.plans:
        return "A repeat loop has no plan to change. While it runs, a plain message guides its next turn."
    state = loop.state if loop.ended else "ending"
    return f"There is no plan to change: the loop is {state}. /continue and your task starts one on top of its work."


async def choose(context: MessageContext, number: str) -> None:
    to = await context.recipient("answer")
    if (choice := choice_at(to.loop, number)) is None:
        raise UserError(STALE if context.incoming.target else "/choose takes the number of one of the choices shown.")
    await context.request(to.loop, e.UserMessage(choice, pause=to.pause), otherwise=STALE)


async def approve(context: MessageContext, words: str = "") -> None:
    if not ((how_long := how_long_in(words)) or is_yes(f"approve {words}")):
        raise UserError(EXACTLY_AS_SHOWN)
    to = await context.recipient("approval")
    if how_long and to.loop.pause and not accepts(to.loop, "always"):
        raise UserError(STALE if context.incoming.target else EXACTLY_AS_SHOWN)
    # Always with a number, or it could approve a pause that begins after the rights were checked.
    approval = e.Approved(to.pause or to.loop.pause_number, _who(context), always=how_long == "always")
    await context.request(to.loop, approval, otherwise=NOTHING_WAITS)


async def reject(context: MessageContext, instead: str = "") -> None:
    to = await context.recipient("approval")
    await context.request(to.loop, e.Rejected(to.pause, _who(context)), otherwise=NOTHING_WAITS)
    if instead:
        await context.services.engine.submit(to.loop.id, e.UserMessage(instead))


def _who(context: MessageContext) -> str:
    return f"{'the owner' if context.from_owner else 'a user'} ({context.incoming.user})"


async def budget(context: MessageContext, amount: str) -> None:
    await _set_limit(context, await context.loop(), e.LimitSet(budget_usd=with_flag(Flags(), "budget", amount).budget))


async def timeout(context: MessageContext, length: str) -> None:
    loop = await context.loop()
    await _set_limit(context, loop, e.LimitSet(work_seconds=with_flag(Flags(), "timeout", length).timeout))


async def _set_limit(context: MessageContext, loop: Loop, limit: e.LimitSet) -> None:
    await context.request(loop, limit, otherwise=NO_CHANGE)
    if limit.budget_usd:
        await context.reply(f"The budget is now {dollars(limit.budget_usd)} in all.")
    if limit.work_seconds:
        await context.reply(f"The working time is now {duration(limit.work_seconds)} in all.")


async def show_checks(context: MessageContext, _: str) -> None:
    rows: list[Part] = [
        [f"{number}. ", code(check.command), " (must pass by the end)" if check.goal else ""]
        for number, check in enumerate((await context.loop()).checks, 1)
    ]
    how = "At a pause, /drop N removes one or more, and /replace N COMMAND changes it."
    await context.reply(lines(*rows, how) if rows else "This loop has no checks.")


async def drop_check(context: MessageContext, number: str) -> None:
    """Drop the checks with these numbers, as in `1 3`, `1,3` or `1 and 3`."""
    await _change_checks(context, re.sub(r",|\band\b", " ", number).split(), "")


async def replace_check(context: MessageContext, argument: str) -> None:
    words = argument.split(maxsplit=1)
    if len(words) < 2 or not (command := without_backticks(words[1])):
        raise UserError("Write it as: /replace N COMMAND. /checks shows the numbers.")
    await _change_checks(context, words[:1], command)


async def _change_checks(context: MessageContext, numbers: list[str], command: str) -> None:
    loop = await context.loop()
    if context.pause is not None and question_of(loop) != context.incoming.target:
        raise UserError(STALE)
    by_number = {str(place): check for place, check in enumerate(loop.checks, 1)}
    unknown = [number for number in numbers if number not in by_number]
    if unknown or not numbers:
        fault = f"There is no check {one_line(unknown[0], 20)}." if unknown else "Name a check by its number."
        raise UserError(f"{fault} /checks shows the numbers. Nothing was changed.")
    checks = [by_number[number] for number in dict.fromkeys(numbers)]
    change = e.CheckChanged(checks[0], command, others=tuple(checks[1:]), pause=context.pause)
    await context.request(loop, change, otherwise="A check can be changed only at a pause. Send /pause first.")
    after, _ = decide(loop, change, time.time())
    await context.reply(
        ["Replaced " if command else "Dropped ", joined(", ", [code(check.command) for check in checks]), ". "],
        STILL_PAUSED if after.pause else "The loop goes on, and runs its checks again.",
    )
