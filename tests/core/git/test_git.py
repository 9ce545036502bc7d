import hashlib
import os
import select
import subprocess
import sys

import pytest

from core.git.process import GitError
from core.git.repository import Repository
from tests.support.harness import ROOT

EXCLUDE = ["/memory/plan.md"]
COMMIT = "git -c user.name=a -c user.email=a@localhost commit -qm x"


@pytest.fixture
async def repo(tmp_path, home):
    repository = Repository(tmp_path / "workspace/chat", tmp_path / "state/git")
    await repository.open(EXCLUDE)
    return repository


def act(repo, command):
    subprocess.run(["sh", "-ec", command], cwd=repo.directory, check=True, capture_output=True)


async def saved(repo, command):
    """The files in the checkpoint after that command. One more checkpoint must find nothing new."""
    act(repo, command)
    commit = await repo.checkpoint("Work")
    assert await repo.checkpoint("Idle") == commit
    return (await repo.git("ls-tree", "-r", "--name-only", commit)).splitlines()


async def test_a_checkpoint_commits_only_a_change(repo):
    start = await repo.open(EXCLUDE)
    assert await repo.checkpoint("Idle") == start
    assert await saved(repo, "echo 1 >a; echo 1 >b") == ["a", "b"]
    before = await repo.checkpoint("Idle")
    assert await saved(repo, "touch a") == ["a", "b"] and await repo.checkpoint("Idle") == before
    act(repo, "echo 2 >a; rm b")
    assert await repo.checkpoint("--amend\0 \ud800") == (await repo.git("rev-parse", "HEAD")).strip()
    assert await repo.changed_files(before) == ["a", "b (deleted)"]
    assert (await repo.git("log", "--format=%s")).splitlines() == ["--amend \ufffd", "Work", "Start"]


async def test_odd_names_are_kept(repo):
    start = await repo.checkpoint("Idle")
    names = ["-rf", "two\nlines", ":(top)*", 'é "q"', os.fsdecode(b"\xff")]
    for name in names:
        (repo.directory / name).touch()
    await repo.checkpoint("")
    assert sorted(await repo.changed_files(start)) == sorted(names)


async def test_excluded_paths_stay_out_whatever_gitignore_says(repo):
    command = "mkdir memory; touch memory/plan.md memory/b junk; printf '!*\\n!plan.md\\njunk\\n' >.gitignore"
    assert await saved(repo, command) == [".gitignore", "memory/b"]


@pytest.mark.parametrize(
    ("change", "files"),
    [
        ("rm file; mkdir file; touch file/a", ["file/a", "folder/a"]),
        ("rm -r folder; touch folder", ["file", "folder"]),
        ("mv folder moved; ln -s moved folder", ["file", "folder", "moved/a"]),
        ("rm file; mkfifo file", ["folder/a"]),
        ("rm file; git init file; touch file/a", ["file/a", "folder/a"]),
        ("git init empty", ["file", "folder/a"]),
        ("git init a; git init a/b; touch a/b/c", ["a/b/c", "file", "folder/a"]),
        (f"git init a; cd a; touch b; git add b; {COMMIT}; git clone . ../c", ["a/b", "c/b", "file", "folder/a"]),
        ("mkdir .GIT; touch .GIT/a new; ln -s file .gitmodules", ["file", "folder/a", "new"]),
        ("mkfifo .gitignore; touch new", ["file", "folder/a", "new"]),
        ("echo '* working-tree-encoding=UTF-16' >.gitattributes", [".gitattributes", "file", "folder/a"]),
        ("rm .git; git init; touch new", ["file", "folder/a", "new"]),
        ("rm .git; ln -s / .git; touch new; chmod 0 .", ["file", "folder/a", "new"]),
    ],
)
async def test_a_checkpoint_succeeds_whatever_the_agent_made(repo, change, files):
    await saved(repo, "mkdir folder; touch file folder/a")
    assert await saved(repo, change) == files
    assert (repo.directory / ".git").read_text() == f"gitdir: {repo.git_dir}\n"


@pytest.mark.parametrize(
    "change",
    [
        "echo 2 >file; rm -r folder; mkdir new; touch new/a",
        "rm file; mkdir file; touch file/a",
        "rm -r folder; ln -s ../../outside folder",
        "rm file; mkfifo file",
        "git init nested; touch nested/a",
        "echo hidden >>.gitignore; touch hidden",
    ],
)
@pytest.mark.parametrize("committed", [False, True])
async def test_restoring_brings_back_a_commits_files_and_keeps_head(repo, tmp_path, change, committed):
    (tmp_path / "outside").mkdir()
    await saved(repo, "mkdir folder memory; echo junk >.gitignore; touch file folder/a junk memory/plan.md")
    good = await repo.checkpoint("Idle")
    act(repo, change)
    head = await repo.checkpoint("Work") if committed else good
    await repo.restore(good)
    assert (await repo.git("rev-parse", "HEAD")).strip() == head and not list((tmp_path / "outside").iterdir())
    act(repo, "ls junk memory/plan.md; test ! -e hidden")
    assert await repo.diff(good, await repo.checkpoint("Back"), limit=1000) == ""


