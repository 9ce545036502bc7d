"""The manual's reference tables say what the code does."""

import re
from pathlib import Path

import pytest
import typer

from bot.chat.commands.table import BY_NAME
from bot.chat.flags import NAMES
from bot.chat.triggers import parse_trigger
from bot.cli.main import app
from bot.settings import Settings
from core.loop.modes import MODES
from core.text import duration

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def table(page, heading):
    """The rows of the first table under it, by their first cell."""
    section = (ROOT / "docs" / page).read_text("utf-8").partition(f"## {heading}\n")[2]
    rows = [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in re.search(r"(\|.*\n)+", section)[0].splitlines()
    ]
    return {row[0]: row[1:] for row in rows[2:]}


def test_the_chat_commands():
    rows = table("commands.md", "In the chat")
    assert set(re.findall(r"`/(\w+)", str(rows))) == set(BY_NAME)


def test_the_flags():
    assert {re.match(r"`--([\w-]+)", flag)[1] for flag in table("commands.md", "Flags")} == set(NAMES)


def test_the_shell_commands():
    listed = {re.match(r"`ralphbot (\w+)", command)[1] for command in table("commands.md", "In a shell")}
    assert listed == set(typer.main.get_command(app).commands)


def test_the_triggers():
    rows = table("commands.md", "Starting a loop")
    assert set(rows) == set(MODES)
    for mode, (messages,) in rows.items():
        triggers = [parse_trigger(text.replace("X", "beans")) for text in re.findall(r"`([^`]*X[^`]*)`", messages)]
        assert {(trigger.mode, trigger.goal) for trigger in triggers} == {(mode, "beans")}


def test_the_modes():
    rows = table("modes.md", "Which mode?")
    modes = [MODES[parse_trigger(start.strip("`")).mode] for start in rows["Start with"]]
    assert set(modes) == set(MODES.values())
    assert rows["Iterations at most"] == [str(mode.max_iterations or "no limit") for mode in modes]
    assert rows["Failures in a row"] == [f"{m.max_failures}, then {'stops' if m.gives_up else 'pauses'}" for m in modes]


def test_the_limits():
    defaults = {field.alias: field.default for field in Settings.model_fields.values()}
    for default, setting, *_ in table("modes.md", "Limits").values():
        if value := setting and defaults[setting.strip("`")]:
            assert default in (str(value), f"${value}", duration(value))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_settings_exist(page):
    text = page.read_text("utf-8")
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
    known = (ROOT / ".env.example").read_text("utf-8") + "RALPH_TURN RALPH_STEP RALPH_ITERATION"
    assert not [
        name
        for name in re.findall(r"RALPH_\w+", text)
        if name not in known and not re.match("RALPH_(SETUP|TEST)_", name)
    ]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme]
