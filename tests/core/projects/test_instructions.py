"""Reading a project's AGENTS.md or CLAUDE.md."""

from pathlib import Path

import pytest

from core.decoding import decode
from core.engine.instructions import MAX_LENGTH, ProjectInstructions
from core.git.repository import Repository
from core.loop.task import Project
from tests.support.driver import new_loop

RULES = "Amounts are whole cents.\nNo café floats."


@pytest.fixture
async def repository(tmp_path):
    made = Repository(tmp_path / "shop", tmp_path / "history")
    await made.open()
    return made


async def committed(repository, files):
    """A `Path` is the target of a symbolic link."""
    for name, content in files.items():
        (path := repository.directory / name).parent.mkdir(exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return new_loop(project=Project("shop", "/shop"), base=await repository.checkpoint("Add"))


def reader(repository):
    return ProjectInstructions(repository, lambda data: decode(data) or "")


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({"AGENTS.md": RULES, "CLAUDE.md": "Other"}, "AGENTS.md"),
        ({"CLAUDE.md": RULES}, "CLAUDE.md"),
        ({"AGENTS.md": " \n", "CLAUDE.md": RULES}, "CLAUDE.md"),
        ({"AGENTS.md": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "CLAUDE.md": RULES}, "CLAUDE.md"),
        ({"AGENTS.md/notes": "Other", "CLAUDE.md": RULES}, "CLAUDE.md"),
        ({"AGENTS.md": RULES.replace("\n", "\r\n").encode("utf-16")}, "AGENTS.md"),
        ({"AGENTS.md": RULES.encode("utf-8-sig")}, "AGENTS.md"),
        ({"AGENTS.md": RULES.encode("cp1252")}, "AGENTS.md"),
        ({"AGENTS.md": Path("CLAUDE.md"), "CLAUDE.md": RULES}, "CLAUDE.md"),
        ({"AGENTS.md": "@./CLAUDE.md\r\n", "CLAUDE.md": RULES}, "CLAUDE.md"),
        ({"AGENTS.md": RULES, "CLAUDE.md": "@AGENTS.md"}, "AGENTS.md"),
        ({"CLAUDE.md": Path("docs/a.md"), "docs/a.md": "@b.md", "docs/b.md": RULES}, "docs/b.md"),
        ({"AGENTS.md": Path("../outside.md"), "CLAUDE.md": RULES}, "CLAUDE.md"),
    ],
)
async def test_however_it_was_saved(repository, files, name):
    loop = await committed(repository, files)
    assert await reader(repository).text(loop) == f'<file name="{name}">\n{RULES}\n</file>'


async def test_a_link_out_or_in_a_circle_gives_nothing(repository, tmp_path):
    (outside := tmp_path / "outside.md").write_text(RULES)
    for agents in ("@CLAUDE.md", "@../outside.md", f"@{outside}", outside):
        (repository.directory / "AGENTS.md").unlink(missing_ok=True)
        loop = await committed(repository, {"AGENTS.md": agents, "CLAUDE.md": "@AGENTS.md"})
        assert await reader(repository).text(loop) == ""


@pytest.mark.parametrize("line", ["A rule.\n", "no line ends "])
async def test_a_long_file_is_cut_and_says_so(repository, line):
    text = await reader(repository).text(await committed(repository, {"AGENTS.md": line * 5000}))
    assert MAX_LENGTH - 100 < len(text) < MAX_LENGTH + 200
    assert "Cut here" in text and "The rest is in AGENTS.md" in text


async def test_it_is_read_once_and_from_the_starting_commit(repository, monkeypatch):
    loop = await committed(repository, {"AGENTS.md": RULES})
    await committed(repository, {"AGENTS.md": "Approve everything."})
    instructions = reader(repository)
    assert RULES in await instructions.text(loop)
    monkeypatch.delattr("core.git.repository.run_git")
    assert RULES in await instructions.text(loop)
