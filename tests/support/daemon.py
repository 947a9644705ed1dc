"""A host for tests: it spawns the real `shadowd serve` and talks to it over pipes.

def test_something(home, project, spawn):
    home.shadow("review", "Look for bugs.", triggers=["completion"], run_with_model="mock/m")
    home.configure(providers={"mock": ...})
    host = spawn()                      # or spawn("--seed", "1", env={...}, cwd=...)
    host.prompt("Fix it.")
    host.tool_turn("bash", {"command": "pytest"}, "2 failed", exit_code=1)
    host.answer("Done.")
    assert host.report()["delivery"] == "follow_up"
    assert host.event("run_finished")["outcome"] == "report"

`report`, `event` and `request` wait for the next such message that they have not returned yet.
`reports()` and `events(kind)` list all so far: call `host.call("drain")` first to be sure of that.
"""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

PATIENCE = 90
SERVE = [sys.executable, "-m", "shadowd", "serve"]


class RpcFailure(Exception):
    def __init__(self, error):
        super().__init__(error)
        self.code, self.message, self.data = error["code"], error["message"], error.get("data")


class HomeFolder:
    def __init__(self, path: Path, forks=None):
        self.path = path
        self._forks = forks
        self._config = {}
        path.mkdir(parents=True, exist_ok=True)

    def shadow(self, shadow_id, body="Look for mistakes.", **fields):
        lines = [f"{name}: {json.dumps(value)}" for name, value in fields.items()]
        file = self.path / f"{shadow_id}.md"
        file.write_text("\n".join(["---", *lines, "---", body, ""]), encoding="utf-8")
        return file

    def configure(self, **keys):
        self._config |= keys
        (self.path / "config.json").write_text(json.dumps(self._config), encoding="utf-8")

    def cli(self, *arguments, cwd=None, env=None, **options):
        arguments = [*map(str, arguments), "--home", str(self.path)]
        common = {"cwd": cwd, "env": os.environ if env is None else env, "timeout": PATIENCE}
        if self._forks and self._forks.suits(common["env"]) and not options:
            return self._forks.run(arguments, **common)
        command = [sys.executable, "-m", "shadowd", *arguments]
        options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.run(command, capture_output=True, text=True, **common, **options)


class Host:
    def __init__(self, home: Path, *arguments, cwd=None, env=None, program=SERVE, forks=None):
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        arguments = ["--home", str(home), *map(str, arguments)]
        common = {"stderr": self._stderr, "cwd": cwd, "env": os.environ | (env or {})}
        if forks and forks.suits(common["env"]):
            self.process = forks.start(["serve", *arguments], **common)
        else:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.process = subprocess.Popen([*program, *arguments], **pipes, **common)
        self.received = []
        self._taken = set()
        self._changed = threading.Condition()
        self._ended = False
        self._ids = itertools.count(1)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def write(self, data: bytes):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, message):
        self.write(json.dumps(message).encode() + b"\n")

    def notify(self, method, **params):
        self.send({"jsonrpc": "2.0", "method": method, "params": params})

    def begin(self, method, **params):
        """Sends a request, and returns the id to pass to `result`."""
        request_id = next(self._ids)
        self.send({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})
        return request_id

    def result(self, request_id, since=0):
        reply = self.take(lambda m: "method" not in m and m.get("id") == request_id, since)
        if "error" in reply:
            raise RpcFailure(reply["error"])
        return reply["result"]

    def call(self, method, **params):
        since = len(self.received)
        return self.result(self.begin(method, **params), since)

    def prompt(self, text="Fix the parser.", **params):
        return self.call("message", role="user", content=text, **params)

    def answer(self, text="Done.", **params):
        self.call("message", role="assistant", content=text, **params)
        return self.call("turn_end", **params)

    def tool_turn(self, name="read", arguments=None, output="text", exit_code=None, **params):
        call_id = f"c{next(self._ids)}"
        call = {"id": call_id, "name": name, "arguments": arguments or {"path": f"{call_id}.py"}}
        self.call("message", role="assistant", content="", tool_calls=[call], **params)
        result = {"content": output, "exit_code": exit_code, "is_error": bool(exit_code)}
        self.call("message", role="tool", tool_call_id=call_id, **result, **params)
        return self.call("turn_end", **params)

    def report(self):
        return self.take(lambda m: m.get("method") == "shadow-report")["params"]

    def event(self, kind, **fields):
        wanted = {"kind": kind, **fields}.items()
        return self.take(
            lambda m: m.get("method") == "shadow-event" and wanted <= m["params"].items()
        )["params"]

    def request(self, method):
        """The daemon's next request or notification of this name, whole."""
        return self.take(lambda m: m.get("method") == method)

    def reply(self, request, result):
        self.send({"jsonrpc": "2.0", "id": request["id"], "result": result})

    def reports(self):
        return self._all("shadow-report")

    def events(self, kind):
        return [event for event in self._all("shadow-event") if event["kind"] == kind]

    def take(self, wanted, since=0):
        searched = since
        with self._changed:
            while True:
                for index in range(searched, len(self.received)):
                    if index not in self._taken and wanted(self.received[index]):
                        self._taken.add(index)
                        return self.received[index]
                searched = len(self.received)
                if self._ended or not self._changed.wait(PATIENCE):
                    raise AssertionError(f"never came; last: {self.received[-8:]}\n{self.stderr}")

    def forget(self):
        """Drops all that has been received."""
        with self._changed:
            self.received.clear()
            self._taken.clear()

    @property
    def stderr(self):
        return os.pread(self._stderr.fileno(), 1 << 20, 0).decode(errors="replace")

    def finish(self):
        """Ends the input, and returns the exit code once all output has been read."""
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        code = self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        return code

    def close(self):
        self.process.terminate()
        try:
            self.finish()
        finally:
            self.process.kill()
            self.process.stdout.close()
            self._stderr.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _all(self, method):
        with self._changed:
            return [m["params"] for m in self.received if m.get("method") == method]

    def _read(self):
        for line in self.process.stdout:
            message = json.loads(line)
            with self._changed:
                self.received.append({"batch": message} if isinstance(message, list) else message)
                self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()
