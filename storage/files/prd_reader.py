"""Recognising a prd.json under the names that the various tools use, and making a task of it."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from itertools import islice
from typing import get_args

from core.errors import UserError
from core.loop.plan import TITLE_LENGTH, Step, StepStatus
from core.loop.task import TaskFile
from core.loop.verdict import Quality
from core.text import both_ends, one_line, printable

_DECODER = json.JSONDecoder()
_BETWEEN_VALUES = re.compile(r"[ \t\r\n,:]*")
_LINE_END = re.compile(r"\r\n?|\n")
_CURLY_QUOTES = ("“", "”", "„", "‘", "’")

MAX_STORIES = 1000
ID_LENGTH = 100

LISTS = ("userStories", "stories", "tasks", "features", "items")
TITLES = ("title", "name", "summary", "task", "story", "description")
CRITERIA = ("acceptanceCriteria", "criteria", "acceptance", "steps")
FLAGS = ("passes", "passed", "completed", "complete", "done", "status")

_FINISHED = {"true", "yes", "1", "done", "complete", "completed", "pass", "passed", "passing", "finished", "closed"}
_NO_PRIORITY = {"", "-", "?", "n/a", "none", "tbd"}
_RANKS = {"critical": 0, "urgent": 0, "highest": 0, "high": 1, "medium": 2, "normal": 2, "low": 3, "lowest": 4}
_RANKS |= {"must": 1, "should": 2, "could": 3}


SAMPLED_STORIES = 20
CYCLE_LENGTH = 400

_NAME = re.compile(r"(?<![a-z])prd(?![a-z])[^/\\]*\.json(\.txt)?$", re.IGNORECASE)
_FENCED = re.compile(r"\s*+```\w*+(.*)```\s*", re.DOTALL)
_OPENS_AS_JSON = re.compile(r"(?:\s++|//[^\n]*+|/\*.*?\*/)*+(\[\s*)?\{", re.DOTALL)
_TICK = r"\s*(?:true|false)"


@dataclass(frozen=True)
class Node:
    """A JSON value and its position in the source."""

    source: str = field(repr=False)
    value: object
    start: int
    end: int

    @property
    def text(self) -> str:
        """The text of a string or a number; empty for anything else."""
        return printable(str(self.value)).strip() if type(self.value) in (str, int, float) else ""

    @property
    def items(self) -> list["Node"]:
        """The items of a list. A lone value counts as a list of one."""
        return list(self._children()) if isinstance(self.value, list) else [self]

    def first(self, count: int) -> list["Node"]:
        return list(islice(self._children(), count))

    @cached_property
    def members(self) -> list[tuple["Node", "Node"]]:
        children = list(self._children()) if isinstance(self.value, dict) else []
        return list(zip(children[::2], children[1::2], strict=True))

    def member(self, *names: str) -> tuple["Node", "Node"] | None:
        """Key and value for the first of `names` that is there, in camelCase, snake_case or any other."""
        return next((self._by_name[name] for name in map(_bare, names) if name in self._by_name), None)

    def get(self, *names: str) -> "Node | None":
        """The first of these members that is not empty."""
        found = (member[1] for name in names if (member := self.member(name)))
        return next((node for node in found if node.value not in (None, "", [], {})), None)

    def text_of(self, *names: str) -> str:
        return next((node.text for name in names if (node := self.get(name)) and node.text), "")

    def items_of(self, *names: str) -> list["Node"]:
        return node.items if (node := self.get(*names)) else []

    def fault(self, cause: str) -> UserError:
        return _fault(self.source, self.start, cause)

    @cached_property
    def _by_name(self) -> dict[str, tuple["Node", "Node"]]:
        return {_bare(str(key.value)): (key, value) for key, value in self.members}

    def _children(self) -> Iterator["Node"]:
        end = self.start + 1
        while (start := _next_value(self.source, end)) < self.end - 1:
            value, end = _DECODER.raw_decode(self.source, start)
            yield Node(self.source, value, start, end)


def parse(source: str) -> Node:
    try:
        value = json.loads(source)
    except json.JSONDecodeError as error:
        raise _fault(source, error.pos, f"not valid JSON: {_cause(error)}") from None
    except (RecursionError, ValueError):
        raise UserError("it is nested too deeply, or holds a number too long to read. Simplify it.") from None
    return Node(source, value, _next_value(source, 0), len(source.rstrip()))


def _cause(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip()
    if not rest:
        return "it ends too early. Check that the whole file was saved."
    if "trailing comma" in error.msg or (before.endswith(",") and rest.startswith(("]", "}"))):
        return "a comma comes just before a closing bracket. Remove the comma."
    if rest.startswith(("//", "/*", "#")):
        return "comments are not allowed. Remove this one."
    if rest.startswith(("'", *_CURLY_QUOTES)):
        return 'only straight double quotes (") are allowed. Replace these.'
    if error.msg.startswith("Invalid control character"):
        return "a text holds a line break or a tab. Close its quotes, or write \\n or \\t."
    problem = re.sub(r"( starting)? at$", "", error.msg)
    return f"{problem[0].lower()}{problem[1:]} at “{printable(rest[:30].splitlines()[0])}”. Correct it."


def _fault(source: str, position: int, cause: str) -> UserError:
    return UserError(f"line {len(_LINE_END.findall(source, 0, position)) + 1}: {cause}")


def _next_value(source: str, position: int) -> int:
    gap = _BETWEEN_VALUES.match(source, position)
    return gap.end() if gap else position


def _bare(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "").replace(" ", "")


@dataclass(frozen=True)
class Story:
    """One user story of a prd.json."""

    id: str
    node: Node

    @property
    def finished(self) -> bool:
        flag = self.node.member(*FLAGS)
        return flag is not None and str(flag[1].value).strip().lower() in _FINISHED

    @property
    def depends_on(self) -> list[str]:
        needed = self.node.items_of("dependsOn", "dependencies", "blockedBy")
        return [one_line(one.text or one.text_of("id"), ID_LENGTH) for one in needed]

    @property
    def priority(self) -> float:
        """The priority as a number, lowest first. A story with none comes last."""
        if (word := self.node.text_of("priority").lower()) in _NO_PRIORITY:
            return math.inf
        if number := re.fullmatch(r"p?(-?[0-9]+(?:\.[0-9]+)?)", word):
            return float(number[1])
        if (rank := _RANKS.get(re.split(r"[\W_]", word)[0])) is None:
            raise self.node.fault(f"story {self.id} has the priority “{one_line(word, 30)}”. Give it a number.")
        return rank

    def as_step(self) -> Step:
        if not (wording := self.node.text_of(*TITLES)):
            raise self.node.fault(f'story {self.id} says nothing to do. Give it a "title".')
        title = one_line(wording, TITLE_LENGTH)
        details = [wording, *map(_wording, self.node.items_of("description", "details"))]
        details += map(_wording, self.node.items_of("notes"))
        description = "\n".join(one for one in dict.fromkeys(details) if one.split() not in ([], title.split()))
        criteria = tuple(filter(None, map(_wording, self.node.items_of(*CRITERIA))))
        status: StepStatus = "done" if self.finished else "open"
        needed = tuple(self.depends_on)
        return Step(title, criteria=criteria, description=description, story=self.id, status=status, depends_on=needed)


def story_list(root: Node) -> Node | None:
    lists = (root, *(root.get(name) for name in LISTS))
    return next((node for node in lists if node and node.value and isinstance(node.value, list)), None)


def stories_in(root: Node) -> list[Story]:
    """The stories in the file's order. One without an id is named after its place."""
    if (listed := story_list(root)) is None or not isinstance(listed.value, list):
        raise root.fault('it holds no stories. List them under "userStories".')
    if len(listed.value) > MAX_STORIES:
        raise listed.fault(f"it has {len(listed.value):,} stories, and the limit is {MAX_STORIES:,}. Split it.")
    nodes = listed.items
    given = [one_line(node.text_of("id"), ID_LENGTH) for node in nodes]
    taken = set(given)
    stories: dict[str, Story] = {}
    for number, (node, name) in enumerate(zip(nodes, given, strict=True), 1):
        if not isinstance(node.value, dict):
            raise node.fault(f'story {number} is not an object. Write it as {{"title": "…"}}.')
        if name in stories:
            raise node.fault(f"duplicate id {name}. Give each story its own.")
        story = Story(name or _free_id(number, taken), node)
        stories[story.id] = story
    return list(stories.values())


