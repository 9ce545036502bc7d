import signal
import threading

import pytest

from tests.support.scripted import answers, finishes
from tests.support.waiting import TIMEOUT, wait_for


def test_run_pauses_with_3_and_reply_finishes(cli, agent):
    agent.work = lambda turn: finishes(turn) if "north" in turn.prompt else answers(status="ask", summary="Where?")
    ran = cli("run", "plant beans", exits=3)
    assert "Where?" in ran.stdout and "work turn started" in ran.stderr
    assert "Task complete" in cli("reply", "north").stdout
    (loop,) = cli.loops()
    assert (loop["state"], loop["goal"], loop["iteration"]) == ("done", "plant beans", 4)
    assert loop["steps"] == [{"title": title, "done": True} for title in ("Dig", "Sow", "Water")]


def test_ctrl_c_keeps_the_loop_for_resume(cli, agent):
    agent.work = lambda turn: "sleep 60" if agent.steps == [1, 2] else finishes(turn)
    running = cli.start("run", "plant beans")
    wait_for(lambda: agent.steps == [1, 2])
    assert "already running" in cli("resume", exits=2).stderr
    running.send_signal(signal.SIGINT)
    assert "ralphbot resume" in running.communicate()[0] and running.returncode == 130
    assert "Task complete" in cli("resume").stdout
    assert agent.steps == [1, 2, 2, 3]


def test_cancel_reaches_a_loop_in_another_process(cli, agent):
    agent.work = "sleep 60"
    running = cli.start("run", "plant beans")
    wait_for(lambda: agent.steps)
    cli("cancel")
    assert "Ralph Loop cancelled" in running.communicate()[0] and running.returncode == 1


def test_serve_without_a_token_is_the_same_chat_and_runs_alone(cli):
    serving = cli.start("serve")
    assert "this is the chat" in serving.stdout.readline()
    assert "already running" in cli("serve", exits=2).stderr
    said = serving.communicate("/help\nStart Ralph Loop on beans\n")[0]
    assert "/status" in said and "Task complete" in said and serving.returncode == 0


def test_the_terminal_chat_goes_on_when_the_stop_file_is_removed_by_hand(cli):
    (stop := cli.root / "home" / "STOP").parent.mkdir()
    stop.touch()
    serving = cli.start("serve")
    print("Start Ralph Loop on beans", file=serving.stdin, flush=True)
    assert any("All work is halted" in line for line in serving.stdout)
    stop.unlink()
    assert "Task complete" in serving.communicate(timeout=TIMEOUT)[0]


def test_the_terminal_chat_sends_a_reminder_for_a_pause(cli, agent):
    agent.work = answers(status="ask", summary="Where?")
    serving, printed = cli.start("serve", RALPH_REMIND_AFTER="0.1s"), []
    threading.Thread(target=printed.extend, args=[serving.stdout], daemon=True).start()
    print("Start Ralph Loop on beans", file=serving.stdin, flush=True)
    try:
        assert wait_for(lambda: [line for line in printed if "still waits" in line])
    finally:
        serving.stdin.close()
    assert serving.wait(TIMEOUT) == 0


@pytest.mark.parametrize("command", ["--help", "status"])
def test_a_quick_command_imports_no_heavy_package(cli, command):
    (cli.root / "home").mkdir()
    (cli.root / "home" / ".env").write_text("RALPH_BUDGET=5\n")
    report = cli(command, PYTHONPROFILEIMPORTTIME="1").stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "typer" in imported
    assert not imported & {"aiogram", "aiohttp", "apscheduler", "mcp", "pydantic_ai", "rich"}


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        (["run", "x"], {"RALPH_AGENT_COMMAND": ""}, "RALPH_AGENT_COMMAND"),
        (["run", "x"], {"RALPH_AGENT": "builtin", "RALPH_MODEL": "anthropic:claude"}, "ANTHROPIC_API_KEY"),
        (["run", "x", "--file", "missing.txt"], {}, "missing.txt"),
        (["run", "x", "--max-iterations", "many"], {}, "--max-iterations"),
        (["run", "ralph loop"], {}, "no task"),
        (["reply", "hello"], {}, "No loop"),
    ],
)
def test_bad_input_gets_one_line(cli, agent, arguments, settings, cause):
    (line,) = cli(*arguments, exits=2, **settings).stderr.splitlines()
    assert cause in line and not agent.turns
