"""The built-in agent's tools, called by a scripted model and run in the real sandbox."""

import asyncio
import json
import os
import zipfile

import docx
import psutil
import pytest

from core.agents.builtin.tools import MAX_OUTPUT, brave
from tests.support.builtin_bench import DONE, bench
from tests.support.model_server import Call
from tests.support.waiting import eventually

__all__ = ["bench"]

PDF = b"""%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Contents 4 0 R
/Resources<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj
4 0 obj <</Length 34>> stream
BT /F1 12 Tf (Invoice total) Tj ET
endstream endobj
trailer <</Root 1 0 R>>
startxref
0
%%EOF"""


def offered(bench):
    return {tool["function"]["name"] for tool in bench.server.requests[-1].body["tools"]}


async def test_files_are_written_edited_searched_and_read(bench):
    path = "-a dir/$(it's).txt"
    *_, found, content, listing = await bench.use(
        Call("write_file", path=path, content="one\ntwo\n"),
        Call("edit_file", path=path, old="two", new="zwei ✓"),
        Call("search_files", pattern="zwei|-x", glob="*.txt"),
        Call("read_file", path=path),
        Call("read_file", path="."),
    )

    assert (bench.directory / path).read_text() == content == "one\nzwei ✓\n"
    assert f"{path}:2:zwei ✓" in found
    assert listing == "-a dir/"


async def test_an_edit_keeps_the_other_bytes_and_refuses_to_guess(bench):
    file = bench.directory / "old.txt"
    file.write_bytes(b"caf\xe9\r\na\r\nb\r\nb\r\n")
    twice, never, _ = await bench.use(
        Call("edit_file", path="old.txt", old="b", new="c"),
        Call("edit_file", path="old.txt", old="z", new="c"),
        Call("edit_file", path="old.txt", old="a\nb", new="x\ny"),
    )

    assert "occurs 2 times" in twice
    assert "occurs 0 times" in never
    assert file.read_bytes() == b"caf\xe9\r\nx\r\ny\r\nb\r\n"


async def test_a_command_gives_both_streams_and_its_exit_code_and_long_output_is_clipped(bench):
    short, long, impossible = await bench.use(
        Call("run_command", command=r"printf 'out\377'; echo err >&2; exit 3"),
        Call("run_command", command="seq 100000"),
        Call("run_command", command="echo \0"),
    )

    assert short == "out\ufffd\nerr\nExit code 3."
    assert long.startswith("1\n2\n")
    assert long.endswith("100000\nExit code 0.")
    assert len(long) < MAX_OUTPUT + 100
    assert "cannot start" in impossible


async def test_a_long_file_comes_in_parts(bench):
    (bench.directory / "long").write_text("x" * MAX_OUTPUT + "the end")
    first, rest = await bench.use(Call("read_file", path="long"), Call("read_file", path="long", offset=MAX_OUTPUT))

    assert f"offset={MAX_OUTPUT}" in first
    assert rest == "the end"


async def test_pdf_and_docx_are_read_as_text(bench):
    (bench.directory / "a.pdf").write_bytes(PDF)
    document = docx.Document()
    document.add_paragraph("Dear Zoë")
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ("Tea", "4"), strict=True):
        cell.text = text
    document.save(bench.directory / "a.docx")

    pdf, word = await bench.use(Call("read_file", path="a.pdf"), Call("read_file", path="a.docx"))

    assert "Invoice total" in pdf
    assert word == "Dear Zoë\nTea | 4"


async def test_what_cannot_be_read_is_explained_and_the_turn_goes_on(bench):
    (bench.directory / "binary").write_bytes(b"\0\1\2")
    os.mkfifo(bench.directory / "pipe")
    with (bench.directory / "huge").open("wb") as huge:
        huge.truncate(1 << 32)
    with zipfile.ZipFile(bench.directory / "broken", "w") as archive:
        archive.writestr("word/document.xml", "<")
    expected = {
        "absent": "No such file",
        "binary": "binary",
        "pipe": "not a regular file",
        "huge": "larger than",
        "broken": "damaged",
    }

    answers = await bench.use(*(Call("read_file", path=name) for name in expected))

    for answer, words in zip(answers, expected.values(), strict=True):
        assert words in answer


