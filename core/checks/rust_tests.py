"""Tells the tests in a Rust file from the code beside them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import tree_sitter_rust
from tree_sitter import Language, Node, Parser

_RUST = Language(tree_sitter_rust.language())
_FOR_TESTS = re.compile(rb"#\[\s*(?:cfg\(\s*(?:all\(\s*)?test\b|(?:\w+::)*(?:rs)?test(?:_case)?\s*[\](])")
_BEFORE_AN_ITEM = ("attribute_item", "line_comment", "block_comment")


@dataclass(frozen=True)
class _Span:
    """The bytes of one test item in a module. An empty span marks where the module ends."""

    module: tuple[bytes, ...]
    start: int
    end: int


def tests_in(source: bytes) -> bytes:
    return b"".join(source[span.start : span.end] for span in _spans(source)) if b"test" in source else b""


def with_tests_of(code: bytes, other: bytes) -> bytes:
    """One file's code with another's tests, each at the end of its module."""
    tests: defaultdict[tuple[bytes, ...], bytes] = defaultdict(bytes)
    for span in _spans(other):
        tests[span.module] += other[span.start : span.end]
    parts, position = [], 0
    for span in _spans(code):
        parts.append(code[position : span.start])
        if span.start == span.end and (its := tests.pop(span.module, b"")):
            parts.append(b"\n" + its)
        position = span.end
    return b"".join(parts)


def _spans(source: bytes) -> Iterator[_Span]:
    return _spans_in(Parser(_RUST).parse(source).root_node.named_children, (), len(source))


def _spans_in(nodes: list[Node], module: tuple[bytes, ...], end: int) -> Iterator[_Span]:
    leading: list[Node] = []
    for node in nodes:
        if node.type in _BEFORE_AN_ITEM:
            # A comment above the item's attributes stays with the code, unless it documents the item.
            leading += [node] if leading or node.type == "attribute_item" or node.child_by_field_name("outer") else []
            continue
        name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
        if any(_FOR_TESTS.match(one.text or b"") for one in leading):
            following = node.next_named_sibling
            yield _Span(module, leading[0].start_byte, following.start_byte if following else end)
        elif node.type == "mod_item" and name and body:
            yield from _spans_in(body.named_children, (*module, name.text or b""), body.end_byte - 1)
        leading = []
    yield _Span(module, end, end)
