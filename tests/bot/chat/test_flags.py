import shlex

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from bot.chat.flags import Flags
from bot.chat.triggers import parse_task, parse_trigger
from bot.settings.values import parse_duration
from core.errors import UserError

EVERY_FLAG = (
    "--mode PRD --max-iterations=0 --completion-promise 'ALL DONE' --check 'make test' --check=true --budget 2.50 "
    "--timeout 1h30m --agent codex --critic none --no-deslop --quality library --dry-run"
)
EVERY_VALUE = Flags("prd", 0, "ALL DONE", ("make test", "true"), 2.5, 5400, "codex", "none", True, "library", True)


def parsed(task):
    trigger = parse_trigger(f"/loop {task}")
    return trigger.goal, trigger.flags


def test_every_flag_works_before_the_goal_after_it_and_on_the_command_line():
    assert parsed(f"{EVERY_FLAG} tidy up") == parsed(f"tidy up\n{EVERY_FLAG}") == ("tidy up", EVERY_VALUE)
    assert parse_task("tidy up", shlex.split(EVERY_FLAG)).flags == EVERY_VALUE


@pytest.mark.parametrize(
    ("task", "goal", "flags"),
    [
        ("a —max-iterations=4 –completion-promise “b c”", "a", Flags(max_iterations=4, completion_promise="b c")),
        ("a --completion-promise ‘it’s done’ b", "a b", Flags(completion_promise="it’s done")),
        ("a --Max-Iterations 3\n\n  b", "a\n\n  b", Flags(max_iterations=3)),
        ("a\n--max-iterations 3 b", "a\nb", Flags(max_iterations=3)),
        ('a --check "run --max-iterations 9 `x`"', "a", Flags(checks=("run --max-iterations 9 `x`",))),
        (r'a --check "grep \"b c\" d"', "a", Flags(checks=('grep "b c" d',))),
        ("a --budget $5 --budget 7", "a", Flags(budget=7)),
        ("a ` b --max-iterations 3", "a ` b", Flags(max_iterations=3)),
        ("the --check --max-iterations 3 option", "the --check option", Flags(max_iterations=3)),
    ],
)
def test_ways_to_write_flags(task, goal, flags):
    assert parsed(task) == (goal, flags)


@pytest.mark.parametrize(
    "goal",
    [
        "add a --dry-run flag to the importer",
        "make --budget many times faster",
        "document `--max-iterations 5` and `x --max-iteration`",
        "run\n```\ntool --completion-promise ` --dry-run\n```",
        "--verbose is broken, as is --force",
        "raise max-iterations and --max-items",
        "add --dry-run.",
        "think — mode matters",
    ],
)
def test_what_only_looks_like_a_flag_is_goal(goal):
    assert parsed(goal) == (goal, Flags())


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--max-iterations -1", "whole number.*-1"),
        ("--max-iterations many", "whole number.*many"),
        ("--max-iterations 2.5", "whole number"),
        ("--max-iterations " + "9" * 5000, "whole number"),
        ("--max-iterations", "whole number"),
        ("--max-iterations --dry-run", "whole number"),
        ("--completion-promise ''", "not empty"),
        ("--completion-promise=' '", "not empty"),
        ("--check=", "a command"),
        ("--budget nan", "dollars"),
        ("--budget 0", "dollars"),
        ("--timeout soon", "30m"),
        ("--mode fast", "sprint, repeat, prd or guarded"),
        ("--dry-run=no", "takes no value"),
        ("--max-iteration 3", "write --max-iterations"),
        ("—max_iteratoins=3", "write --max-iterations"),
        ("-max-iterations 3", "write --max-iterations"),
        ("--completionpromis X", "write --completion-promise"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_flag_is_refused_alike_in_chat_and_on_the_command_line(flags, named):
    with pytest.raises(UserError, match=named) as in_chat:
        parsed(f"polish {flags}")
    with pytest.raises(UserError) as on_command_line:
        parse_task("polish", shlex.split(flags))
    assert str(in_chat.value) == str(on_command_line.value)
    assert len(str(in_chat.value)) < 200


@pytest.mark.parametrize("flag", ['--completion-promise "all done', "--check 'make test", "--check “"])
def test_an_unclosed_quote_is_refused(flag):
    with pytest.raises(UserError, match="unclosed"):
        parsed(f"polish {flag}")


@pytest.mark.parametrize(("word", "named"), [("up", "quotes"), ("--force", "no flag --force"), ("--chek", "--check,")])
def test_the_command_line_refuses_what_it_does_not_know(word, named):
    with pytest.raises(UserError, match=named):
        parse_task("tidy", [word])


def test_the_command_line_overrides_the_message_and_adds_checks():
    flags = parse_task("a --budget 1 --check one", ["--budget", "2", "--check", "'two' x"]).flags
    assert flags == Flags(budget=2, checks=("one", "'two' x"))


@pytest.mark.parametrize(("text", "seconds"), [("45", 45), ("0.5s", 0.5), ("30M", 1800), ("1 hour 5 min", 3900)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "0", "-5m", "inf", "5ms", "1h30", "999d"])
def test_bad_durations(text):
    with pytest.raises(UserError, match="30m"):
        parse_duration(text)


LOOKALIKES = [
    "--dry-run",
    "--mode fast",
    "--check 'a b'",
    "--force",
    "`--max-iterations 5`",
    "it's",
    '"',
    "—",
    "ralph:",
]
words = st.sampled_from(LOOKALIKES) | st.text(st.characters(exclude_characters="`"), max_size=8)
spaced = st.tuples(words, st.sampled_from([" ", "  ", "\n", "\r\n\t", "\u00a0"])).map("".join)
goals = st.lists(spaced, max_size=8).map(lambda middle: f"Do {''.join(middle)}this")
phrasings = st.sampled_from(["Start Ralph Loop on {}", "/ralph-loop {}", "don't stop: {}", "{}, run it in Ralph loop"])
edges = st.sampled_from(["", "—dry-run", "--check=“make test” --budget 3", EVERY_FLAG])


@seed(1)
@settings(max_examples=200, deadline=None, database=None)
@given(phrasings, edges, goals, goals, edges)
def test_the_goal_survives_verbatim(phrasing, leading, first, second, trailing):
    trigger = parse_trigger(phrasing.format(f"{leading} {first} --max-iterations 7 {second} {trailing}"))
    assert trigger.goal == f"{first} {second}"
    assert trigger.flags.max_iterations == (0 if trailing == EVERY_FLAG else 7)
