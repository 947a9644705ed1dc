"""What holds for the package as a whole."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.model_server import Answer, ModelServer, report
from tests.support.reviews import in_turn

ROOT = Path(__file__).parents[1]
AS_ON_WINDOWS = """
import importlib, os, pkgutil, select, signal, sys
import anthropic, click, hypercorn.trio, openai, platformdirs, pypdf, rich.progress, structlog, trio

sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"]))
for module, names in {
    os: ["O_NONBLOCK", "O_NOFOLLOW", "O_CLOEXEC", "fork", "killpg", "getuid", "setsid", "getsid"],
    signal: ["SIGHUP", "SIGKILL", "SIGPIPE"],
    select: ["poll", "POLLERR", "POLLHUP"],
}.items():
    for name in names:
        delattr(module, name)
sys.platform = "win32"

import shadowd
names = [found.name for found in pkgutil.walk_packages(shadowd.__path__, "shadowd.")]
print(len([importlib.import_module(name) for name in names if not name.endswith("__main__")]))
"""


def test_every_module_imports_without_what_only_posix_has():
    done = subprocess.run([sys.executable, "-c", AS_ON_WINDOWS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 100


def test_the_demo_shows_a_failing_command_and_a_model_shadows(home):
    evidence = [{"path": "cart.py", "quote": "return prices.total(cents)"}]
    with ModelServer(
        in_turn(
            report("checkout calls a name that is gone.", evidence=evidence), Answer("NO_FINDINGS")
        )
    ) as server:
        home.configure(**server.config())
        demo = [sys.executable, ROOT / "scripts" / "demo_session" / "play.py", "--model", "mock/m"]
        environment = os.environ | {"SHADOWD_HOME": str(home.path)}
        done = subprocess.run(demo, capture_output=True, text=True, env=environment, check=True)
    assert re.search(r"follow_up.*AttributeError.*fixed too.*tests: silent", done.stdout, re.DOTALL)
    assert re.search(r"open finding.*fixed too.*Fixed: The command passes", done.stdout, re.DOTALL)
    assert "a name that is gone" in done.stdout


def test_every_link_in_the_docs_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("protocol/*.md")]:
        for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, path, anchor))
    assert broken == []
