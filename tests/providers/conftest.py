import pytest

from shadowd.providers import sdk_model
from shadowd.providers.sdk_model import Providers
from tests.support.model_server import APIS, ModelServer


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def problems():
    return []


@pytest.fixture
async def providers(problems, monkeypatch):
    monkeypatch.setattr(sdk_model, "RETRY_DELAYS", (0.001, 0.001))
    opened = Providers(problems.append)
    yield opened
    await opened.aclose()
