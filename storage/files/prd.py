"""prd.json as a view of a loop: the file that it came with, or the common shape for stories that were planned."""

import json
from dataclasses import dataclass
from functools import lru_cache

from core.loop.state import Loop
from storage.files.prd_reader import FLAGS, Story, parse, stories_in

PATH = "prd.json"


@dataclass(frozen=True)
class _Flip:
    """The edit of the source that turns one story's flag to the opposite of `finished`."""

    story: str
    finished: bool
    start: int
    end: int
    text: str


def render(loop: Loop) -> str:
    return _with_flags(loop) if loop.source else _generated(loop)


def _with_flags(loop: Loop) -> str:
    passed = {step.story for step in loop.steps if step.passed}
    parts = []
    copied = 0
    for flip in _flips(loop.source):
        if (flip.story in passed) != flip.finished:
            parts += [loop.source[copied : flip.start], flip.text]
            copied = flip.end
    return "".join([*parts, loop.source[copied:]])


@lru_cache(maxsize=16)
def _flips(source: str) -> tuple[_Flip, ...]:
    stories = stories_in(parse(source))
    flags = (story.node.member(*FLAGS) for story in stories)
    usual_key = next((flag[0].text for flag in flags if flag), FLAGS[0])
    return tuple(_flip(story, usual_key) for story in stories)


def _flip(story: Story, usual_key: str) -> _Flip:
    if flag := story.node.member(*FLAGS):
        key, value = flag
        return _Flip(story.id, story.finished, value.start, value.end, _flag(not story.finished, key.text, value.value))
    end = story.node.members[-1][1].end
    before_last_key = story.node.source[story.node.start : story.node.members[-1][0].start]
    spacing = before_last_key[len(before_last_key.rstrip()) :]
    added = f",{spacing}{json.dumps(usual_key)}: {_flag(True, usual_key, None)}"
    return _Flip(story.id, False, end, end, added)


def _flag(finished: bool, key: str, old: object) -> str:
    """A flag's new value as JSON, of the same type as the value that it replaces."""
    if key.lower() == "status" and not isinstance(old, bool):
        return '"done"' if finished else '"pending"'
    if type(old) is int:
        return str(int(finished))
    return f'"{json.dumps(finished)}"' if isinstance(old, str) else json.dumps(finished)


def _generated(loop: Loop) -> str:
    stories = [
        {
            "id": step.story,
            "title": step.title,
            "description": step.description,
            "acceptanceCriteria": step.criteria,
            "priority": number,
            "passes": step.passed,
        }
        for number, step in enumerate(loop.steps, 1)
    ]
    document = {
        "project": loop.title,
        "branchName": loop.branch,
        "description": loop.goal,
        "repoQualityClass": loop.mode.quality,
        "feedbackCommands": [check.command for check in loop.checks if not check.goal],
        "checks": [check.command for check in loop.checks if check.goal],
        "userStories": stories,
    }
    return json.dumps({key: value for key, value in document.items() if value}, indent=2, ensure_ascii=False) + "\n"
