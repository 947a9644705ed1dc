"""Whatever a provider does, one daemon keeps serving."""

import pytest

from tests.support.model_server import (
    APIS,
    Answer,
    Call,
    HttpError,
    ModelServer,
    Reset,
    html_page,
    overflow,
    report,
    stall,
)

FAULTS = {
    "401": (HttpError(401), "PROVIDER_ERROR"),
    "429": (HttpError(429, headers={"Retry-After": "3600"}), "PROVIDER_ERROR"),
    "500": (HttpError(500), "PROVIDER_ERROR"),
    "529": (HttpError(529), "PROVIDER_ERROR"),
    "overflow": (overflow, "CONTEXT_OVERFLOW"),
    "reset": (Reset(), "PROVIDER_ERROR"),
    "stall": (stall(), "SHADOW_TIMEOUT"),
    "early-end": (Answer("half", fault="early_end"), "PROVIDER_ERROR"),
    "broken-json": (Answer(calls=[Call("report_to_main", '{"content')]), "INVALID_REPORT"),
    "html": (html_page(), "PROVIDER_ERROR"),
}


def script(request):
    answer, _ = FAULTS.get(request.model, (report("The parser drops the last token."), None))
    return answer(request) if callable(answer) else answer


@pytest.mark.parametrize("api", APIS)
def test_each_fault_fails_its_own_run_and_no_other(home, spawn, api):
    with ModelServer(script) as server:
        providers = {name: server.provider(api) for name in [*FAULTS, "sound"]}
        home.configure(providers=providers, max_parallel_shadows=16)
        for name in providers:
            timeout = 1 if name == "stall" else 60
            model = f"{name}/{name}"
            home.shadow(f"s-{name}", triggers=[], run_with_model=model, timeout_seconds=timeout)
        host = spawn()
        host.prompt()

        def run_all(names):
            ids = {name: host.call("run", shadow_id=f"s-{name}")["run_id"] for name in names}
            return {name: host.event("run_finished", run_id=id_) for name, id_ in ids.items()}

        failed = run_all(name for name in FAULTS if name != "stall") | run_all(["stall"])
        reasons = {name: event["reason"] for name, event in failed.items()}
        assert reasons == {name: reason for name, (_, reason) in FAULTS.items()}
        assert "<" not in failed["html"]["error"]
        assert server.wait_for(where=lambda request: request.model == "stall")[0].closed.wait(10)

        assert run_all(["sound"])["sound"]["outcome"] == "report"
        assert host.finish() == 0
