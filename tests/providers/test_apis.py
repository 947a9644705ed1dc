"""Each API through its real SDK."""

import json
from dataclasses import replace

import pytest
import trio

from shadowd.domain.codes import Thinking
from shadowd.domain.config import Price
from shadowd.domain.conversation import ModelRequest, Response, Stop, ToolOutput, ToolSpec
from shadowd.domain.usage import Usage
from tests.support.model_server import Answer, Call, HttpError, Tokens, stall
from tests.support.reviews import MODEL, config_for, in_turn

REQUEST = ModelRequest(
    tools=(ToolSpec("read", "Reads.", {"type": "object"}),),
    system=("rules",),
    blocks=("one\n", "two\n"),
    task="task",
    thinking_level=Thinking.LOW,
)


async def ask(providers, config, request=REQUEST, name=MODEL):
    model = await providers.model(name, config)
    return await model.reply(request, lambda: None)


async def test_a_reply_has_its_text_calls_usage_and_price(server, providers, api):
    calls = [Call("read", {"path": "a"}), Call("read", {"path": "文"})]
    server.script = Answer("Looking.", calls, thinking="hm", usage=Tokens(100, 10, 1000, 50))
    price = Price(input=2, output=10, cache_read=0.2)
    model = await providers.model(MODEL, config_for(server, api, {"price": price}))
    starts = []

    reply = await model.reply(REQUEST, lambda: starts.append(1))

    assert (reply.text, reply.stop, starts) == ("Looking.", Stop.TOOL_USE, [1])
    assert [json.loads(use.arguments)["path"] for use in reply.tool_uses] == ["a", "文"]
    assert reply.usage == Usage(100, 10, 1000, 50, pytest.approx(600e-6))
    assert server.requests[0].tools == ["read"]
    assert server.requests[0].text.split() == ["rules", "one", "two", "task"]


@pytest.mark.parametrize(("sent", "usage"), [(None, Usage()), (Tokens(7, 3), Usage(7, 3))])
async def test_what_is_not_reported_is_not_zero(server, providers, api, sent, usage):
    server.script = Answer("ok", usage=sent)
    assert (await ask(providers, config_for(server, api))).usage == usage


@pytest.mark.parametrize("stop", [Stop.MAX_TOKENS, Stop.REFUSAL])
async def test_a_reply_says_why_it_stopped(server, providers, api, stop):
    server.script = Answer("part", stop=stop)
    assert (await ask(providers, config_for(server, api))).stop is stop


async def test_thinking_is_replayed_on_the_same_connection(server, providers, api):
    server.script = Answer(calls=[Call("read", {"path": "a"})], thinking="private thought")
    config = config_for(server, api)
    reply = await ask(providers, config)
    response = Response(((reply.tool_uses[0].id, ToolOutput("body")),), "Last turn.")

    await ask(providers, config, replace(REQUEST, exchanges=((reply, response),)))

    first, second = server.requests
    assert b"private thought" in second.raw
    assert second.tool_results == ["body"]
    assert second.last_text.endswith("Last turn.")
    assert first.connection == second.connection


async def test_broken_arguments_come_through_but_are_not_replayed(server, providers, api):
    server.script = Answer("\ud83d", calls=[Call("read", '{"path": "unfinished')])
    config = config_for(server, api)
    reply = await ask(providers, config)
    response = Response(((reply.tool_uses[0].id, ToolOutput("bad", True)),))

    await ask(providers, config, replace(REQUEST, exchanges=((reply, response),)))

    assert reply.tool_uses[0].arguments == '{"path": "unfinished'
    assert b"unfinished" not in server.requests[1].raw


async def test_cancelling_closes_the_socket(server, providers, api):
    for held in stall(), replace(stall(), begin=False):
        server.script = held
        expected = len(server.requests) + 1
        async with trio.open_nursery() as nursery:
            nursery.start_soon(ask, providers, config_for(server, api))
            requests = await trio.to_thread.run_sync(server.wait_for, expected)
            nursery.cancel_scope.cancel()
        assert requests[-1].closed.wait(5)


async def test_anthropic_marks_the_shared_prefix_and_not_the_task(server, providers):
    await ask(providers, config_for(server, "anthropic"))
    body = server.requests[0].body
    marked = [part["text"] for part in body["messages"][0]["content"] if "cache_control" in part]
    assert marked == ["two\n"]
    assert "cache_control" in body["system"][-1]


@pytest.mark.parametrize("api", ["openai-responses", "openai-chat"])
async def test_openai_requests_that_begin_alike_share_a_cache_key(server, providers, api):
    for request in REQUEST, replace(REQUEST, task="other"), replace(REQUEST, system=("new",)):
        await ask(providers, config_for(server, api), request)
    first, sibling, stranger = (request.body["prompt_cache_key"] for request in server.requests)
    assert first == sibling != stranger


@pytest.mark.parametrize(
    ("api", "model", "sent"),
    [
        ("anthropic", "claude-opus-5", b'"adaptive"},"output_config":{"effort":"low"}'),
        ("anthropic", "claude-haiku-4-5", b'{"type":"enabled","budget_tokens":2048}'),
        ("openai-responses", "gpt-5.5", b'"reasoning":{"effort":"low"}'),
        ("openai-responses", "gpt-6-sol", b'"two\\n","prompt_cache_breakpoint"'),
        ("openai-chat", "qwen", b'"reasoning_effort":"low"'),
        ("openai-chat", "anthropic/claude-opus-5", b'"two\\n","cache_control"'),
    ],
)
async def test_each_model_is_addressed_in_its_own_terms(server, providers, api, model, sent):
    await ask(providers, config_for(server, api), name=f"mock/{model}")
    assert sent in server.requests[0].raw


async def test_the_first_supported_thinking_level_is_chosen(server, providers):
    config = config_for(server, model={"thinking_levels": (Thinking.HIGH,)})
    model = await providers.model(MODEL, config)
    assert model.thinking_level([None, Thinking.LOW, Thinking.HIGH]) is Thinking.HIGH
    assert model.thinking_level([Thinking.LOW]) is None


async def test_ollamas_refusal_of_a_thinking_level_is_understood(server, providers):
    server.script = in_turn(HttpError(400, 'invalid think value: "minimal"'), "ok")
    assert (await ask(providers, config_for(server))).text == "ok"
    assert [b"effort" in request.raw for request in server.requests] == [True, False]


@pytest.mark.parametrize("word", ["effort", "cache"])
async def test_a_refused_parameter_is_dropped_and_remembered(server, providers, api, word):
    names = "reasoning_effort" if word == "effort" else "prompt_cache_key or cache_control"
    server.script = in_turn(HttpError(400, f"Unsupported parameter: {names}"), "ok")
    for _ in range(2):
        assert (await ask(providers, config_for(server, api))).text == "ok"
    assert [word.encode() in request.raw for request in server.requests] == [True, False, False]
