"""Reads JUnit XML as pytest writes it: any number of documents, one after the other."""

import io
import re
from xml.etree.ElementTree import Element, ParseError, iterparse

from core.checks.report import RunResults, Status, UnreadableError

_DECLARATION = re.compile(rb"<\?xml [^<>]*\?>")


def read(documents: bytes, found: RunResults) -> None:
    if not documents:
        return
    found.has_tests = True
    # Inside an element no document can declare entities.
    source = io.BytesIO(b"<runs>%b</runs>" % _DECLARATION.sub(b"", documents))
    identities: dict[str, str] = {}
    try:
        for _, element in iterparse(source):
            if element.tag == "testcase":
                _case(element, identities, found)
                element.clear()
            elif element.tag == "testsuite":
                identities.clear()
    except ParseError as error:
        raise UnreadableError(f"its JUnit report is broken ({error})") from error


def _case(case: Element, identities: dict[str, str], found: RunResults) -> None:
    if not (name := _name(case)):
        return
    faults = [child for child in case if child.tag in ("failure", "error")]
    detail = "\n".join(map(_text, faults))
    status: Status = "failed" if faults else "passed" if case.find("skipped") is None else "skipped"
    # A test whose teardown fails too is listed twice.
    if name in identities and any(fault.get("message", "").startswith("failed on teardown") for fault in faults):
        found.tests[identities[name]] = "failed"
        found.explain_failure(identities[name], detail)
    else:
        identities[name] = found.test(name, status, detail)


def _text(fault: Element) -> str:
    """The traceback, after the message if `--tb=no` or the like has left the error out of it."""
    message, text = fault.get("message", ""), fault.text or ""
    return text if "\nE " in text or "Traceback" in text else f"{message}\n{text}".strip()


def _name(case: Element) -> str:
    """pytest's node id, where the report allows it to be rebuilt."""
    file, group, name = case.get("file", ""), case.get("classname", ""), case.get("name", "")
    if not group:
        return file or name
    module = file.removesuffix(".py").replace("/", ".")
    if file and f"{group}.".startswith(f"{module}."):
        return "::".join([file, *group[len(module) :].split(".")[1:], name])
    return f"{group}::{name}"
