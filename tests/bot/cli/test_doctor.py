import os
import shutil

import pytest

from bot.cli.doctor import doctor
from tests.support.telegram import TelegramEmulator


@pytest.fixture
def examine(tmp_path, monkeypatch, capsys):
    """On a machine with git, and whatever else the test puts into bin/."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    base = {"PATH": tmp_path / "bin", "HOME": tmp_path, "RALPH_SANDBOX": "none"}

    async def examined(**variables):
        for name in list(os.environ):
            monkeypatch.delenv(name)
        for name, value in (base | variables).items():
            monkeypatch.setenv(name, str(value))
        code, printed = await doctor(None), capsys.readouterr().out
        assert "s3cret" not in printed
        lines = {line.split()[1]: line for line in printed.splitlines()}
        failed = [name for name, line in lines.items() if line.startswith("FAIL")]
        assert bool(code) == bool(failed)
        return lines, failed

    return examined


def install(path, script=""):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def test_all_is_well_and_nothing_is_changed(cli, tmp_path):
    before = set(tmp_path.rglob("*"))
    with TelegramEmulator() as telegram:
        telegram_settings = {"TELEGRAM_BOT_TOKEN": telegram.token, "TELEGRAM_API_URL": telegram.url}
        ran = cli("doctor", PYTHONPROFILEIMPORTTIME="1", **telegram_settings)
    names = ["settings", "token", "agent", "login", "sandbox", "git", "disk", "voice"]
    assert [line.split()[:2] for line in ran.stdout.splitlines()] == [["ok", name] for name in names]
    assert "@ralph_test_bot" in ran.stdout and telegram.token not in ran.stdout + ran.stderr
    assert [call.method for call in telegram.calls] == ["getMe"] and "aiogram" not in ran.stderr
    assert set(tmp_path.rglob("*")) == before


async def test_each_fault_of_the_token_has_its_cure(examine):
    with TelegramEmulator() as telegram:

        async def verdict(token):
            lines, failed = await examine(TELEGRAM_BOT_TOKEN=token, TELEGRAM_API_URL=telegram.url)
            assert "token" in failed and token not in lines["token"]
            return lines["token"]

        assert "refused" in await verdict("1:s3cret")
        assert "@BotFather" in await verdict("s3cret/../x")
        for status, said in [(502, "HTTP 502"), (200, "not the Bot API")]:
            telegram.fail("getMe", status)
            assert said in await verdict(telegram.token)
    assert "no connection" in await verdict(telegram.token)


async def test_a_program_is_found_and_then_its_login(examine, tmp_path):
    lines, failed = await examine()
    assert failed == ["agent", "login"] and "ralphbot setup" in lines["agent"]
    lines, _ = await examine(RALPH_AGENT="claude")
    assert "npm install -g @anthropic-ai/claude-code" in lines["agent"]

    install(tmp_path / "bin/claude", 'echo >"$0.ran"')
    lines, failed = await examine()
    assert failed == ["login"] and "first on PATH" in lines["agent"] and "setup-token" in lines["login"]
    for variable in ("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY"):
        lines, failed = await examine(**{variable: "s3cret"})
        assert not failed and variable in lines["login"]
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/.credentials.json").write_text('{"token": "s3cret"}')
    assert (await examine(RALPH_FALLBACK_AGENT="command"))[1] == ["fallback"]
    assert not (tmp_path / "bin/claude.ran").exists()


async def test_the_other_faults_are_named(examine, tmp_path):
    lines, failed = await examine(RALPH_MODEL="anthropic:some-model")
    assert failed == ["login"] and "RALPH_MODEL is set" in lines["agent"] and "ANTHROPIC_API_KEY" in lines["login"]
    lines, failed = await examine(RALPH_MAX_PARALLEL="s3cret")
    assert failed == ["settings"] and "RALPH_MAX_PARALLEL" in lines["settings"]

    (tmp_path / "bin/git").unlink()
    install(tmp_path / "bin/git", "echo git version 2.9.5")
    lines, failed = await examine(RALPH_AGENT_COMMAND="missing --key s3cret", RALPH_SANDBOX="bubblewrap")
    assert failed == ["agent", "sandbox", "git"] and "bwrap is not installed" in lines["sandbox"]


async def test_a_disk_without_room_is_named(examine, monkeypatch):
    monkeypatch.setattr("bot.cli.doctor._MIN_FREE_BYTES", 10**18)
    lines, failed = await examine(RALPH_AGENT_COMMAND="echo")
    assert failed == ["disk"] and "RALPH_HOME" in lines["disk"]


async def test_voice_is_off_hosted_or_half_set_up(examine, monkeypatch):
    monkeypatch.setattr("bot.voice.transcribers.find_spec", lambda _: None)
    assert "are off" in (await examine(TELEGRAM_BOT_TOKEN="none"))[0]["voice"]
    keyed = {"TELEGRAM_BOT_TOKEN": "none", "RALPH_VOICE_KEY": "s3cret"}
    assert "voice" in (await examine(**keyed))[1]
    assert "with a key" in (await examine(**keyed, RALPH_VOICE_URL="http://127.0.0.1:9/v1"))[0]["voice"]
