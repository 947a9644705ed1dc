"""A host with nothing between it and the pipe, so that it adds as little as it can to a timing."""

import contextlib
import itertools
import json
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from shadowd.definitions.gallery import STARTER_REVIEW, STARTERS, install
from shadowd.definitions.home import Home
from tests.support.daemon import SERVE, HomeFolder
from tests.support.model_server import APIS

FILE_BODY = "def handler(request):\n    return respond(request, status=200)\n" * 100
_numbers = itertools.count()


class Pipe:
    def __init__(self, command, cwd=None):
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=cwd
        )
        self.notifications = []

    def send(self, method, **params):
        self._write({"method": method, "params": params})

    def call(self, method, **params):
        self._write({"id": 1, "method": method, "params": params})
        return self.until(lambda message: "id" in message)["result"]

    def timed(self, method, **params):
        """Seconds for the round trip."""
        start = time.perf_counter()
        self.call(method, **params)
        return time.perf_counter() - start

    def until(self, wanted):
        while not wanted(message := json.loads(self.process.stdout.readline())):
            self.notifications.append(message)
        return message

    def use_tool(self, name="read", arguments=None, output=FILE_BODY, exit_code=None, **session):
        call_id = f"call_{next(_numbers)}"
        call = {
            "id": call_id,
            "name": name,
            "arguments": arguments or {"path": f"src/{call_id}.py"},
        }
        self.send("message", role="assistant", content="", tool_calls=[call], **session)
        result = {"tool_call_id": call_id, "content": output, "exit_code": exit_code}
        self.call("message", role="tool", **result, **session)

    @property
    def megabytes(self):
        return psutil.Process(self.process.pid).memory_info().rss / 1e6

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate()

    def _write(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()


@contextlib.contextmanager
def scratch_home(*, checks_only=False):
    """With the starters in it, and a project folder beside it."""
    with tempfile.TemporaryDirectory() as folder:
        home = HomeFolder(Path(folder, "home"))
        Path(folder, "project").mkdir()
        names = [name for name in STARTERS if not (checks_only and name == STARTER_REVIEW)]
        install(Home.locate(home.path), names)
        yield home


def project_of(home):
    return home.path.with_name("project")


def serve(home):
    return Pipe([*SERVE, "--home", home.path], cwd=project_of(home))


def use_every_api(home, server):
    home.configure(
        providers={f"mock-{api}": server.provider(api) for api in APIS}, max_parallel_shadows=3
    )
    for api in APIS:
        home.shadow(api, triggers=["tool_turn"], run_with_model=f"mock-{api}/m")
