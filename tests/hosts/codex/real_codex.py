"""How Codex is run against the scripted model."""

import json
import subprocess

import tomlkit

from tests.hosts.mcp.hook_scenarios import WithHooks
from tests.hosts.support.host import Host
from tests.hosts.support.sandbox import KEY
from tests.support.model_server import call


class Codex(WithHooks, Host):
    name = "codex"
    other_model = "scripted-mini"
    ready = "scripted-model"
    new_session = "/clear"

    def configure(self):
        self.config_file = self.sandbox.home / ".codex" / "config.toml"
        provider = {
            "name": "scripted",
            "base_url": f"{self.server.url}/v1",
            "wire_api": "responses",
            "env_key": "SCRIPTED_KEY",
        }
        off = ("daemon_auto_start", "daemon_updates", "apps", "remote_plugin", "plugins")
        config = {
            "model": "scripted-model",
            "model_provider": "scripted",
            "check_for_update_on_startup": False,
            "sandbox_mode": "workspace-write",
            "disable_paste_burst": True,
            "model_providers": {"scripted": provider},
            "analytics": {"enabled": False},
            "feedback": {"enabled": False},
            "features": dict.fromkeys(off, False),
            "projects": {str(self.sandbox.project): {"trust_level": "trusted"}},
        }
        self.sandbox.write(self.config_file, tomlkit.dumps(config))
        self.sandbox.env["SCRIPTED_KEY"] = KEY

    def install(self):
        super().install()
        self.accept_hooks()

    def accept_hooks(self):
        """What Codex's hook review records, without the seconds that its terminal UI takes."""
        config = tomlkit.parse(self.config_file.read_text())
        state = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in self.hooks()}
        config.setdefault("hooks", {})["state"] = state
        self.config_file.write_text(tomlkit.dumps(config))

    def stop_asking(self):
        config = tomlkit.parse(self.config_file.read_text()).unwrap()
        config |= {"sandbox_mode": "danger-full-access", "approval_policy": "never"}
        self.config_file.write_text(tomlkit.dumps(config))

    def hooks(self):
        requests = [
            {
                "id": 1,
                "method": "initialize",
                "params": {"clientInfo": {"name": "t", "version": "1"}},
            },
            {"method": "initialized"},
            {"id": 2, "method": "hooks/list", "params": {"cwds": [str(self.sandbox.project)]}},
        ]
        with subprocess.Popen(
            ["codex", "app-server"],
            cwd=self.sandbox.project,
            env=self.sandbox.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as server:
            for request in requests:
                print(json.dumps(request), file=server.stdin, flush=True)
            reply = next(m for m in map(json.loads, server.stdout) if m.get("id") == 2)
            server.communicate()
        [listing] = reply["result"]["data"]
        assert listing["warnings"] == listing["errors"] == []
        return listing["hooks"]

    def headless_argv(self, prompt):
        return ["codex", "exec", prompt]

    def resume_argv(self, prompt):
        return ["codex", "exec", "resume", "--last", prompt]

    def terminal_argv(self):
        return ["codex", "--no-daemon"]

    def shell(self, command):
        return call("exec_command", cmd=command, login=False)

    def is_side_request(self, request):
        return not request.tools or "format" in (request.body.get("text") or {})
