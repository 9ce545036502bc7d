"""The stories of a prd.json, under the names that the various tools give their parts."""

import math
import re
from dataclasses import dataclass

from core.loop.plan import TITLE_LENGTH, Step
from core.text import one_line
from storage.files.prd_json import Node

MOST_STORIES, ID_LENGTH = 1000, 100

LISTS = ("userStories", "stories", "tasks", "features", "items")
TITLES = ("title", "name", "summary", "task", "story", "description")
CRITERIA = ("acceptanceCriteria", "criteria", "acceptance", "steps")
FLAGS = ("passes", "passed", "completed", "complete", "done", "status")

_FINISHED = {"true", "yes", "1", "done", "complete", "completed", "pass", "passed", "passing", "finished", "closed"}
_NO_PRIORITY = {"", "-", "?", "n/a", "none", "tbd"}
_RANKS = {"critical": 0, "urgent": 0, "highest": 0, "high": 1, "medium": 2, "normal": 2, "low": 3, "lowest": 4}
_RANKS |= {"must": 1, "should": 2, "could": 3}


@dataclass(frozen=True)
class Story:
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
        """A story with none comes last."""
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
        return Step(
            title,
            criteria=tuple(filter(None, map(_wording, self.node.items_of(*CRITERIA)))),
            description="\n".join(
                detail for detail in dict.fromkeys(details) if detail.split() not in ([], title.split())
            ),
            story=self.id,
            status="done" if self.finished else "open",
        )


def story_list(root: Node) -> Node | None:
    lists = (root, *(root.get(name) for name in LISTS))
    return next((node for node in lists if node and node.value and isinstance(node.value, list)), None)


def stories_in(root: Node) -> list[Story]:
    """In the file's order. One without an id is named after its place."""
    if (listed := story_list(root)) is None or not isinstance(listed.value, list):
        raise root.fault('it holds no stories. List them under "userStories".')
    if len(listed.value) > MOST_STORIES:
        raise listed.fault(f"it has {len(listed.value):,} stories, and the limit is {MOST_STORIES:,}. Split it.")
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
    """An object of an unknown shape is passed on as it is written, so that no criterion is lost."""
    as_written = " ".join(node.source[node.start : node.end].split()) if isinstance(node.value, dict | list) else ""
    return node.text or node.text_of("criterion", "text", "description", "title") or as_written
