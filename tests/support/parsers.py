"""Each parser that reads what people, agents or tools write, with the pieces that its input is made of."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path

from hypothesis import strategies as st

from bot.chat.issue_mentions import mentions_in
from bot.chat.triggers import parse_command, parse_task, suggested_mode
from bot.schedules.time_words import split_inner
from bot.schedules.timing import first_time, split_timing, timing_of
from core.actions.declared import read_declared
from core.actions.invoices.parsing import parse_draft
from core.agents.results import UnusableAnswer, read_iteration, read_result
from core.checks.readers import cargo, go, hooked, junit, lint, plain, tap
from core.checks.report import RunResults, UnreadableError
from core.documents.blocks import parse_markdown
from core.documents.sheets import sheets_of
from core.errors import UserError
from storage.files.tasks import read_task_file
from storage.sqlite.codec import encode

ODD = (*" \n\t\r\0\\\"'`,:.-#*/=[]{}()<>01a", "\u00a0", "\ufeff", "é", "İ", "ſ", "²", "٣", "9" * 30, "9" * 5000)
VALUES = ("null", "true", "[]", "{}", '""', '"x"', "-1", "1e999", "NaN", '"\\ud800"', '["x"]', "[null]", "9" * 400)
VALUES += ("[" * 300 + "]" * 300,)


@dataclass(frozen=True)
class Parser:
    """`samples` are good inputs, with | between the pieces that may be swapped, dropped or repeated."""

    read: Callable[[str], object]
    samples: tuple[str, ...]
    extras: tuple[str, ...] = ()

    @property
    def pieces(self):
        return [*dict.fromkeys([*"|".join(self.samples).split("|"), *self.extras, *ODD])]

    def survives(self, text):
        """It gives what can be stored, or refuses in words."""
        with suppress(UserError, UnusableAnswer, UnreadableError):
            encode(self.read(text))

    def inputs(self):
        piece = st.sampled_from(self.pieces) | st.sampled_from(self.extras or ODD) | st.text(max_size=3)
        edit = st.tuples(st.integers(0, 99), st.integers(0, 1), st.lists(piece, max_size=2))
        return st.builds(_edited, st.sampled_from(self.samples), st.lists(edit, min_size=1, max_size=4))


def _edited(sample, edits):
    pieces = sample.split("|")
    for place, dropped, added in edits:
        place %= len(pieces) + 1
        pieces[place : place + dropped] = added
    return "".join(pieces)


def _trigger(text):
    return parse_command(text), suggested_mode(text), parse_task(text)


def _result(text):
    with suppress(UnusableAnswer):
        encode(read_result("plan" if "steps" in text else "review" if "approved" in text else "work", text, "Prompt"))
    return read_iteration(text, "Prompt", "DONE")


def _schedule(text):
    return first_time(split_timing(text, 1e9)[0], UTC, 1e9)


def _reminder(text):
    return (found := split_inner(text)) and first_time(timing_of(found[0], 1e9), UTC, 1e9)


def _actions(text):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(text.encode())
        return read_declared(Path(file.name), {})


def _file(name):
    return lambda text: read_task_file(name, text.encode())


def _sheets(name):
    return lambda text: [cell.text for sheet in sheets_of(name, text) for row in sheet.rows for cell in row]


def _report(reader):
    return lambda text: reader.read(text.encode(), RunResults())


def _output(reader):
    """`run_check` cuts each line to this length."""
    return lambda text: reader.read([line[:2000].rstrip() for line in text.split("\n")], RunResults())


PARSERS = {
    "trigger": Parser(
        _trigger,
        (
            "@bot |Start Ralph Loop on| |beans| |--max-iterations| |3| |--budget|=|2.5| |--timeout| |1|h",
            "/ralph_loop| |beans| |—completion-promise| |“|DONE|”| |--check| |'|make|'| |--mode| |repeat",
            "beans|, |and |run it in Ralph loop| |--dry-run",
            "don't stop|:| |`|beans|`| |--max-iteration| |--critic| |none",
        ),
        ("nan", "inf", "1e999", "$", "ralph loop"),
    ),
    "issue mentions": Parser(
        lambda goal: mentions_in(goal, ["https://github.com"]),
        ("fix| |#|12|,| and |ada|/|shop|#3| |`|#4|`|\n|```|\n|#1 |step |https://|github.com|/ada/shop|/issues/|5",),
    ),
    "result": Parser(
        _result,
        (
            '<result>|{"title":|"T"|,"steps":|[|{"title":|"Dig"|,"criteria":|["x"]|}|]|,"checks":|[]|}|</result>',
            '<result>|```json\n|{"status":|"done"|,"summary":|"S"|,"notes":|"N"|,"evidence":|[]|,"page":|{"url":|"u"|}'
            '|,"actions":[{"name":|"n"|,"args":{"a":|1|}}]|}|```|</result>',
            '<result>|{"approved":|true|,"findings":|[]|}|</result>',
            "```|\n|code|\n|```|\n|~~~|\n|~~~|\n|<promise>|DONE|</promise>|\n",
        ),
        VALUES,
    ),
    "prd": Parser(
        _file("prd.json"),
        (
            '{"project":|"P"|,"branchName":|"b"|,"feedbackCommands":|["make"]|,"repoQualityClass":|"library"|,'
            '"userStories":|[|{"id":|"A"|,"title":|"T"|,"priority":|1|,"passes":|false|,"acceptanceCriteria":|["x"]|}|,'
            '|{"title":"U"},|{"id":|2|,"title":|"V"|,"dependsOn":|["A"]|}|]|}',
            '```|json|\n|[|{"title":|"T"|,"status":|"open"|,"priority":|"high"|}|]|\n|```',
            '{"master":|{"phases":|[|{"tasks":|{"A":|{"title":|"T"|,"status":|"pending"|,"subtasks":|[{"done":false}]|}|}'
            '|}|]|}|,"other":|{"tasks":|[{"title":"U","cancelled":true}]|}|}',
        ),
        (*VALUES, "//", "/*", "*/"),
    ),
    "attachment": Parser(_file("data.txt"), ('/*|x|*/|{|"tasks"|:|[|{"title":|"T"|,"done":|false|}|]|}',), VALUES),
    "checklist": Parser(
        _file("plan.md"),
        (
            "---\n|a: b\n|---\n|# |Plan|\n|## |Later| (optional)|\n|- [ ] |Dig|\n"
            "|  - [x] |Sow|\n|    more\n|**Soon**|\n",
            "<!--|note|-->|\n|Plan|\n|===\n|1. |[ ] |Dig|\n|```|\n|- [x] Sow\n|```|\n",
            "## |Task |1|: |Dig| ✅|\n|**Status:** |deferred|\n|### |Acceptance criteria|\n|- [ ]|*| |1.1 |~~|Deep| - |"
            "optional|\n|## |[ ] |Sow|\n",
        ),
    ),
    "repeat": Parser(
        _file("ralph-loop.local.md"),
        ('---|\n|iteration|: |2|\n|max_iterations: |5|\n|completion_promise: |"|DONE|"| # why|\n|---|\n|Grow beans',),
        ("“", "”", "null", "\\ud800"),
    ),
    "schedule": Parser(
        _schedule,
        (
            "every| |1|h| |30|m| |task",
            "every| |mon|-|fri| and |sun| |at |9|:|30|pm| |task",
            "cron |*|/|5| |9|-|17| |31| |2|,|3| |1|#|2| |task",
            "@|daily| |noon",
            "last| |friday| of |every| month| |at |3| in the |afternoon| |task",
            "on |20| |march| |2027|,| |half| past |four| |task",
        ),
        ("L", "W", "LW", "5L", "?"),
    ),
    "reminder": Parser(
        _reminder,
        ("to call| |in |2| |weeks| |at |9|:|30|.", "to pay| |on |25|/|3| |at night", "to dig| |every |1|st| of |may"),
        ("tomorrow", "next month", "and a half", "on the 31st", "999999999"),
    ),
    "actions": Parser(
        _actions,
        (
            '[actions.|post|]\n|description = |"Post"|\n|command = |"true"|\n|safe = |true|\n|timeout = |5|\n|# why\n'
            '|env = |{A = |"${|B|}"|}|\n',
            '[mcp.|docs|]\n|url = |"|http://|localhost|:|1|/|"|\n|tools = |[|"a"|]|\n|type = |"http"|\n',
        ),
        (*VALUES, "inf", "nan", "1979-05-27", '"""'),
    ),
    "invoice": Parser(
        lambda text: parse_draft(text.replace("!", "|")).draft(),
        (
            "# Draft invoice\n|From: |A|\n|To: |B|\n|Due: |2030-01-31|\n\n|!Item!Quantity!Price!|Tax!|Amount!\n|!-!\n"
            "|!|Tea|!|2|!|3|,|50|!|7|%|!|7.00|!\n|!Tax, |7|%!!!!\n|**Total: |7| EUR|**\n|Notes: |N|\n\n|Thanks",
        ),
        ("!", "9" * 10, "1,250", "€"),
    ),
    "document": Parser(
        lambda text: parse_markdown(text).first_heading,
        ("---\n|a: b\n|---\n|# |T|\n|> |1. |**|a|**|[|b|](|http://c|)|\n|```|\n|![|d|](|e|)",),
        ("a|b\n-|-\n", "~~"),
    ),
    "csv": Parser(_sheets("a.csv"), ('sep=|;|\n|a|;|b|\n|"|x|"|;|-|1|.234|,5| €|\n|2025-01-31|;|7|%',)),
    "rows": Parser(_sheets("a.json"), ('{"S":|[|[|"a"|,|1|]|,|[|{"formula":|"A1"|,"value":|2|}|]|]|}',), VALUES),
    "junit": Parser(
        _report(junit),
        (
            '<?xml |version="1.0"|?>|<testsuite>|<testcase| file="a.py"| classname="a.B"| name="c"|>|<failure|'
            ' message="failed on teardown"|>|x|</failure>|<skipped/>|</testcase>|<testcase name="c"/>|</testsuite>',
        ),
    ),
    "hooked": Parser(_report(hooked), ('[]\n|["a","failed","x"]\n|[|"a"|,|"passed"|,|""|]|\n',), VALUES),
    "cargo": Parser(
        _output(cargo),
        (
            "  Running |src/a.rs| (|t/|a-0123456789abcdef|)|\n|running 1 test\n|test |a| ... |FAILED|\n|failures:\n|"
            "---- a stdout ----\n|x\n|test result: |\n|error: test failed\n",
        ),
    ),
    "go": Parser(
        _output(go),
        (
            "=== RUN |A|\n|--- FAIL: |A| (0.1s)|\n|FAIL\t|p|\t|\n",
            '{"Action":|"output"|,"Package":|"p"|,"Output":|"ok  \\tp\\n"|}|\n',
        ),
        VALUES,
    ),
    "tap": Parser(_output(tap), ("1..2\n|# Subtest: |a|\n|  |not ok| |1| - |b| # |skip|\n|  ---\n|  ...\n|ok 2\n",)),
    "lint": Parser(
        _output(lint),
        (
            "a|.py|:1|:2|: |E1| |x|\n|a.py:1: error: |x|  [|r|]|\n"
            "|error|: x\n| --> |a.rs|:1:2|\n|  1:2  error  |x|  r|\n",
        ),
    ),
    "plain": Parser(_output(plain), ("2| failed| in |1.5|s|, |/tmp/|a|:1| ok|\n|0x|12345| line |7|\n",)),
}
