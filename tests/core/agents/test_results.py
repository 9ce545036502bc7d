import pytest

from core.agents.results import UnusableAnswer, read_result

DONE = '<result>{"status": "done", "summary": "ok"}</result>'


@pytest.mark.parametrize(
    ("answer", "summary"),
    [
        (f"Some prose.\n{DONE}\n", "ok"),
        (f'<result>{{"status": "failed"}}</result> then {DONE}', "ok"),
        ('<result>\n```json\n{"status": "done", "summary": "ok", "files": null}\n```\n</result>', "ok"),
        ('<result>{"status": "done", "summary": "wrote </result> twice"}</result>', "wrote </result> twice"),
        ('<result>{"status": "done", "summary": "a\\ud800\\u0000b"}</result>', "a\ufffdb"),
    ],
)
def test_the_last_result_counts(answer, summary):
    assert read_result("work", answer, "the prompt").summary == summary


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        ("work", "All finished!"),
        ("work", '<result>{"status": "great"}</result>'),
        ("work", '<result>{"status": "done"'),
        ("work", "<result>" + '{"a":' * 100_000),
        ("plan", '<result>{"title": "x", "steps": []}</result>'),
        ("plan", DONE),
    ],
    ids=lambda value: value[:30],
)
def test_anything_else_is_refused_with_the_end_of_the_answer(kind, answer):
    with pytest.raises(UnusableAnswer) as refusal:
        read_result(kind, answer, "the prompt")
    assert str(refusal.value).endswith(answer[-10:]) and len(str(refusal.value)) < 1000


def test_an_echoed_prompt_reports_nothing():
    prompt = f"Do the thing and print {DONE} at the end."
    with pytest.raises(UnusableAnswer):
        read_result("work", f"> {prompt.replace('thing', 'job')}", prompt)
