"""A secret reaches the agent, and nothing else."""

import asyncio
import io
import json
import os
import pty
import subprocess
import sys
import termios
from contextlib import suppress
from urllib.parse import quote

import pytest
import structlog

from bot.app import serve_telegram
from bot.cli.headless import refuse_command
from bot.terminal.session import Session, messages, prompt_for_secret
from core.errors import UserError
from core.loop.results import WorkResult
from core.messages import Message
from core.secrets import Secrets
from storage.locks import ProcessLock
from storage.sqlite.codec import decode, encode
from tests.support import telegram as emulator
from tests.support.harness import FRIEND, OWNER, git
from tests.support.scripted import answers, plans, works
from tests.support.telegram_rules import ApiError
from tests.support.waiting import eventually

VALUE, OTHER = "/hunter-7f3a91c2", "tok_55e1b0d94c7a"
PEM = "-----BEGIN TEST KEY-----\nbm90IGEga2V5IGF0IGFsbA\n\nanVzdCBhIHRlc3Q=\n-----END TEST KEY-----"
SAYS_IT = r"""printf '<result>{"status": "done", "summary": "Used %s", "notes": "It is %s"}</result>' $DB_PASS $TOKEN"""


@pytest.fixture
def asking(agent):
    """It asks for a secret, and then writes it down backwards."""

    def ask_for(name="DB_PASS", reads="DB_PASS"):
        question = answers(status="ask", summary="I need to log in", secret=name)
        agent.plan = plans("Log in")
        agent.work = lambda turn: question if turn.iteration == 1 else works(f'echo "${reads}" | rev > proof')

    ask_for()
    return ask_for


@pytest.fixture
async def telegram(bot):
    with emulator.TelegramEmulator() as server:
        await bot.restart(telegram_api_url=server.url, allowed_users=(emulator.OWNER,))
        serving = asyncio.create_task(serve_telegram(bot.services, server.token))
        yield server
        serving.cancel()
        with suppress(asyncio.CancelledError):
            await serving


async def sees(telegram, phrase, **more):
    return await asyncio.to_thread(telegram.wait_for, phrase, **more)


def proof(agent):
    return agent.turns[-1].read("proof").strip()[::-1]


def files_holding(root, *values):
    """Read by another process: closing a database's file in this one would drop SQLite's locks."""
    patterns = [word for value in values for word in ("-e", value)]
    return subprocess.run(["grep", "-rlF", *patterns, root], capture_output=True, text=True).stdout.split()


async def test_a_secret_given_over_telegram_is_used_and_found_nowhere(bot, telegram, agent, capsys):
    agent.plan = plans("Log in")
    agent.work = lambda turn: {
        1: answers(status="ask", summary="I need to log in", secret="DB_PASS"),
        2: "echo denied: $DB_PASS $TOKEN >&2; exit 1",
        3: SAYS_IT,
    }.get(turn.iteration, f"echo $DB_PASS$TOKEN | rev > proof; {SAYS_IT}")
    given = [telegram.say(f"/secret TOKEN {OTHER}")]
    telegram.say("ralph loop log in --check 'echo refused $TOKEN; test -s proof'")
    given.append(telegram.say(VALUE, reply_to=await sees(telegram, "It needs the secret DB_PASS")))
    await sees(telegram, "failed 2 times")
    found_midway = files_holding(bot.root, VALUE, OTHER)
    telegram.say(f"Try {VALUE} again", reply_to=given[0])
    await sees(telegram, "Task complete")

    assert proof(agent) == VALUE + OTHER
    assert telegram.deleted == [(emulator.OWNER, message["message_id"]) for message in given]
    prompts = "".join(turn.prompt for turn in agent.turns)
    assert all(text in prompts for text in ("denied: $DB_PASS $TOKEN", "refused $TOKEN", "Try $DB_PASS again"))
    assert any(path.endswith("ralph.db-wal") for path in files_holding(bot.root, "Used $DB_PASS"))
    assert found_midway == files_holding(bot.root, VALUE, OTHER) == []
    structlog.get_logger().error("a library failed", error=VALUE)
    logs = capsys.readouterr().err
    assert "error='$DB_PASS'" in logs
    shown = prompts + logs + repr(telegram.calls) + git(agent.turns[-1].directory, "log", "--all", "-p")
    assert VALUE not in shown and OTHER not in shown


