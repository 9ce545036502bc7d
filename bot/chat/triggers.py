"""Telling a message that starts a loop from a command, and both from talk."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bot.chat.flags import Flags, is_only_flags, split_goal, with_arguments
from core.text import lazy_pattern


@dataclass(frozen=True)
class Trigger:
    """A request to start a loop: its mode, its goal and its flags."""

    mode: str
    goal: str
    """The task, or empty when the message holds none."""
    flags: Flags
    refers_back: bool = False
    """The task is an earlier message."""
    preapproved: bool = False

    @property
    def mode_name(self) -> str:
        """The mode that its flags or else its words ask for."""
        return self.flags.mode or ("repeat" if self.flags.completion_promise else self.mode)


@dataclass(frozen=True)
class _TriggerMatch:
    """A trigger phrase in a message, and the task with its flags still in it."""

    mode: str
    task: str
    phrase: str = ""
    refers_back: bool = False


def _pattern(source: str) -> re.Pattern[str]:
    """Compile it for any letter case, with any white space where the source has a space."""
    return lazy_pattern(source.replace(" ", r"\s++"), re.IGNORECASE)


_COMMAND_MODES = {"loop": "sprint", "ralph_loop": "repeat", "ralph": "guarded"}
_PRD_WORDS = r"keep going until done|don['’‘ʼ]?t stop|must complete|finish this"
_SPRINT_END = r"(?:[:,]|\s++[:,](?!\S)|[.!]\Z|(?!\S))"
_COLON = r"\s*+:(?!:)"
# What follows "ralph loop" when it is the subject of a sentence, or of a question to the bot.
_TALK = (
    r" (?:(?:is|was|has|had|seems|keeps|looks|sounds|works|(?:is|was|has|does|did|wo|ca)n['’]?t)(?!\S)"
    r"|(?:can|could|will|would|should|does|did) (?!(?:you|u|we|i)\b)"
    r"|(?:started|stopped|paused|cancell?ed|failed|crashed|finished)(?![\w-])"
    r"|(?:status|help|stop|cancel)?[?.!]*+\Z(?<!\s))"
)
_OPENINGS = (
    ("sprint", _pattern(rf"start (?:a )?ralph loop(?: on)?{_SPRINT_END}")),
    ("sprint", _pattern(rf"ralph loop(?!{_TALK}){_SPRINT_END}")),
    ("sprint", _pattern(r"run it in (?:a )?ralph loop[:,](?=\s*+\S)")),
    ("prd", _pattern(rf"(?:ralph|{_PRD_WORDS}){_COLON}")),
    ("guarded", _pattern(rf"(?:autonomous|auto-?pilot){_COLON}")),
)
_CLOSING = _pattern(r"\b(?P<phrase>run it in (?:a )?ralph loop)(?:,? please)?[.!,:]*+(?: @\w+)?(?!\S)")
_JOINT = _pattern(r"(?:[,;:]|(?<!\S)(?:[-–—]|and|then|please|now|just))\Z")
# The word before "run it in Ralph loop" that makes it a remark and no request.
_REMARK = _pattern(r"(?:\b(?:i|you|we|they|to|not|never|dont|cannot|can|could|should|would|will)|n['’]t|['’]ll)\Z")
_PRD_PHRASE = _pattern(rf"\b(?:(?:{_PRD_WORDS})\b|ralph:)")
_ADDRESS = lazy_pattern(r"[\s\ufeff\u200b-\u200f]*+(?:@\w++[,:]?\s*+)?")
# The unit must touch its number: "/loop 10 minutes of music" is a task.
_INTERVAL = _pattern(r"(?:[0-9]++(?:\.[0-9]++)?(?:s(?:ecs?)?|m(?:ins?)?|h(?:rs?)?)){1,3}[:,]?(?!\S)")
# "Remind me how it works" asks for an answer now.
_REMIND_ME = _pattern(
    r"(?:(?:please|(?:can|could|would|will) you),? ){0,2}remind (?:me|us)\b[,:]?\s*+"
    r"(?!(?:again,? )?(?:of |about )?(?:what|which|who|whose|why|how|where|when|whether|if)\b)"
)
_COMMAND = lazy_pattern(r"/([A-Za-z][A-Za-z0-9_-]*+)(?:@\w++)?(?:[:,]|(?!\S))")


def parse_trigger(text: str) -> Trigger | None:
    """The message's trigger, or None if it starts no loop. Bad flags and too long a goal are a UserError."""
    found = _find(text)
    return _trigger(found, ()) if found else None


