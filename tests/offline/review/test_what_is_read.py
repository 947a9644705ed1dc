"""Whatever git shows as changed is read by the model or named, on disk, staged or committed."""

import json
import os
import sys

import pytest

from tests.support.model_server import call, report
from tests.support.repository import Repository

KEY = "ghp_" + "Zk3Qw9Lm2Xv8Rt5Yb7Nc4Hd6Fj1Gs0PaUe9K"
pytestmark = pytest.mark.skipif(os.name == "nt", reason="uses sh and file modes")


def shown(model):
    return "".join(request.text for request in model.requests)


@pytest.fixture
def hook(repo, home):
    script = repo.path / ".git/hooks/pre-commit"
    script.parent.mkdir(exist_ok=True)
    command = f"{sys.executable} -m shadowd review --yes --staged --home {home.path}"
    return lambda: (script.write_text(f"#!/bin/sh\n{command}\n"), script.chmod(0o755))


def test_staged_is_the_index_for_the_diff_the_file_tools_and_commands(repo, model, home, review):
    repo.write({"cart.py": "STAGED = 1\n"})
    repo.git("add", "cart.py")
    repo.write({"cart.py": "ON_DISK = 1\n", "notes.txt": "UNTRACKED\n"})
    home.shadow("lint", command="git grep -q STAGED")
    finding = report("Never used.", evidence=[{"path": "cart.py", "quote": "STAGED = 1"}])
    model.script = lambda request: finding if request.tool_results else call("read", path="cart.py")
    before = repo.fingerprint()
    result = review("--staged")
    assert (result["files"], result["unreviewed"]) == (["cart.py"], [])
    assert [it["shadow_id"] for it in result["findings"]] == ["change-review"]
    assert "STAGED" in model.requests[1].tool_results[0]
    assert not any(word in shown(model) for word in ("ON_DISK", "UNTRACKED"))
    assert repo.fingerprint() == before


def test_the_hook_reviews_only_the_files_of_a_partial_commit(repo, model, hook):
    repo.write({"other.py": "OTHER = 1\n", "cart.py": "NAMED = 1\n"})
    repo.git("add", "other.py")
    hook()
    repo.git("commit", "-m", "Only the cart", "cart.py")
    assert ("+NAMED" in shown(model), "OTHER" in shown(model)) == (True, False)


def test_a_merge_is_reviewed_only_where_it_differs_from_both_parents(repo, model, review):
    repo.commit({"cart.py": "ours = 1\n"})
    repo.git("checkout", "-q", "main")
    repo.commit({"cart.py": "theirs = 1\n", "brought.py": "BROUGHT = 1\n"})
    repo.git("checkout", "-q", "work")
    repo.git("merge", "main", check=False)
    repo.write({"cart.py": "RESOLVED = 1\n"})
    repo.git("add", "cart.py")
    result = review("--staged")
    assert (result["files"], list(result["left_out"])) == (["cart.py"], ["brought.py"])
    assert ("+RESOLVED" in shown(model), "BROUGHT" in shown(model)) == (True, False)


def test_with_nothing_staged_it_says_that_nothing_was_reviewed(repo, model, review):
    repo.write({"cart.py": "x = 1\n"})
    assert "Nothing is staged" in review("--staged")["warnings"][0]


@pytest.mark.parametrize("where", ["staged", "committed", "in an earlier commit"])
def test_a_key_that_is_no_longer_on_disk_is_found(repo, model, review, where):
    repo.write({"keys.py": f'TOKEN = "{KEY}"\n'})
    repo.git("add", "keys.py")
    if where != "staged":
        repo.commit()
    repo.write({"keys.py": None})
    if where == "in an earlier commit":
        repo.commit()
    result = review("--base", "main")
    assert [it["shadow_id"] for it in result["findings"]] == ["secret-leak"]
    assert KEY not in json.dumps(result) + shown(model)


def test_only_evidence_from_before_the_change_makes_a_file_generated(repo, model, review):
    mark, ids = "# @generated\n", '"""An id is auto-generated."""\n'
    old = {"old.py": mark, "ids.py": ids, "api.py": "", "edited.py": "", "vendor/shop.py": ""}
    repo.commit(old | {".gitattributes": "api.py linguist-generated\n"})
    new = {"new.py": mark, "edited.py": mark, "a.gen.ts": "", "locales/en/auth.json": ""}
    repo.write({name: f"{text}the('{name}')\n" for name, text in (old | new).items()})
    assert set(review()["left_out"]) == {"old.py", "api.py"}
    for name in {*old, *new} - {"old.py", "api.py"}:
        assert f"+the('{name}')" in shown(model)


def test_a_change_with_no_lines_is_still_told(repo, model, review):
    Repository.create(repo.path / "lib", {"a": "1"})
    (repo.path / "run.sh").touch(0o755)
    repo.commit({"dos.sh": "echo\n"})
    Repository(repo.path / "lib").commit({"a": "2"})
    Repository.create(repo.path / "nested", {"b": "1"})
    (repo.path / "run.sh").chmod(0o644)
    repo.write({"dos.sh": "echo\r\n"})
    result = review()
    assert result["left_out"] == {"lib": "submodule", "nested": "a repository of its own"}
    assert "run.sh (modified, was an executable file" in shown(model)
    assert "dos.sh (modified, line endings became CRLF" in shown(model)


def test_other_encodings_stay_apart_and_a_notebooks_outputs_stay_out(repo, model, review):
    def notebook(line, picture):
        outputs = [{"data": {"image/png": picture * 50_000}}]
        return json.dumps({"cells": [{"outputs": outputs, "source": [line]}]}, indent=1)

    repo.commit({"a.txt": "café\n".encode("latin-1"), "n.ipynb": notebook("plot(1)", "AAAA")})
    repo.write({"a.txt": "cafè\n".encode("latin-1"), "n.ipynb": notebook("plot(2)", "BBBB")})
    assert review()["exit"] == 0
    assert all(text in shown(model) for text in (r"-caf\xe9", r"+caf\xe8", "plot(2)"))
    assert "BBBB" not in shown(model)


def test_a_key_is_found_in_a_file_that_is_too_long_to_show(repo, model, review):
    repo.write({"data.py": "x = 1\n" * 61_000 + f'TOKEN = "{KEY}"\n'})
    result = review()
    assert (result["exit"], result["findings"][0]["locations"][0]["line"]) == (3, 61_001)


@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
def test_a_partial_clone_is_told_what_it_lacks(repo, model, review, tmp_path, kind):
    repo.commit({"cart.py": "x = 1\n"})
    repo.git("config", "uploadpack.allowFilter", "true")
    clone = repo.clone(tmp_path / "clone", f"--filter={kind}")
    result = review("--base", "origin/main", cwd=clone.path)
    assert result["exit"] == 3
    assert "without --filter" in result["unreviewed"][0]["message"]


def test_the_merge_base_is_found_through_a_graft(repo, model, review):
    repo.git("checkout", "-q", "--orphan", "imported")
    repo.git("replace", "--graft", repo.commit({"new.py": "GRAFTED = 1\n"}), "main")
    assert review("--base", "main")["files"] == ["new.py"]
