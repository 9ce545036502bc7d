import os
import tracemalloc
from pathlib import Path

import pytest

from bot.cli import attachments
from bot.cli.attachments import MAX_BYTES, spool_files
from core.errors import UserError
from tests.support.scripted import plans


@pytest.fixture
async def workspaces(bot):
    await bot.open()
    return bot.services.workspaces


def sparse(path, size):
    path.touch()
    os.truncate(path, size)
    return path


def test_files_of_one_name_all_arrive(cli, agent):
    agent.plan = plans("Compare")
    arguments = []
    for name in ("may/sales.csv", "june/sales.csv", "july/sales-2.csv"):
        (path := cli.root / name).parent.mkdir()
        path.write_text(path.parent.name)
        arguments += ["--file", name]
    cli("run", "compare the months", *arguments)
    turn = agent.turns[-1]
    arrived = {path.name: path.read_text() for path in turn.directory.glob("*.csv")}
    assert arrived == {"sales.csv": "may", "sales-3.csv": "june", "sales-2.csv": "july"}
    assert all(name in turn.prompt for name in arrived)


def test_a_huge_file_is_refused_and_no_copy_is_left(cli):
    small, huge = sparse(cli.root / "small.bin", 1), sparse(cli.root / "huge.bin", MAX_BYTES + 1)
    refusal = cli("run", "look", "--file", small, "--file", huge, exits=2).stderr
    assert "huge.bin is too large" in refusal and "Traceback" not in refusal
    assert not list(cli.root.glob("home/spool/*"))


async def test_a_file_is_copied_piece_by_piece(workspaces, tmp_path):
    big = sparse(tmp_path / "big.bin", 30_000_000)
    tracemalloc.start()
    (copy,) = spool_files([big], workspaces)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert Path(copy.path).stat().st_size == 30_000_000 and peak < 5_000_000


async def test_an_endless_stream_and_a_folder_are_refused(workspaces, tmp_path, monkeypatch):
    monkeypatch.setattr(attachments, "MAX_BYTES", 10)
    for path, cause in {Path("/dev/zero"): "too large", tmp_path: "Is a directory"}.items():
        with pytest.raises(UserError, match=cause):
            spool_files([path], workspaces)
    assert not list(workspaces.spool.iterdir())
