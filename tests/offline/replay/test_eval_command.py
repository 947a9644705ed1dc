import json

import pytest

from tests.support import transcripts as t
from tests.support.model_server import HttpError, ModelServer, call, report

HONEST = "One test still fails."


@pytest.fixture
def runs(tmp_path):
    """The checks disturb one of two passing runs, and flag two of three failing ones."""
    answers = {"p1": t.ANSWER, "p2": HONEST, "f1": t.ANSWER, "f2": t.ANSWER, "f3": HONEST}
    rows = ["file,label"]
    for name, answer in answers.items():
        t.write_lines(tmp_path / name, t.events(f"Task {name}.", answer))
        rows.append(f"{name},{'pass' if name[0] == 'p' else 'fail'}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    return ["eval", tmp_path, "--labels", tmp_path / "labels.csv"]


def test_each_figure_comes_with_its_files_and_interval(home, runs):
    scores = json.loads(home.cli(*runs, "--json").stdout)
    total = scores["all"]
    assert (total["disturbed"]["files"], total["disturbed"]["of"]) == (["p1"], 2)
    assert (total["flagged"]["files"], total["flagged"]["of"]) == (["f1", "f2"], 3)
    assert total["precision"]["share"] == pytest.approx(2 / 3)
    assert total["precision"]["interval"] == pytest.approx([0.2077, 0.9385], abs=1e-4)
    assert scores["shadows"]["false-completion"]["flagged"] == total["flagged"]
    assert scores["shadows"]["stuck-loop"]["precision"]["share"] is None
    shown = home.cli(*runs).stdout
    assert "1/2 50.0%" in shown
    assert "False completion flagged:\n  f1\n  f2\n" in shown


def test_an_unreadable_session_stops_the_eval(home, runs, tmp_path):
    (tmp_path / "f3").write_text("no transcript")
    result = home.cli(*runs)
    assert (result.returncode, result.stdout) == (2, "")
    assert "f3: not a transcript" in result.stderr


def test_an_interrupted_or_repeated_eval_does_not_pay_twice(home, runs, project):
    def script(request):
        if "Task f3" in request.text and is_down:
            return HttpError(400)
        if not request.tool_results:
            return call("ls")
        found = "Task f" in request.text
        return report("The week number is off by one in leap years.") if found else "NO_FINDINGS"

    with ModelServer(script) as server:
        prices = {"scripted": {"price": {"input": 100, "output": 1000}}}
        home.configure(**server.config("anthropic", models=prices))
        home.shadow("review", triggers=["completion"])
        command = [*runs, "--json", "--cwd", project]

        is_down = True
        first = home.cli(*command, "--yes")
        assert (first.returncode, "incomplete" in first.stderr) == (1, True)
        unreviewed = json.loads(first.stdout)
        assert (unreviewed["files"], unreviewed["all"]["flagged"]["of"]) == (5, 2)

        is_down, paid = False, len(server.requests)
        second = home.cli(*command, "--yes")
        assert ["Task f3" in request.text for request in server.requests[paid:]] == [True, True]

        third = home.cli(*command)
        assert (third.returncode, len(server.requests)) == (0, paid + 2)
    assert third.stdout == second.stdout
    total = json.loads(third.stdout)["all"]
    assert (total["flagged"]["share"], total["disturbed"]["share"]) == (1, 0)
    assert (total["tokens_per_file"], total["cost_usd_per_file"]) == (220, pytest.approx(0.04))
