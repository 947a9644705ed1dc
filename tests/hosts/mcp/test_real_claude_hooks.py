import pytest

from tests.hosts.mcp.hook_scenarios import Hooks, WithHooks
from tests.hosts.support import scenarios
from tests.hosts.support.real_hosts import ClaudeCode
from tests.hosts.support.sandbox import HOSTS

pytestmark = pytest.mark.hosts

OLD_CLAUDE = f"""#!/bin/sh
if [ "$1" = --version ]; then echo '2.1.200 (Claude Code)'; else exec '{HOSTS}/bin/claude' "$@"; fi
"""


class ClaudeCodeWithHooks(WithHooks, ClaudeCode):
    """The pinned version, installed into as if it were one without modules."""

    ready = "for shortcuts"
    prints_only_the_last_answer = True

    def install(self):
        wrapper = self.sandbox.folder / "old" / "claude"
        self.sandbox.write(wrapper, OLD_CLAUDE)
        wrapper.chmod(0o755)
        self.sandbox.env["PATH"] = f"{wrapper.parent}:{self.sandbox.env['PATH']}"
        super().install()

    def headless_argv(self, prompt):
        return ["claude", "-p", prompt, "--allowedTools", "Bash"]


@pytest.fixture
def host(make_host):
    return make_host(ClaudeCodeWithHooks)


class TestClaudeCodeWithHooks(Hooks, scenarios.PromptInMidRun):
    def test_every_copy_of_the_token_is_for_its_owner_alone(self, host):
        folder = host.sandbox.home / ".claude"
        token = (folder / "shadowd" / "plugin" / "token").read_bytes()
        host.run()

        holders = [p for p in folder.rglob("*") if p.is_file() and token in p.read_bytes()]
        assert {path.name for path in holders} == {"token", "hooks.json"}
        assert {path.stat().st_mode & 0o077 for path in holders} == {0}
