"""The stories of a JSON file, under the keys and in the wrappers that the various tools use."""

import math
import re
from collections import Counter
from dataclasses import dataclass

from core.loop.plan import TITLE_LENGTH, Step, StepStatus
from core.text import one_line, printable
from storage.files.prd_json import Node

MAX_STORIES = 1000
SAMPLED_STORIES = 20
ID_LENGTH = 100
MAX_DEPTH = 4

LISTS = ("userStories", "stories", "tasks", "features", "items")
TITLES = ("title", "name", "summary", "task", "story", "feature", "subject", "description", "content", "text")
CRITERIA = ("acceptanceCriteria", "criteria", "acceptance", "steps", "successCriteria", "doneWhen", "testSteps")
FLAGS = ("passes", "passed", "completed", "complete", "done", "status", "passing", "implemented", "isDone", "state")
_IDS = ("id", "storyId", "taskId", "featureId", "key")
_NEEDS = ("dependsOn", "dependencies", "blockedBy", "deps")
_PROSE = ("description", "details", "notes")
_TASK_LISTS = ("userStories", "stories", "tasks", "features", "subtasks", "chunks", "featureList", "backlog", "todos")
_GROUP_LISTS = ("phases", "epics", "milestones", "sprints", "categories", "groups", "sections", "modules")

_FINISHED = {"true", "yes", "1", "done", "complete", "completed", "pass", "passed", "passing", "finished", "closed"}
_FINISHED |= {"implemented", "verified", "merged", "shipped", "resolved"}
_UNFINISHED = {
    "pending",
    "todo",
    "open",
    "notstarted",
    "inprogress",
    "review",
    "blocked",
    "planned",
    "ready",
    "backlog",
}
_UNFINISHED |= {"failing", "failed", "fail", "incomplete"}
_DEFERRED = {"deferred", "postponed", "onhold"}
_LEFT_OUT = _DEFERRED | {"cancelled", "canceled", "optional", "skip", "skipped", "obsolete", "deprecated", "dropped"}
_LEFT_OUT |= {"wont", "wontdo", "wontfix", "wonthave", "abandoned", "outofscope"}
_NO_PRIORITY = {"", "-", "?", "n/a", "none", "tbd"}
_RANKS = {"critical": 0, "urgent": 0, "highest": 0, "high": 1, "medium": 2, "low": 3, "lowest": 4}
_RANKS |= {"must": 1, "should": 2, "could": 3, "nice": 3}


@dataclass(frozen=True)
class Story:
    """One story. `group` counts the phases or epics of its file, and `prefix` is its group's part of ids."""

    id: str
    node: Node
    group: int = 0
    prefix: str = ""

    @property
    def title(self) -> str:
        return one_line(self.node.text_of(*TITLES), TITLE_LENGTH) or self.id

    @property
    def finished(self) -> bool:
        flag = self.node.member(*FLAGS)
        return flag is not None and _word(flag[1]) in _FINISHED

    @property
    def is_left_out(self) -> bool:
        return self._is_marked(_LEFT_OUT)

    @property
    def is_deferred(self) -> bool:
        return self._is_marked(_DEFERRED)

    @property
    def open_subtasks(self) -> list["Story"]:
        subtasks = (Story("", node) for node in self.node.items_of("subtasks") if node.member(*FLAGS))
        return [subtask for subtask in subtasks if not (subtask.finished or subtask.is_left_out)]

    @property
    def depends_on(self) -> list[str]:
        names = (one.text or one.text_of(*_IDS) for one in self.node.items_of(*_NEEDS))
        return [self.prefix + one_line(name, ID_LENGTH) for name in names if name.lower() not in _NO_PRIORITY]

    @property
    def priority(self) -> float:
        """The priority as a number, lowest first. An unknown word is in the middle, and a story with none is last."""
        if (word := self.node.text_of("priority").lower()) in _NO_PRIORITY:
            return math.inf
        if number := re.match(r"p?(-?[0-9]+(?:\.[0-9]+)?)", word):
            return float(number[1])
        return _RANKS.get(re.split(r"[\W_]", word)[0], _RANKS["medium"])

    def as_step(self) -> Step:
        node = self.node
        if not (wording := node.text_of(*TITLES)):
            raise node.fault(f'story {self.id} says nothing to do. Give it a "title".')
        prose = [wording, *(_wording(item) for name in _PROSE for item in node.items_of(name))]
        prose = [one for one in dict.fromkeys(prose) if one.split() not in ([], self.title.split())]
        used = [node.get(*names) for names in (_IDS, CRITERIA, FLAGS, _NEEDS, ["priority"])] + [*map(node.get, _PROSE)]
        others = [(key, value) for key, value in node.members if value not in used and value.text != wording]
        description = "\n".join([*prose, *_fields(others)])
        criteria = tuple(filter(None, map(_wording, node.items_of(*CRITERIA))))
        status: StepStatus = "done" if self.finished else "open"
        needed = tuple(self.depends_on)
        return Step(self.title, "", criteria, description, self.id, status, depends_on=needed)

    def _is_marked(self, words: set[str]) -> bool:
        """Whether its status or priority is one of these words, or it has a flag of that name."""
        said = (_word(member[1]) for name in (*FLAGS, "priority") if (member := self.node.member(name)))
        flags = (member[1].value for word in words if (member := self.node.member(word)))
        return not self.finished and (any(word in words for word in said) or any(flag is True for flag in flags))


