"""Draws the README's picture from a real run: `.venv/bin/python -m scripts.readme_picture`.

The bot serves the tests' Telegram emulator from a new RALPH_HOME, with the agent that the environment configures, so a
run costs what a small loop does. It needs chromium on PATH, and a colour emoji font.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from copy import deepcopy
from html import escape
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.telegram import OWNER, Sent, TelegramEmulator

PICTURE = Path(__file__).parents[1] / "docs/conversation.png"
STYLE = Path(__file__).with_suffix(".css")
TASK = (
    "Start Ralph Loop on a tested script that splits our trip's costs. "
    "Ana paid €240, Ben €89.50 and Cleo €31.20. Who owes whom?"
)
QUESTION = "What happens to the odd cent?"
REPLY_TIMEOUT = 900

Record = list[Sent | dict]
"""The bot's messages as the emulator holds them, and the user's as they were sent."""


def converse(telegram: TelegramEmulator) -> list[Record]:
    """The chat once a question has been answered during the work, and what came after that."""
    task = telegram.say(TASK)
    telegram.wait_for("Ralph Loop started", seconds=REPLY_TIMEOUT)
    question = telegram.say(QUESTION)
    telegram.wait_for("💬", seconds=REPLY_TIMEOUT)
    during = deepcopy(telegram.sent)
    telegram.wait_for("Task complete", seconds=REPLY_TIMEOUT)
    time.sleep(5)  # The files follow the ending, and nothing marks the last of them.
    return [[task, question, *during], telegram.sent[len(during) :]]


def run() -> list[Record]:
    with TelegramEmulator() as telegram, tempfile.TemporaryDirectory() as root:
        env = os.environ | {
            "RALPH_HOME": f"{root}/home",
            "RALPH_WORKSPACE": f"{root}/workspace",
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
