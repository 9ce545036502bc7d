import pytest

from bot.chat.flags import Flags
from bot.chat.triggers import Trigger, is_trigger, parse_command, parse_task, parse_trigger, suggested_mode
from core.errors import UserError

PHRASINGS = {
    "sprint": [
        "Start Ralph Loop on {}",
        "start ralph loop on: {}",
        "Start Ralph Loop, {}",
        "ralph loop {}",
        "RALPH  LOOP: {}",
        "ralph loop,{}",
        "ralph loop\n{}",
        "@ralph_bot ralph loop {}",
        "/loop {}",
        "/Loop@ralph_bot {}",
        "{}, run it in Ralph loop",
        "{}\n\nRun it in Ralph loop.",
        "{} and then run it in a Ralph loop @ralph_bot",
        "Run it in Ralph loop: {}",
        "ralph loop {}, run it in Ralph loop",
        "/ralph {} --mode sprint",
    ],
    "repeat": ["/ralph_loop {}", "/ralph-loop {}", "/ralph-loop@ralph_bot {}", "ralph: {} --completion-promise OK"],
    "prd": [
        "ralph: {}",
        "Keep going until done: {}",
        "don't stop: {}",
        "Don’t stop:{}",
        "must complete: {}",
        "@ralph_bot, finish this: {}",
        "{}, run it in Ralph loop --mode prd",
    ],
    "guarded": ["/ralph {}", "/ralph@ralph_bot {}", "autonomous: {}", "Auto-Pilot: {}"],
}


@pytest.mark.parametrize(("mode", "phrasing"), [(mode, one) for mode, all_ in PHRASINGS.items() for one in all_])
def test_a_phrase_sets_the_mode_and_leaves_the_goal(mode, phrasing):
    goal = "online <b>shop</b>:  it's\n\t“Ünï” & $HOME."
    trigger = parse_trigger(phrasing.format(goal))
    assert (trigger.mode, trigger.goal, trigger.refers_back) == (mode, goal, False)


@pytest.mark.parametrize(
    "talk",
    [
        "",
        "what is a ralph loop?",
        "stop the ralph loop",
        "ralph loop?",
        "ralph loops are neat",
        "ralph loop's output is odd",
        "ralph loop is stuck",
        "Ralph Loop paused, why?",
        "ralph loop status",
        "should I run it in Ralph loop?",
        "don't run it in Ralph loop",
        "please do not just run it in Ralph loop",
        "if it is long, run it in Ralph loop tomorrow",
        "type `x, run it in Ralph loop`",
        "finish this report",
        "autonomous cars are here",
        "ralph::new() panics",
        "/loops",
        "/loop/notes.txt",
        "/cancel-ralph",
        "/schedule daily 9:00 tidy up, run it in Ralph loop",
    ],
)
def test_talk_starts_nothing(talk):
    assert parse_trigger(talk) is None and not is_trigger(talk)


@pytest.mark.parametrize(
    "text", ["Start Ralph Loop on", "start ralph loop", "ralph loop ", "ralph:", "/loop --dry-run"]
)
def test_a_trigger_may_lack_its_task(text):
    trigger = parse_trigger(text)
    assert (trigger.goal, trigger.refers_back) == ("", False)


@pytest.mark.parametrize("text", ["Run it in Ralph loop", "@bot please run it in ralph loop!", "run it in Ralph loop:"])
def test_the_closing_phrase_alone_refers_back(text):
    assert parse_trigger(text + " --budget 2") == Trigger("sprint", "", Flags(budget=2), refers_back=True)


def test_the_longest_trigger_wins():
    assert parse_trigger("finish this: the essay, run it in Ralph loop").mode == "sprint"
    assert parse_trigger("keep going until done: the essay, run it in Ralph loop").mode == "prd"


def test_a_trigger_with_bad_flags_is_still_a_trigger():
    assert is_trigger("/loop polish --max-iterations many")


def test_a_goal_has_a_limit():
    assert len(parse_trigger("/loop --dry-run " + "x" * 100_000).goal) == 100_000
    with pytest.raises(UserError, match="100,000"):
        parse_task("x" * 100_001)


@pytest.mark.parametrize(
    "piece", [" ", "`", "` ``", "-", "--max-itemizing ", "--check 'a' x ", "run it in ", ",", "@a"]
)
def test_long_repetitive_goals_survive(piece):
    goal = "a " + piece * (99_000 // len(piece)) + " z"
    assert parse_trigger(f"{goal}, run it in Ralph loop").goal == goal


def test_on_the_command_line_a_bare_task_is_a_sprint():
    assert parse_task("what is a ralph loop? --dry-run", []) == Trigger(
        "sprint", "what is a ralph loop?", Flags(dry_run=True)
    )
    assert parse_task("/ralph tidy up", []).mode == "guarded"
    assert parse_task("tidy up", ["--completion-promise", "DONE"]).mode == "repeat"


@pytest.mark.parametrize(
    ("text", "mode"),
    [("fix it and DON’T STOP", "prd"), ("you must complete the form", "prd"), ("finish thistle art", "sprint")],
)
def test_the_offer_follows_the_wording(text, mode):
    assert suggested_mode(text) == mode


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("/status", ("status", "")),
        (" /Cancel-Ralph@ralph_bot  now\nplease ", ("cancel_ralph", "now\nplease")),
        ("@ralph_bot /help", ("help", "")),
        ("/etc/hosts is wrong", None),
        ("/notes.txt", None),
        ("/", None),
        ("see /status", None),
    ],
)
def test_commands(text, command):
    assert parse_command(text) == command
