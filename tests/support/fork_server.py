"""Starts `python -m shadowd` by forking a process that has already imported it.

Importing is most of the work in a short test. A fork is still a real process, with its own pipes,
folder, environment, signals and exit code. The tests in `e2e/` and the real hosts start shadowd
afresh, as does any test that changes a variable which Python reads only when it starts.
"""

import contextlib
import gc
import importlib
import io
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

LIBRARIES = ("openai.resources.chat", "genai_prices.data", "anyio._backends._trio", "httpcore2")


def _read_at_start(env):
    prefixes = ("PYTHON", "LANG", "LC_", "TZ")
    return {name: value for name, value in env.items() if name.startswith(prefixes)}


class ForkServer:
    """The server starts when it is first needed. It works on Linux only."""

    def __init__(self):
        self._env = dict(os.environ)
        self._server = None

    def suits(self, env):
        return sys.platform == "linux" and _read_at_start(env) == _read_at_start(self._env)

    def start(self, arguments, *, stderr, cwd, env):
        """As `subprocess.Popen` does, with pipes for stdin and stdout."""
        import resource

        if self._server is None:
            self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                command = [sys.executable, "-P", __file__]
                # A fork keeps the server's `sys.stdout`, which must already behave as a pipe.
                self._server = subprocess.Popen(
                    command, stdin=theirs, stdout=subprocess.PIPE, env=self._env
                )
        os.umask(umask := os.umask(0o022))
        request = {
            "arguments": list(map(str, arguments)),
            "cwd": os.path.abspath(cwd or "."),
            "env": {name: str(value) for name, value in env.items()},
            "umask": umask,
            "memory": resource.getrlimit(resource.RLIMIT_DATA),
        }
        (status, its_status), (output, its_output) = os.pipe(), os.pipe()
        its_input, given = os.pipe()
        files = [its_input, its_output, stderr.fileno(), its_status]
        socket.send_fds(self._requests, [json.dumps(request).encode()], files)
        for file in (its_input, its_output, its_status):
            os.close(file)
        return Fork(arguments, given, output, status)

    def run(self, arguments, *, cwd, env, timeout):
        """As `subprocess.run` does, with no input and with its output captured as text."""
        with tempfile.TemporaryFile("w+") as stderr, ThreadPoolExecutor(1) as reader:
            fork = self.start(arguments, stderr=stderr, cwd=cwd, env=env)
            fork.stdin.close()
            with io.TextIOWrapper(fork.stdout) as stdout:
                output = reader.submit(stdout.read)
                try:
                    code = fork.wait(timeout)
                finally:
                    fork.kill()
                text = output.result()
            stderr.seek(0)
            return subprocess.CompletedProcess(arguments, code, text, stderr.read())

    def close(self):
        if self._server:
            self._requests.close()
            self._server.stdout.close()
            self._server.wait()


class Fork:
    """The part of `subprocess.Popen` that the tests use."""

    def __init__(self, arguments, stdin, stdout, status):
        self.args, self.returncode = arguments, None
        self.stdin, self.stdout = os.fdopen(stdin, "wb"), os.fdopen(stdout, "rb")
        self._status = os.fdopen(status, "rb", buffering=0)
        self.pid = int(self._status.readline())

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._status], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._status:
                self.returncode = int(self._status.readline())
        return self.returncode

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _serve():
    """Returns only in a fork, with its request. A process in between reports the fork's end."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as requests:
        while True:
            request, files, *_ = socket.recv_fds(requests, 1 << 20, 4)
            if not request:
                os._exit(0)
            if os.fork() == 0:
                break
            for file in files:
                os.close(file)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    *streams, status = files
    pid = os.fork()
    for number, file in enumerate(streams):
        if pid == 0:
            os.dup2(file, number)
        os.close(file)
    if pid == 0:
        os.close(status)
        return json.loads(request)
    with contextlib.suppress(BrokenPipeError):
        os.write(status, b"%d\n" % pid)
        os.write(status, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


def _main():
    import resource

    import shadowd.cli

    gc.disable()
    commands = pkgutil.iter_modules(shadowd.cli.__path__, "shadowd.cli.")
    for name in (*(command.name for command in commands), *LIBRARIES):
        importlib.import_module(name)
    gc.freeze()
    gc.enable()

    request = _serve()
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    os.umask(request["umask"])
    resource.setrlimit(resource.RLIMIT_DATA, request["memory"])
    sys.argv[1:] = request["arguments"]
    runpy.run_module("shadowd", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _main()
