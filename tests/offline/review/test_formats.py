"""SARIF, Markdown and text, from real reviews."""

import json
import re

import jsonschema
from markdown_it import MarkdownIt

from tests.support.model_server import call, report

CODE = "def a(x):\n    return x / 0\n\n\ndef b(x):\n    y = 1\n    return x / 0\n"
HOSTILE = (
    "Ask @octocat and @org/team about #12 ![x](https://example.com/x.png) <img src=x> `` ` \n"
    "/merge\n[ref]: https://example.com\n```\n<script>\n::error::x\x1b[2J www.example.com &#64;a"
)


def sarif(home, repo):
    done = home.cli("review", "--yes", "--format", "sarif", cwd=repo.path)
    return json.loads(done.stdout)


def quoting(content, *quotes, path="my app.py"):
    return report(content, evidence=[{"path": path, "quote": quote} for quote in quotes])


def where(result):
    place = result["locations"][0]["physicalLocation"]
    return place["artifactLocation"]["uri"], place["region"]["startLine"]


def test_sarif_is_valid_and_says_when_the_run_did_not_finish(repo, model, home, shared_data):
    repo.write({"my app.py": CODE})
    home.shadow("fails", command="exit 1")
    home.shadow("absent", command="no-such-program-here")
    model.script = quoting("Wrong.", "y = 1\nreturn x / 0", "def a(x):")
    log = sarif(home, repo)
    jsonschema.validate(log, json.loads((shared_data / "sarif-schema-2.1.0.json").read_bytes()))
    (run,) = log["runs"]
    assert [where(result) for result in run["results"]] == [("my%20app.py", 1), ("my%20app.py", 6)]
    assert run["invocations"][0]["executionSuccessful"] is True
    assert "absent" in run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]


def test_an_unfinished_review_with_no_finding_is_clean_in_no_format(repo, home):
    repo.write({"app.py": CODE})
    assert sarif(home, repo)["runs"][0]["invocations"][0]["executionSuccessful"] is False
    done = home.cli("review", "--yes", "--format", "gitlab", cwd=repo.path)
    assert "incomplete" in json.loads(done.stdout)[0]["description"]


def test_sarif_has_what_code_scanning_needs_to_show_a_finding(repo, model, home):
    repo.commit({"my app.py": CODE})
    repo.write({"my app.py": CODE.replace("    y = 1\n", "") + "z = 2\n"})
    home.shadow("fails", command="exit 1", description="Long. " * 200)
    model.script = quoting("Still needed.", "y = 1")
    (run,) = sarif(home, repo)["runs"]
    assert [where(result) for result in run["results"]] == [("my%20app.py", 7)] * 2
    assert all("primaryLocationLineHash" not in it["partialFingerprints"] for it in run["results"])
    for rule in run["tool"]["driver"]["rules"]:
        assert rule["help"]["text"]
        assert 0 < len(rule["fullDescription"]["text"]) <= 1024


def test_a_fingerprint_outlasts_moved_lines_and_other_words(repo, model, home):
    def found(code, script):
        # Each job in CI starts without a store, so only the fingerprint links two reviews.
        for file in home.path.glob("store.sqlite3*"):
            file.unlink()
        repo.write({"my app.py": code})
        model.script = script
        (result,) = sarif(home, repo)["runs"][0]["results"]
        return where(result)[1], result["partialFingerprints"]

    line, first = found(CODE, quoting("Not used.", "y = 1"))
    moved, second = found(f"import os\n\n{CODE}", quoting("Dead code.", "    y = 1\n    return"))
    assert (line, moved, first) == (6, 8, second)
    assert found(CODE, quoting("Not used.", "def b(x):"))[1] != first


def test_an_open_finding_keeps_its_fingerprint_beside_a_repeat_or_another_fault(repo, model, home):
    def found(code, script):
        repo.write({"my app.py": code})
        model.script = script
        results = sarif(home, repo)["runs"][0]["results"]
        return {each["partialFingerprints"]["shadowd/v1"]: each["message"] for each in results}

    (first,) = found(CODE, quoting("The variable is never used.", "y = 1"))
    moved, longer = f"import os\n\n{CODE}", "    y = 1\n    return"
    assert list(found(moved, quoting("This variable is not used.", longer))) == [first]

    both = found(moved, quoting("It divides by zero.", longer))
    assert "used" in both.pop(first)["text"]
    assert ["divides by zero" in each["text"] for each in both.values()] == [True]


def test_findings_get_their_own_lines_even_if_those_read_alike(repo, model, review):
    repo.write({"app.py": CODE, "cart.py": "def total(prices):\n    pass\n"})
    quotes = {
        "app.py:7 divides by zero.": {"path": "app.py", "quote": "return x / 0"},
        "It no longer returns the sum.": {"path": "cart.py", "quote": "return sum(prices)"},
    }
    findings = [{"content": text, "evidence": [quote]} for text, quote in quotes.items()]
    model.script = call("report_to_main", findings=findings)
    first, second = review()["findings"]
    assert (first["content"], first["locations"][0]["line"]) == ("app.py:7 divides by zero.", 7)
    assert second["locations"] == [
        {
            "path": "cart.py",
            "line": 2,
            "end_line": 2,
            "quote": "    return sum(prices)",
            "removed": True,
        }
    ]


def test_sarif_pins_a_finding_without_a_place_to_a_file_that_its_shadow_watches(repo, home):
    home.shadow("change-review", enabled=False)
    home.shadow("lint", command="exit 1", when_changed=["src/**"])
    repo.commit({"api/.shadowd/config.json": "{}"})
    repo.write({"a.py": "a = 1\n", "api/b.py": "b = 1\n", "api/src/c.py": "c = 1\n"})
    options = ("--base", "HEAD", "--trust-base", "--format", "sarif")
    done = home.cli("review", *options, cwd=repo.path / "api")
    (result,) = json.loads(done.stdout)["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "api/src/c.py"


def test_what_a_branch_or_a_model_wrote_stays_text(repo, model, home, tmp_path):
    repo.write({"@a`<b>.py": "x = '''\n```\n![x](y) @octocat\n'''\n", "@b<img>.png": b"\0"})
    model.script = quoting(HOSTILE, "![x](y) @octocat", path="@a`<b>.py")
    page = tmp_path / "review.md"
    done = home.cli("review", "--yes", "--output", "markdown", page, cwd=repo.path)
    assert done.returncode == 1
    assert "\x1b" not in done.stdout
    assert not re.search(r"^\s*::", done.stdout, re.MULTILINE)

    text = page.read_text("utf-8")
    blocks = MarkdownIt().parse(text)
    inline = [child for block in blocks for child in block.children or ()]
    assert {token.type for token in inline} <= {
        "text",
        "code_inline",
        "strong_open",
        "strong_close",
    }
    assert [block.type for block in blocks if block.type in ("fence", "html_block")] == ["fence"]
    prose = "".join(token.content for token in inline if token.type == "text")
    assert "octocat" in prose
    assert not re.search(r"[@#]\w|://|www\.", prose)
    assert not re.search("^/", text, re.MULTILINE)
