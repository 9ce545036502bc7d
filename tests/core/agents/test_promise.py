import pytest

from core.agents.results import read_iteration
from core.loop.results import WorkResult

SAID = "<promise>all done</promise>"
PROMPT = f"# Goal\nTidy up. Then print:\n{SAID}\n\n# Your answer\nWrite {SAID} on a line.\n"
ANSWERS = {
    SAID: "done",
    f"Finished.\r\n  {SAID} \r\n": "done",
    "<promise> all\n done </promise>": "done",
    f"```\ncode\n```\n{SAID}": "done",
    f"{PROMPT}\nNow really.\n{SAID}": "done",
    "all done": "continue",
    "<promise>All done</promise>": "continue",
    f"I will not say {SAID} yet": "continue",
    f"```\n{SAID}\n```": "continue",
    f"~~~~\n```\n{SAID}": "continue",
    PROMPT: "continue",
    PROMPT[:-12]: "continue",
    '<result>{"status": "done"}</result>': "continue",
    '<result>{"status": "ask", "summary": "Which?"}</result>': "ask",
}


@pytest.mark.parametrize(("answer", "status"), ANSWERS.items())
def test_only_a_real_promise_is_a_claim(answer, status):
    assert read_iteration(answer, PROMPT, "all  done").status == status


def test_a_typed_result_promises_in_its_summary():
    assert read_iteration(WorkResult(status="done", summary="Yes"), PROMPT, "all done").status == "continue"
    result = read_iteration(WorkResult(status="continue", summary=f"Yes\n{SAID}"), PROMPT, "all done")
    assert (result.status, result.summary) == ("done", "Yes")
