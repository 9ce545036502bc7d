"""Recognises a JSON file of stories, such as a prd.json, and makes a task of it."""

import re
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from typing import get_args

from core.errors import UserError
from core.loop.plan import Step
from core.loop.task import TaskFile
from core.loop.verdict import Quality
from core.text import both_ends, lazy_pattern, one_line
from storage.files.prd_json import Node, parse
from storage.files.prd_stories import FLAGS, LISTS, Story, holds_stories, stories_in

CYCLE_LENGTH = 400

_NAME = lazy_pattern(r"(?<![a-z])prd(?![a-z])[^/\\]*\.json(\.txt)?$", re.IGNORECASE)
_CALLED_TASKS = lazy_pattern(r"(?<![a-z])(?:tasks|stories|features|feature.?list)[^/\\]*$", re.IGNORECASE)
_FENCED = lazy_pattern(r"\s*+```\w*+(.*)```\s*", re.DOTALL)
_OPENS_AS_JSON = lazy_pattern(r"(?:\s++|//[^\n]*+|/\*.*?\*/)*+(\[\s*)?\{", re.DOTALL)
_TICK = r"\s*(?:true|false)"
_TICK_OR_STATUS = r'\s*(?:true|false|"pending"|"done")'


def is_evident(name: str, text: str) -> bool:
    """Whether it is meant as a prd.json, even if it cannot be parsed."""

    def has(keys: str, value: str = "") -> bool:
        return bool(re.search(rf"""["“”'](?:{keys})["“”']\s*:{value}""", text, re.IGNORECASE))

    if _NAME.search(name):
        return True
    if not _OPENS_AS_JSON.match(text):
        return False
    if has("user_?stories|acceptance_?criteria", r"\s*\["):
        return True
    ticked = has("passes", _TICK) or (has("|".join(FLAGS), _TICK_OR_STATUS) and has("stories|tasks|steps", r"\s*\["))
    return ticked and has("title|description")


def read(name: str, text: str) -> TaskFile | None:
    if copied_from_a_chat := _FENCED.fullmatch(text):
        text = copied_from_a_chat[1]
    named = bool(_NAME.search(name))
    if not named and not _OPENS_AS_JSON.match(text):
        return None
    if not text.strip():
        raise UserError("it is empty, or not text. Save it as JSON.")
    try:
        root = parse(text)
    except UserError:
        if is_evident(name, text):
            raise
        return None
    return _task(root) if named or holds_stories(root, called_tasks=bool(_CALLED_TASKS.search(name))) else None


def _task(root: Node) -> TaskFile:
    stories = stories_in(root)
    root = _unwrapped(root)
    steps = _steps(stories)
    if not steps:
        raise UserError("nothing in it is open: every story is cancelled, deferred or optional.")
    goal = root.text_of("description", "goal", "overview")
    upcoming = next((step for step in steps if not step.passed), steps[0])
    title = root.text_of("project", "projectName", "name", "title", "feature") or goal or upcoming.title
    feedback = root.get("feedbackCommands")
    taken = {step.story for step in steps}
    return TaskFile(
        "prd",
        title,
        goal or "Finish every open story.",
        source=root.source,
        steps=steps,
        branch=root.text_of("branchName", "branch"),
        feedback=tuple(dict.fromkeys(_commands(feedback))) if feedback else (),
        quality=_quality(root),
        left_out=tuple(story.title for story in stories if story.id not in taken),
    )


def _unwrapped(root: Node) -> Node:
    """The object with a plan's settings, in a file such as {"prd": {…}}."""
    while len(root.members) == 1 and root.members[0][1].members and not root.member(*LISTS):
        root = root.members[0][1]
    return root


def _steps(stories: list[Story]) -> tuple[Step, ...]:
    """The steps in working order. A story that needs a deferred one is left out with it."""
    needs = _dependencies(stories)
    deferred = {story.id for story in stories if story.is_deferred}
    absent = {story.id for story in stories if story.is_left_out}
    steps = []
    for story in _working_order([story for story in stories if story.id not in absent], needs):
        if story.finished or deferred.isdisjoint(needs[story.id]):
            steps.append(replace(story.as_step(), depends_on=tuple(needs[story.id])))
        else:
            deferred.add(story.id)
    return tuple(steps)


def _dependencies(stories: list[Story]) -> dict[str, list[str]]:
    """The ids that each story needs. A file may name one by its title, or by one of its subtasks, as in 3.2."""
    ids = {story.title: story.id for story in stories} | {story.id: story.id for story in stories}
    needs: dict[str, list[str]] = {story.id: [] for story in stories}
    for story in stories:
        for name in story.depends_on:
            needed = ids.get(name) or ids.get(name.rpartition(".")[0])
            if needed is None and not (story.finished or story.is_left_out):
                raise story.node.fault(f"story {story.id} depends on “{name}”, which is no story's id. Correct it.")
            if needed and (needed != story.id or name in ids):
                needs[story.id].append(needed)
    return needs


def _working_order(stories: list[Story], needs: dict[str, list[str]]) -> list[Story]:
    """Orders stories: the finished first, then by group and priority among those whose dependencies are met."""
    places = {story.id: place for place, story in enumerate(stories) if not story.finished}
    sorter = TopologicalSorter({name: [other for other in needs[name] if other in places] for name in places})
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        named = " ".join(both_ends(" → ".join(cycle), CYCLE_LENGTH).split())
        first = stories[places[cycle[0]]]
        raise first.node.fault(f"dependency cycle {named}. Remove one of these dependencies.") from None
    ordered = [story for story in stories if story.finished]
    ready: list[tuple[int, float, int]] = []
    while sorter.is_active():
        for place in map(places.__getitem__, sorter.get_ready()):
            heappush(ready, (stories[place].group, stories[place].priority, place))
        ordered.append(stories[heappop(ready)[-1]])
        sorter.done(ordered[-1].id)
    return ordered


def _commands(given: Node) -> list[str]:
    """Reads a command, a list of them, or a map of names to either."""
    is_map = isinstance(given.value, dict) and not given.member("command", "cmd", "run")
    entries = [entry for _, value in given.members for entry in value.items] if is_map else given.items
    return [_command(entry) for entry in entries if entry.value]


def _command(entry: Node) -> str:
    command = entry.text if isinstance(entry.value, str) else entry.text_of("command", "cmd", "run")
    if not command:
        raise entry.fault('an entry of feedbackCommands has no command. Write it as a text, such as "make test".')
    return command


def _quality(root: Node) -> Quality | None:
    if (given := root.get("repoQualityClass")) is None:
        return None
    classes: tuple[Quality, ...] = get_args(Quality)
    if quality := next((one for one in classes if one == given.text.lower()), None):
        return quality
    raise given.fault(f"repoQualityClass is “{one_line(given.text, 30)}”. Use one of: {', '.join(classes)}.")
