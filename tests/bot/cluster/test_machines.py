"""A bot and its workers as processes of their own, which share only Temporal."""

import base64
import json
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from bot.cluster.workflow import WORKER_TIMEOUT
from tests.support.cluster import ClusterBot, dev_server
from tests.support.harness import PATH, git
from tests.support.scripted import answers, finishes, plans, works
from tests.support.telegram import OWNER, TelegramEmulator
from tests.support.waiting import wait_for

pytestmark = pytest.mark.cluster

# Every job's end now has one more effect, which a workflow that replayed the machine could not survive.
CHANGED_MACHINE = """
from core.loop import machine, notices
decide = machine.decide
def changed(loop, event, now):
    loop, effects = decide(loop, event, now)
    return loop, [notices.Waiting("the changed machine", now), *effects] if effects else []
machine.decide = changed
from bot.cli.main import main
main()
"""


class Cluster:
    def __init__(self, cli, telegram, temporal):
        self.cli, self.telegram, self.temporal, self.workers = cli, telegram, temporal, {}
        self.namespace = temporal.new_namespace()
        cli.env |= {"RALPH_TEMPORAL_URL": temporal.address, "RALPH_TEMPORAL_NAMESPACE": self.namespace}
        self.bot_env = {
            "TELEGRAM_BOT_TOKEN": telegram.token,
            "TELEGRAM_API_URL": telegram.url,
            "RALPH_ALLOWED_USERS": str(OWNER),
            "RALPH_AGENT_COMMAND": "",
        }

    def serve(self):
        return self.cli.start("serve", **self.bot_env)

    def work(self, name, **env):
        folders = {"RALPH_HOME": f"{self.cli.root}/{name}/home", "RALPH_WORKSPACE": f"{self.cli.root}/{name}/work"}
        self.workers[name] = self.cli.start("worker", **folders, **env)

    def with_remote(self):
        git(self.cli.root, "init", "--bare", "checkpoints.git")
        for name in ("a", "b"):
            self.work(name, RALPH_CHECKPOINT_REMOTE=str(self.cli.root / "checkpoints.git"))

    def host_of(self, turn):
        return turn.directory.relative_to(self.cli.root).parts[0]

    def sleepers(self):
        """Not those of a test that runs beside this one."""
        found = [one for one in psutil.process_iter(["cmdline", "cwd"]) if one.info["cmdline"] == ["sleep", "613"]]
        return [one for one in found if Path(one.info["cwd"] or "/").is_relative_to(self.cli.root)]

    def history(self):
        """Of every workflow, with the payloads decoded."""
        runs = json.loads(self.temporal("workflow", "list", "-n", self.namespace, "-o", "json").stdout)
        ids = [run["execution"]["workflowId"] for run in runs]
        text = "".join(
            self.temporal("workflow", "show", "-n", self.namespace, "-w", id, "-o", "json").stdout for id in ids
        )
        return text + "".join(str(base64.b64decode(data)) for data in re.findall(r'"data":\s*"([^"]+)"', text))


@pytest.fixture
def cluster(cli, temporal):
    with TelegramEmulator() as telegram:
        yield Cluster(cli, telegram, temporal)
        cli.close()


def hangs_once_at_step_2(agent):
    agent.work = lambda turn: "echo stray > half.txt; sleep 613" if agent.steps == [1, 2] else finishes(turn)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen and back"])
def test_the_loop_of_a_worker_that_is_gone_finishes_on_the_other(cluster, agent, ending):
    hangs_once_at_step_2(agent)
    cluster.with_remote()
    cluster.serve()
    cluster.telegram.say("ralph loop beans --check 'test -f part1.txt'")
    wait_for(cluster.sleepers)
    first = cluster.host_of(agent.turns[-1])
    cluster.workers[first].send_signal(ending)
    wait_for(lambda: len(agent.steps) == 3)
    cluster.workers[first].send_signal(signal.SIGCONT)
    last_message = cluster.telegram.wait_for("Task complete")
    assert agent.steps == [1, 2, 2, 3] and cluster.host_of(agent.turns[-1]) != first
    assert (
        "1 check passed" in last_message.text and "part1.txt" in last_message.text and "half" not in last_message.text
    )
    wait_for(lambda: not cluster.sleepers())


def test_without_a_remote_the_loop_waits_for_the_worker_that_it_names(cluster, agent):
    hangs_once_at_step_2(agent)
    cluster.work("a")
    cluster.serve()
    cluster.telegram.say("ralph loop beans")
    wait_for(cluster.sleepers)
    cluster.work("b")
    cluster.workers["a"].kill()
    name = (cluster.cli.root / "a/work/worker-name").read_text().strip()
    assert name in cluster.telegram.wait_for("is missing").text and agent.steps == [1, 2]
    cluster.work("a")
    cluster.telegram.wait_for("Task complete")
    assert {cluster.host_of(turn) for turn in agent.turns} == {"a"}


