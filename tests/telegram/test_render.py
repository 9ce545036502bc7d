"""Rendering, judged by Telegram's own parser."""

import json
import random
from typing import get_args

import pytest

from bot.telegram.render import render, units
from core.messages import Message, Span, Style

tdjson = pytest.importorskip("tdjson")

HOSTILE = [
    *("<promise>", "</code>", "a < b", "&amp;", "&#60;", "🙂", "é", " ", " ", "\n", "(", ").", '"', "*_`", "word"),
    *("main.py", "README.md", "/workspace", "/cancel@some_bot", "@someone", "#tag", "#·a", "$USD", "a@example.com"),
    *("https://example.com/a?b=1&c", "tg://resolve", "пример.рф", "127.0.0.1:80", "x" * 700, "🙂" * 700),
]
CODE = {"textEntityTypeCode", "textEntityTypePre"}


def td(kind, **fields):
    answer = json.loads(tdjson.td_execute(json.dumps({"@type": kind, **fields}).encode()))
    assert answer["@type"] != "error", answer
    return answer


@pytest.fixture(autouse=True, scope="module")
def quiet_parser():
    td("setLogVerbosityLevel", new_verbosity_level=0)


def parsed(part):
    return td("parseTextEntities", text=part.html, parse_mode={"@type": "textParseModeHTML"})


def covered(entity):
    return set(range(entity["offset"], entity["offset"] + entity["length"]))


def tappable(part):
    """What Telegram would link by itself. It does not where code is in the way."""
    shown = parsed(part)
    code = set().union(*(covered(entity) for entity in shown["entities"] if entity["type"]["@type"] in CODE))
    return [entity for entity in td("getTextEntities", text=shown["text"])["entities"] if not covered(entity) & code]


def hostile(chance):
    return "".join(chance.choices(HOSTILE, k=chance.choice([1, 3, 10, 200])))


def test_any_message_is_accepted_and_shown_unchanged():
    chance = random.Random(1)
    for _ in range(100):
        message = Message(tuple(Span(hostile(chance), chance.choice(get_args(Style))) for _ in range(4)))
        shown = [parsed(part)["text"] for part in render(message)]
        assert all(0 < units(text) <= 4096 for text in shown)
        assert "".join(shown).strip() == message.text.strip()


@pytest.mark.parametrize("style", ["quoted", "bold", "fold", "code", "block"])
def test_outside_text_never_becomes_tappable(style):
    chance = random.Random(2)
    for _ in range(100):
        for part in render(Message((Span(hostile(chance), style),))):
            assert not tappable(part), part.html


def test_our_own_commands_stay_tappable_and_prose_stays_prose():
    [part] = render(Message((Span("Wrote (main.py), e.g. 1.5 and/or more.", "quoted"), Span(" Send /status."))))
    assert part.html == "Wrote (<code>main.py</code>), e.g. 1.5 and/or more. Send /status."
    assert len(tappable(part)) == 1


def test_a_page_of_file_names_stays_within_the_limit_on_entities():
    [part] = render(Message((Span("a.py " * 500, "quoted"),)))
    assert len(parsed(part)["entities"]) < 100 and not tappable(part)


def test_control_characters_and_lone_surrogates_are_made_safe():
    [part] = render(Message((Span("\x1b[31mred\x00 \ud83d", "block"),)))
    assert parsed(part)["text"] == "red \ufffd"