async def test_a_group_is_refused_and_a_message_that_stays_is_pointed_out(bot, telegram):
    telegram.fail("deleteMessage", ApiError(400, "Bad Request: message can't be deleted"), times=2)
    telegram.say(f"/secret TOKEN {OTHER}", chat=emulator.GROUP)
    await sees(telegram, "no secret in a group", chat=emulator.GROUP)
    telegram.say(f"/secret TOKEN {VALUE}")
    await sees(telegram, "Kept TOKEN")
    assert telegram.holding("Delete it yourself") and telegram.holding("Delete it yourself", emulator.GROUP)
    assert not bot.services.workspaces.secrets.of(str(emulator.GROUP))
    assert files_holding(bot.root, VALUE, OTHER) == []


async def test_secrets_outlast_a_restart_in_their_own_chat_until_removed(bot):
    await bot.say(f"/secret TOKEN={OTHER}")
    await bot.say("/secret PHRASE two  words\nand a line")
    await bot.restart()
    assert bot.services.workspaces.secrets.of(OWNER) == {"TOKEN": OTHER, "PHRASE": "two  words\nand a line"}
    assert (bot.root / "home/secrets.key").stat().st_mode & 0o777 == 0o600
    assert "No secret is kept" in (await bot.say("/secret", user=FRIEND)).text
    assert "No secret here" in (await bot.say("/secret remove TOKEN", user=FRIEND)).text
    assert "PHRASE, TOKEN" in (await bot.say("/secret")).text
    await bot.say("/secret remove PHRASE")
    assert list(bot.services.workspaces.secrets.of(OWNER)) == ["TOKEN"]
    await bot.restart()
    assert list(bot.services.workspaces.secrets.of(OWNER)) == ["TOKEN"]


async def test_bad_names_and_values_are_refused_without_being_repeated(bot):
    reserved = ("PATH", "LD_PRELOAD", "HOME", "BASH_ENV", "NODE_OPTIONS", "PYTHONPATH", "ANTHROPIC_BASE_URL")
    for name in reserved:
        assert f"Call it APP_{name}" in (await bot.say(f"/secret {name} {OTHER}")).text
    for rest in (OTHER, f"{OTHER} TOKEN", "TOKEN 123", f"TOKEN {OTHER}\0", f"TOKEN {OTHER * 1001}"):
        assert "I kept nothing" in (await bot.say(f"/secret {rest}")).text
    assert not bot.services.workspaces.secrets.of(OWNER) and files_holding(bot.root, OTHER) == []


async def test_a_lost_key_costs_only_the_secrets_and_a_damaged_one_names_its_cure(bot, capsys):
    await bot.say(f"/secret TOKEN {OTHER}")
    key = bot.root / "home/secrets.key"
    original = key.read_bytes()
    key.write_text("half")
    with pytest.raises(UserError, match=r"damaged\. Restore it"):
        await bot.restart()
    key.unlink()
    await bot.restart()
    assert not bot.services.workspaces.secrets.of(OWNER) and "TOKEN needs another key" in capsys.readouterr().err
    key.write_bytes(original)
    await bot.restart()
    assert bot.services.workspaces.secrets.of(OWNER) == {"TOKEN": OTHER}