async def test_a_diff_is_bounded_and_shows_only_commits(repo):
    start = await repo.checkpoint("Idle")
    await saved(repo, "echo '* -diff' >.gitattributes; echo shown >a; echo own >log; seq 50000 >z")
    act(repo, "echo unsaved >a")
    (repo.git_dir / "index.lock").touch()
    text = await repo.diff(start, exclude=["log"], limit=2000)
    assert "+shown" in text and "+own" not in text and len(text) == 2000 and text.endswith("left out]")


async def test_an_unreadable_file_does_not_stop_the_others(repo):
    await saved(repo, "mkdir folder; touch file folder/a")
    files = await saved(repo, "echo 2 >file; touch locked new; chmod 0 locked file folder")
    assert {"file", "folder/a", "new"} <= set(files)


async def test_no_setting_of_the_agents_or_the_users_is_run(repo, home, tmp_path):
    trap = f"touch {tmp_path}/ran; cat"
    (home / ".gitconfig").write_text(f'[filter "x"]\nclean = "{trap}"\n')
    act(repo, f"git init module; cd module; echo 1 >a; git add a; {COMMIT}")
    await repo.git("update-index", "--add", "module")
    arm = f"echo '* filter=x' >.gitattributes; git config filter.x.clean '{trap}'; git config core.fsmonitor '{trap}'"
    modules = "for pair in 'path module' 'ignore none'; do git config -f .gitmodules submodule.m.$pair; done"
    await saved(repo, f"rm .git; git init; {arm}; {modules}; cd module; {arm}; echo 2 >a")
    assert "module" in await saved(repo, "echo 3 >module/a; touch new")
    assert not (tmp_path / "ran").exists()
    before = await repo.checkpoint("Idle")
    await saved(repo, f"cd module; {COMMIT} -a")
    assert await repo.changed_files(before) == ["module"]


async def test_opening_recovers_from_a_kill_between_staging_and_commit(repo):
    act(repo, "touch a; git add a")
    for lock in ("index.lock", "refs/heads/main.lock"):
        (repo.git_dir / lock).touch()
    again = Repository(repo.directory, repo.git_dir)
    start = await again.open(EXCLUDE)
    await again.git("pack-refs", "--all")
    assert await again.open(EXCLUDE) == start
    await again.checkpoint("Work")
    assert await again.changed_files(start) == ["a"]


async def test_the_agent_reads_the_history_and_cannot_change_it(repo, open_shell):
    await saved(repo, "echo old >a")
    shell = await open_shell(readable=[repo.git_dir])
    ran = await shell.run(f"echo new >a; git diff; git log; git config a.b c; {COMMIT} -a")
    assert ran.exit_code != 0 and "+new" in ran.stdout and "Work" in ran.stdout
    assert "a.b" not in await repo.git("config", "--list")


async def test_a_history_of_many_loose_objects_is_packed_and_loses_none(repo):
    texts = [f"{number:05}" for number in range(8000)]
    sampled = [text for text in texts if hashlib.sha1(f"blob 5\0{text}".encode()).hexdigest().startswith("17")]
    first = await saved(repo, "echo 1 >a")
    dropped = await repo.checkpoint("Idle")
    await repo.git("update-ref", "HEAD", "HEAD^")
    assert await saved(repo, ";".join(f"printf {text} >{text}" for text in sampled)) == [*sampled, *first]
    assert (await repo.git("count-objects")).startswith("0 objects")
    assert await repo.read(dropped, "a") == b"1\n"


async def test_a_failure_is_one_line(repo, monkeypatch):
    with pytest.raises(GitError, match=r"\Agit diff-tree failed[^\n]*\Z"):
        await repo.changed_files("--output=x")
    monkeypatch.setenv("PATH", "/missing")
    with pytest.raises(GitError, match="Install git"):
        await Repository(repo.directory, repo.git_dir).checkpoint("Work")


BOT = """
import asyncio, pathlib, sys
from core.workspace.git import Repository
asyncio.run(Repository(*map(pathlib.Path, sys.argv[1:3])).git("hash-object", sys.argv[3]))
"""


async def test_git_dies_with_the_bot(repo, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    arguments = [sys.executable, "-c", BOT, repo.directory, repo.git_dir, fifo]
    with subprocess.Popen(arguments, cwd=ROOT) as bot, fifo.open("wb", buffering=0) as writer:
        bot.kill()
        watch = select.poll()
        watch.register(writer, select.POLLERR)
        assert watch.poll(30_000)
