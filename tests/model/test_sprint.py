"""A real language model finishes a sprint through the built-in agent. `make test-model` runs this.

The first run prepares the model in RALPH_TEST_MODEL_CACHE, by default in the user's cache folder.
"""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from platformdirs import user_cache_path

pytestmark = pytest.mark.model

RALPHBOT = Path(sys.executable).with_name("ralphbot")
GOAL = "Create the file hello.txt with the content 'Hello, world'"
ANSWER = "You have all you need. Do not ask again. Submit a plan with one step: write hello.txt."
PAUSED = 3
TIMEOUT = 1800
# The server's threads wait for each other by spinning, so on every core of a busy machine they crawl.
THREADS = max((os.cpu_count() or 1) // 2, 1)


@pytest.fixture
def model_url(tmp_path):
    cache = Path(os.environ.get("RALPH_TEST_MODEL_CACHE") or user_cache_path("ralphbot-model")).absolute()
    prepare = ["sh", Path(__file__).with_name("prepare.sh"), cache]
    subprocess.run(prepare, env={**os.environ, "PYTHON": sys.executable}, check=True)
    port, log = free_port(), tmp_path / "llama-server.log"
    options = f"--host 127.0.0.1 --port {port} --threads {THREADS} --ctx-size 8192 --parallel 1 --temp 0 --predict 400"
    command = [cache / "llama-server", "--model", cache / "model.gguf", *options.split()]
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            while not is_ready(port):
                assert server.poll() is None, log.read_text()
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_ready(port):
    with suppress(OSError), build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/health", timeout=5):
        return True
    return False


def test_a_real_model_finishes_a_sprint(model_url, tmp_path):
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path / "user"),
        "RALPH_HOME": str(tmp_path / "home"),
        "RALPH_WORKSPACE": str(tmp_path / "workspace"),
        "RALPH_AGENT": "builtin",
        "RALPH_NETWORK": "off",  # A model this small makes up addresses and fetches them.
        "RALPH_MODEL": "openai:smollm2",
        "RALPH_MODEL_URL": model_url,
    }
    options = {"cwd": tmp_path, "env": environment, "stdin": subprocess.DEVNULL, "timeout": TIMEOUT}

    ended = subprocess.run([RALPHBOT, "run", f"Start Ralph Loop on {GOAL} --critic none"], **options)
    if ended.returncode == PAUSED:  # A model this small is fond of needless questions.
        ended = subprocess.run([RALPHBOT, "reply", ANSWER], **options)

    assert ended.returncode == 0
    [loop] = json.loads(subprocess.check_output([RALPHBOT, "status", "--json"], **options))
    assert loop["state"] == "done"
    assert (Path(loop["directory"]) / "hello.txt").read_text().strip() == "Hello, world"