async def test_an_agent_cannot_have_a_reserved_name_set_and_a_late_answer_is_not_kept(bot, agent, asking):
    asking("ld preload", reads="APP_LD_PRELOAD")
    pause = await bot.say("ralph loop log in")
    assert "paused" in (await bot.say("/status")).text
    await bot.say(VALUE)
    assert proof(agent) == VALUE and list(bot.services.workspaces.secrets.of(OWNER)) == ["APP_LD_PRELOAD"]
    assert "I kept nothing" in (await bot.say(OTHER, reply_to=pause)).text
    assert files_holding(bot.root, VALUE, OTHER) == []


async def test_the_wording_of_a_question_does_not_make_its_answer_a_secret(bot, agent):
    agent.plan = plans("Cook")
    agent.work = answers(status="ask", summary="It needs the secret sauce. Which one?")
    await bot.say("the green one", reply_to=await bot.say("ralph loop cook"))
    assert "answered: the green one" in agent.turns[-1].prompt


async def test_a_late_reply_to_a_request_that_an_earlier_release_stored_is_not_kept(bot, asking):
    stored = json.loads(encode(await bot.say("ralph loop log in")))
    del stored["asks_secret"]
    await bot.say("/reject")
    assert "I kept nothing" in (await bot.say(VALUE, reply_to=decode(Message, json.dumps(stored)))).text
    assert files_holding(bot.root, VALUE) == []


@pytest.mark.parametrize(("how", "told"), [("/resume", ""), ("/reject use SQLite", "- use SQLite")])
async def test_a_secret_can_be_declined(bot, agent, asking, how, told):
    assert "/reject" in (await bot.say("ralph loop log in")).text
    await bot.say(how)
    assert f"will not give the secret DB_PASS. Do without it.\n{told}" in agent.turns[-1].prompt
    assert not bot.services.workspaces.secrets.of(OWNER)


async def test_a_value_loses_its_name_and_quotes_and_nothing_else(bot, asking):
    await bot.say("ralph loop log in")
    await bot.say('export DB_PASS="correct horse"')
    for rest in ("A 'battery staple'", "B QUJDRA==", 'C \'tis a "key"'):
        await bot.say(f"/secret {rest}")
    kept = {"DB_PASS": "correct horse", "A": "battery staple", "B": "QUJDRA==", "C": '\'tis a "key"'}
    assert bot.services.workspaces.secrets.of(OWNER) == kept


async def test_a_file_is_taken_as_the_value_and_left_nowhere(bot, asking):
    deleted = []

    async def delete():
        deleted.append(True)
        return True

    await bot.say("ralph loop log in")
    assert "I kept nothing" in (await bot.say(files={"key.p12": b"\xff" + OTHER.encode()}, delete=delete)).text
    await bot.say("here it is", files={"key.pem": PEM.replace("\n", "\r\n") + "\r\n"}, delete=delete)
    await bot.say("/secret TOKEN", files={"token": OTHER}, delete=delete)
    assert bot.services.workspaces.secrets.of(OWNER) == {"DB_PASS": PEM, "TOKEN": OTHER} and len(deleted) == 3
    assert files_holding(bot.root, PEM.split()[3], OTHER) == []


async def test_a_value_in_a_file_is_marked_withheld_and_warned_of(bot, agent):
    await bot.say("/secret DB_PASS postgres")
    agent.plan = plans("Configure")
    script = "echo key=$DB_PASS > bad; echo 'use=$DB_PASS' | tee good > postgres.conf"
    agent.work = works(script, files=["bad", "good", "postgres.conf", "absent"])
    end = await bot.say("ralph loop configure")
    assert [file.name for file in end.files] == ["good"] and "commits hold the value of DB_PASS" in end.text
    unsent = ("bad (it holds the secret DB_PASS)", "$DB_PASS.conf (its name holds a secret)", "absent (no such")
    assert all(reason in end.text for reason in unsent)
    diff = (await bot.say("/diff")).text
    assert "+key=[secret DB_PASS]" in diff and "+use=$DB_PASS" in diff and "postgres" not in diff


