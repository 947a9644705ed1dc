"""Runs the shared JavaScript client's own tests, on its files as they are installed."""

import shutil
import subprocess
from pathlib import Path

import pytest

from shadowd.hosts.install import Launch, adapter_files, mirror
from tests.hosts.support.sandbox import HOSTS


@pytest.mark.node
def test_the_shared_client(tmp_path):
    files = adapter_files("shadowd.hosts.pi", Launch("python"))
    for step in mirror(tmp_path, files | {"package.json": '{"type": "module"}'}):
        step.apply()
    tests = shutil.copy(Path(__file__).with_name("client.test.js"), tmp_path)

    done = subprocess.run([HOSTS / "bin" / "node", "--test", tests], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