def story_list(root: Node) -> Node | None:
    """The list at the top of a file, or under one of the usual keys there."""
    lists = (root, *(root.get(name) for name in LISTS))
    return next((node for node in lists if node and node.value and isinstance(node.value, list)), None)


def holds_stories(root: Node, *, called_tasks: bool) -> bool:
    return bool(root.member("userStories") or _lists_in(root, called_tasks))


def stories_in(root: Node) -> list[Story]:
    """The stories in the file's order. One without an id is named after its key or its place."""
    lists = _lists_in(root, called_tasks=True) or list(filter(None, [story_list(root)]))
    if not lists:
        raise root.fault('it holds no stories. List them under "userStories".')
    if (total := sum(map(_size, lists))) > MAX_STORIES:
        raise lists[0].fault(f"it has {total:,} stories, and the limit is {MAX_STORIES:,}. Split it.")
    groups = [_with_ids(listed) for listed in lists]
    taken = Counter(name for group in groups for name in {name for name, _ in group} if name)
    ids_start_again = any(times > 1 for times in taken.values())
    stories: dict[str, Story] = {}
    for number, group in enumerate(groups, 1):
        prefix = f"{number}-" if ids_start_again else ""
        for name, node in group:
            if not isinstance(node.value, dict):
                raise node.fault(f'story {len(stories) + 1} is not an object. Write it as {{"title": "…"}}.')
            story = Story(prefix + name if name else _free_id(len(stories) + 1, taken), node, number, prefix)
            if stories.setdefault(story.id, story) is not story:
                raise node.fault(f"duplicate id {name}. Give each story its own.")
    return list(stories.values())


def _lists_in(node: Node, called_tasks: bool, depth: int = 0) -> list[Node]:
    """The lists and maps in a value that hold stories."""
    if depth > MAX_DEPTH or not _size(node):
        return []
    is_list = isinstance(node.value, list)
    if is_list and any(_is_story(entry, called_tasks) for entry in node.first(SAMPLED_STORIES)):
        return [node]
    if _size(node) > MAX_STORIES:
        return []
    return _lists_in_groups(node, depth) if is_list else _lists_in_object(node, called_tasks, depth)


def _lists_in_object(node: Node, called_tasks: bool, depth: int) -> list[Node]:
    def inside(value: Node) -> list[Node]:
        return _lists_in(value, any(node.get(name) is value for name in _TASK_LISTS), depth + 1)

    if (usual := node.get("userStories")) and isinstance(usual.value, list):
        return [usual]
    if found := next(filter(None, map(inside, filter(None, map(node.get, LISTS)))), None):
        return found
    if (groups := node.get(*_GROUP_LISTS)) and (found := _lists_in_groups(groups, depth)):
        return found
    if all(_is_story(value, called_tasks) for _, value in node.members):
        return [node]
    named = {key.text: lists for key, value in node.members if (lists := inside(value))}
    if named and ("master" in named or all(value.member("metadata") for _, value in node.members)):
        return _open_tag(named)
    return [listed for lists in named.values() for listed in lists]


