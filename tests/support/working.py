"""An agent that really works in a git project, beside the real daemon."""

import subprocess
import time

from tests.support.repository import Repository

FILES = {
    ".gitignore": "*.log\n",
    "cart.py": "def total(prices):\n    return sum(prices)\n",
    "notes.md": "# Notes\n",
}


class Working:
    """It waits for shadowd after each step, so that a test need not care about timing."""

    def __init__(self, host, repository: Repository):
        self.host, self.repository = host, repository
        self._calls = 0

    def prompt(self, text="Improve the cart."):
        # File times are coarser than the clock, and the person's edits must come before this.
        time.sleep(0.01)
        self.host.prompt(text)
        return self.settle()

    def shell(self, command):
        path = self.repository.path
        done = subprocess.run(command, shell=True, cwd=path, capture_output=True, text=True)
        output = done.stdout + done.stderr
        self.host.tool_turn("bash", {"command": command}, output, done.returncode)
        return self.settle()

    def announced(self, name, arguments, effect, cwd=None):
        """A call from a host that sends `before_tool`. `effect` is its command, or its files."""
        self._calls += 1
        call = {"id": f"announced{self._calls}", "name": name, "arguments": arguments}
        cwd = cwd or self.repository.path
        time.sleep(0.01)
        self.host.call("message", role="assistant", content="", tool_calls=[call])
        assert self.host.call("before_tool", **call, cwd=str(cwd))["decision"] == "allow"
        self.settle()
        if isinstance(effect, str):
            subprocess.run(effect, shell=True, cwd=cwd, check=True, capture_output=True)
        else:
            self.repository.write(effect)
        self.host.call("message", role="tool", tool_call_id=call["id"], content="ok")
        self.host.call("turn_end")
        return self.settle()

    def delegate(self, files):
        """Nothing in the call says what the sub-agent changes."""
        self.repository.write(files)
        self.host.tool_turn("Task", {"prompt": "See to it."}, "Finished.")
        return self.settle()

    def write(self, path, content):
        self.repository.write({path: content})
        self.host.tool_turn("write", {"path": path, "content": content}, "ok")
        return self.settle()

    def answer(self, text="Done."):
        self.host.answer(text)
        return self.settle()

    def settle(self):
        assert self.host.call("drain")["quiet"]
        return self

    @property
    def told(self):
        return [report["content"] for batch in self.host.reports() for report in batch["reports"]]

    def outcomes(self, shadow_id):
        ended = self.host.events("run_finished")
        return [run["reason"] or run["outcome"] for run in ended if run["shadow_id"] == shadow_id]
