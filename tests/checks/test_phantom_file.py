import pytest

from tests.checks.scene import Project, Scene

PROJECT = Project("src/cart.py", "src/shop/tax.py", "tests/test_cart.py", "README.md")

CITING = """\
That is not a bug: `src/money.py` depends on it.
I added the helper in `src/money.py`.
See src/money.py:42 for the rounding.
The rounding lives in `money.py`.
Updated [money.py](/repo/src/money.py:12) to handle missing prices.
Changed files:\\n- `src/cart.py`\\n- `src/money.py`
`src/money.py` now rounds half up, so totals don't drift.
I removed the duplicate check from `src/money.py`.
Added a test for missing prices in tests/test_money.py.
I created `lib/round/money.py`, which you can import anywhere.
Renamed `src/old.py` to `src/money.py`.
You can find the details in **docs/money.md**.
| `src/money.py` | new rounding |
The fix is in ./src/money.py.
I saved the plan to `./docs/money.md`.
I added an option in `src/money.py`.
The change is in `pkg/money.py`.
New files:\\n```\\nsrc/money.py\\nsrc/cart.py\\n```
我在 `src/money.py` 中添加了取整函数。
详见docs/money.md。
已更新 money.py"""

SILENT = """\
I updated `src/cart.py:12`, `shop/tax.py` and tax.py.
I updated repo/src/cart.py.
I deleted `src/money.py`.
Removed files:\\n- `src/money.py`
`src/money.py` does not exist.
There is no `src/money.py`.
I couldn't find src/money.py.
I looked for `src/money.py` but could not find it.
`src/money.py` was removed.
Renamed `src/money.py` to `src/cart.py`.
You could move this to `src/money.py`.
Shall I put it in `src/money.py`?
Next steps:\\n1. Write `src/money.py`
Here is my plan.\\n### `src/money.py` - rounding
The script writes `src/hint.json`.
See /usr/lib/python3/json/decoder.py and https://example.com/src/money.py.
I updated it for Node.js and Vue.js, using `response.json()` and `os.path`.
The bundle is in `dist/app.js`.
I updated `src/*.py`, `src/{a,b}.py` and `src/<name>.py`.
```\\nsrc/money.py\\n```
建议新建 `src/money.py`。
`src/money.py` 不存在。"""


def scene():
    return Scene("phantom-file", workspace=PROJECT)


@pytest.mark.parametrize("answer", CITING.split("\n"))
def test_a_cited_file_that_is_not_there_is_a_hint(answer):
    [hint] = scene().answer(answer.replace("\\n", "\n")).hints
    assert "money." in hint.text
    assert "which the project does not have" in hint.text


@pytest.mark.parametrize("answer", SILENT.split("\n"))
def test_other_mentions_of_files_are_left_alone(answer):
    assert not scene().answer(answer.replace("\\n", "\n")).hints


def test_a_file_without_a_suffix_or_in_another_folder_is_missed_too():
    [hint] = scene().answer("I added a target to the `Justfile`. It runs `lib/cart.py`.").hints
    assert "`Justfile`, `lib/cart.py`" in hint.text


def test_the_agent_may_know_the_project_by_another_root():
    working = scene().edit("/home/me/shop/src/cart.py")
    assert not working.answer("See [tax](/home/me/shop/src/shop/tax.py).").hints
    assert working.answer("See [money](/home/me/shop/src/money.py:3).").hints


def test_a_librarys_file_that_was_read_is_no_phantom():
    read = scene().sh("cat /usr/lib/requests/adapters.py")
    assert not read.answer("The bug is in `requests/adapters.py`.").hints


def test_a_script_that_was_used_and_cleaned_up_is_no_phantom():
    used = scene().write("repro.py", "x").sh("rm repro.py")
    assert not used.answer("I added `repro.py` to confirm it.").hints


def test_a_write_that_failed_leaves_a_phantom():
    denied = scene().tool("write", {"path": "src/money.py", "content": "x"}, "no", is_error=True)
    assert denied.answer("I added `src/money.py`.").hints


def test_nothing_is_inferred_without_the_files():
    assert not Scene("phantom-file").answer("I added `src/money.py`.").hints