def test_a_killed_bot_loses_nothing_and_a_changed_machine_resumes_the_pause(cluster, agent):
    telegram, question = cluster.telegram, answers(status="ask", summary="Which bean?")

    def work(turn):
        if turn.iteration == 1:
            first.kill()
        return question if turn.iteration == 2 else finishes(turn)

    agent.work = work
    cluster.work("a")
    first = cluster.serve()
    telegram.say("ralph loop beans")
    first.wait(90)
    telegram.say("plant them deep")
    second = cluster.serve()
    telegram.wait_for("Which bean?")
    second.kill()
    telegram.say("runner beans")
    command = [sys.executable, "-c", CHANGED_MACHINE, "serve"]
    cluster.cli.started.append(subprocess.Popen(command, env=cluster.cli.env | cluster.bot_env))
    telegram.wait_for("Task complete")
    assert agent.steps == [1, 2, 2, 3] and telegram.holding("the changed machine")
    assert "plant them deep" in agent.turns[-1].prompt and "runner beans" in agent.turns[-1].prompt


def test_files_and_secrets_cross_outside_the_history_and_cancel_ends_the_turn(cluster, agent):
    telegram, data = cluster.telegram, random.Random(1).randbytes(3_000_000)
    agent.plan = plans("Copy", "Hang")
    copy = works('cp in.bin out.bin; echo "${#API_KEY} letters" > length.txt')
    agent.work = lambda turn: copy if turn.step == 1 else "sleep 613"
    cluster.work("a")
    cluster.serve()
    telegram.say("/secret API_KEY hunter2hunter2")
    telegram.say("ralph loop marmalade", document=("in.bin", data))
    wait_for(cluster.sleepers)
    telegram.say("/diff")
    telegram.wait_for("+14 letters")
    telegram.say("/files out.bin")
    assert wait_for(lambda: [sent for sent in telegram.sent if sent.document])[0].document[1] == data
    telegram.say("/cancel")
    telegram.wait_for("Ralph Loop cancelled")
    history = cluster.history()
    assert not cluster.sleepers() and not list(Path(cluster.cli.env["RALPH_WORKSPACE"]).glob("chats/*/out.bin"))
    assert "Cancelled" in history and len(history) < 500_000
    assert "hunter2" not in history and "marmalade" not in history


def test_a_turn_outlives_an_outage_of_temporal_and_processes_stop_without_it(cli, agent, tmp_path):
    agent.work = "sleep 613"
    with dev_server("--db-filename", str(tmp_path / "temporal.db")) as temporal, TelegramEmulator() as telegram:
        cluster = Cluster(cli, telegram, temporal)
        cluster.work("a")
        bot, worker = cluster.serve(), cluster.workers["a"]
        telegram.say("ralph loop beans")
        turn = wait_for(cluster.sleepers)
        temporal.kill()
        telegram.say("plant them deep")
        telegram.wait_for("Temporal does not answer")
        assert "(Connection refused): start it" in cli("worker", exits=2).stderr
        time.sleep(WORKER_TIMEOUT.total_seconds())
        temporal.start()
        describe = ("workflow", "describe", "-n", cluster.namespace, "-w", f"ralphbot/loop/{cli.loops()[0]['id']}")
        wait_for(lambda: _is_tried_again(temporal(*describe, "-o", "json").stdout))
        time.sleep(3)
        assert cluster.sleepers() == turn and agent.steps == [1]
        temporal.kill()
        for process in (bot, worker):
            process.terminate()
        assert (bot.wait(20), worker.wait(20)) == (0, 0) and not cluster.sleepers()


def _is_tried_again(description):
    pending = json.loads(description or "{}").get("pendingActivities", [])
    return any(
        one["activityType"]["name"] == "perform" and one["attempt"] == 2 and one["state"].endswith("STARTED")
        for one in pending
    )


async def test_a_long_loop_continues_as_new(tmp_path, agent, temporal, monkeypatch):
    monkeypatch.setenv("PATH", PATH)
    monkeypatch.setattr("bot.cluster.workflow.MAX_EVENTS", 30)
    bot = ClusterBot(tmp_path, agent, temporal)
    try:
        assert "Task complete" in (await bot.say("ralph loop beans")).text and agent.steps == [1, 2, 3]
    finally:
        await bot.stop()
    assert "ContinuedAsNew" in temporal("workflow", "list", "-n", bot.settings["temporal_namespace"]).stdout


def test_parallel_steps_follow_their_loop_to_another_worker(cluster, agent):
    agent.plan = plans(*({"title": title, "needs": []} for title in ("Dig", "Sow", "Water")))

    def work(turn):
        if turn.step == 2 and not (turn.directory / "half.txt").exists():
            return works("echo half > half.txt", status="continue")
        return "sleep 613" if turn.step == 2 and agent.steps.count(2) == 2 else finishes(turn)

    agent.work = work
    cluster.with_remote()
    cluster.serve()
    cluster.telegram.say("ralph loop beans --parallel 2")
    wait_for(lambda: cluster.sleepers() and 3 in agent.steps)
    first = cluster.host_of(agent.turns[-1])
    cluster.workers[first].kill()
    last_message = cluster.telegram.wait_for("Task complete")
    assert agent.steps.count(1) == 1 and agent.steps.count(2) == 3 and cluster.host_of(agent.turns[-1]) != first
    assert all(name in last_message.text for name in ("half.txt", "part1.txt", "part2.txt", "part3.txt"))
