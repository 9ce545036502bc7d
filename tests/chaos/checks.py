"""What must hold after the kills. Each check is named by its docstring, and yields what it finds wrong."""

import fnmatch
import json
import re
from collections import Counter
from itertools import pairwise

from tests.chaos.agent import SECRET, STEPS, TASK, part, shared
from tests.chaos.telegram import FLOOD_SECONDS
from tests.chaos.users import DEBRIS, SCHEDULE_SECONDS, SCHEDULED_TASK
from tests.support.harness import git

STORING_SECONDS = 1
"""A 429 that comes this shortly before a kill may not have been stored."""


def task_of(loop):
    return TASK.search(loop["goal"])[0]


def boundaries(run):
    """every chosen boundary was reached"""
    yield from run.unreached


def updates(run):
    """no update lost or handled twice"""
    bot, users = run.bot, run.users
    states = dict(bot.rows("SELECT key, state FROM inbox"))
    yield from (f"update {one}" for one in bot.telegram.update_ids if states.get(str(one)) != "handled")
    started = Counter(map(task_of, bot.task_loops()))
    yield from (f"{task} started {started[task]} loops" for task in users.tasks if started[task] != 1)
    replies = "".join(message for (message,) in bot.rows("SELECT message FROM outbox WHERE role = 'reply'"))
    heard = Counter(told["text"] for loop in bot.loops() for told in loop["guidance"])
    handled = {text: heard[text] + replies.count(text) for text in users.chatted}
    yield from (f"{text} was handled {times} times" for text, times in handled.items() if times > 1)
    # A hint that finds its chat idle gets an offer, which does not quote it.
    if len(rest := [text for text, times in handled.items() if not times]) != (offers := replies.count("Shall I run")):
        yield f"{offers} offers for {rest}"


def work(run):
    """every loop finished, with each step's file in its history"""
    bot = run.bot
    for loop in bot.task_loops():
        task = task_of(loop)
        if loop["state"] != "done" or task not in run.users.finished:
            yield f"{task} is {loop['state']}: {loop.get('pause') or loop.get('job')}"
            continue
        where = (bot.project, loop["branch"]) if loop.get("project") else (bot.history(loop), loop["head"])
        names = git(where[0], "ls-tree", "--name-only", where[1]).split()
        yield from (f"{part(task, step)} is lost" for step in range(1, STEPS + 1) if part(task, step) not in names)
        if "share a list" in loop["goal"]:
            items = git(where[0], "show", f"{where[1]}:{shared(task)}").split()
            yield from [f"{shared(task)} holds {items}"] if items != [f"item{n + 1}" for n in range(STEPS)] else []


def parallel(run):
    """steps ran in parallel, and their child loops left no directory"""
    if not any(loop.get("child_count") for loop in run.bot.task_loops()):
        yield "no loop had a child, so nothing was checked"
    own = {loop["id"] for loop in run.bot.loops()}
    yield from (str(path) for path in run.bot.workspace.glob("checkouts/*") if path.name.partition(".")[0] not in own)


def steps(run):
    """no finished step run again"""
    for task, step, at in run.bot.agent.work_turns:
        if at > run.passed_at.get((task, step), at) and not (step == 1 and task in run.users.undone):
            yield f"step {step} of {task}"


def messages(run):
    """no message lost"""
    bot = run.bot
    arrived = {(str(sent.chat), sent.id): sent for sent in bot.telegram.sent}
    recorded = bot.rows("SELECT chat, message_id FROM sent_parts")
    yield from (f"{key} never arrived" for key in recorded if key not in arrived)
    unsent = "state IN ('new', 'refused') OR id NOT IN (SELECT outbox FROM sent_parts)"
    yield from (
        text[:200] for (text,) in bot.rows(f"SELECT message FROM outbox WHERE chat GLOB '[0-9]*' AND ({unsent})")
    )
    shown = [arrived[key] for key in recorded if key in arrived]
    endings = Counter(TASK.search(sent.text)[0] for sent in shown if "Task complete" in sent.text)
    files = Counter(sent.document[0] for sent in shown if sent.document)
    for loop in bot.task_loops():
        if run.users.tasks[task := task_of(loop)] and endings[task] != 1:
            yield f"{task} ended {endings[task]} times"
        if run.users.tasks[task] and loop.get("steps") and files[part(task, STEPS)] != 1:
            yield f"{part(task, STEPS)} came {files[part(task, STEPS)]} times"
    if endings[SCHEDULED_TASK] != (runs := len(bot.scheduled_runs())):
        yield f"{runs} scheduled runs ended {endings[SCHEDULED_TASK]} times"


def repeats(run):
    """a message repeated only after a dropped reply, or as its chat's last before a kill"""
    telegram = run.bot.telegram
    last = {(sent.chat, telegram.life_of[sent.id]): sent.id for sent in telegram.sent}
    killed = {message for (_, life), message in last.items() if run.exits[life].code < 0}
    yield from (sent.text[:100] for sent in repeated(run) if sent.id not in killed | telegram.unanswered)


def repeated(run):
    recorded = {message for (message,) in run.bot.rows("SELECT message_id FROM sent_parts")}
    return [sent for sent in run.bot.telegram.sent if sent.id not in recorded]


