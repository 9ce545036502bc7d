import os
import socket

import pytest

from tests.core.agents.programs.bench import Bench, subjects
from tests.core.agents.programs.model_api import model_api
from tests.support.harness import PATH


@pytest.fixture(params=["recorded", pytest.param("real", marks=pytest.mark.agents)])
def source(request):
    return request.param


@pytest.fixture(params=subjects())
def name(request):
    return request.param


@pytest.fixture
async def bench(name, source, tmp_path, monkeypatch):
    """A test narrows it by parametrising `name` or `source`."""
    if real := source == "real":
        interfaces = [interface for _, interface in socket.if_nameindex()]
        assert interfaces == ["lo"], "The real programs run with loopback alone: use `make test-agents`."
    async with model_api() as model:
        bench = Bench(subjects()[name], tmp_path, model, real=real)
        monkeypatch.setenv("HOME", str(bench.home))
        monkeypatch.setenv("PATH", os.pathsep.join([str(bench.bin), PATH]))
        yield bench
        bench.keep_recording()
