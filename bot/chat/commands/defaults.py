"""The commands that show and change what a chat's new loops get when no flag says otherwise."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any, get_args

from bot.chat.commands import schedules
from bot.chat.context import MessageContext
from bot.chat.flags import CRITICS, DEFAULT, VALUES
from bot.chat.marks import without_backticks
from bot.chat.texts.spans import Part, bold, code, lines, message
from bot.settings.values import AgentName
from core.agents.registry import with_model
from core.errors import UserError
from core.messages import Button
from core.text import dollars, one_line

BUDGETS = ("1", "5", "10", "25")
WIDTHS = ("1", "2", "3", "4")
ZONES = ("UTC", "London", "Berlin", "New York", "Los Angeles", "Kolkata", "Tokyo")
PLAIN_TEXT = {"offer": False, DEFAULT: False, "start": True}
USAGE = "Write /settings alone, or with agent, model, budget, reviewer, parallel, timezone or text."


async def settings(context: MessageContext, argument: str) -> None:
    name, *rest = argument.split(maxsplit=1) or [""]
    value = without_backticks("".join(rest))
    if not name:
        await _show(context)
    elif change := _SETTINGS.get(name.lower()):
        await change(context, value)
    else:
        raise UserError(USAGE)


async def model(context: MessageContext, written: str) -> None:
    agent = _agent_name(context)
    models = context.record.defaults.models
    if not written:
        how: Part = [code("/model NAME"), " chooses another."]
        reset = [Button("The agent's own", f"/model {DEFAULT}")] if agent in models else []
        await context.send(message(_new_loops_use(context), " ", how, buttons=reset))
        return
    _require_right(context)
    if chosen := _read("model", without_backticks(written)):
        context.services.agents.require(with_model(agent, chosen))
    _change(context, models={name: one for name, one in {**models, agent: chosen}.items() if one})
    await _confirm(context, _new_loops_use(context))


async def _show(context: MessageContext) -> None:
    defaults = context.record.defaults
    shown: list[tuple[str, str, Part]] = [
        ("agent", "Agent", _agent_name(context)),
        ("model", "Model", _model_name(context)),
        ("budget", "Budget", _budget_amount(context)),
        ("reviewer", "Reviewer", defaults.critic or "the mode's own"),
        ("parallel", "Steps at once", str(defaults.parallel or 1)),
        ("timezone", "Time zone", context.timezone or "not set"),
    ]
    if context.incoming.private:
        shown.append(("text", "Plain text", _plain_text_does(context)))
    text = lines(*([bold(f"{label}: "), value] for _, label, value in shown))
    await context.send(message(text, buttons=[Button(label, f"/settings {name}") for name, label, _ in shown]))


async def _agent(context: MessageContext, written: str) -> None:
    _require_right(context)
    if not written:
        await _ask(context, "agent", "Which agent?", [*_agents_set_up(context), DEFAULT])
        return
    if agent := _read("agent", written):
        context.services.agents.require(with_model(agent, context.record.defaults.models.get(agent, "")))
    _change(context, agent=agent)
    await _confirm(context, _new_loops_use(context))


async def _budget(context: MessageContext, written: str) -> None:
    _require_right(context)
    if not written:
        question: Part = ["How many dollars may a loop spend? Pick one, or write ", code("/settings budget 2.50")]
        await _ask(context, "budget", question, [*BUDGETS, DEFAULT])
        return
    _change(context, budget=_read("budget", written))
    await _confirm(context, f"The budget of new loops is {_budget_amount(context)}.")


async def _reviewer(context: MessageContext, written: str) -> None:
    _require_right(context)
    if not written:
        question = "Who reviews? The architect judges the whole work, and the critic tries to break it."
        usable = [name for name in CRITICS if name != "codex" or _is_set_up(context, name)]
        await _ask(context, "reviewer", question, [*usable, DEFAULT])
        return
    if (critic := _read("critic", written)) == "codex":
        context.services.agents.require(critic)
    _change(context, critic=critic)
    await _confirm(context, f"The reviewer of new loops is {critic}." if critic else "Each mode has its own reviewer.")


async def _parallel(context: MessageContext, written: str) -> None:
    _require_right(context)
    if not written:
        await _ask(context, "parallel", "How many independent steps may a loop work on at once?", WIDTHS)
        return
    _change(context, parallel=(width := _read("parallel", written)))
    await _confirm(context, f"New loops work on {f'up to {width} steps' if (width or 1) > 1 else 'one step'} at once.")


async def _timezone(context: MessageContext, written: str) -> None:
    if written:
        await schedules.timezone(context, written)
    else:
        await _ask(context, "timezone", ["Which time zone? Pick one, or write ", code("/timezone Lisbon")], ZONES)


async def _text(context: MessageContext, written: str) -> None:
    if not context.incoming.private:
        raise UserError("In a group, only a trigger or a button starts a loop.")
    if not written:
        await _ask(context, "text", "Shall plain text get an offer first, or start a loop at once?", ["offer", "start"])
        return
    if written.lower() not in PLAIN_TEXT:
        raise UserError("Write /settings text offer, or /settings text start.")
    _change(context, skips_offer=PLAIN_TEXT[written.lower()])
    await context.reply(f"Plain text now {_plain_text_does(context)}.")


_SETTINGS = {
    "agent": _agent,
    "model": model,
    "budget": _budget,
    "reviewer": _reviewer,
    "critic": _reviewer,
    "parallel": _parallel,
    "timezone": _timezone,
    "text": _text,
}


def _require_right(context: MessageContext) -> None:
    """A group's defaults reach everyone's loops, also those with rights that the sender lacks."""
    if not context.incoming.private:
        context.rights.require_owner("In a group, only the bot's owner changes that. A flag sets it for your own loop.")


def _read(flag: str, written: str) -> Any:
    """The value as its flag would take it, or None for `default`."""
    if written.lower() == DEFAULT:
        return None
    if (value := VALUES[flag].read(written)) is None:
        raise UserError(f'That needs {VALUES[flag].wanted}, not "{one_line(written, 40)}".')
    return value


def _change(context: MessageContext, **changes: Any) -> None:
    context.record.defaults = replace(context.record.defaults, **changes)


async def _ask(context: MessageContext, name: str, question: Part, choices: Iterable[str]) -> None:
    await context.send(message(question, buttons=[Button(one, f"/settings {name} {one}") for one in choices]))


async def _confirm(context: MessageContext, change: Part) -> None:
    await context.reply(change, " The open loop stays as it is." if await context.open_loops() else "")


def _agents_set_up(context: MessageContext) -> list[str]:
    return [name for name in get_args(AgentName) if _is_set_up(context, name)]


def _is_set_up(context: MessageContext, agent: str) -> bool:
    with suppress(UserError):
        context.services.agents.require(agent)
        return True
    return False


def _agent_name(context: MessageContext) -> str:
    return context.services.agents.pinned(context.record.defaults.agent or "")


def _model_name(context: MessageContext) -> Part:
    agent = _agent_name(context)
    name = context.record.defaults.models.get(agent) or (agent == "builtin" and context.services.settings.model)
    return code(name) if name else "its own"


def _new_loops_use(context: MessageContext) -> Part:
    return [f"The agent of new loops is {_agent_name(context)}, and the model is ", _model_name(context), "."]


def _budget_amount(context: MessageContext) -> str:
    usd = context.record.defaults.budget or context.services.settings.budget
    return dollars(usd) if usd else "unlimited"


def _plain_text_does(context: MessageContext) -> str:
    return "starts a loop at once" if context.record.defaults.skips_offer else "gets an offer first"
