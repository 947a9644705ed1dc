"""Against the real model that scripts/local-model serves. It proves formats, not judgement."""

import os
import time
import urllib.request
from dataclasses import replace

import pytest

from shadowd.domain.codes import Outcome, Reason
from shadowd.domain.config import Api, Config, ModelConfig, ProviderConfig
from shadowd.domain.conversation import ModelRequest, Response, ToolOutput, ToolSpec
from shadowd.domain.errors import RunError
from tests.support.reviews import MODEL, make_run, reviewed

pytestmark = pytest.mark.local_model

URL = f"http://127.0.0.1:{os.environ.get('LOCAL_MODEL_PORT', '8099')}"


@pytest.fixture(scope="module", autouse=True)
def _loaded():
    for _ in range(120):
        try:
            return urllib.request.urlopen(f"{URL}/health").close()
        except OSError:
            time.sleep(0.5)
    return pytest.fail(f"no model at {URL}: start scripts/local-model")


@pytest.fixture
def config(api):
    base_url = URL if api == "anthropic" else f"{URL}/v1"
    models = {"scripted": ModelConfig(context_window=8192)}
    return Config(
        providers={"mock": ProviderConfig(api=Api(api), base_url=base_url, models=models)}
    )


async def test_a_run_completes(config):
    done = await reviewed(make_run(body="Answer NO_FINDINGS."), config)
    print(done)
    assert done.result.outcome is not Outcome.FAILED
    assert done.progress.usage.output > 0


async def test_a_tool_call_and_its_output_make_the_round_trip(providers, config):
    schema = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
    request = ModelRequest(
        tools=(ToolSpec("read", "Read a file.", schema),), task="Read the file calc.py."
    )
    model = await providers.model(MODEL, config)
    first = await model.reply(request, lambda: None)
    print(first)
    response = Response(tuple((use.id, ToolOutput("x = 1")) for use in first.tool_uses))
    second = await model.reply(replace(request, exchanges=((first, response),)), lambda: None)
    assert first.tool_uses[0].name == "read"
    assert second.usage.cache_read > 0


async def test_the_servers_overflow_is_recognised(providers, config):
    model = await providers.model(MODEL, config)
    with pytest.raises(RunError) as caught:
        await model.reply(ModelRequest(task="word " * 10_000), lambda: None)
    assert caught.value.reason is Reason.CONTEXT_OVERFLOW
