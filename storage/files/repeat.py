"""ralph-loop.local.md: a repeat loop's state, to show and to carry on from.

Other tools write it with a shell script that escapes nothing, so a YAML parser would refuse their files.
"""

import json
import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from core.errors import UserError
from core.loop.state import Loop
from core.loop.task import TaskFile
from core.text import lazy_pattern, one_line, printable

PATH = "ralph-loop.local.md"
TITLE_LENGTH = 60

_DISTINCTIVE_KEYS = {"max_iterations", "completion_promise"}
_KEYS = {"active", "iteration", "started_at", *_DISTINCTIVE_KEYS}
_NULL = {"", "~", "null", "none"}
_NAME = lazy_pattern(r"ralph[-_]loop\.local\b[^/\\]*\.(md|txt)$", re.IGNORECASE)
_RULE = lazy_pattern(r"^[^\S\n]*+(?:-{3,}+|—-?)[^\S\n]*+$", re.MULTILINE)
_FIELD = lazy_pattern(r"(\s*+)([\w-]++)\s*+:(.*)")
_QUOTED = lazy_pattern(r"""(?:"(.*?)"|'(.*?)'|[“„‘](.*?)[”“’])(?:\s++#[^"'”’]*+)?""")
_COMMENT = lazy_pattern(r"(?:^|\s)#.*")
_UNFIT_FOR_YAML = lazy_pattern("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def render(loop: Loop) -> str:
    fields = {
        "active": "false" if loop.ended else "true",
        "iteration": max(loop.iteration, 1),
        "max_iterations": loop.limits.iterations and loop.limits.iterations + loop.allowance_from.iterations,
        "completion_promise": _quoted(loop.promise) if loop.promise else "null",
        "started_at": f'"{datetime.fromtimestamp(loop.created_at, UTC):%Y-%m-%dT%H:%M:%SZ}"',
    }
    return "\n".join(["---", *(f"{key}: {value}" for key, value in fields.items()), "---", "", loop.goal, ""])


def is_evident(name: str, text: str) -> bool:
    keys = {key for key, _ in _fields(_parts(text)[0])} & _KEYS
    return bool(_NAME.search(name)) or (len(keys) > 1 and not keys.isdisjoint(_DISTINCTIVE_KEYS))


def read(name: str, text: str) -> TaskFile | None:
    if not is_evident(name, text):
        return None
    front_matter, prompt = _parts(text)
    fields: dict[str, str] = {}
    for key, value in _fields(front_matter):
        if key in _KEYS and fields.setdefault(key, value) != value:
            raise UserError(f"it gives {key} twice. Keep one.")
    if prompt is None or _KEYS.isdisjoint(fields):
        raise UserError("its front matter is missing or not closed. Put iteration: 1 between two lines of --- on top.")
    if not prompt:
        raise UserError("it has no prompt. Write the task below the second ---.")
    iteration = _number(fields, "iteration") or 1
    most = _number(fields, "max_iterations")
    if most and iteration > most:
        raise UserError(f"iteration {iteration} is past max_iterations {most}. Raise that, or set it to 0 for none.")
    promise = _text(fields, "completion_promise")
    return replace(with_prompt(prompt), promise=promise, iterations_done=iteration - 1, max_iterations=most)


def with_prompt(prompt: str) -> TaskFile:
    return TaskFile("repeat", one_line(printable(prompt.partition("\n")[0].lstrip("# ")), TITLE_LENGTH), prompt)


def _parts(text: str) -> tuple[str, str | None]:
    """The front matter, and the prompt if the front matter is closed."""
    text = re.sub(r"\r\n?", "\n", text).lstrip()
    if not (opening := _RULE.match(text)):
        return "", None
    if not (closing := _RULE.search(text, opening.end())):
        return text[opening.end() :].partition("\n\n")[0], None
    return text[opening.end() : closing.start()], re.sub(r"\A\s*\n", "", text[closing.end() :].rstrip())


def _fields(front_matter: str) -> list[tuple[str, str]]:
    """The front matter's keys and values. A value may go on in lines that are indented further."""
    fields: list[tuple[str, list[str]]] = []
    indent = 0
    for line in front_matter.split("\n"):
        if (field := _FIELD.match(line)) and (not fields or len(field[1]) <= indent):
            indent = len(field[1])
            value = field[3].strip()
            fields.append((field[2].lower().replace("-", "_"), [] if re.fullmatch("[|>][+-]?", value) else [value]))
        elif fields and not line.lstrip().startswith("#"):
            fields[-1][1].append(line.strip())
    return [(key, " ".join(filter(None, lines))) for key, lines in fields]


def _number(fields: dict[str, str], key: str) -> int | None:
    if not (value := _text(fields, key).strip()):
        return None
    if not re.fullmatch("[0-9]{1,9}", value):
        raise UserError(f"{key} is “{one_line(printable(value), 30)}”. Give it a whole number, such as 5.")
    return int(value)


def _text(fields: dict[str, str], key: str) -> str:
    value = fields.get(key, "")
    if not (quoted := _QUOTED.fullmatch(value)):
        if value.startswith(('"', "'", "“", "‘")):
            raise UserError(f"the quote in {key} is not closed. Put the whole value in quotes.")
        value = _COMMENT.sub("", value).strip()
        return "" if value.lower() in _NULL else value
    double, single, curly = quoted.groups("")
    with suppress(ValueError):
        double = json.loads(f'"{double}"')
    text = printable(double or single.replace("''", "'") or curly)
    return text if text.strip() else ""


def _quoted(text: str) -> str:
    return _UNFIT_FOR_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text, ensure_ascii=False))
