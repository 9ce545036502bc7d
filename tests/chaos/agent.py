"""What the agents do in each turn: their work, or one of the ways in which agents go wrong."""

import json
import random
import re
import time
from collections import Counter
from itertools import count

from tests.support.scripted import ScriptedAgent, answers, fails, prints, works

TASK = re.compile(r"task-\d+-\d+")
STEPS = 3
PRICE = 0.01
SECRET = "SHOP_KEY"
MISBEHAVIOURS = {
    "crash": "echo Segmentation fault >&2; kill -SEGV $$",
    "hang": "trap '' TERM; sleep 600",
    "flood": "yes | head -c 30000000; yes | head -c 30000000 >&2",
    "fork": "for _ in 1 2 3; do (setsid sleep 600 </dev/null >/dev/null 2>&1 &); done",
}
MOST_MISBEHAVIOURS = 2
"""For one task, so that no mode gives up on it."""


class FaultyAgent(ScriptedAgent):
    def __init__(self, seed):
        super().__init__()
        self.seed, self.rate = seed, 0
        self.misbehaved, self.work_turns = Counter(), []
        self.held = {}
        """`held` has the shell text that a task's next turn at step 2 runs first."""
        self._turns, self._spent, self._orders = Counter(), Counter(), count(1)
        self._stumbled = set()
        steps = [{"title": f"Part {n}", "criteria": ["It is there"], "needs": []} for n in range(1, STEPS + 1)]
        self.plan = lambda turn: answers(title=task_of(turn), steps=steps)
        self.work = self._work
        self._server.handle_error = lambda *_: None  # A kill cuts prompts short.

    @property
    def claude(self):
        """Only an agent program reports a cost. This one speaks just enough of Claude Code's stream to do so."""
        return f"#!/bin/sh\nhead -n 1 | RALPH_TURN=work RALPH_STEP=0 RALPH_ITERATION=0 {self.command}\n"

    def _work(self, turn):
        task = task_of(turn)
        self.work_turns.append((task, turn.step, time.monotonic()))
        self._turns[task] += 1
        dice = random.Random(f"{self.seed} {task} {self._turns[task]}")
        prelude = self.held.pop(task, "") if turn.step == 2 else ""
        if dice.random() < self.rate and self._spent[task] < MOST_MISBEHAVIOURS:
            name, prelude = dice.choice(list(MISBEHAVIOURS.items()))
            self._spent[task] += 1
            self.misbehaved[name] += 1
        return f"{prelude}\n{self._step(turn, task, dice) if turn.step else self._iteration(turn, task)}"

    def _step(self, turn, task, dice):
        file = part(task, turn.step)
        if turn.step == 2 and "ask me" in turn.prompt and "North" not in turn.prompt:
            return answers(status="ask", summary="Which side?", choices=["North", "South"])
        if turn.step == 2 and "place an order" in turn.prompt and '"order"' not in turn.prompt:
            action = {"name": dice.choice(["post", "pay"]), "args": {"order": next(self._orders)}}
            return works(f"echo {turn.iteration} > {task}-draft.txt", status="continue", actions=[action])
        if turn.step == STEPS and "stumble" in turn.prompt and task not in self._stumbled:
            self._stumbled.add(task)
            return fails("The ladder slipped")
        sent, writes = [file] if turn.step == STEPS else [], f"echo {task} > {file}"
        if "share a list" in turn.prompt:
            # Every step adds to the same file, so the steps conflict.
            writes += f"; {{ grep -s '^item' {shared(task)}; echo item{turn.step}; }} | sort -uo {shared(task)}"
        return _leaking(works(writes, summary=f"Wrote {file} with @KEY@", files=sent))

    def _iteration(self, turn, task):
        """A repeat loop finds its place in the files, as a real one does."""
        step = next((step for step in range(1, STEPS) if not (turn.directory / part(task, step)).exists()), STEPS)
        answer = "<promise>DONE</promise>" if step == STEPS else "More to do with @KEY@."
        if turn.iteration == 0:
            answer = json.dumps({"type": "result", "subtype": "success", "result": answer, "total_cost_usd": PRICE})
        return _leaking(f"echo {task} {self._turns[task]} > {part(task, step)}\n{prints(answer)}")


def _leaking(script):
    """Prints the chat's secret on standard error, and in place of @KEY@ in what the script's last line prints."""
    return f'echo "${SECRET}" >&2\n{script} | sed "s/@KEY@/${SECRET}/"'


def task_of(turn):
    """The goal's own. A prompt may also name the files and notes of earlier tasks."""
    return re.search(rf"do ({TASK.pattern})", turn.prompt)[1]


def shared(task):
    return f"{task}-list.txt"


def part(task, step):
    return f"{task}-part{step}.txt"
