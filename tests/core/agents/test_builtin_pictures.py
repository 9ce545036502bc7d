import base64

import pytest

from core.agents.protocol import Picture, Turn
from core.loop.results import ReviewResult
from tests.support.builtin_bench import MODELS, bench
from tests.support.model_server import Call

__all__ = ["bench"]

PNG = b"\x89PNG\r\n\x1a\n a bed of beans"


@pytest.mark.parametrize("wire", MODELS)
async def test_the_pictures_of_a_turn_reach_the_model(bench, wire):
    async def ignore(event):
        pass

    shell = bench.shell(writable=False)
    turn = Turn("review", "Look at it.", 1, 1, shell, pictures=(Picture(PNG, shell.scratch / "screenshot.png"),))
    bench.server.will(Call("submit_review", approved=True, findings=[]))

    assert await bench.agent(wire).run(turn, ignore) == ReviewResult(approved=True)
    (request,) = bench.server.requests
    assert all(part in request.text for part in ("Look at it.", "image/png", base64.b64encode(PNG).decode()))
