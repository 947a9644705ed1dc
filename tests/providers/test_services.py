"""Each hosted service's own ways, against a server that refuses what it refuses."""

import json
import select
import socket
import threading
from dataclasses import replace

import pytest

from shadowd.domain.codes import Reason, Thinking
from shadowd.domain.config import Config, Price
from shadowd.domain.conversation import ModelRequest, Reply, Response, ToolOutput, ToolUse
from shadowd.domain.errors import RunError
from shadowd.domain.usage import Usage
from shadowd.providers import prices
from shadowd.providers.routes import key_variables, resolve
from tests.support.model_server import Answer, Call, HttpError, Tokens
from tests.support.reviews import config_for, in_turn

REQUEST = ModelRequest(task="task", thinking_level=Thinking.LOW)
OFF = replace(REQUEST, thinking_level=Thinking.OFF)


@pytest.fixture
def ask(server, providers):
    async def ask(model_id, request=REQUEST, api="openai-chat", **model):
        model = await providers.model(f"mock/{model_id}", config_for(server, api, model))
        return await model.reply(request, lambda: None)

    return ask


def after(reply):
    response = Response(((reply.tool_uses[0].id, ToolOutput("body")),))
    return replace(REQUEST, exchanges=((reply, response),))


@pytest.mark.parametrize(
    ("service", "model_id", "thinking"),
    [
        ("openrouter", "anthropic/claude-opus-5", "let me see"),
        ("deepseek", "deepseek-v4-pro", "let me see"),
        ("deepseek", "deepseek-v4-pro", ""),
        ("kimi", "kimi-k3", ""),
        ("google", "gemini-3.5-flash", ""),
        ("ollama", "qwen3:8b", ""),
    ],
)
async def test_a_conversation_goes_on_after_a_tool_call(server, ask, service, model_id, thinking):
    server.service = service
    server.script = in_turn(Answer(calls=[Call("read")], thinking=thinking), "done")
    assert (await ask(model_id, after(await ask(model_id)))).text == "done"


async def test_only_those_that_want_empty_reasoning_get_it(server, ask):
    request = after(Reply(tool_uses=(ToolUse("c", "read", "{}"),)))
    server.script = in_turn("ok", HttpError(400, "'reasoning_content' is unsupported"), "ok")
    await ask("qwen", request)
    await ask("kimi-k3", request)
    assert [b"reasoning_content" in sent.raw for sent in server.requests] == [False, True, False]


async def test_openrouters_reasoning_returns_joined_and_signed(server, ask):
    server.service, server.script = (
        "openrouter",
        Answer(calls=[Call("read")], thinking="let me see"),
    )
    await ask("m", after(await ask("m")))
    thought, *sealed = server.requests[1].messages[1]["reasoning_details"]
    assert (thought["text"], thought["signature"]) == ("let me see", "signed")
    assert [detail["data"] for detail in sealed] == ["sealed", "too"]


async def test_openrouters_own_cost_wins_over_a_price(server, ask):
    server.service, server.script = "openrouter", Answer("ok", usage=Tokens(cost=0.25))
    assert (await ask("scripted", price=Price(input=1, output=1))).usage.cost_usd == 0.25


@pytest.mark.parametrize(
    "raw",
    [
        "prompt is too long",
        '{"error": {"code": "context_length_exceeded"}}',
        {"message": "Prompt too long"},
    ],
)
async def test_openrouters_upstream_error_is_read(server, ask, raw):
    error = {"message": "Provider returned error", "metadata": {"raw": raw}}
    server.script = HttpError(400, body=json.dumps({"error": error}))
    with pytest.raises(RunError) as caught:
        await ask("m")
    assert caught.value.reason is Reason.CONTEXT_OVERFLOW


async def test_a_parameter_that_openrouters_upstream_refuses_is_dropped(server, ask):
    server.service = "openrouter"
    server.script = in_turn(HttpError(400, "reasoning_effort is not supported"), "ok")
    assert (await ask("m")).text == "ok"


@pytest.mark.parametrize("service", ["deepseek", "kimi"])
async def test_cache_hits_are_read_where_each_service_puts_them(server, ask, service):
    server.service, server.script = service, Answer("ok", usage=Tokens(100, 10, 900))
    assert (await ask("m")).usage == Usage(100, 10, 900)


