import pytest

from shadowd.domain.codes import Outcome, Reason
from shadowd.domain.config import Config
from shadowd.domain.host import AgentEnvironment
from shadowd.domain.usage import Usage
from shadowd.providers.host import HostModel
from tests.support.reviews import make_run, review_with

FOUND = {"content": "The parser drops the last token."}


class Host:
    def __init__(self, *answers):
        self.answers = list(answers)
        self.calls = []

    async def request(self, method, params):
        assert method == "shadow-model-call"
        self.calls.append(params)
        answer = self.answers[min(len(self.calls), len(self.answers)) - 1]
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def review(self, run=None):
        model = HostModel(self, "s", "run-1", "anthropic/claude-haiku-4-5", Config())
        return await review_with(model, run or make_run(), Config())


def calling(name, arguments, **rest):
    call = {"id": "c1", "name": name, "arguments": arguments}
    return {"message": {"role": "assistant", "content": None, "tool_calls": [call]}, **rest}


async def test_a_run_goes_over_the_hosts_connection(tmp_path):
    (tmp_path / "a.py").write_text("x = 1\n")
    host = Host(
        calling("read", {"path": "a.py"}, usage={"input": 1000, "output": 0}),
        calling("report_to_main", FOUND, usage={"input": 5, "output": 1, "cost_usd": 0.5}),
    )
    done = await host.review(make_run(setting=AgentEnvironment(cwd=str(tmp_path))))

    assert done.finding.content == FOUND["content"]
    assert done.progress.usage == Usage(1005, 1, cost_usd=pytest.approx(0.501))
    user, assistant, tool = host.calls[1]["messages"]
    assert "Fix the parser" in user["content"]
    assert assistant["tool_calls"] == [{"id": "c1", "name": "read", "arguments": {"path": "a.py"}}]
    assert (tool["tool_call_id"], tool["content"]) == ("c1", "1\tx = 1")


@pytest.mark.parametrize(
    "message",
    [
        {"content": [{"type": "tool_use", "id": "c", "name": "report_to_main", "input": FOUND}]},
        {"content": [{"type": "toolCall", "name": "report_to_main", "arguments": FOUND}]},
        {"tool_calls": [{"function": {"name": "report_to_main", "arguments": '{"content":"x"}'}}]},
    ],
)
async def test_a_host_may_answer_with_its_providers_message(message):
    done = await Host({"message": message, "stop_reason": "toolUse"}).review()
    assert done.result.outcome is Outcome.REPORT


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (ConnectionError("the host is gone"), Reason.PROVIDER_ERROR),
        (ConnectionError("prompt is too long"), Reason.CONTEXT_OVERFLOW),
        (None, Reason.PROVIDER_ERROR),
        ({"message": {"content": 3}}, Reason.PROVIDER_ERROR),
        ({"message": {"content": "quota"}, "stop_reason": "error"}, Reason.PROVIDER_ERROR),
        ({"message": {"content": "cut"}, "stop_reason": "length"}, Reason.PROVIDER_MAX_TOKENS),
        ({"message": {}, "stop_reason": "refusal"}, Reason.PROVIDER_REFUSAL),
    ],
)
async def test_a_hosts_failure_fails_the_run(answer, reason):
    assert (await Host(answer).review()).result.reason is reason
