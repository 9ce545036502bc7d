"""How any program is found and started, with Claude Code's adapter as the example."""

import json
import os

import pytest

from core.agents.programs import make_program
from core.agents.protocol import AgentCrashed, AgentMisconfigured, Turn
from core.sandbox.sandbox import Sandbox
from tests.core.agents.programs.bench import KEY

pytestmark = pytest.mark.parametrize(("name", "source"), [("claude", "recorded")])
RESULT = json.dumps({"type": "result", "subtype": "success", "result": "%s"})


def program(folder, script):
    (folder / "claude").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "claude").chmod(0o755)


async def test_a_missing_program_names_the_cure(bench, monkeypatch):
    shell = (await Sandbox.open("auto", hidden=[])).shell(bench.directory, bench.scratch)
    monkeypatch.setenv("PATH", str(bench.bin))

    with pytest.raises(AgentMisconfigured, match="npm install -g @anthropic-ai/claude-code"):
        await make_program("claude", {}, {}).run(Turn("work", "", 1, 1, shell), None)


async def test_it_is_the_bots_program_with_its_own_variables_alone(bench):
    program(bench.bin, f"""printf '{RESULT}' "$ANTHROPIC_MODEL $PASSED_ON $OPENAI_API_KEY$TELEGRAM_BOT_TOKEN." """)
    program(bench.directory, f"printf '{RESULT}' planted")
    path = f"{bench.directory}:{os.environ['PATH']}"
    shell = (await Sandbox.open("auto", hidden=[])).shell(bench.directory, bench.scratch, env={"PATH": path})
    variables = {"ANTHROPIC_MODEL": "own", "OPENAI_API_KEY": "other", "TELEGRAM_BOT_TOKEN": "bot"}

    answer = await make_program("claude", variables, {"PASSED_ON": "named"}).run(Turn("work", "", 1, 1, shell), None)

    assert answer == "own named ."


async def test_neither_silence_nor_an_endless_line_ends_a_turn(bench, monkeypatch):
    monkeypatch.setattr("core.agents.programs.stream.GRACE_SECONDS", 0.01)
    program(bench.bin, f"sleep 0.2; head -c 20000000 /dev/zero; echo; printf '{RESULT}' Done")

    assert await bench.run() == "Done"


async def test_a_crash_quotes_the_end_of_its_errors(bench):
    program(bench.bin, 'seq 2000 >&2; echo "429: broke with $ANTHROPIC_API_KEY" >&2; exit 3')

    with pytest.raises(AgentCrashed, match=r"(?s)code 3.*broke with \[hidden\]$") as raised:
        await bench.run()

    assert KEY not in str(raised.value)
    assert len(str(raised.value)) < 2100
