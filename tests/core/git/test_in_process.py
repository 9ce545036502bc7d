"""A checkpoint that is made in process holds what git's own would."""

import os
import random
import subprocess

import pytest

from core.git import in_process, process, stamps
from core.git.commits import DRAFT, UPKEEP, Purpose
from core.git.repository import Repository
from core.git.rules import ProjectRules

LOG = ("log", "--format=%T %an <%ae> %cn <%ce>%n%B")
CHANGES = (
    *("echo @ >a", "echo @ >folder/b", "echo @ >junk", "echo @ >folder/junk", "echo @ >new", "touch a", "true"),
    *("chmod +x a", "chmod -x a", "rm -f new", "echo @ >draft; mv draft a"),
    *("echo junk >.gitignore", "echo >.gitignore", "echo '!junk' >folder/.gitignore", "rm -f folder/.gitignore"),
    *("printf '@\\r\\n' >a", "echo 'a text eol=crlf' >.gitattributes", "echo @ >.env", "rm -f .env", "touch git~1"),
    *("rm -f git~1", "echo @ >key", "echo '-----BEGIN PRIVATE KEY-----' >key", "ln -sf a new"),
)


class Unshared:
    async def is_shared(self, commit):
        return False

    async def is_unresolved(self, commit):
        return False


def act(repo, command):
    subprocess.run(["sh", "-ec", command], cwd=repo.directory, check=True)


async def opened(folder):
    repo = Repository(folder / "files", folder / "git")
    await repo.open()
    repo.follow(ProjectRules())
    await repo.leave_out_secret_files({})
    repo.commits.limits, repo.commits.author = Unshared(), "Zoë Ray <zoe@localhost>"
    act(repo, "mkdir folder; echo junk >.gitignore; touch a folder/b junk")
    await repo.checkpoint("Begin")
    return repo


async def in_process_now(folder):
    repo = await opened(folder)
    act(repo, "echo 0 >a")
    await repo.checkpoint("Edit")
    return repo


@pytest.fixture
def settled(monkeypatch):
    """No file counts as just written, so stamps are trusted at once. The tests' writes are a process apart."""
    monkeypatch.setattr(stamps, "_COARSEST_TICK_NS", 0)


@pytest.fixture
def commands(monkeypatch):
    started, real = [], process._command
    monkeypatch.setattr(process, "_command", lambda where, args: started.append(args[0]) or real(where, args))
    return started


async def test_random_work_leaves_the_history_that_git_alone_leaves(tmp_path, settled, commands):
    histories, commits = [], []
    for name in ("in process", "git"):
        repo, choose = await opened(tmp_path / name), random.Random(1).choice
        commands.clear()
        for number in range(100, 150):
            act(repo, choose(choose([CHANGES, CHANGES[:4]])).replace("@", str(number)))
            if name == "git":
                await repo.git("version")
            purpose = choose([DRAFT, UPKEEP, Purpose("work", "step", number, is_agents_message=True)])
            await repo.checkpoint(f"Work {number} \n\n\n\n# é\t\n", purpose=purpose)
        commits.append(commands.count("commit"))
        histories.append(await repo.git(*LOG))
        await repo.git("fsck", "--strict")
    assert histories[0] == histories[1] and commits[0] < commits[1]


async def test_an_edit_starts_no_git_and_a_new_file_only_a_listing(tmp_path, settled, commands):
    repo = await in_process_now(tmp_path)
    commands.clear()
    act(repo, "echo 11 >a; echo 1 >junk")
    await repo.checkpoint("Edit")
    assert commands == []
    act(repo, "echo 1 >new")
    await repo.checkpoint("Add")
    assert commands == ["ls-files"]
    assert await repo.git("ls-tree", "-r", "--name-only", "HEAD") == ".gitignore\na\nfolder/b\nnew\n"
    # This command trusts the sizes and times in the index.
    assert await repo.git("diff-index", "--name-only", "HEAD") == ""


async def test_the_checkpoint_after_checks_is_made_in_process(tmp_path, commands):
    repo = await in_process_now(tmp_path)
    act(repo, "echo check >a; touch stray")
    await repo.restore("HEAD")
    commands.clear()
    act(repo, "echo 1 >new")
    await repo.checkpoint("Add")
    assert commands == ["ls-files"]
    assert await repo.git("diff-tree", "--name-only", "HEAD^", "HEAD") == "new\n"


async def test_the_files_of_an_older_commit_are_committed_once_restored(tmp_path):
    repo = await in_process_now(tmp_path)
    await repo.restore("HEAD^")
    assert await repo.read(await repo.checkpoint("Go back"), "a") == b""


def test_a_write_in_the_same_tick_of_the_clock_is_not_missed(tmp_path):
    (tmp_path / "a").write_text("1")
    before = stamps.Stamps.of(tmp_path)
    assert before.edited_since(before) == ["a"]


async def test_a_directory_too_large_for_stamps_has_all_its_changes_committed(tmp_path, monkeypatch):
    monkeypatch.setattr(stamps, "MAX_ENTRIES", 1)
    repository = Repository(directory := tmp_path / "work", tmp_path / "history")
    await repository.open(["excluded"])
    for name in ("edited", "deleted"):
        (directory / name).write_text("first")
    await repository.checkpoint("First")
    start = await repository.checkpoint("Nothing")
    for name in ("edited", "new", "excluded"):
        (directory / name).write_text("second time")
    (directory / "deleted").unlink()
    await repository.checkpoint("Second")
    assert await repository.changed_files(start) == ["deleted (deleted)", "edited", "new"]


async def test_a_file_that_is_forced_later_is_taken_in(tmp_path, settled):
    repo = await in_process_now(tmp_path)
    assert await repo.read(await repo.checkpoint("Force", force=["junk"]), "junk") == b""


@pytest.mark.parametrize(
    "change",
    [
        f"head -c {in_process.MAX_BYTES + 1} /dev/zero >a",
        f"touch $(seq {in_process.MAX_FILES + 1})",
        "ln -sf /etc/hostname a",
        "mv folder ../outside; ln -s ../outside folder",
    ],
)
async def test_what_is_large_or_linked_goes_through_git(tmp_path, settled, commands, change):
    repo = await in_process_now(tmp_path)
    commands.clear()
    act(repo, change)
    await repo.checkpoint("Work")
    assert "commit" in commands and await repo.uncommitted() == []


async def test_the_library_reads_no_rules_of_the_agents(tmp_path, commands):
    repo = await opened(tmp_path)
    os.mkfifo(repo.directory / ".gitattributes")
    act(repo, "echo 1 >new")
    commands.clear()
    assert await repo.read(await repo.checkpoint("Work"), "new") == b"1\n" and "commit" not in commands


async def test_a_history_that_the_library_cannot_open_goes_through_git(tmp_path):
    subprocess.run(["git", "init", "-q", "--bare", "--object-format=sha256", tmp_path / "git"], check=True)
    repo = await in_process_now(tmp_path)
    assert await repo.read("HEAD", "a") == b"0\n"
