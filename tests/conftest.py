import contextlib
import os
import re
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.hosts.support.sandbox import HOSTS
from tests.support.daemon import HomeFolder, Host
from tests.support.fork_server import ForkServer

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
MEMORY_CAP = 800 << 20
# These start other people's programs, some of which reserve gigabytes that they never use.
UNCAPPED = {"hosts", "node", "browser", "programs", "local_model"}


@pytest.fixture
def shared_data():
    """Real transcripts and definitions, which are not part of the repository."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the folder of real transcripts and definitions is absent")
    return SHARED_DATA


@pytest.fixture(autouse=True)
def _no_real_keys_or_home(monkeypatch, tmp_path_factory):
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "OPENROUTER_", "JINA_", "CONTEXT7_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SHADOWD_HOME", str(tmp_path_factory.mktemp("default-home")))


@pytest.fixture(autouse=True)
def _installed_programs(request, monkeypatch):
    """Only the tests that ask for them find the programs of `scripts/install-hosts`."""
    if any(map(request.node.get_closest_marker, ("hosts", "node", "programs"))):
        monkeypatch.setenv("PATH", str(HOSTS / "bin"), prepend=os.pathsep)


@pytest.fixture(autouse=True)
def memory_cap(request):
    """The bytes that this process, and each that it starts, may allocate. None if uncapped.

    Only Linux counts `mmap` toward RLIMIT_DATA. RLIMIT_AS would also count the address space that
    malloc reserves for each thread.
    """
    if sys.platform != "linux" or UNCAPPED & {mark.name for mark in request.node.iter_markers()}:
        yield None
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    cap = MEMORY_CAP if soft == resource.RLIM_INFINITY else min(soft, MEMORY_CAP)
    resource.setrlimit(resource.RLIMIT_DATA, (cap, hard))
    yield cap
    resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


@pytest.fixture
def needs_memory_cap(memory_cap):
    if memory_cap is None:
        pytest.skip("memory cannot be capped on this system")


@pytest.fixture(scope="session")
def fork_server():
    with contextlib.closing(ForkServer()) as server:
        yield server


@pytest.fixture
def forks(request, fork_server):
    """What starts shadowd for this test, or None if it is to start afresh."""
    is_end_to_end = request.path.parent.name == "e2e"
    return None if is_end_to_end else fork_server


@pytest.fixture
def home(tmp_path, forks):
    return HomeFolder(tmp_path / "home", forks)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir(exist_ok=True)
    return tmp_path / "project"


@pytest.fixture
def spawn(home, project, forks):
    """Starts real daemons on `home`, in `project`. None of them may meet a bug of its own."""
    with contextlib.ExitStack() as stack:
        hosts = []

        def start(*arguments, cwd=project, env=None):
            host = Host(home.path, *arguments, cwd=cwd, env=env, forks=forks)
            hosts.append(stack.enter_context(host))
            return host

        yield start
        for host in hosts:
            assert not re.search("Traceback|Internal error", host.stderr), host.stderr