def floods(run):
    """nothing sent to a chat during its 429 wait, restart or not"""
    for flood in run.bot.telegram.floods:
        died = run.exits[flood.life].at
        is_lost = died - flood.at < STORING_SECONDS and flood.chat not in run.stored_waits[flood.life]
        until = died if is_lost else flood.at + FLOOD_SECONDS - 0.01
        for call in run.bot.telegram.calls:
            if flood.at < call.at < until and call.fields.get("chat_id") == flood.chat:
                yield f"{call.method} to {flood.chat} after {call.at - flood.at:.2f} s"


def actions(run):
    """no action twice, and none called done that was not"""
    placed = Counter(json.loads(line)["order"] for line in run.bot.orders.read_text().splitlines())
    yield from (f"order {order} was placed {times} times" for order, times in placed.items() if times > 1)
    for loop in run.bot.loops():
        for what, _, outcome in (line.partition(" — ") for line in loop.get("acted", ())):
            if outcome.startswith("done") and int(what.partition("order: ")[2]) not in placed:
                yield f"{what} was never placed"


def debris(run):
    """nothing that a check wrote is committed or left behind"""
    bot = run.bot
    yield from (f"{task_of(loop)} has it in a commit" for loop in bot.task_loops() if DEBRIS in bot.committed(loop))
    yield from map(str, bot.workspace.glob(f"*/*/{DEBRIS}"))


def incoming_files(run):
    """no incoming file lost, changed or taken in twice"""
    bot = run.bot
    on_a_project = {task_of(loop): loop for loop in bot.task_loops() if loop.get("project")}
    for file in run.users.files:
        pattern = file.name.replace(".", "[.-]*")
        if loop := on_a_project.get(file.task):
            names = fnmatch.filter(git(bot.project, "ls-tree", "--name-only", loop["branch"]).split(), pattern)
            copies = [git(bot.project, "show", f"{loop['branch']}:{name}") for name in names]
        elif file.chat in run.users.project_chats:
            # A hint's file is on the branch of whichever loop got it.
            added = git(bot.project, "log", "--all", "--diff-filter=A", "--format=%H", "--", pattern).split()
            copies = [git(bot.project, "show", f"{commit}:{file.name}") for commit in added]
        else:
            copies = [path.read_text() for path in bot.directory(file.chat).glob(pattern)]
        if copies != [file.text]:
            yield f"{file} arrived as {copies}"


def secrets_kept(run):
    """every secret stored, and its message deleted"""
    bot = run.bot
    stored = bot.rows("SELECT chat, name FROM secrets")
    for secret in run.users.secrets:
        if (str(secret.chat), secret.name) not in stored:
            yield f"{secret} is lost"
        if (secret.chat, secret.message_id) not in bot.telegram.deleted:
            yield f"{secret} is still in the chat"


def secrets_hidden(run):
    """no secret's value in a message, a prompt, a log, the database or any other file"""
    bot = run.bot
    places = {
        "a call to Telegram": repr(bot.telegram.calls).encode(),
        "a prompt": repr(bot.agent.turns).encode(),
        **{str(path): path.read_bytes() for path in bot.root.rglob("*") if path.is_file()},
    }
    values = re.compile("|".join(secret.value for secret in run.users.secrets).encode())
    yield from (f"{place} holds {found[0]}" for place, content in places.items() if (found := values.search(content)))
    if not any(f"with ${SECRET}" in sent.text for sent in bot.telegram.sent):
        yield "no message shows a masked secret, so masking was not checked"


def schedules(run):
    """no scheduled time run twice, none passed over in silence, and every run finished"""
    for before, after in pairwise(run.schedule_states):
        times_spent = int((after.due_at - before.due_at) / SCHEDULE_SECONDS + 0.001)
        is_accounted_for = after.runs > before.runs or after.skipped > before.skipped
        if after.runs - before.runs > times_spent or (times_spent and not is_accounted_for):
            yield f"{before} became {after}"
    yield from (f"{one['id']} is {one['state']}" for one in run.bot.scheduled_runs() if one["state"] != "done")
    if len({state.runs for state in run.schedule_states}) < 2:
        yield "no run began between two kills, so nothing was checked"


def orphans(run):
    """no orphan"""
    yield from (orphan for ended in run.exits for orphan in ended.orphans)


def blocks(run):
    """no loop blocked, by a git lock or anything else"""
    yield from (event[:400] for (event,) in run.bot.rows("SELECT event FROM journal WHERE kind = 'Blocked'"))


def spend(run):
    """spend never lower than before, and the ledger agrees with the loops"""
    for before, after in pairwise(run.spending):
        yield from (f"{key}: {usd} became {after.get(key)}" for key, usd in before.items() if after.get(key, -1) < usd)
    yield from (f"{one}" for one in run.spending if abs(sum(one.values()) - 2 * one["ledger"]) > 1e-6)
    if not run.spending[-1]["ledger"]:
        yield "nothing was spent, so nothing was checked"


def integrity(run):
    """the database passes its integrity check after every kill"""
    yield from run.integrity


def tracebacks(run):
    """no traceback in the log"""
    if "Traceback" in (log := run.bot.log.read_text()):
        yield log[log.index("Traceback") - 200 :][:3000]


CHECKS = (
    boundaries,
    updates,
    work,
    steps,
    parallel,
    messages,
    repeats,
    floods,
    actions,
    debris,
    incoming_files,
    secrets_kept,
    secrets_hidden,
    schedules,
    orphans,
    blocks,
    spend,
    integrity,
    tracebacks,
)
