"""`shadowd review` names a changed file that has a git filter, and sends nothing of it."""

import os

import pytest

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the filter is a shell command")


@pytest.mark.parametrize("base", [(), ("--base", "main")])
def test_a_filtered_file_is_no_change_until_touched_and_then_only_named(repo, model, review, base):
    repo.git("checkout", "-q", "main")
    repo.add_filter("*.md")
    repo.commit({"a.md": "plum one\n", "b.md": "plum\n", "AGENTS.md": "plum rule\n"})
    repo.git("checkout", "-q", "-B", "work")
    result = review(*base)
    assert (result["exit"], result["files"], model.requests) == (0, [], [])

    repo.write({"a.md": "plum two\n", "b.md": None, "new.md": "plum\n", "cart.py": "OPEN = 1\n"})
    if base:
        repo.commit()
    result = review(*base)
    assert result["exit"] == 0
    assert result["left_out"] == dict.fromkeys(("a.md", "b.md", "new.md"), "has a git filter")
    (request,) = model.requests
    assert "+OPEN" in request.text
    assert "plum" not in request.text
    assert "cyhz" not in request.text  # The filtered form.


def test_a_change_cannot_pass_by_giving_its_own_code_a_filter(repo, model, review):
    repo.write({".gitattributes": "*.py filter=x\n", "cart.py": "plum = 1\n"})
    result = review()
    assert result["exit"] == 3
    assert not any("plum" in request.text for request in model.requests)


def test_a_changed_lfs_text_file_is_named_with_or_without_its_attribute(repo, model, review):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 4\n"
    repo.commit({".gitattributes": "t.csv filter=lfs\n", "t.csv": pointer, "u.csv": pointer})
    repo.write({"t.csv": "a,b\n", "u.csv": "a,b\n"})
    result = review()
    assert result["exit"] == 0
    assert result["left_out"] == dict.fromkeys(("t.csv", "u.csv"), "has a git filter")
