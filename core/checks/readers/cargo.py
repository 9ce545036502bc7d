"""Reads the output of `cargo test`, naming each test after the binary that ran it."""

import re
from collections.abc import Sequence

from core.checks.report import RunResults, Status

_STATUSES: dict[str, Status] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
_BINARY = re.compile(r" +Running (?:unittests )?(\S+) \(.*?([^/]+)-[0-9a-f]{16}\)$| +Doc-tests (\S+)$")
_START = re.compile(r"running \d+ tests?$")
_TEST = re.compile(r"test (.+?) \.\.\. (.*)")
_STATUS = re.compile(r"^(ok|FAILED|ignored)\b|(ok|FAILED)$")
_OUTPUT = re.compile(r"---- (.+) stdout ----$")
_UNSTABLE = re.compile(r" ?\(line \d+\)")
_MODE = re.compile(r" - (should panic|compile fail|compile)$")


def read(lines: Sequence[str], found: RunResults) -> None:
    binary = ""
    section: list[str] | None = None
    for line in lines:
        named = _BINARY.match(line)
        if section is not None and (named or line.startswith("error: test failed")):
            _read_unfinished(binary, section, found)
            section = None
        if named:
            binary = f"{named[3]} doc-tests" if named[3] else f"{named[2]} {named[1]}"
        elif section is None:
            section = [] if _START.match(line) else None
        elif line.startswith("test result: "):
            _read_binary(binary, section, found)
            section = None
        else:
            section.append(line)
    if section is not None and binary:
        _read_unfinished(binary, section, found)


def _read_unfinished(binary: str, lines: Sequence[str], found: RunResults) -> None:
    """Reads a binary that crashed or exited before its last test had ended. That is a failure, whatever its exit."""
    _read_binary(binary, lines, found)
    found.test(binary or "cargo test", "failed", "\n".join(["The test binary crashed or exited early.", *lines[-10:]]))


def _read_binary(binary: str, lines: Sequence[str], found: RunResults) -> None:
    found.has_tests |= bool(binary)
    end = lines.index("failures:") if "failures:" in lines else len(lines)
    identities: dict[str, str] = {}
    name = ""
    for line in lines[:end]:
        if test := _TEST.match(line):
            name, line = _MODE.sub("", test[1]), test[2]
        # What a test prints can push its status to a later line.
        if name and (status := _STATUS.search(line)):
            identity = f"{binary}::{_UNSTABLE.sub('', name)}".removeprefix("::")
            identities[name] = found.test(identity, _STATUSES[status[1] or status[2]])
            name = ""
    outputs: dict[str, list[str]] = {}
    output: list[str] = []
    for line in lines[end:]:
        if heading := _OUTPUT.match(line):
            output = outputs.setdefault(heading[1], [])
        elif line == "failures:":
            output = []
        else:
            output.append(line)
    for name, identity in identities.items():
        found.explain_failure(identity, "\n".join(outputs.get(name, ())))