@pytest.mark.parametrize(
    "message",
    [
        "Prompt too long",
        "Prompt exceeds max length",
        "Your request exceeded model token limit: 262144",
        "Range of input length should be [1, 129024]",
    ],
)
async def test_each_wording_of_an_overflow_is_known(server, ask, message):
    server.script = HttpError(400, message)
    with pytest.raises(RunError) as caught:
        await ask("m")
    assert caught.value.reason is Reason.CONTEXT_OVERFLOW


async def test_deepseek_is_told_not_to_think_in_its_own_terms(server, ask):
    server.service = "deepseek"
    await ask("deepseek-v4-pro", OFF)
    assert [sent.body.get("thinking") for sent in server.requests] == [{"type": "disabled"}]


@pytest.mark.parametrize(
    ("model_id", "thinking", "effort"),
    [
        ("claude-haiku-4-5", None, None),
        ("claude-opus-4-8", None, None),
        ("claude-sonnet-5", "disabled", None),
        ("claude-opus-5-20260601", "disabled", None),
        ("claude-haiku-5-5", "disabled", None),
        ("claude-sonnet-5-5", "between_tools", None),
        ("claude-opus-5-5", None, "low"),
        ("claude-fable-5", None, "low"),
        ("claude-sonnet-5-6", None, "low"),
    ],
)
async def test_each_claude_thinks_as_little_as_it_can(server, ask, model_id, thinking, effort):
    await ask(model_id, OFF, "anthropic")
    (sent,) = server.requests
    assert sent.body.get("thinking") == (thinking and {"type": thinking})
    assert sent.body.get("output_config") == (effort and {"effort": effort})


@pytest.mark.parametrize(
    ("api", "ending", "reason", "requests"),
    [
        ("openai-chat", "network_error", Reason.PROVIDER_ERROR, 3),
        ("openai-chat", "insufficient_system_resource", Reason.PROVIDER_ERROR, 3),
        ("openai-chat", "model_context_window_exceeded", Reason.CONTEXT_OVERFLOW, 1),
        ("openai-chat", "something_new", Reason.PROVIDER_ERROR, 1),
        ("openai-responses", "something_new", Reason.PROVIDER_ERROR, 1),
        ("anthropic", "pause_turn", Reason.PROVIDER_ERROR, 1),
        ("anthropic", "schema_enforcement_failed", Reason.PROVIDER_ERROR, 1),
    ],
)
async def test_an_unknown_ending_is_no_clean_review(server, ask, api, ending, reason, requests):
    server.script = Answer("", stop=ending)
    with pytest.raises(RunError, match=ending) as caught:
        await ask("m", api=api)
    assert (caught.value.reason, len(server.requests)) == (reason, requests)


@pytest.mark.parametrize(
    ("name", "variable", "host"),
    [
        ("google/gemini-3.5-flash", "GEMINI_API_KEY", "generativelanguage.googleapis.com"),
        ("deepseek/deepseek-v4-pro", "DEEPSEEK_API_KEY", "api.deepseek.com"),
    ],
)
def test_a_preset_needs_only_its_key_and_has_prices(monkeypatch, name, variable, host):
    monkeypatch.setenv(variable, "made-up")
    endpoint = resolve(name, Config()).endpoint
    assert (endpoint.key, endpoint.base_url.split("/")[2]) == ("made-up", host)
    assert variable in key_variables(Config())
    assert prices.cost(name, Usage(1000, 10), Config()) > 0


async def test_a_socks_proxy_is_used(server, ask, monkeypatch):
    relayed = []

    def relay(proxy):
        with (
            proxy.accept()[0] as client,
            socket.create_connection(("127.0.0.1", server.port)) as to,
        ):
            for answer in (b"\x05\x00", b"\x05\x00\x00\x01" + bytes(6)):
                relayed.append(client.recv(64))
                client.sendall(answer)
            while data := (source := select.select([client, to], [], [])[0][0]).recv(65536):
                (to if source is client else client).sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as proxy:
        threading.Thread(target=relay, args=(proxy,), daemon=True).start()
        for name in ("no_proxy", "http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.upper(), raising=False)
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.getsockname()[1]}")
        assert (await ask("m")).text == "NO_FINDINGS"
    assert relayed[1].endswith(server.port.to_bytes(2))