async def test_a_check_that_holds_a_value_is_refused(bot, agent, asking):
    await bot.say("/secret WEAK postgres")
    for text in ("ralph loop dig --check \"grep -q 'postgres' c\"", "/replace 1 grep postgres c"):
        assert 'Write "$WEAK"' in (await bot.say(text)).text
    assert not await bot.loops()
    agent.plan = lambda _: plans("Dig", checks=[] if agent.turns[1:] else ["grep -q 'postgres' c"])
    await bot.say("ralph loop dig")
    assert 'Write "$WEAK"' in agent.turns[1].prompt and not (await bot.loop()).checks


def test_run_does_not_take_a_secret_for_a_task():
    with pytest.raises(UserError, match=r"^/secret is a command"):
        refuse_command(f"/secret TOKEN {OTHER}")
    refuse_command("/ralph_loop dig")


def test_a_pem_is_read_to_its_end_line():
    typed = io.StringIO(f"/secret KEY {PEM}\n/status\n")
    assert list(messages(typed, lambda: False))[:2] == [f"/secret KEY {PEM}\n", "/status\n"]


def test_reply_leaves_no_line_of_a_paste_for_the_shell(monkeypatch):
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        keys.write(f"{PEM}\n".encode())
        assert prompt_for_secret("Answer: ") == f"{PEM}\n"


async def test_the_terminal_takes_a_whole_paste_and_does_not_echo_it(bot, agent, asking, monkeypatch):
    await bot.say("ralph loop log in", chat="terminal")
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        session = Session(bot.services, "terminal", claim := ProcessLock(bot.root / "home", "terminal"))
        assert claim.take()
        session.read_input()
        running = asyncio.create_task(session.run())
        await eventually(lambda: not termios.tcgetattr(stdin)[3] & termios.ECHO)
        keys.write(f"{VALUE}\n{PEM}\n{PEM}\n\x04".encode())
        await running
        assert bot.services.workspaces.secrets.of("terminal") == {"DB_PASS": f"{VALUE}\n{PEM}\n{PEM}"}
        assert termios.tcgetattr(stdin)[3] & termios.ECHO


async def test_reply_reads_the_answer_from_standard_input_and_hands_it_over(bot, cli, agent, asking):
    await bot.say("ralph loop log in", chat="terminal")
    session = Session(bot.services, "terminal", claim := ProcessLock(bot.root / "home", "terminal"))
    assert claim.take()
    replying = asyncio.create_task(asyncio.to_thread(cli, "reply", "-", typed=f"{VALUE}\n"))
    await eventually(lambda: replying.done() or bot.services.store.inbox.unhandled("terminal"))
    assert files_holding(bot.root, VALUE) == []
    await session.run()
    await replying
    assert proof(agent) == VALUE


def test_masking_knows_common_spellings_and_spoils_neither_itself_nor_a_status():
    secrets, odd = Secrets(), 'p@ss "wörd"\\\nand a second, longer line'
    for name, value in {"ODD": odd, "DB_PASSWORD": "PASSWORD", "WEAK": "failed"}.items():
        secrets.put("chat", name, value)
    spellings = [odd, json.dumps(odd)[1:-1], repr(odd)[1:-1], quote(odd), " ".join(odd.split()), odd.split("\n")[1]]
    assert set(secrets.masked("chat", spellings)) == {"$ODD"}
    result = secrets.masked("chat", secrets.masked("chat", WorkResult(status="failed", summary="PASSWORD failed")))
    assert (result.status, result.summary) == ("failed", "$DB_PASSWORD $WEAK")
    assert secrets.masked("another", odd) == odd


async def test_a_named_secret_reaches_its_loop_whatever_message_it_replies_to(bot, asking):
    asking()
    await bot.say("ralph loop log in")
    queued = await bot.say("ralph loop paint the shed")
    await bot.say(f"/secret DB_PASS {VALUE}", reply_to=queued)
    assert (await bot.loops())[0].state == "done"
