"""Follows a Claude Code session through its classic hooks.

The transcript lags behind the hooks, so prompts, tool calls and answers are taken from the hooks.
The transcript supplies the rest: earlier history, the system prompt, the text beside tool calls,
compactions, rewinds and interrupts.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from shadowd.domain.types import JsonObject
from shadowd.hosts.bridge.session import Advice, BridgeSession
from shadowd.hosts.claude_code import TOKEN_FILE
from shadowd.hosts.mcp.follower import Follower, added_context
from shadowd.hosts.mcp.hooks import PROMPT, STOP, Hook
from shadowd.protocol import framing
from shadowd.transcripts.host_folders import claude_folder
from shadowd.transcripts.readers.claude_code import ClaudeCodeReader
from shadowd.transcripts.readers.turns import Event, Turns, user_message
from shadowd.transcripts.readers.values import (
    blocks_of,
    leading_exit_code,
    model_name,
    text_of,
    tool_call,
)


class ClaudeFollower(Follower):
    steering_hook = "PostToolBatch"
    reader_type = ClaudeCodeReader
    mcp_client = "claude-code"

    def __init__(self, session: BridgeSession, transcript: str) -> None:
        super().__init__(session, transcript)
        self.headless = not self.can_ask()
        self._succeeded: set[str] = set()
        self._text = ""
        self._text_before_call: dict[object, str] = {}
        """The text that the agent wrote before each tool call, by the call's id."""
        self._is_prompt_missing = False
        """True if the daemon lacks the current prompt, which must then come from the transcript.

        This happens if its hook fired before we connected, or if an earlier abort or rewind was
        read only after that hook.
        """

    @staticmethod
    def token_file() -> Path:
        return Path(
            os.environ.get("CLAUDE_PLUGIN_ROOT") or claude_folder() / "shadowd/plugin", TOKEN_FILE
        )

    @staticmethod
    def session_folder() -> Path:
        return claude_folder() / "projects"

    @staticmethod
    def can_ask() -> bool:
        return os.environ.get("CLAUDE_CODE_ENTRYPOINT") != "sdk-cli"

    async def on_hook(self, hook: Hook) -> bool:
        if hook.text("agent_id"):
            return False
        events = await self._read()
        if self._is_new:
            self._is_new, self._is_prompt_missing = False, hook.name != PROMPT
            # Other hooks describe the unfinished turn themselves, so it stays out of the history.
            self.session.load_history(
                events + (self._reader.finish() if hook.name == PROMPT else [])
            )
        else:
            self._send_transcript_events(events)
        self.session.describe(
            cwd=self._cwd(hook), model=model_name("anthropic", hook.text("model"))
        )
        if hook.name == PROMPT:
            self._send_prompt(hook.text("prompt"))
        elif hook.name == "PostToolUse":
            self._succeeded.add(hook.text("tool_use_id"))
        elif hook.name == self.steering_hook:
            self._send_calls(framing.decode(hook.text("tool_calls").encode()))
        elif hook.name == STOP:
            answer = {"role": "assistant", "content": hook.text("last_assistant_message")}
            self.session.send([Event("message", answer)])
        return True

    async def poll(self) -> None:
        if not self._is_new:
            self._send_transcript_events(await self._read())

    def follow_up(self, text: str) -> JsonObject:
        # The hook does not block, since the model would then get the text twice and the host would
        # show it as a failure.
        return added_context(STOP, text)

    def injected(self, advice: Advice) -> None:
        self.session.confirm(advice)

    @staticmethod
    def _cwd(hook: Hook) -> str:
        # The hook's own `cwd` follows the agent's shell into every subfolder.
        return os.environ.get("CLAUDE_PROJECT_DIR") or hook.text("cwd")

    def _send_prompt(self, text: str) -> None:
        message = user_message(text, typed=not text.lstrip().startswith("<task-notification>"))
        self._is_prompt_missing &= message["origin"] != "user"
        self.session.send([Event("message", message)])

    def _send_calls(self, calls: Sequence[JsonObject]) -> None:
        turns = Turns()
        for call in calls:
            call_id, body = call["tool_use_id"], text_of(call.get("tool_response"))
            # A call that failed or was refused has no PostToolUse.
            failed = call_id not in self._succeeded
            made = tool_call(call_id, call["tool_name"], call.get("tool_input"))
            turns.say(self._text_before_call.get(call_id, ""), [made])
            exit_code = leading_exit_code(body) if failed else None
            turns.result(call_id, body, is_error=failed, exit_code=exit_code)
        turns.end_turn(final=False)
        self._succeeded.clear()
        self._text_before_call.clear()
        self.session.send(turns.take())

    def _send_transcript_events(self, events: Sequence[Event]) -> None:
        last_prompt = max((at for at, event in enumerate(events) if _is_prompt(event)), default=-1)
        for at, event in enumerate(events):
            if event.method in ("session_start", "session_update"):
                self.session.describe(**{**event.params, "cwd": None})
            elif event.method == "history" or (event.method == "abort" and at > last_prompt):
                self._is_prompt_missing |= event.params.get("reason") != "compaction"
                self.session.send([event])
            elif self._is_prompt_missing and _is_prompt(event):
                self._send_prompt(event.params["content"])

    def _inspect_record(self, record: JsonObject) -> None:
        message = record.get("message")
        if record.get("isSidechain") or not isinstance(message, dict):
            return
        if record.get("type") != "assistant":
            self._text = ""
            return
        for block in blocks_of(message.get("content"), "text"):
            self._text += str(block.get("text", ""))
        for block in blocks_of(message.get("content"), "tool_use"):
            self._text_before_call[str(block.get("id"))], self._text = self._text, ""


def _is_prompt(event: Event) -> bool:
    return event.method == "message" and event.params.get("origin") == "user"