def _lists_in_groups(groups: Node, depth: int) -> list[Node]:
    return [listed for group in _entries(groups) for listed in _lists_in(group, False, depth + 1)]


def _open_tag(tags: dict[str, list[Node]]) -> list[Node]:
    """The Taskmaster tag to work on: master if that is open, else the first that is. Each is a plan of its own."""

    def is_open(lists: list[Node]) -> bool:
        stories = (Story("", node) for listed in lists for node in _entries(listed))
        return any(not (story.finished or story.is_left_out) for story in stories)

    in_order = [tags[name] for name in sorted(tags, key=lambda name: name != "master")]
    return next(filter(is_open, in_order), in_order[0])


def _is_story(node: Node, called_tasks: bool) -> bool:
    """Whether an entry is a story.

    A title and a flag are all that a list called "tasks" needs; elsewhere they could be anybody's data.
    """
    if not node.text_of(*TITLES):
        return False
    if node.get("acceptanceCriteria", "testStrategy"):
        return True
    if (flag := node.member(*FLAGS)) is None:
        return called_tasks and bool(node.get(*CRITERIA, "priority"))
    if not isinstance(flag[1].value, bool) and _word(flag[1]) not in _FINISHED | _UNFINISHED | _LEFT_OUT:
        return False
    # With a name alone, "passes" may be a pupil's.
    passes = node.get("passes") and node.text_of(*(name for name in TITLES if name != "name"))
    return called_tasks or bool(passes or node.member(*CRITERIA, *_NEEDS))


def _size(node: Node) -> int:
    return len(node.value) if isinstance(node.value, list | dict) else 0


def _entries(listed: Node) -> list[Node]:
    return [value for _, value in listed.members] or listed.items


def _with_ids(listed: Node) -> list[tuple[str, Node]]:
    keyed = [(key.text, value) for key, value in listed.members] or [("", item) for item in listed.items]
    return [(one_line(node.text_of(*_IDS) or key, ID_LENGTH), node) for key, node in keyed]


def _free_id(number: int, taken: Counter[str]) -> str:
    name = f"US-{number:03}"
    while name in taken:
        name += "a"
    return name


def _word(node: Node) -> str:
    return re.sub(r"[\W_]", "", str(node.value).lower()) if not _size(node) else ""


def _wording(node: Node) -> str:
    """A criterion or a note as text. An object's main text comes first, and its other fields follow."""
    main = node.get("criterion", "text", "description", "title")
    if not (main and main.text):
        return "\n  ".join(_lines(node))
    used = [main, node.get(*_IDS), node.get(*FLAGS)]
    return "\n  ".join([main.text, *_fields([(key, value) for key, value in node.members if value not in used])])


def _fields(members: list[tuple[Node, Node]], depth: int = 0) -> list[str]:
    fields = []
    for key, value in members:
        lines = _lines(value, depth + 1)
        if lines and _size(value):
            fields += [f"{key.text}:", *(f"  {line}" for line in lines)]
        elif lines:
            fields.append(f"{key.text}: {lines[0]}")
    return fields


def _lines(node: Node, depth: int = 0) -> list[str]:
    """Any value as an indented outline, so that a field of unknown meaning is passed on whole."""
    if node.is_empty:
        return []
    if isinstance(node.value, str):
        return [node.text] if node.text else []
    if depth > MAX_DEPTH or not _size(node):
        return [printable(" ".join(node.source[node.start : node.end].split()))]
    if node.members:
        return _fields(node.members, depth)
    items = (_lines(item, depth + 1) for item in node.items)
    return [f"{'  ' if place else '- '}{line}" for lines in items for place, line in enumerate(lines)]
