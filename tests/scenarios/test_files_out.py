from pathlib import Path
from uuid import uuid4
from zipfile import ZipFile

from bot.terminal.session import show
from core.engine.attachments import FileBundle, SourceFolder
from core.messages import File, Message, Span
from core.secrets import Secrets
from tests.support.harness import git
from tests.support.scripted import plans, works


def contents(message):
    return {file.name: Path(file.path).read_text() for file in message.files}


def zipped(message):
    (file,) = message.files
    with ZipFile(file.path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


async def test_many_files_are_one_zip_less_what_may_not_or_cannot_go(bot, agent, tmp_path):
    (tmp_path / "private").write_text("private")
    await bot.say("/secret KEY hunter2-hunter2")
    agent.plan = plans("Write")
    agent.work = works(
        f"mkdir d; for n in 1 2 3 4; do echo $n > d/$n; done; ln -s {tmp_path}/private link; ln -s {tmp_path} door\n"
        "echo film > .gitignore; truncate -s 51M film; echo $KEY > key",
        files=["d/1", "./d/1", "film", "link", "door/private", str(tmp_path / "private")],
    )
    end = await bot.say("ralph loop write")
    assert contents(end) == {"1": "1\n"}
    assert f"film (over Telegram's 50 MB; it is at {agent.turns[0].directory}/film)" in end.text
    reply = await bot.say("/files")
    assert zipped(reply) == {".gitignore": "film\n", **{f"d/{n}": f"{n}\n" for n in range(1, 5)}}
    assert "film (over" in reply.text and "key (it holds the secret KEY)" in reply.text
    assert contents(await bot.say("/files 3")) == {"3": "3\n"}
    assert "no file of that name" in (await bot.say("/files ../../private")).text


async def test_a_project_loop_has_its_files_after_its_checkout_has_gone(bot, agent, tmp_path):
    (shop := tmp_path / "shop").mkdir()
    for name, text in {".gitignore": "*.out\n", "old": "old", "same": "same"}.items():
        (shop / name).write_text(text)
    for command in ("init -qb main", "add -A", "commit -qm Open"):
        git(shop, *command.split())
    await bot.restart(projects=f"shop={shop}")
    await bot.say("/project shop")
    agent.plan = plans("Write")
    script = f"rm old; echo new > new; echo built > a.out; echo unasked > b.out; ln -s {shop}/same link"
    agent.work = works(script, files=["a.out", "link"])
    assert contents(await bot.say("ralph loop write")) == {"a.out": "built\n"}
    reply, loop = await bot.say("/files"), await bot.loop()
    assert contents(reply) == {"a.out": "built\n", "new": "new\n"} and not Path(loop.directory).exists()
    assert git(shop, "show", reply.files[1].origin) == Path(reply.files[1].path).read_text()
    assert Path(reply.files[0].origin).read_text() == "built\n"


def test_files_of_one_name_keep_their_folders_and_a_zip_past_the_limit_says_so(tmp_path, monkeypatch):
    def packed():
        bundle = FileBundle("chat", Secrets(), lambda name, data: File(name, str(tmp_path / uuid4().hex)))
        bundle.pack(["a/index", "b/index"], [SourceFolder(tmp_path, "")])
        return bundle

    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "index").write_bytes(bytes(range(200)))
    assert [file.name for file in packed().files] == ["files.zip"]
    monkeypatch.setattr("core.engine.attachments.MAX_FILE_BYTES", 300)
    assert not packed().files and "/files NAME" in packed().unsent[0]


def test_a_terminal_shows_paths_and_keeps_only_a_copy_that_has_no_original(tmp_path, capsys):
    copy, screenshot = tmp_path / "copy", tmp_path / "screenshot"
    copy.touch()
    screenshot.touch()
    show(Message((Span("Done"),), files=(File("a", str(copy), "/loop/a"), File("b", str(screenshot)))))
    assert capsys.readouterr().out.split() == ["Done", "/loop/a", str(screenshot)]
    assert list(tmp_path.iterdir()) == [screenshot]
