"""`ralphbot serve` or the echo bot, as a real process with a Telegram emulator of its own."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.rig import RALPHBOT, running, wait_for
from tests.support.telegram import TelegramEmulator

SERVE, ECHO = [RALPHBOT, "serve"], [sys.executable, Path(__file__).with_name("echo_bot.py")]
CHATS = range(1, 1101)


@dataclass
class Bot:
    process: subprocess.Popen
    telegram: TelegramEmulator
    seconds_to_start: float = 0

    def say(self, text: str, chat: int) -> float:
        """Returns the time at which it was said."""
        now = time.monotonic()
        self.telegram.say(text, user=chat)
        return now

    def answer_time(self, chat: int, asked_at: float) -> float:
        def answers() -> list[float]:
            calls = self.telegram.calls_to("sendMessage")
            return [call.at for call in calls if call.fields["chat_id"] == str(chat) and call.at > asked_at]

        return wait_for(answers, self.process)[0] - asked_at

    def chats_told(self, phrase: str) -> set[int]:
        return {sent.chat for sent in self.telegram.sent if phrase in sent.text}

    def processes_in(self, directory: Path) -> list[psutil.Process]:
        found = []
        for process in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if process.cwd() == str(directory) or str(directory) in process.cmdline():
                    found.append(process)
        return found

    @property
    def peak_mib(self) -> float:
        return _figure(Path(f"/proc/{self.process.pid}/status"), "VmHWM") / 1024

    @property
    def resident_mib(self) -> float:
        return _figure(Path(f"/proc/{self.process.pid}/status"), "VmRSS") / 1024

    @property
    def git_mib(self) -> float:
        """The resident memory of the largest git process that it runs now."""
        sizes = [0]
        for process in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if process.name() == "git":
                    sizes.append(process.memory_info().rss)
        return max(sizes) / 2**20

    @property
    def sleeps(self) -> int:
        """How often its threads have gone to sleep, and so how often they were woken."""
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/status")
        return sum(_figure(status, "voluntary_ctxt_switches") for status in threads)


@contextmanager
def bot(command: list, folder: Path, agent: str = "true", **env: str) -> Iterator[Bot]:
    """It has answered a first message."""
    with TelegramEmulator() as telegram:
        env |= {"TELEGRAM_BOT_TOKEN": telegram.token, "TELEGRAM_API_URL": telegram.url, "RALPH_AGENT_COMMAND": agent}
        with running(command, folder, RALPH_ALLOWED_USERS=",".join(map(str, CHATS)), **env) as process:
            started = Bot(process, telegram)
            # An update whose id the bot has seen is dropped, so each emulator begins at another.
            telegram.count_updates_from(int(time.time() * 1000) % 2**31)
            started.seconds_to_start = started.answer_time(CHATS[-1], started.say("/status", CHATS[-1]))
            yield started


def _figure(status: Path, name: str) -> int:
    return int(status.read_text().partition(f"\n{name}:")[2].split()[0])
