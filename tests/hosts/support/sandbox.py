"""A scratch machine for one real host: its own HOME, project and shadowd, and no network."""

import contextlib
import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[3]
HOSTS = ROOT / ".cache" / "hosts"
KEY = "made-up-" + "key-for-the-scripted-model"
PATIENCE = 120
"""Seconds. Only a failing test waits this long."""


def wait_until(condition, describe):
    """Returns the condition's first true value. `describe()` explains a timeout."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"Timed out: {describe()}")
        time.sleep(0.05)
    return value


def install_wheel(folder):
    """A venv with shadowd from a fresh wheel. It borrows the dependencies, so it works offline."""
    venv = folder / "venv"
    python = venv / "bin" / "python"

    def run(*argv):
        return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout

    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = (sys.executable, "-m", "pip", "--python", python)
    run(*pip, "install", "--no-index", "--no-deps", *folder.glob("*.whl"))
    packages = run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))")
    Path(packages.strip(), "dependencies.pth").write_text(str(Path(psutil.__file__).parents[1]))
    return venv


class Sandbox:
    def __init__(self, folder, venv):
        if [name for _, name in socket.if_nameindex() if _is_up(name)] != ["lo"]:
            pytest.fail("Real hosts run only without a network: use scripts/test --hosts.")
        self.folder = folder
        self.home = folder / "home"
        self.project = folder / "project"
        self.shadowd_home = folder / "shadowd home"
        for path in (self.home, self.project, self.shadowd_home, folder / "tmp"):
            path.mkdir()
        # A link, so that one test can take shadowd away.
        self.venv = folder / "venv"
        self.venv.symlink_to(venv)
        self.env = {
            "PATH": f"{HOSTS / 'bin'}:/usr/bin:/bin",
            "HOME": str(self.home),
            "TMPDIR": str(folder / "tmp"),
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "DO_NOT_TRACK": "1",
            # A host lives for seconds here. Node keeps its compiled code for the next test, and
            # Bun leaves out its slowest compiler.
            "NODE_COMPILE_CACHE": str(folder.parent / "node-cache"),
            "BUN_JSC_useFTLJIT": "0",
        }
        self._children = []
        self.run("git", "init", "-q")
        # The host starts shadowd in the project, whose own modules must never be imported.
        self.write(self.project / "shadowd" / "__init__.py", "raise SystemExit('wrong shadowd')")

    def write(self, path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))

    def start(self, *argv):
        """Output goes to a file: a pipe would stay open for as long as any descendant lives."""
        log = self.folder / f"output-{len(self._children)}"
        with log.open("w") as out, log.with_suffix(".err").open("w") as err:
            child = subprocess.Popen(
                argv,
                cwd=self.project,
                env=self.env | {"PWD": str(self.project)},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )
        self._children.append(child)
        return child

    def finish(self, child):
        """Waits for a child of `start`, which must succeed."""
        log = self.folder / f"output-{self._children.index(child)}"

        def output():
            return log.read_text(), log.with_suffix(".err").read_text()

        wait_until(lambda: child.poll() is not None, lambda: f"{child.args} runs on: {output()}")
        assert child.returncode == 0, output()
        return subprocess.CompletedProcess(child.args, 0, *output())

    def run(self, *argv):
        return self.finish(self.start(*argv))

    def shadowd(self, *arguments):
        python = self.venv / "bin" / "python"
        return self.run(python, "-P", "-m", "shadowd", "--home", self.shadowd_home, *arguments)

    def processes(self):
        """Everything alive that was started in this sandbox, known by its HOME."""
        found = psutil.process_iter(["environ", "cmdline"])
        return [p for p in found if (p.info["environ"] or {}).get("HOME") == str(self.home)]

    def daemons(self):
        launch = ["-P", "-m", "shadowd"]
        return [p for p in self.processes() if (p.info["cmdline"] or [])[1:4] == launch]

    def wait_until_no_daemon(self):
        wait_until(lambda: not self.daemons(), lambda: f"{self.daemons()} outlived the host")

    def close(self):
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        for child in self._children:
            child.kill()
            child.wait()


def _is_up(interface):
    return psutil.net_if_stats()[interface].isup
