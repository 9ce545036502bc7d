"""The Markdown that the vault writes for people."""

import os
import re
import time
from collections.abc import Iterable
from itertools import islice
from urllib.parse import quote

from bot.chat.texts import pauses, progress, receipt
from bot.chat.texts.spans import message
from bot.vault.notes import INVITATION
from core.loop.pauses import rule_of
from core.loop.state import Loop
from core.text import one_line, printable
from storage.sqlite.vault_tasks import VaultTask

MAX_LINKS = 200
ROUND_AGAIN = "To try again, mend what is wrong and move the task file to Needs_Action."
_SECRET = (
    "Do not write it here: no secret is taken from a file. Give it in the bot's chat, or write /reject to do without."
)


def done(task: VaultTask, loop: Loop, made: Iterable[str]) -> str:
    files = sorted(islice(made, MAX_LINKS * 50), key=lambda name: name not in loop.files)[:MAX_LINKS]
    return _paragraphs(
        f"## Done, {when(time.time())}",
        loop.last_summary,
        "\n".join(f"- {step.title}: {one_line(step.summary, 300) or step.status}" for step in loop.steps[:100]),
        "\n".join(f"- Action: {code(line)}" for line in loop.acted),
        "Files:" if files else "It made no files.",
        "\n".join(f"- {link(name, f'../Work/{task.folder}/{name}')}" for name in files),
        f"{receipt.evidence(loop)} {progress.figures(loop)}.",
    )


def why_it_ended(loop: Loop) -> str:
    return "It was cancelled." if loop.state == "cancelled" else f"It stopped because {loop.stop_reason}."


def last_error(loop: Loop) -> str:
    return loop.attempts[-1].error if loop.attempts else ""


def failed(task: VaultTask, loop: Loop, *, for_good: bool) -> str:
    return _paragraphs(
        f"## Error, {when(time.time())}",
        why_it_ended(loop),
        last_error(loop) and f"The last error:\n\n{fenced(last_error(loop))}",
        f"Its work so far is in {link(f'Work/{task.folder}', f'../Work/{task.folder}')}.",
        ROUND_AGAIN if for_good else "It runs again next cycle, with any change that you make to this file.",
    )


def refused(name: str, reason: str) -> str:
    return _paragraphs(f"## Error, {when(time.time())}", f"{code(name)} was not run. {reason}", ROUND_AGAIN)


def question(loop: Loop) -> str:
    assert loop.pause
    rule = rule_of(loop)
    if rule.text_is == "secret":
        asked = _paragraphs(loop.pause.detail, f"It needs the secret {code(loop.pause.subject)}. {_SECRET}")
    else:
        asked = message(pauses.wanted(loop, loop.pause)).text
    where = "The owner approves this in the bot's chat, not in this file." if rule.only_owner_approves else ""
    return _paragraphs(f"## Waiting for you, {when(loop.paused_at)}", asked, where, INVITATION)


def when(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(at))


def code(text: str) -> str:
    text = one_line(printable(text), 400)
    ticks = _ticks_around(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def fenced(text: str) -> str:
    ticks = _ticks_around(text, 3)
    return f"{ticks}text\n{text}\n{ticks}"


def link(label: str, path: str) -> str:
    return f"[{code(label)}]({quote(os.fsencode(path))})"


def _ticks_around(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
