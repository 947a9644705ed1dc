import itertools

import pytest
import trio

from shadowd.domain.codes import Reason
from shadowd.domain.conversation import ModelRequest
from shadowd.domain.errors import RunError
from shadowd.providers.failures import Breaker
from tests.support.clock import skipping
from tests.support.model_server import Answer, HttpError, Reset, html_page, overflow
from tests.support.reviews import MODEL, config_for, in_turn

TRANSIENT = {
    "429": HttpError(429, headers={"Retry-After": "0"}),
    "500": HttpError(500),
    "529": HttpError(529),
    "reset": Reset(),
    "reset in mid-stream": Answer("half", fault="reset"),
    "early end": Answer("half", fault="early_end"),
    "error event": Answer("half", fault="error"),
    "HTML 502": html_page(502),
    "HTML 200": html_page(200),
    "garbled event": HttpError(200, body="event: message_start\ndata: {]\n\n"),
}


async def ask(providers, config):
    model = await providers.model(MODEL, config)
    return await model.reply(ModelRequest(task="task"), lambda: None)


async def failure(providers, config):
    with pytest.raises(RunError) as caught:
        await ask(providers, config)
    return caught.value


@pytest.mark.parametrize("fault", TRANSIENT)
async def test_a_transient_fault_is_retried_but_not_for_ever(server, providers, api, fault):
    config = config_for(server, api)
    server.script = in_turn(TRANSIENT[fault], "whole")
    assert (await ask(providers, config)).text == "whole"

    server.script = TRANSIENT[fault]
    error = await failure(providers, config)
    assert error.reason is Reason.PROVIDER_ERROR
    assert "<" not in str(error)
    assert len(server.requests) == 2 + 3


async def test_a_whole_reply_is_kept_though_the_connection_then_breaks(server, providers, api):
    server.script = Answer("whole", fault="hang_up")
    reply = await ask(providers, config_for(server, api))
    assert (reply.text, reply.usage.tokens, len(server.requests)) == ("whole", 110, 1)


@pytest.mark.parametrize(
    ("fault", "reason", "advice"),
    [
        (HttpError(401), Reason.PROVIDER_ERROR, "api_key_env"),
        (HttpError(400, "Bad tool."), Reason.PROVIDER_ERROR, "Bad tool"),
        (HttpError(404), Reason.MODEL_UNAVAILABLE, "model's id"),
        (HttpError(429, headers={"Retry-After": "3600"}), Reason.PROVIDER_ERROR, "3600 s"),
        (HttpError(429, headers={"Retry-After": "11"}), Reason.PROVIDER_ERROR, "11 s"),
        (overflow, Reason.CONTEXT_OVERFLOW, "context_window"),
        (HttpError(400, "Too much.", "exceed_context_size_error"), Reason.CONTEXT_OVERFLOW, ""),
        (html_page(413), Reason.CONTEXT_OVERFLOW, "HTML page"),
    ],
)
async def test_a_lasting_fault_fails_at_once(server, providers, api, fault, reason, advice):
    server.script = fault
    error = await failure(providers, config_for(server, api))
    assert (error.reason, len(server.requests)) == (reason, 1)
    assert advice in str(error)


async def test_a_retry_after_of_ten_seconds_is_waited_out(server, providers, mock_clock):
    server.script = in_turn(HttpError(429, headers={"Retry-After": "10"}), "whole")
    # The time allowed for connecting is as long, so the first request must have arrived.
    async with skipping(mock_clock, 10, once=lambda: server.requests):
        assert (await ask(providers, config_for(server))).text == "whole"


@pytest.mark.parametrize("counts", [False, True])
async def test_an_endless_stream_is_cut_and_closed(server, providers, api, counts):
    numbers = (" ".join(map(str, range(n, n + 500))) for n in itertools.count(0, 500))
    server.script = Answer("I will check it again. ", forever=numbers if counts else True, pace=0)
    error = await failure(providers, config_for(server, api))
    assert error.reason is Reason.DEGENERATE_OUTPUT
    assert server.requests[0].closed.wait(5)


async def test_a_failing_provider_is_paused_with_one_diagnostic(server, providers, problems):
    server.script = HttpError(401)
    errors = [await failure(providers, config_for(server)) for _ in range(6)]
    assert len(server.requests) == 3
    assert [problem.message for problem in problems] == [str(errors[-1])]


async def test_a_paused_provider_is_tried_again_later(autojump_clock, problems):
    breaker, error = Breaker("p", problems.append), RunError(Reason.PROVIDER_ERROR, "down")
    for _ in range(2):
        breaker.failed(error, 0)
    for rest in 30, 60, 120, 240, 480, 600, 600:
        breaker.failed(error, 0)
        await trio.sleep(rest - 1)
        with pytest.raises(RunError):
            breaker.check()
        await trio.sleep(2)
        breaker.check()
    breaker.succeeded()
    breaker.failed(error, 0)
    breaker.check()
    assert len(problems) == 1
