"""Draws the README's picture from a real run: `.venv/bin/python -m scripts.readme_picture`.

The bot serves the tests' Telegram emulator, with the demo's script in the model's place. It needs chromium on PATH,
and a colour emoji font.
"""

import shutil
import subprocess
import sys
import tempfile
from copy import deepcopy
from html import escape
from pathlib import Path

from playwright.sync_api import sync_playwright

from bot.demo.tour import REPLY, TASK, environment
from tests.support.telegram import OWNER, Sent, TelegramEmulator

PICTURE = Path(__file__).parents[1] / "docs/conversation.png"
STYLE = Path(__file__).with_suffix(".css")
FILES = 4

Record = list[Sent | dict]
"""The bot's messages as the emulator holds them, and the user's as they were sent."""


def converse(telegram: TelegramEmulator) -> list[Record]:
    """The chat at the loop's question, and at its end."""
    said = [telegram.say(TASK)]
    telegram.wait_for("Ralph Loop paused")
    card = telegram.wait_for("Waiting for you")
    at_the_question = deepcopy([*said, *telegram.sent])
    said.append(telegram.say(REPLY))
    telegram.wait_until(lambda: not card.buttons and sum(bool(sent.document) for sent in telegram.sent) == FILES)
    return [at_the_question, [*said, *telegram.sent]]


def run() -> list[Record]:
    with TelegramEmulator() as telegram, tempfile.TemporaryDirectory() as root:
        env = environment(Path(root).resolve()) | {
            "TELEGRAM_BOT_TOKEN": telegram.token,
            "TELEGRAM_API_URL": telegram.url,
            "RALPH_ALLOWED_USERS": str(OWNER),
        }
        with subprocess.Popen([sys.executable, "-P", "-m", "bot", "serve"], cwd=root, env=env) as bot:
            try:
                return converse(telegram)
            finally:
                bot.terminate()


def bubble(message: Sent | dict) -> str:
    if isinstance(message, dict):
        return f'<div class="bubble mine">{escape(message["text"])}</div>'
    if message.document:
        name, content = message.document
        return f'<div class="bubble file"><b>{escape(name)}</b> <small>{len(content)} B</small></div>'
    buttons = "".join(f"<span>{escape(label)}</span>" for label in message.buttons)
    return f'<div><div class="bubble">{message.source}</div><nav>{buttons}</nav></div>'


def screen(record: Record) -> str:
    in_order = sorted(record, key=lambda message: message.id if isinstance(message, Sent) else message["message_id"])
    return f"<section><header>Ralph</header><main>{''.join(map(bubble, in_order))}</main></section>"


def draw(records: list[Record]) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(device_scale_factor=1.5)
        page.set_content(f"<style>{STYLE.read_text()}</style>{''.join(map(screen, records))}")
        page.locator("body").screenshot(path=PICTURE, omit_background=True)


if __name__ == "__main__":
    draw(run())
