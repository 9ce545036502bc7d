import pytest

from tests.support.stepped import SteppedBot


@pytest.fixture
async def chat(tmp_path, agent):
    stepped = SteppedBot(tmp_path, agent)
    await stepped.restart()
    yield stepped
    await stepped.stop()
