"""Pages in real Chromium. A launch takes seconds, so one test makes all three."""

import os
import shutil
import socket
import struct
import sys
from pathlib import Path

import psutil
import pytest

from core.checks.page import screenshot_files, take_screenshot
from core.errors import UserError
from core.loop.verdict import Page
from core.sandbox.sandbox import Sandbox
from tests.support.requirements import needs, require
from tests.support.scripted import answers, plans, prints, works

BROKEN = """<script type="module" src="app.js"></script><img src="bean.png"><link rel="icon" href="favicon.ico">"""
SCRIPT = """console.error("no beans in stock"); sow();"""
MENDED = """<body style="background: honeydew; height: 1000px; margin: 0"><h1>Garden guide</h1><p>Sow beans in May."""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def on_reading_the_picture(answer):
    return f'grep -aq PNG "$(grep \'^/.*screenshot.png$\' "$TMPDIR/prompt")" && {answer}'


async def landlock_if_any():
    try:
        return (await Sandbox.open("landlock", hidden=[])).name
    except UserError:
        return "auto"


@needs("chromium")
async def test_a_broken_page_is_refused_and_the_mended_one_is_confirmed_and_sent(bot, agent, tmp_path):
    port = free_port()
    served = {"start": f"python -m http.server -b 127.0.0.1 {port} &", "url": f"http://localhost:{port}/"}
    attempts = [
        works(f"{prints(BROKEN)} > index.html; {prints(SCRIPT)} > app.js", page={"url": "index.html"}),
        works("echo '<p>Soon' > index.html", page=served),
    ]
    agent.plan, agent.work = plans("Make the page"), lambda turn: attempts.pop(0)
    agent.review = answers(approved=False, findings=["The heading is missing."])
    await bot.restart(sees_pictures=True, sandbox=await landlock_if_any())

    pause = await bot.say("ralph loop a page about beans")

    assert [turn.kind for turn in agent.turns] == ["plan", "work", "work", "review"], [m.text for m in bot.heard]
    told = agent.of("work")[1].prompt
    assert all(part in told for part in ("Console error: no beans in stock", "sow is not defined", "404: bean.png"))
    assert "favicon" not in told
    assert "Ralph Loop paused" in pause.text and "The heading is missing." in pause.text
    assert not any(message.files for message in bot.heard)
    assert not [process for process in psutil.process_iter(["cmdline"]) if str(port) in (process.info["cmdline"] or ())]

    # With the network off the scripted agent cannot reach the test. This claim names no page: the last one stands.
    mend, approve = works(f"{prints(MENDED)} > index.html"), on_reading_the_picture(answers(approved=True))
    (script := tmp_path / "agent.sh").write_text(
        f'cat > "$TMPDIR/prompt"\nif [ "$RALPH_TURN" = review ]; then {approve}\nelse {mend}\nfi'
    )
    await bot.restart(sandbox="auto", network=False, agent_command=f"sh {script}")

    end = await bot.say("add a heading", reply_to=pause)

    assert "Task complete" in end.text and not bot.holding("not visually verified")
    (seen,) = bot.holding("the reviewer confirmed this page")
    (picture,) = seen.files
    width, height = struct.unpack(">II", Path(picture.path).read_bytes()[16:24])
    assert width == 1280 and 1000 <= height < 1100


async def test_without_a_browser_the_step_is_not_visually_verified(bot, agent, tmp_path, monkeypatch):
    (programs := tmp_path / "programs").mkdir()
    for name in filter(shutil.which, ("bwrap", "git", "sh", "cat")):
        (programs / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{Path(sys.executable).parent}")
    agent.plan = plans("Make the page")
    agent.work = works("echo hi > index.html", page={"start": "echo > started", "url": "http://localhost:8000"})

    end = await bot.say("ralph loop a page about beans")

    assert "Task complete" in end.text and "Step 1 is not visually verified: no chromium is on PATH" in end.text
    assert not (agent.turns[0].directory / "started").exists()


@pytest.fixture
async def shell(tmp_path, monkeypatch):
    """Ralphbot's own environment is not on its PATH."""
    require("chromium")
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(shutil.which("chromium")).parent), os.defpath]))
    sandbox = await Sandbox.open("auto", hidden=[])
    return sandbox.shell(tmp_path / "work", tmp_path / "scratch", readable=screenshot_files())


async def test_a_page_that_is_not_this_command_s_is_never_opened(shell):
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        taken = await take_screenshot(shell, Page(f"http://127.0.0.1:{stranger.getsockname()[1]}", "touch started"))
    assert "Another program already serves port" in taken.problems

    for page in (Page("../outside.html"), Page("file:///outside.html"), Page("localhost:many", "touch started")):
        assert "cannot be opened" in (await take_screenshot(shell, page)).problems
    assert not (shell.directory / "started").exists()


async def test_a_start_command_that_dies_is_reported_with_the_end_of_its_output(shell):
    shot = await take_screenshot(shell, Page(f"localhost:{free_port()}", "seq 100000; echo no soil >&2; exit 3"))

    assert "exited with code 3" in shot.problems and shot.problems.endswith("100000\nno soil")
    assert len(shot.problems) < 2000 and not shot.png