def _free_id(number: int, taken: set[str]) -> str:
    name = f"US-{number:03}"
    while name in taken:
        name += "a"
    return name


def _wording(node: Node) -> str:
    """A value's text. An object of unknown shape is passed on as written, so that no criterion is lost."""
    as_written = " ".join(node.source[node.start : node.end].split()) if isinstance(node.value, dict | list) else ""
    return node.text or node.text_of("criterion", "text", "description", "title") or as_written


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
    ticked = has("passes", _TICK) or (has("|".join(FLAGS), _TICK) and has("stories|tasks|steps", r"\s*\["))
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
    return _task(root) if named or _holds_stories(root) else None


def _holds_stories(root: Node) -> bool:
    if root.member("userStories"):
        return True
    listed = story_list(root)
    if listed is None or not isinstance(listed.value, list) or not isinstance(listed.value[0], dict):
        return False
    # A title and a tick are all that a list called "tasks" needs; elsewhere they could be anybody's data.
    called_tasks = listed in (root.get("stories"), root.get("tasks"))
    return any(_is_story(node, called_tasks) for node in listed.first(SAMPLED_STORIES))


def _is_story(node: Node, called_tasks: bool) -> bool:
    flag = node.member(*FLAGS)
    ticked = flag is not None and isinstance(flag[1].value, bool)
    if not node.text_of(*TITLES):
        return False
    if node.get("acceptanceCriteria"):
        return True
    return ticked and bool(called_tasks or node.get(*CRITERIA) or (node.get("passes") and not node.get("name")))


