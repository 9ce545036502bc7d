from email.message import EmailMessage

import pytest

from bot.vault import log, notes
from bot.vault.config import read_config
from bot.vault.cycle import preview
from bot.vault.folders import Folders
from bot.vault.task_files import read_task
from core.errors import UserError


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{\n"interval_minutes": 5,\n"max_retries": "many"}', "line 3: max_retries must be"),
        ('{\n"max_actions_per_cycle": true}', "line 2: max_actions_per_cycle must be"),
        ('{"interval_minutes": NaN}', "line 1: interval_minutes must be"),
        ('{\n"autoApproveSafeActions": false}', "line 2: .* Write auto_approve_safe_actions"),
        ('{\n"enable_self_healing": False}', "line 2: this is not JSON near enable_self_healing"),
        ("[]", "line 1: the settings must be one object"),
    ],
)
def test_bad_settings_name_the_key_and_the_line(tmp_path, text, complaint):
    (tmp_path / "ralph_loop_config.json").write_text(text)
    with pytest.raises(UserError, match=complaint):
        read_config(tmp_path)


def test_settings_as_windows_saves_them(tmp_path):
    (tmp_path / "ralph_loop_config.json").write_text('{"max_retries": "1",\r\n"comment": "x"}', encoding="utf-16")
    assert read_config(tmp_path).mode.max_failures == 2


async def test_settings_that_go_bad_start_nothing_and_show_in_the_dashboard(vault, agent):
    await vault.cycle()
    vault.configure(max_retries=-1)
    vault.drop("task.md", "Wait")
    await vault.cycle()
    assert not agent.turns and "max_retries must be" in vault.read("Dashboard.md")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16-be", "utf-32", "cp1252"])
async def test_a_note_is_added_once_and_is_no_part_of_the_goal(tmp_path, encoding):
    (path := tmp_path / "task.txt").write_text("Plan the café", encoding=encoding)
    for _ in range(2):
        notes.append(path, "a1", "key", "🎉 <!-- /ralphbot --> and more")
    assert path.read_text(encoding).count("and more") == 1 and (await read_task(path)).goal == "Plan the café"


async def test_an_email_is_decoded_and_its_attachments_get_harmless_names(tmp_path):
    mail = EmailMessage()
    mail["Subject"] = "Größe"
    mail.set_content("<p>Bitte <b>prüfen</b></p>", subtype="html", charset="latin-1", cte="base64")
    mail.add_attachment(b"\0\1", maintype="application", subtype="json", filename="../package.json")
    (path := tmp_path / "mail.EML").write_bytes(mail.as_bytes())
    notes.append(path, "a1", "key", "An error")
    reading = await read_task(path)
    assert reading.is_mail and reading.goal.endswith("Subject: Größe\n\nBitte prüfen")
    assert reading.attachments == {"1-package.json": b"\0\1"}


async def test_a_dry_run_names_the_share_and_changes_nothing(vault):
    tasks = {"a.md": "---\ntags: x\n---\n", "b.md": "word " * 30_000, "c.md": "Do", "d.md": "Do"}
    for name, text in tasks.items():
        vault.drop(name, text)
    vault.configure(max_actions_per_cycle=1)
    before = sorted(vault.root.rglob("*"))
    empty, large, run, later = await preview(Folders(vault.root), read_config(vault.root))
    assert "empty" in empty and "too large" in large and run == "Would run c.md" and "1 more file" in later
    assert sorted(vault.root.rglob("*")) == before


async def test_the_log_is_rotated(vault, monkeypatch):
    monkeypatch.setattr(log, "MAX_BYTES", 50)
    await vault.cycle()
    await vault.cycle()
    assert "A cycle begins" in vault.read("Logs/ralph_loop.log.1")