async def test_no_path_link_or_address_leads_out_of_the_sandbox(bench):
    private = bench.hidden / "private"
    private.write_text("not for the model")
    (bench.directory / "link").symlink_to(private)

    answers = await bench.use(
        Call("read_file", path="link"),
        Call("read_file", path=str(private)),
        Call("search_files", pattern="not", path=str(bench.hidden)),
        Call("fetch_page", url=private.as_uri()),
        Call("write_file", path="link", content="changed"),
    )

    assert "not for the model" not in "".join(answers)
    assert private.read_text() == "not for the model"


async def test_a_turn_that_may_not_write_has_no_way_to(bench):
    await bench.use(Call("run_command", command="touch made"), shell=bench.shell(writable=False))

    assert offered(bench) == {"run_command", "read_file", "search_files", "fetch_page", "finish"}
    assert not (bench.directory / "made").exists()


async def test_a_page_is_fetched_as_text_with_its_links(bench):
    page = '<script>hidden()</script><h1>Café</h1><p>See <a href="/more">this</a>.</p>'
    bench.server.pages["/café"] = ("text/html; charset=latin-1", page.encode("latin-1"))

    text, missing = await bench.use(*(Call("fetch_page", url=bench.server.url + path) for path in ("/café", "/gone")))

    assert text == "Café\nSee this (/more)."
    assert "404" in missing


async def test_the_web_is_searched_with_searxng(bench):
    hit = {"title": "Tea", "url": "https://example.org/tea", "content": "A drink."}
    bench.server.pages["/search"] = ("application/json", json.dumps({"results": [hit]}).encode())

    [found] = await bench.use(Call("search_web", query="tea & a=b"), agent=bench.agent(searxng_url=bench.server.url))

    assert found == "Tea\nhttps://example.org/tea\nA drink."
    assert dict(bench.server.visits[0].query) == {"q": "tea & a=b", "format": "json"}


async def test_the_web_is_searched_with_brave(bench):
    hit = {"title": "Tea", "url": "https://example.org/tea", "description": "A drink."}
    bench.server.pages["/brave"] = ("application/json", json.dumps({"web": {"results": [hit]}}).encode())

    found = await brave(bench.shell(), f"{bench.server.url}/brave", "dummy", "tea")

    assert found == "Tea\nhttps://example.org/tea\nA drink."
    assert bench.server.visits[0].headers["X-Subscription-Token"] == "dummy"


@pytest.mark.parametrize(
    ("wire", "tool"), [("anthropic", "web_search"), ("responses", "web_search"), ("google", "googleSearch")]
)
async def test_the_web_is_searched_by_the_provider(bench, wire, tool):
    await bench.turn(Call("search_web", query="tea"), "Tea is a drink.", DONE, agent=bench.agent(wire))

    _, search, after = bench.server.requests
    assert tool in json.dumps(search.body["tools"])
    assert "Tea is a drink." in after.text


async def test_a_shell_without_network_leaves_no_tool_a_way_out(bench):
    bench.server.pages["/"] = ("text/plain", b"the web")
    calls = Call("fetch_page", url=bench.server.url), Call("search_web", query="tea")

    await bench.turn(*calls, DONE, agent=bench.agent("responses"), shell=bench.shell(network=False))

    assert bench.server.visits == []
    assert len(bench.server.requests) == 3
    assert all(tool["type"] == "function" for request in bench.server.requests for tool in request.body["tools"])


async def test_cancelling_a_turn_ends_its_command(bench):
    nap = ["sleep", f"600.{os.getpid()}"]

    def is_napping():
        return any(process.info["cmdline"] == nap for process in psutil.process_iter(["cmdline"]))

    turn = asyncio.create_task(bench.turn(Call("run_command", command=" ".join(nap))))
    await eventually(lambda: is_napping() or turn.done())
    turn.cancel()

    with pytest.raises(asyncio.CancelledError):
        await turn
    assert not is_napping()


async def test_a_command_runs_only_if_it_is_permitted(bench):
    async def permit(command):
        return "Refused by the user." if command == "touch refused" else ""

    calls = (Call("run_command", command=f"touch {name}") for name in ("refused", "allowed"))
    refusal, _ = await bench.use(*calls, permit=permit)

    assert "Refused by the user." in refusal
    assert [file.name for file in bench.directory.iterdir()] == ["allowed"]
