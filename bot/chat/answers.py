"""What a person's words mean to a paused loop, in a chat and in a vault's task file alike. No I/O, no rights."""

from contextlib import suppress
from typing import Literal, get_args

from bot.chat.flags import Flags, with_flag
from core.errors import UserError
from core.loop.events import Approved, Cancelled, LimitSet, Rejected, Request, Resumed, Skipped, UserMessage
from core.loop.pauses import accepts, rule_of
from core.loop.state import Loop
from core.loop.user_events import fits
from core.text import lazy_pattern

_GAP = r"\b[\s,.!]*+"
_DO_IT = r"(?:do|send|run|pay|post|publish|ship|submit|book|start|approve) (?:it|that|them)"
_AGREED = rf"(?:yes|yep|yeah|y|okay|ok|sure|go ahead|go on|go for it|go|approved?|proceed|lgtm|please|{_DO_IT}){_GAP}"
_THUMB = r"👍[🏻-🏿]?[\s,.!]*+"
# Closed lists, since any other word may change the request: "yes, but make it 50".
_YES = lazy_pattern(rf"(?:{_AGREED}|{_THUMB})(?:{_AGREED}|{_THUMB}|(?:and|now|thanks|thank you){_GAP})*+")
_DO_NOT = rf"(?:don['’]?t|do not)(?: {_DO_IT})?"
_REFUSED = rf"(?:nope|no|n|reject|{_DO_NOT}){_GAP}"
_NO = lazy_pattern(rf"{_REFUSED}(?:{_REFUSED}|(?:thanks|thank you){_GAP})*+")
_HOW_LONG = lazy_pattern(
    r"(?:(?:yes|ok|allow|/?approve)(?: it| them)?[\s,]+)?(once|always)(?: allow| for this (?:project|chat))?[.!]*"
)
_COMMAND_WORD = lazy_pattern(r"(stop|cancel|skip|retry|status|help)[.!]*")
_EMOJI = r"[🏻-🏿\ufe0f]?[\s,.!]*+"
_WHOM = r"there|you|all|everyone|everybody|folks|team|mate|bot|ralph|ralphbot"
_FOR_WHAT = r"for (?:that|this|everything|helping|explaining|(?:all )?(?:the|your) (?:help|work|answer|report|time))"
_PADDING = rf"(?:ok|okay|oh|ah|and|very|much|so much|a lot|again|{_WHOM}|{_FOR_WHAT}){_GAP}|[👍🙂😊]{_EMOJI}"
_PRAISE = (
    r"i see|got it|(?:that|it|this) (?:worked|works(?: now)?|helped|helps)|(?:that )?makes sense|well done|looks good"
    r"|(?:that(?:['’]?s| is| was) )?(?:great|perfect|nice|cool|awesome|excellent|helpful)"
    r"|(?:good|great|nice) (?:job|work)"
)
_THANKS = rf"(?:(?:many )?thanks|thank you|thx|ty|cheers|appreciated|(?:i )?appreciate it){_GAP}|[🙏❤]{_EMOJI}"
_GREETING = rf"(?:hi|hello|hey|hiya|good (?:morning|afternoon|evening|night)|bye|goodbye){_GAP}|👋{_EMOJI}"
_COURTESY = lazy_pattern(
    rf"(?:(?P<thanks>{_THANKS})|(?P<greeting>{_GREETING})|(?P<praise>(?:{_PRAISE}){_GAP})|{_PADDING})+"
)
_COURTESY_LENGTH = 80

Courtesy = Literal["thanks", "greeting", "praise"]


def parse_answer(loop: Loop, text: str, by: str = "the user") -> Request | None:
    """The request that the text makes of the loop's pause. None for no text, and for what may be a secret's value."""
    words = text.strip().lower()
    number = loop.pause_number
    commands: dict[str, Request] = {
        "/approve": Approved(number, by),
        "/reject": Rejected(number, by),
        "/retry": Resumed(number),
        "/resume": Resumed(number),
        "/skip": Skipped(number),
        "/cancel": Cancelled(number),
    }
    if command := commands.get("/cancel" if words == "/stop" else words):
        return command
    if is_stop(words) and rule_of(loop).text_is != "answer":
        return commands["/cancel"]
    if not words or rule_of(loop).text_is == "secret":
        return None
    if accepts(loop, "always") and (how_long := how_long_in(words)):
        return Approved(number, by, always=how_long == "always")
    if accepts(loop, "yes") and is_yes(words):
        return commands["/approve"]
    if accepts(loop, "no") and is_no(words):
        return commands["/reject"]
    if rule_of(loop).text_is == "guidance" and (command := commands.get(f"/{words}")) and fits(loop, command):
        return command
    # Where the choices are figures themselves, a figure is meant as it stands.
    offers_figures = loop.pause and any(choice[:1].isdigit() for choice in loop.pause.choices)
    choice = None if offers_figures else choice_at(loop, words)
    return _new_limit(loop, words) or UserMessage(choice or text, pause=number)


def choice_at(loop: Loop, number: str) -> str | None:
    """The choice that the loop's question shows under that number."""
    choices = loop.pause.choices if loop.pause else ()
    return {str(place): choice for place, choice in enumerate(choices, 1)}.get(number)


def is_plain_text(loop: Loop, text: str) -> bool:
    """Whether the text would only be passed on to the agent, and is no yes or no."""
    return not is_yes_or_no(text) and parse_answer(loop, text) in (None, UserMessage(text, pause=loop.pause_number))


def is_yes_or_no(text: str) -> bool:
    return is_yes(text) or is_no(text)


def is_yes(text: str) -> bool:
    return bool(_YES.fullmatch(text.strip().lower()))


def is_no(text: str) -> bool:
    return bool(_NO.fullmatch(text.strip().lower()))


def how_long_in(text: str) -> str:
    """`once` or `always`, if the text is an approval for that long."""
    return found[1] if (found := _HOW_LONG.fullmatch(text.strip().lower())) else ""


def is_stop(text: str) -> bool:
    """Whether it is a bare "stop" or "cancel", which is that command unless it answers a question."""
    return command_word(text) in ("stop", "cancel")


def command_word(text: str) -> str:
    """The command that the text is the bare name of, if it is one of those that need no slash."""
    return found[1] if (found := _COMMAND_WORD.fullmatch(text.strip().lower())) else ""


def courtesy_in(text: str) -> Courtesy | None:
    """What kind of courtesy the text is, if it holds nothing else."""
    found = _COURTESY.fullmatch(text.strip().lower()) if len(text) <= _COURTESY_LENGTH else None
    return next((kind for kind in get_args(Courtesy) if found and found[kind]), None)


def is_acknowledgement(text: str) -> bool:
    """Whether it is a yes such as "ok" or "👍 thanks", which may also mean no more than "I have read that"."""
    return is_yes(text) and len(text) <= _COURTESY_LENGTH and bool(_COURTESY.fullmatch(text.strip().lower()))


def _new_limit(loop: Loop, words: str) -> LimitSet | None:
    with suppress(UserError):
        if accepts(loop, "dollars"):
            return LimitSet(budget_usd=with_flag(Flags(), "budget", words).budget)
        if accepts(loop, "duration"):
            return LimitSet(work_seconds=with_flag(Flags(), "timeout", words).timeout)
    return None