def _task(root: Node) -> TaskFile:
    steps = tuple(story.as_step() for story in _working_order(stories_in(root)))
    goal = root.text_of("description", "goal", "overview")
    upcoming = next((step for step in steps if not step.passed), steps[0])
    title = root.text_of("project", "projectName", "name", "title", "feature") or goal or upcoming.title
    feedback = root.get("feedbackCommands")
    return TaskFile(
        "prd",
        title,
        goal or "Finish every story in prd.json.",
        source=root.source,
        steps=steps,
        branch=root.text_of("branchName", "branch"),
        feedback=tuple(dict.fromkeys(_commands(feedback))) if feedback else (),
        quality=_quality(root),
    )


def _working_order(stories: list[Story]) -> list[Story]:
    """Orders stories: the finished first, then by priority among those whose dependencies are met."""
    needs = {story.id: story.depends_on for story in stories}
    _check_dependencies(stories, needs)
    places = {story.id: place for place, story in enumerate(stories) if not story.finished}
    sorter = TopologicalSorter({name: [other for other in needs[name] if other in places] for name in places})
    sorter.prepare()
    ordered = [story for story in stories if story.finished]
    ready: list[tuple[float, int]] = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heappush(ready, (stories[places[name]].priority, places[name]))
        ordered.append(stories[heappop(ready)[1]])
        sorter.done(ordered[-1].id)
    return ordered


def _check_dependencies(stories: list[Story], needs: dict[str, list[str]]) -> None:
    for story in stories:
        if unknown := [name for name in needs[story.id] if name not in needs]:
            raise story.node.fault(f"story {story.id} depends on “{unknown[0]}”, which is no story's id. Correct it.")
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        first = next(story for story in stories if story.id == cycle[0])
        named = " ".join(both_ends(" → ".join(cycle), CYCLE_LENGTH).split())
        raise first.node.fault(f"dependency cycle {named}. Remove one of these dependencies.") from None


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
