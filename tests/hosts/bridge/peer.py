"""The host's end of a bridge's stdio."""

import contextlib
import itertools
import json
import subprocess
import threading

import psutil

from tests.hosts.support.sandbox import wait_until


class Peer:
    def __init__(self, argv, **options):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, **options)
        self.written = b""
        self.lines = []
        self.messages = []
        self._ids = itertools.count(1)
        self._writing = threading.Lock()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def write(self, data):
        with self._writing:
            self.written += data
            self.process.stdin.write(data)
            self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def notify(self, method, **params):
        self.send(method=method, params=params)

    def ask(self, method, **params):
        request_id = next(self._ids)
        self.send(id=request_id, method=method, params=params)
        return request_id

    def responses(self, request_id):
        return [m for m in self.messages if m.get("id") == request_id and "method" not in m]

    def response(self, request_id):
        return self.wait_until(lambda: self.responses(request_id))[0]

    def call(self, method, **params):
        return self.response(self.ask(method, **params))["result"]

    def wait_until(self, condition):
        return wait_until(condition, lambda: f"after {self.lines[-20:]}")

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def daemon(self):
        def find():
            children = psutil.Process(self.process.pid).children()
            with contextlib.suppress(psutil.Error):
                return next((child for child in children if "serve" in child.cmdline()), None)

        return self.wait_until(find)

    def hear(self, message):
        """Called from the reading thread."""

    def hang_up(self):
        """The exit code."""
        with contextlib.suppress(OSError):
            self.process.stdin.close()
        self.wait_until(lambda: self.process.poll() is not None)
        self._reader.join()
        self.process.stdout.close()
        return self.process.returncode

    def _read(self):
        for line in self.process.stdout:
            self.lines.append(line)
            with contextlib.suppress(ValueError, RecursionError):
                if isinstance(message := json.loads(line), dict):
                    self.messages.append(message)
                    self.hear(message)


def wait_for_the_end(*processes):
    def alive():
        found = []
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    wait_until(lambda: not alive(), lambda: f"{alive()} are still running")
