import subprocess
import sys

import pytest

pytestmark = pytest.mark.usefixtures("needs_memory_cap")


def test_a_test_cannot_allocate_past_the_cap(memory_cap):
    with pytest.raises(MemoryError):
        bytes(memory_cap)


def test_a_child_cannot_allocate_past_the_cap(memory_cap):
    done = subprocess.run([sys.executable, "-c", f"bytes({memory_cap})"], capture_output=True)
    assert b"MemoryError" in done.stderr
