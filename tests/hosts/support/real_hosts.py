"""How Pi, Claude Code and opencode are run against the scripted model."""

import json
import re

from tests.hosts.support.host import Host
from tests.hosts.support.sandbox import HOSTS, KEY
from tests.support.model_server import call


class Pi(Host):
    name = "pi"
    other_model = "mock-2"
    new_session = "/new"
    ready = "🐙"
    asks = "Run this call?"

    def configure(self):
        folder = self.sandbox.home / ".pi" / "agent"
        provider = {
            "baseUrl": f"{self.server.url}/v1",
            "api": "openai-completions",
            "apiKey": KEY,
            "models": [{"id": "mock-1", "reasoning": True}, {"id": self.other_model}],
        }
        settings = {
            "defaultProvider": "scripted",
            "defaultModel": "mock-1",
            "enableInstallTelemetry": False,
            "compaction": {"keepRecentTokens": 1},
        }
        self.sandbox.write(folder / "models.json", {"providers": {"scripted": provider}})
        self.sandbox.write(folder / "settings.json", settings)
        self.sandbox.env |= {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1"}
        self.skills = folder / "skills"

    def headless_argv(self, prompt):
        return ["pi", "-p", prompt]

    def terminal_argv(self):
        return ["pi"]

    def shell(self, command):
        return call("bash", command=command)

    def own_tool(self, name):
        return "shadow_tool_search" if name == "tool_search" else name

    def wait_for_compaction(self):
        self.terminal.wait_for("Compacted from")

    def undo_last_prompt(self, prompt):
        self.terminal.submit("/tree")
        self.terminal.wait_for("Session Tree")
        self.terminal.press("Up", "Enter")
        self.terminal.wait_for("No summary")
        self.terminal.press("Enter")
        self.terminal.wait_for("Navigated to")

    def approve(self):
        self.terminal.press("Enter")

    def allow(self):
        self.terminal.press("Down", "Enter")


class ClaudeCode(Host):
    name = "claude-code"
    other_model = "claude-haiku-4-5"
    new_session = "/clear"
    ready = "🐙"
    asks = "Do you want to proceed?"

    def configure(self):
        sandbox = self.sandbox
        state = {
            "hasCompletedOnboarding": True,
            "hasSeenAutoDefaultNudge": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []},
            "projects": {str(sandbox.project): {"hasTrustDialogAccepted": True}},
        }
        allowed = ["Bash(echo:*)", "Bash(sh simplify.sh)", "Bash(sh mend.sh)"]
        permissions = {"allow": allowed, "defaultMode": "default"}
        sandbox.write(sandbox.home / ".claude.json", state)
        sandbox.write(sandbox.home / ".claude" / "settings.json", {"permissions": permissions})
        sandbox.env |= {
            "ANTHROPIC_BASE_URL": self.server.url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_TMPDIR": sandbox.env["TMPDIR"],
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_TELEMETRY": "1",
        }
        self.skills = sandbox.home / ".claude" / "skills"

    def stop_asking(self):
        path = self.sandbox.home / ".claude" / "settings.json"
        settings = json.loads(path.read_text()) | {"skipDangerousModePermissionPrompt": True}
        self.sandbox.write(path, settings | {"permissions": {"defaultMode": "bypassPermissions"}})
        # The tests run as root in their network namespace, where this mode is for sandboxes only.
        self.sandbox.env["IS_SANDBOX"] = "1"
        self.ready = "bypass permissions on"

    def headless_argv(self, prompt):
        # The other formats leave out what a plugin tells the person.
        return ["claude", "-p", prompt, "--output-format", "stream-json", "--verbose"]

    def terminal_argv(self):
        return ["claude"]

    def shell(self, command):
        return call("Bash", command=command)

    def delegated(self, command):
        task = call("Agent", description="Do it", prompt="Do it.", run_in_background=False)
        return [task, self.shell(command), "Did it."]

    def own_tool(self, name):
        return f"mcp__shadowd__{name}"

    def wait_for_compaction(self):
        self.terminal.wait_for("Compacted")

    def undo_last_prompt(self, prompt):
        self.terminal.submit("/rewind")
        self.terminal.wait_for("(current)")
        self.terminal.press("Up")
        self.wait_until(lambda: "❯ (current)" not in self.terminal.screen(), "the selection")
        self.terminal.press("Enter")
        self.terminal.wait_for("Restore conversation")
        self.terminal.press("Enter")
        self._wait_for_draft(prompt)

    def _wait_for_draft(self, text):
        """The rewind ends by filling the input box, over whatever was typed there."""
        in_the_box = re.compile(rf"─\s*\n❯\s{text}\s*\n─")
        self.wait_until(lambda: in_the_box.search(self.terminal.screen()), "the draft")

    def approve(self):
        self.terminal.wait_for("2. Yes")
        self.terminal.press_until("2", lambda screen: "2. Yes" not in screen)

    def is_side_request(self, request):
        asks_aside = ("[SUGGESTION MODE", "<summary>")
        return not request.tools or any(text in request.last_text for text in asks_aside)


class Opencode(Host):
    name = "opencode"
    other_model = "mock-2"
    new_session = "/new"
    prints_only_the_last_answer = False
    ready = "Ask anything"

    def configure(self):
        folder = self.sandbox.home / ".config" / "opencode"
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.server.url}/v1", "apiKey": KEY},
            "models": {"mock-1": {}, self.other_model: {}},
        }
        config = {"provider": {"scripted": provider}, "model": "scripted/mock-1"}
        self.sandbox.write(folder / "opencode.json", config | {"share": "disabled"})
        # opencode would otherwise try to download its plugin package.
        needs = {"dependencies": {"@opencode-ai/plugin": "1.19.3"}}
        self.sandbox.write(folder / "package.json", needs)
        self.sandbox.write(folder / "package-lock.json", {"packages": {"": needs}})
        (folder / "node_modules").symlink_to(HOSTS / "node_modules")
        off = "AUTOUPDATE MODELS_FETCH LSP_DOWNLOAD DEFAULT_PLUGINS CLAUDE_CODE EXTERNAL_SKILLS"
        self.sandbox.env |= {f"OPENCODE_DISABLE_{feature}": "1" for feature in off.split()}
        # Reading its list of every public model would be half of opencode's work in a test.
        self.sandbox.write(folder / "no-models.json", {})
        self.sandbox.env["OPENCODE_MODELS_PATH"] = str(folder / "no-models.json")
        state = self.sandbox.home / ".local" / "state" / "opencode"
        self.sandbox.write(state / "kv.json", {"animations_enabled": False})

    def headless_argv(self, prompt):
        return ["opencode", "run", *prompt.split()]

    def terminal_argv(self):
        return ["opencode"]

    def shell(self, command):
        return call("bash", command=command, description="Run a command")

    def delegated(self, command):
        task = call("task", description="Do it", prompt="Do it.", subagent_type="general")
        return [task, self.shell(command), "Did it."]

    def interrupt(self, terminal):
        terminal.press("Escape")
        terminal.wait_for("again to interrupt")
        terminal.press("Escape")

    def wait_for_compaction(self):
        self.terminal.wait_for("are finished.")

    def undo_last_prompt(self, prompt):
        self.terminal.submit("/undo")
        self.terminal.wait_for("reverted")
        self.terminal.wait_for(prompt)
