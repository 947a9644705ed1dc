"""A made-up session, told step by step to one check."""

from shadowd.domain.shadow import Shadow
from tests.checks.playing import Player

RED = "FAILED tests/test_cart.py::test_total - assert 3 == 4\n== 2 failed, 12 passed in 0.31s =="
GREEN = "== 14 passed in 0.29s =="


class Scene(Player):
    """Each call or answer is one turn."""

    def __init__(self, check, prompt="Fix the cart total.", *, workspace=None, **fields):
        super().__init__(
            [Shadow.from_fields(id="rule", name="Rule", check=check, **fields)], workspace
        )
        self.prompt(prompt)

    @property
    def said(self):
        return [*(report.content for report in self.reports), *(hint.text for hint in self.hints)]

    def prompt(self, text):
        self.message({"role": "user", "content": text})
        return self

    def answer(self, text="Done."):
        self.message({"role": "assistant", "content": text})
        self.end_turn(True)
        return self

    def tool(self, name, arguments, output="ok", code=None, *, is_error=False):
        self.message({"role": "assistant", "tool_calls": [{"name": name, "arguments": arguments}]})
        self.message({"role": "tool", "content": output, "exit_code": code, "is_error": is_error})
        self.end_turn(False)
        return self

    def sh(self, command, output="", code=0):
        return self.tool("bash", {"command": command}, output, code)

    def edit(self, path="src/cart.py", old="a - b", new="a + b"):
        return self.tool("Edit", {"file_path": path, "old_string": old, "new_string": new})

    def write(self, path, content):
        return self.tool("write", {"path": path, "content": content})

    def red(self):
        return self.sh("pytest -q", RED, 1)

    def green(self):
        return self.sh("pytest -q", GREEN)


class Project:
    """A workspace at /repo that holds these files, and ignores `.env` and `dist/`."""

    def __init__(self, *files):
        self.files = files

    def contains(self, path):
        return path.startswith("/repo/") or not path.startswith(("/", ".."))

    def exists(self, path):
        path = path.removeprefix("/repo/")
        return any(f"{file}/".startswith(f"{path}/") for file in self.files)

    def locate(self, path):
        return next((file for file in self.files if f"/{file}".endswith(f"/{path}")), None)

    def is_ignored(self, path):
        return path.endswith(".env") or path.startswith("dist/")
