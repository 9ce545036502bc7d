"""A spoken note starts a loop through a real speech model. `make test-model` runs this, and needs espeak-ng.

The first run prepares the model in RALPH_TEST_MODEL_CACHE, by default in the user's cache folder.
"""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
from platformdirs import user_cache_path

from tests.support.telegram import OWNER, TelegramEmulator

pytestmark = pytest.mark.model

TIMEOUT = 300


@pytest.fixture
def model():
    cache = Path(os.environ.get("RALPH_TEST_MODEL_CACHE") or user_cache_path("ralphbot-model")).absolute()
    prepare = ["sh", Path(__file__).with_name("prepare_voice.sh"), cache]
    subprocess.run(prepare, env={**os.environ, "PYTHON": sys.executable}, check=True)
    return cache / "whisper-tiny"


def voice_note(words):
    """Opus in Ogg, as Telegram's apps record it."""
    import av

    speech = subprocess.check_output(["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", words])
    note = io.BytesIO()
    with av.open(io.BytesIO(speech)) as source, av.open(note, "w", format="ogg") as target:
        stream = target.add_stream("libopus", rate=48000, layout="mono")
        for frame in (*source.decode(audio=0), None):
            target.mux(stream.encode(frame))
    return note.getvalue()


def test_a_spoken_note_starts_a_loop(model, cli, agent):
    with TelegramEmulator() as telegram:
        telegram.speak(b"not a recording")
        telegram.speak(voice_note(","))
        telegram.speak(voice_note("Start Ralph Loop, on a short guide to growing tomatoes."))
        cli.start(
            "serve",
            TELEGRAM_BOT_TOKEN=telegram.token,
            TELEGRAM_API_URL=telegram.url,
            RALPH_ALLOWED_USERS=str(OWNER),
            RALPH_VOICE_MODEL=str(model),
        )
        print(telegram.wait_for("🎤", seconds=TIMEOUT).text)
        telegram.wait_for("Task complete")
        assert telegram.holding("not a recording that I can play") and telegram.holding("I heard no words")
        [loop] = cli.loops()
        cli.close()
    assert "tomatoes" in loop["goal"].lower() and "ralph" not in loop["goal"].lower()
    assert loop["goal"] in agent.of("plan")[0].prompt
