import pytest

from core.errors import UserError
from core.loop.plan import Substep
from storage.files.checklist import PROSE_LENGTH
from storage.files.tasks import read_task_file

GARDEN = """\
# Garden

Use no peat.

## Beds
- [/] Dig
  Two spades deep.
  - [x] North bed
  - [ ] South bed
    Mind the pipe.
- [2025-04-01] bought a spade
- [x](https://example.org) is a link

~~~
- [ ] an example
~~~
<!--
- [ ] an old idea
-->

## Future work
### Pond
- [ ] Add fish

## Future-proof the shed
1. [X] Buy felt
2. [x] Fix the roof
   * [ ] Seal the edge
"""
PARAGRAPH = "This library turns seed catalogues into sowing calendars.\n"


def read(text, name="notes.md", encoding="utf-8"):
    return read_task_file(name, text.encode(encoding))


def open_titles(text):
    return [step.title for step in read(text).steps if not step.passed]


def test_a_checklist_becomes_the_plan():
    task = read(GARDEN)
    assert (task.mode, task.title) == ("sprint", "Garden")
    assert [(step.phase, step.title, step.status) for step in task.steps] == [
        ("Done earlier", "Buy felt", "done"),
        ("Beds", "Dig", "open"),
        ("Future-proof the shed", "Fix the roof", "open"),
    ]
    assert task.steps[1].substeps == (Substep("North bed", done=True), Substep("South bed"))
    assert task.steps[1].description == "Two spades deep.\nOn “South bed”:\nMind the pipe."
    assert "Use no peat." in task.goal and "bought a spade" in task.goal and "[ ]" not in task.goal
    assert read(GARDEN.replace("\n", " \r\n"), encoding="utf-16") == task


@pytest.mark.parametrize("box", ["-[ ] ", "* [] ", "[ ] ", "•\xa0[\xa0]\xa0", "    + [~] ", "1) [ ]", r"- \[ \] "])
def test_boxes_as_people_type_them(box):
    assert open_titles(f"{box}Dig\n{box}Sow") == ["Dig", "Sow"]


@pytest.mark.parametrize(
    "heading", ["## 3. Nice-to-haves for spring", "## Pond (optional)", "**Later**", "Optional\n---"]
)
def test_optional_headings(heading):
    assert open_titles(f"## Now\n- [ ] Dig\n\n{heading}\n- [ ] Add fish\n## Optional arguments\n- [ ] Sow") == [
        "Dig",
        "Sow",
    ]


def test_documents_that_merely_hold_boxes_are_attachments():
    assert read(f"# Seeds\n{PARAGRAPH * 5}## Roadmap\n- [ ] Moon phases\n- [x] Frost dates", "README.md") is None
    assert read("---\nname: Bug\nabout: A fault\n---\nWhat broke?\n- [ ] I searched the open issues") is None
    assert read(f"{PARAGRAPH}- [x] Dug both of the beds by the wall, and raked them over, and watered them") is None


def test_long_text_is_bounded_or_kept_out_of_the_title():
    wording = "Dig " * 600 + "deep"
    task = read(f"{PARAGRAPH * 300}- [ ] {wording}", "plan.md")
    assert len(task.goal) < PROSE_LENGTH + 200 and task.steps[0].description == wording


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- [x] Dig\n## Optional\n- [ ] Sow", "nothing in it is open"),
        ("- [ ] Dig\n" * 1001, "1,001 items"),
        ("- [ ] Dig\n" + "  - [ ] A bed\n" * 21, "21 sub-items"),
        ("- [ ] Dig\n" + "  deeper\n" * 20_000, "20,000 lines"),
        ("- [ ] Dig\n" * 500_001, "larger than 5 MB"),
    ],
    ids=["finished", "long", "deep", "wordy", "huge"],
)
def test_faults_are_named(text, cause):
    with pytest.raises(UserError, match=cause):
        read(text)
