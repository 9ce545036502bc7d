"""Reorders a failure's text so that the error comes first, then its place, then the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

from core.text import lazy_pattern

_MAX_LINE = 500

_PYTEST_ERROR = lazy_pattern(r"E(?: {3}|$)")
_PYTEST_PLACE = lazy_pattern(r"([^\s>][^:]*\.\w+:\d+):(?: in \S+| \w+)?$")
_PYTHON_FRAME = lazy_pattern(r'(?:E)? +File "(.+)", line (\d+)')
_RUST_PANIC = lazy_pattern(r"thread '.*panicked at (\S+:\d+):\d+:$")
_GO_MESSAGE = lazy_pattern(r"(\S+\.go:\d+)(?::\d+)?: (.+)")
_EXCEPTION = lazy_pattern(r"(?:[\w.:]*(?:Error|Exception)(?: \[\w+\])?|panic|fatal error): ")
_FAILURE = lazy_pattern(r"\b(?:FAIL(?:ED)?|[Ff]ail(?:ed|ure)|[Ee]rror|[Aa]ssertion|undefined reference)\b")
_PLACE = lazy_pattern(r"(?<![^\s(\[])(?:file://)?([\w./@$-]+\.[A-Za-z]+:\d+)")
_FOREIGN = lazy_pattern(r"site-packages|node_modules|^/|^\.\./|^<")


@dataclass(frozen=True)
class _Excerpt:
    """A failure's text, split into the error, its place and the rest."""

    error: str
    place: str
    rest: Sequence[str]


def error_first(text: str) -> str:
    lines = [line[:_MAX_LINE].rstrip() for line in text.split("\n") if line.strip()]
    if not lines:
        return ""
    parts = _pytest(lines) or _python(lines) or _rust(lines) or _go(lines) or _other(lines)
    place = [f"at {parts.place.removeprefix('./')}"] if parts.place else []
    return "\n".join([parts.error.strip(), *place, *parts.rest])


def names_an_error(line: str) -> bool:
    return bool(_EXCEPTION.search(line[:100]) or "undefined reference" in line or line.startswith("CMake Error"))


def _pytest(lines: list[str]) -> _Excerpt | None:
    """Splits pytest's text. Where one exception led to another, the last run of `E` lines is the error."""
    marked = [index for index, line in enumerate(lines) if _PYTEST_ERROR.match(line)]
    if not marked:
        return None
    start = marked[-1]
    while start and _PYTEST_ERROR.match(lines[start - 1]):
        start -= 1
    message = [line[1:].strip() for line in lines[start : marked[-1] + 1]]
    if _PYTHON_FRAME.match(lines[start]) and (syntax_error := _python([line[4:] for line in lines[start:]])):
        return syntax_error
    places = [match[1] for line in lines if (match := _PYTEST_PLACE.match(line))]
    sources = [line for line in lines if line.startswith(">")]
    callers = [f"from {place}" for place in reversed(places[:-1]) if not _FOREIGN.search(place)]
    return _Excerpt(message[0], _own_place(places[::-1]), [*message[1:], *sources[-1:], *callers])


def _python(lines: list[str]) -> _Excerpt | None:
    matches = map(_PYTHON_FRAME.match, lines)
    frames = {index: f"{match[1]}:{match[2]}" for index, match in enumerate(matches) if match}
    if not frames:
        return None
    start = next((index for index in range(max(frames), len(lines)) if not lines[index].startswith(" ")), None)
    if start is None:
        return None
    rest = [*lines[start + 1 :], *lines[min(frames) : start]]
    return _Excerpt(lines[start], _own_place([*reversed(frames.values())]), rest)


def _rust(lines: list[str]) -> _Excerpt | None:
    for index, line in enumerate(lines[:-1]):
        if panic := _RUST_PANIC.match(line):
            rest = [line for line in lines[index + 2 :] if "RUST_BACKTRACE" not in line]
            return _Excerpt(lines[index + 1], panic[1], [*rest, *lines[:index]])
    return None


def _go(lines: list[str]) -> _Excerpt | None:
    """Splits Go's text. It prints a test's log and errors alike, and a test most often ends on its error."""
    messages = [match for line in lines if (match := _GO_MESSAGE.match(line.strip()))]
    if not messages or any(line.startswith("panic: ") for line in lines):
        return None
    message = messages[-1] if lines[0].startswith(" ") else messages[0]
    return _Excerpt(message[2], message[1], lines)


def _other(lines: list[str]) -> _Excerpt:
    exceptions = (index for index, line in enumerate(lines) if _EXCEPTION.match(line.strip()))
    failures = (index for index, line in enumerate(lines) if _FAILURE.search(line) and not _is_frame(line))
    start = next(exceptions, None)
    if start is None:
        start = next(failures, 0)
    error, rest = lines[start], lines[start + 1 :]
    # As in "Expected values to be strictly equal:", which says little without the next line.
    if error.endswith(":") and rest and not _is_frame(rest[0]):
        error = f"{error} {rest.pop(0).strip()}"
    places = [match[1] for line in (*lines[:start], *rest, error) if (match := _PLACE.search(line))]
    return _Excerpt(error, _own_place(places), [*rest, *lines[:start]])


def _is_frame(line: str) -> bool:
    return line.lstrip().startswith("at ") or ":in " in line


def _own_place(places: Sequence[str]) -> str:
    """The first place that is in the project, else the first of all."""
    return next((place for place in places if not _FOREIGN.search(place)), places[0] if places else "")
