import asyncio
import threading
import tracemalloc

import pytest

from core.git.leaks import secrets_added
from core.git.process import GitError, GitReader
from core.git.repository import Repository
from core.secrets import Secrets
from tests.core.git.test_git import act
from tests.support.waiting import eventually

VALUE = "dummy-4711"


@pytest.fixture
async def repo(tmp_path, home):
    repository = Repository(tmp_path / "chat", tmp_path / "git")
    await repository.open()
    act(repository, f"(seq 50; echo {VALUE}) >old")
    await repository.checkpoint("Base")
    return repository


def counter(**values):
    secrets = Secrets()
    for name, value in values.items():
        secrets.put("chat", name, value)
    return secrets.counter("chat")


async def added_by(repo, *commands):
    base = await repo.checkpoint("Base")
    for command in commands:
        act(repo, command)
        await repo.checkpoint("Work")
    return await secrets_added(GitReader.of_history(repo.git_dir), [f"{base}..HEAD"], counter(KEY=VALUE))


@pytest.mark.parametrize(
    ("commands", "names"),
    [
        ([], ()),
        (["echo more >>old", "mv old moved; echo more >>moved", "rm moved; touch empty"], ()),
        ([f"echo {VALUE} >>old"], ("KEY",)),
        (["cp old copy"], ("KEY",)),
        ([f"printf '\\0{VALUE}' >'a b\n:c'", "rm a*"], ("KEY",)),
        ([f"ln -s {VALUE} link"], ("KEY",)),
    ],
)
async def test_only_a_value_that_a_commit_adds_is_found(repo, commands, names):
    assert await added_by(repo, *commands) == names


async def test_a_value_at_the_end_of_a_big_file_is_found_in_little_memory(repo):
    tracemalloc.start()
    try:
        assert await added_by(repo, f"truncate -s 60M big; echo {VALUE} >>big") == ("KEY",)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
        (repo.directory / "big").unlink()


@pytest.mark.parametrize("size", range(1, 24))
def test_a_count_does_not_depend_on_where_the_chunks_end(size):
    text = b"s3cr3t $MY_PASS and then s3cr3ts3cr3t [secret MY_PASS] a%20b%2Fc, some more words, $MY_PASS PASS"
    chunks = [text[start : start + size] for start in range(0, len(text), size)]
    assert counter(KEY="s3cr3t", MY_PASS="PASS", URL="a b/c")(chunks) == {"KEY": 3, "MY_PASS": 1, "URL": 1}


async def test_commits_that_cannot_be_read_do_not_pass_for_clean(repo):
    with pytest.raises(GitError, match="cannot be read"):
        await secrets_added(GitReader.of_history(repo.git_dir), ["lost..HEAD"], counter(KEY=VALUE))


async def test_a_cancellation_ends_git_and_its_reader(repo):
    began, ended = threading.Event(), threading.Event()

    def parse(output):
        began.set()
        while output.read(1):
            pass
        ended.set()

    act(repo, "truncate -s 5M big")
    await repo.checkpoint("Work")
    git = GitReader.of_history(repo.git_dir)
    reading = asyncio.create_task(git.read(["cat-file", "--batch"], parse, ["HEAD:big"] * 10_000))
    await eventually(began.is_set)
    reading.cancel()
    await asyncio.wait([reading])
    assert ended.is_set() and reading.cancelled()