def is_trigger(text: str) -> bool:
    return _find(text) is not None


def parse_task(message: str, arguments: Sequence[str] = ()) -> Trigger:
    """Read a trigger, or a bare task as a sprint. A command line's `arguments` override the flags in the message."""
    return _trigger(_find(message) or _TriggerMatch("sprint", message), arguments)


def suggested_mode(text: str) -> str:
    """The mode in which to offer to run a message that is no trigger."""
    return "prd" if _PRD_PHRASE.search(text) else "sprint"


def parse_command(text: str) -> tuple[str, str] | None:
    """A command's name and argument: `/Cancel-Ralph@bot now` is ("cancel_ralph", "now")."""
    text = _unaddressed(text)
    match = _COMMAND.match(text)
    return (match[1].lower().replace("-", "_"), text[match.end() :].strip()) if match else None


def as_schedule(text: str) -> str:
    """What `/loop 10m X` gives to /schedule: "every 10m X". Empty for any other text."""
    name, argument = parse_command(text) or ("", "")
    return f"every {argument}" if name == "loop" and _INTERVAL.match(argument) else ""


def reminder_request(text: str) -> str | None:
    """What follows the "remind me" that begins the message. None for any other text."""
    text = _unaddressed(text)
    return text[found.end() :] if (found := _REMIND_ME.match(text)) else None


def _trigger(found: _TriggerMatch, arguments: Sequence[str]) -> Trigger:
    goal, flags = split_goal(found.task)
    flags = with_arguments(flags, arguments)
    mode = flags.mode or ("repeat" if flags.completion_promise else found.mode)
    return Trigger(mode, goal, flags, refers_back=found.refers_back and not goal)


def _unaddressed(text: str) -> str:
    return _ADDRESS.sub("", text, count=1).rstrip()


def _find(text: str) -> _TriggerMatch | None:
    if command := parse_command(text):
        name, task = command
        return _TriggerMatch(_COMMAND_MODES[name], task) if name in _COMMAND_MODES else None
    text = _unaddressed(text)
    opening, closing = _opening(text), _closing(text)
    if not (opening and closing):
        return opening or closing
    if opening.mode == closing.mode:
        return _opening(closing.task) or closing
    return max(opening, closing, key=lambda found: len(found.phrase))


def _opening(text: str) -> _TriggerMatch | None:
    for mode, pattern in _OPENINGS:
        if match := pattern.match(text):
            return _TriggerMatch(mode, text[match.end() :], match[0])
    return None


def _closing(text: str) -> _TriggerMatch | None:
    """Match `X, run it in Ralph loop`, where only flags may follow."""
    matches = list(_CLOSING.finditer(text))
    if not matches:
        return None
    last = matches[-1]
    before, after = text[: last.start()], text[last.end() :]
    if not is_only_flags(after):
        return None
    task = _without_joint(before)
    set_apart = any(mark in before[len(task) :] for mark in ",;:-–—\n")
    if not set_apart and _REMARK.search(task[-20:]):
        return None
    return _TriggerMatch("sprint", task + after, last["phrase"], refers_back=True)


def _without_joint(text: str) -> str:
    """The text less the ", and then" that ties a task to the phrase after it."""
    text = text.rstrip()
    for _ in range(3):
        if joint := _JOINT.search(text, max(0, len(text) - 10)):
            text = text[: joint.start()].rstrip()
            if joint[0] in ",;:-–—":
                break
    return text
