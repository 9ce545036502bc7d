import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import structlog

from bot.logs import configure_logs
from storage.log_file import LogFile
from tests.support.scripted import plans

log = structlog.get_logger()


@pytest.fixture(autouse=True)
def restored_afterwards():
    yield
    configure_logs([])


@pytest.mark.parametrize("form", ["text", "json"])
def test_no_token_or_secret_reaches_either_log(tmp_path, capsys, form):
    file = LogFile(tmp_path)
    configure_logs(['1:to"ken'], lambda text: text.replace("pässword", "[secret]"), form=form, file=file)
    try:
        raise ValueError("a\npässword")
    except ValueError:
        log.exception('with 1:to"ken', step=2, names=["pässword"], odd="\udc80")
    entry, shown = json.loads(file.path.read_text()), capsys.readouterr().err
    assert (entry["level"], entry["event"], entry["step"], entry["names"]) == (
        "error",
        "with [hidden]",
        2,
        "['[secret]']",
    )
    assert entry["exception"].endswith("a\n[secret]") and "ssword" not in shown
    assert json.loads(shown) == entry if form == "json" else "ERROR with [hidden] step=2" in shown


def test_writers_that_rotate_at_once_lose_no_line(tmp_path):
    lines = [f"{number:09}" for number in range(450)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda line: LogFile(tmp_path, 1000).append(line), lines))
    assert sorted(line for path in tmp_path.glob("logs/*") for line in path.read_text().split()) == lines
    for line in lines:
        LogFile(tmp_path, 1000).append(line)
    assert sum(path.stat().st_size for path in tmp_path.glob("logs/*")) <= 5000


def test_a_log_that_cannot_be_written_stops_nothing(tmp_path, capsys):
    (tmp_path / "logs").touch()
    configure_logs([], file=LogFile(tmp_path))
    log.info("still said")
    assert "still said" in capsys.readouterr().err


async def test_forgetting_a_loop_takes_it_out_of_the_log(bot, agent):
    agent.plan = plans("Dig")
    await bot.say("ralph loop beans --dry-run")
    loop, file = await bot.loop(), LogFile(bot.settings["home"]).path
    log.info("about something else")
    assert loop.id in file.read_text()
    await bot.say("/forget")
    assert loop.id not in file.read_text() and "something else" in file.read_text()
