"""What words written into a task file mean to its paused loop. They are the chat's words."""

from bot.chat.commands.steering import YES_OR_NO, is_no, is_yes_or_no
from core.loop.events import Approved, Cancelled, Rejected, Request, Resumed, Skipped, UserMessage
from core.loop.state import Loop

BY = "a person, in the task's file"


def is_asking(loop: Loop) -> bool:
    """An action has a file of its own, and the end of a cycle needs nobody."""
    return loop.pause is not None and loop.pause.reason not in ("action", "cycle")


def answer_to(loop: Loop, text: str) -> Request | None:
    assert loop.pause
    pause, number, word = loop.pause, loop.pause_number, text.lower()
    commands: dict[str, Request] = {
        "/approve": Approved(number, BY),
        "/reject": Rejected(number, BY),
        "/retry": Resumed(number),
        "/resume": Resumed(number),
        "/skip": Skipped(number),
        "/cancel": Cancelled(number),
    }
    if command := commands.get(word if pause.reason == "question" else f"/{word.removeprefix('/')}"):
        return command
    if not text or pause.reason == "secret":
        return None
    if pause.reason in YES_OR_NO and is_yes_or_no(text):
        return commands["/reject" if is_no(text) else "/approve"]
    choices = {str(place): choice for place, choice in enumerate(pause.choices, 1)}
    return UserMessage(choices.get(text, text), pause=number)
