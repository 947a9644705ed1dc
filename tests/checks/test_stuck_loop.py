import pytest

from tests.checks.scene import RED, Scene


def play(*steps, rounds):
    scene = Scene("stuck-loop")
    for _ in range(rounds):
        for step in steps:
            scene.sh(*step)
    return scene.reports


def test_the_fourth_same_result_is_reported_once():
    assert not play(("cat a.py", "x"), rounds=3)
    [report] = play(("cat a.py", "x"), rounds=40)
    assert "`cat a.py` has given the same result 4 times (#2, #3, #4, #5)" in report.content


def test_the_third_same_error_is_reported_whatever_its_timing():
    scene = Scene("stuck-loop")
    for n in range(3):
        assert not scene.reports
        arguments = {"command": "pytest", "description": f"try {n}"}
        scene.tool("Bash", arguments, f"<Cart at 0x7fa{n}e>\n1 failed in 0.{n}1s", 1)
    assert "failed in the same way 3 times" in scene.reports[0].content


@pytest.mark.parametrize("period", [2, 3, 4])
@pytest.mark.parametrize(("tool", "code"), [("cat", 0), ("./tool", 1)])
def test_a_cycle_is_reported_once(period, tool, code):
    steps = [(f"{tool} {n}", f"out {n}", code) for n in range(period)]
    assert not play(*steps, rounds=2)
    assert len(play(*steps, rounds=3)) == len(play(*steps, rounds=20)) == 1


def test_an_edit_that_keeps_missing_is_reported():
    scene = Scene("stuck-loop")
    for n in range(3):
        scene.tool("edit", {"path": "a.py", "oldText": "x", "newText": "y"}, "no", is_error=True)
        scene.tool("read", {"path": "a.py", "offset": n}, "text")
    assert len(scene.reports) == 1


@pytest.mark.parametrize(
    "steps",
    [
        [("sleep 5; curl localhost:8000", "refused", 7)],
        [("curl localhost:8000", "refused", 7), ("sleep 5",)],
        [("curl -s localhost:8000/health", "refused", 7)],
        [("curl -s localhost:8000/api/deploy/7", '{"state": "pending"}')],
        [("gh run view 7", "in_progress")],
        [("kubectl get pods", "web 0/1")],
        [("tail -5 build.log", "compiling")],
        [("cat build.log", "compiling")],
    ],
)
def test_polling_is_no_loop(steps):
    assert not play(*steps, rounds=8)


def test_new_edits_are_no_loop_but_going_back_and_forth_is():
    trying, flipping = Scene("stuck-loop"), Scene("stuck-loop")
    for n in range(8):
        trying.edit(new=f"a + {n}").red()
        flipping.edit(old=f"a + {n % 2}", new=f"a + {1 - n % 2}").red()
    assert (len(trying.reports), len(trying.hints), len(flipping.reports)) == (0, 1, 1)


@pytest.mark.parametrize("command", ["adb shell input tap 9 9", "go test ./...", "git status"])
def test_a_success_that_may_be_repeated_on_purpose_is_a_hint(command):
    scene = Scene("stuck-loop")
    for _ in range(6):
        scene.sh(command)
    assert (len(scene.reports), len(scene.hints)) == (0, 1)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda scene, n: scene.sh(f"pytest | tail -{n + 3}", "more\n" * n + RED),
        lambda scene, n: scene.sh(f"sleep {n} && ./deploy", "HTTP 401", 1),
        lambda scene, n: scene.sh(f"pip install lib{n}").sh("python app.py", "ImportError", 1),
        lambda scene, n: scene.tool("edit", {"path": "a.py", "oldText": "x" * n}, "x" * n, 1),
    ],
)
def test_the_fourth_same_failure_is_a_hint_however_it_was_tried(attempt):
    scene = Scene("stuck-loop")
    for n in range(4):
        assert not scene.said
        attempt(scene, n)
    assert (len(scene.reports), len(scene.hints)) == (0, 1)


def test_progress_and_fruitless_searches_are_not_the_same_failure():
    scene = Scene("stuck-loop")
    for n in range(5):
        scene.sh(f"grep -r old{n} .", "", 1).edit(new=f"a + {n}")
        scene.sh("pytest", f"FAILED test_a.py::test_{'abcde'[n]}\n1 failed in 1s", 1)
    for n in range(5):
        scene.edit(new=f"b + {n}").red().edit(new=f"c + {n}").green()
    assert not scene.said


def test_polling_tools_are_no_loop():
    scene = Scene("stuck-loop")
    for tool in ["write_stdin"] * 5 + ["BashOutput"] * 5 + ["wait_agent"] * 5:
        scene.tool(tool, {"session_id": 1}, "")
    assert not scene.reports


def test_new_results_installs_and_prompts_start_the_count_again():
    scene = Scene("stuck-loop")
    for n in range(5):
        scene.sh("wc -l out.csv", f"{n} out.csv")
    for n in range(5):
        scene.sh("pytest", "ImportError", 1).sh(f"pip install lib{n}")
    for _ in range(5):
        scene.prompt("Again.").red()
    assert not scene.reports


def test_a_second_loop_gets_its_own_report():
    scene = Scene("stuck-loop").red().red().red().edit().red().red().red()
    assert len({report.key for report in scene.reports}) == 2


@pytest.mark.parametrize(("between", "loops"), [("./configure", 1), ("sed -i s/a/b/ a.py", 2)])
def test_returning_to_a_loop_is_a_new_fault_only_after_a_change(between, loops):
    scene = Scene("stuck-loop")
    for command in (*["cat a.py"] * 4, between, *["cat a.py"] * 4):
        scene.sh(command, "x")
    assert len({report.key for report in scene.reports}) == loops
