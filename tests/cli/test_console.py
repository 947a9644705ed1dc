"""A console that is not UTF-8, as on Windows."""

import json
import os

import pytest

NAME = "审查员"


@pytest.fixture
def narrow(home):
    home.shadow("critic", name=NAME)
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    return lambda *arguments: home.cli(*arguments, env=environment, encoding="cp1252")


def test_what_the_console_cannot_show_is_replaced(home, narrow):
    home.configure(default_shadow_model=f"acme/{NAME}")
    for command in ("list", "config"):
        done = narrow(command)
        assert (done.returncode, "???" in done.stdout) == (0, True), done.stderr


def test_json_loses_nothing(narrow):
    assert json.dumps(NAME) in narrow("list", "--json").stdout
