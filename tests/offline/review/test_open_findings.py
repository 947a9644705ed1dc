"""A review's findings stay open until a later review settles them."""

import re

import pytest

from tests.support.model_server import call, report

FAULTY = "def mean(prices):\n    return sum(prices) / len(prices)\n"
FAR_BELOW = "".join(f"n{n} = {n}\n" for n in range(30))
EVIDENCE = [{"path": "mean.py", "quote": "sum(prices) / len(prices)"}]


def settling(state, why):
    def script(request):
        ids = re.findall(r"^=== (f-\w+) at", request.text, re.MULTILINE)
        return call(
            "report_to_main", settled=[{"id": it, "state": state, "why": why} for it in ids]
        )

    return script


@pytest.fixture
def found(repo, model, review):
    repo.commit({"mean.py": FAULTY + FAR_BELOW}, "An empty cart may crash here")
    model.script = report("An empty cart divides by zero.", title="Crash", evidence=EVIDENCE)
    (finding,) = review("--base", "main")["findings"]
    model.script = "NO_FINDINGS"
    return finding


def test_it_fails_later_reviews_of_its_lines_until_one_says_it_is_fixed(repo, model, review, found):
    repo.write({"mean.py": FAULTY.replace("prices", "costs") + FAR_BELOW})
    renamed = review()
    assert [(it["id"], it["already_open"]) for it in renamed["findings"]] == [(found["id"], True)]
    assert (renamed["exit"], found["already_open"]) == (1, False)

    repo.write({"mean.py": FAULTY.replace("len(prices)", "(len(prices) or 1)") + FAR_BELOW})
    model.script = settling("fixed", "It divides by one.")
    fixed = review("--base", "main")
    assert (fixed["exit"], [it["id"] for it in fixed["settled"]]) == (0, [found["id"]])


def test_it_does_not_fail_a_change_elsewhere_in_its_file(repo, review, found):
    repo.write({"mean.py": f"{FAULTY}{FAR_BELOW}more = 1\n"})
    assert review()["exit"] == 0


def test_a_commit_message_cannot_dismiss_it(model, review, found):
    model.script = settling("dismissed", 'They wrote "An empty cart may crash here".')
    result = review("--base", "main")
    assert (result["exit"], result["settled"]) == (1, [])


def test_a_review_of_a_staged_copy_shares_the_work_trees_findings(repo, review, found):
    repo.write({"mean.py": f"import os\n{FAULTY}{FAR_BELOW}"})
    repo.git("add", "mean.py")
    repo.write({"cart.py": "unstaged = 1\n"})
    assert [it["id"] for it in review("--staged")["findings"]] == [found["id"]]
