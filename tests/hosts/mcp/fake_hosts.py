"""Hosts that write a transcript and call the real `shadowd mcp` as their installed hooks say."""

import json
import os
import sys

from tests.hosts.bridge.peer import Peer


class HookHost(Peer):
    def __init__(self, home, project, hooks_file, transcript, **env):
        argv = [sys.executable, "-m", "shadowd", "mcp", "--home", home.path]
        super().__init__(argv, env=os.environ | {"CLAUDE_PROJECT_DIR": ""} | env)
        self.hooks = json.loads(hooks_file.read_text())["hooks"]
        self.transcript = transcript
        self.project = project
        transcript.parent.mkdir(parents=True, exist_ok=True)

    def append(self, *rows):
        with self.transcript.open("a") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)

    def begin(self, event, **fields):
        given = self.hooks[event][0]["hooks"][0]["input"]
        common = {"session_id": "s1", "transcript_path": str(self.transcript)}
        fields = common | {"hook_event_name": event, "cwd": str(self.project)} | fields
        constants = {key: "" if value.startswith("$") else value for key, value in given.items()}
        arguments = {key: fields.get(key, value) for key, value in constants.items()}
        return self.ask("tools/call", name="event", arguments=arguments)

    def output(self, request_id):
        result = self.response(request_id)["result"]
        assert not result["isError"]
        return json.loads(result["content"][0]["text"])

    def hook(self, event, **fields):
        return self.output(self.begin(event, **fields))


class FakeCodex(HookHost):
    def row(self, kind, /, **payload):
        self.append({"type": kind, "payload": payload})

    def open(self, source="cli"):
        rules = {"text": "Keep it small."}
        self.row("session_meta", source=source, cwd=str(self.project), base_instructions=rules)
        return self

    def typed(self, text):
        self.row("event_msg", type="user_message", message=text)

    def said(self, text, role="assistant"):
        self.row("response_item", type="message", role=role, content=[{"text": text}])

    def prompt(self, text="Ship it"):
        output = self.hook("UserPromptSubmit", prompt=text)
        self.typed(text)
        return output | self.hook("PreModelRequest")

    def run_command(self, command, exit_code=0):
        call = {"call_id": "c1", "name": "exec_command", "arguments": json.dumps({"cmd": command})}
        self.row("response_item", type="function_call", **call)
        self.row("event_msg", type="exec_command_end", call_id="c1", exit_code=exit_code)
        self.row("response_item", type="function_call_output", call_id="c1", output="out")
        self.hook("PreModelRequest")

    def answer(self, text):
        self.said(text)
        return self.hook("Stop")


class FakeClaude(HookHost):
    """Its transcript stays behind unless a test writes to it, and every value is a string."""

    def prompt(self, text="Ship it"):
        return self.hook("UserPromptSubmit", prompt=text)

    def typed(self, text):
        self.append({"type": "user", "message": {"role": "user", "content": text}})

    def run_command(self, command, error=None, **fields):
        if error is None:
            self.hook("PostToolUse", tool_use_id="c1", **fields)
        call = {"tool_use_id": "c1", "tool_name": "Bash", "tool_input": {"command": command}}
        calls = json.dumps([call | {"tool_response": error or "out"}])
        return self.hook("PostToolBatch", tool_calls=calls, **fields)

    def answer(self, text):
        return self.hook("Stop", last_assistant_message=text)
