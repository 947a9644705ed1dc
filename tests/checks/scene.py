"""Plays a made-up session through the real summarizers, and collects what a check reports."""

from shadowd.checks import CheckView
from shadowd.checks.registry import spec_for
from shadowd.domain.config import ArgumentDisclosure, ResultDisclosure
from shadowd.domain.entries import Entry, EntryKind, Facts
from shadowd.domain.shadow import Shadow
from shadowd.intake.summarizers import describe_call, describe_result
from shadowd.masking.text import mask

RED = "FAILED tests/test_cart.py::test_total - assert 3 == 4\n== 2 failed, 12 passed in 0.31s =="
GREEN = "== 14 passed in 0.29s =="


class Scene:
    """Each call or answer is one turn. `reports` holds the findings of all turns so far."""

    def __init__(self, check, prompt="Fix the cart total.", *, workspace=None, **fields):
        self.shadow = Shadow(id="rule", name="Rule", check=check, **fields)
        self.workspace, self.complete = workspace, True
        self.entries, self.reports = [], []
        self.prompt(prompt)

    def prompt(self, text):
        self.entries.append(Entry(len(self.entries) + 1, EntryKind.PROMPT, mask(text)))
        return self

    def answer(self, text):
        return self._turn(EntryKind.AGENT, text=mask(text))

    def tool(self, name, arguments, output="ok", code=None, *, is_error=False):
        call = describe_call(f"c{len(self.entries)}", name, arguments, ArgumentDisclosure.MASKED)
        result = describe_result(
            call, output, is_error=is_error, exit_code=code, disclosure=ResultDisclosure.SUMMARY
        )
        return self._turn(EntryKind.TOOL, call=call, result=result)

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

    def _turn(self, kind, **fields):
        since = len(self.entries)
        self.entries.append(Entry(since + 1, kind, **fields))
        facts = Facts(tuple(self.entries), since, self.complete)
        view = CheckView(self.shadow, (), facts, workspace=self.workspace)
        self.reports += spec_for(self.shadow.check).run(view)
        return self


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
