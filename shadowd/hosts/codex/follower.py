"""Follows a Codex session by reading its transcript, which Codex calls the rollout.

Codex updates the rollout before each hook, except that it writes a prompt only after the prompt's
hook. That hook is the only chance to add reports to the prompt, so the prompt's text is taken from
the hook.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from shadowd.domain.types import JsonObject
from shadowd.hosts.bridge.session import Advice, BridgeSession
from shadowd.hosts.codex import token_file
from shadowd.hosts.mcp.follower import Follower
from shadowd.hosts.mcp.hooks import PROMPT, STOP, Hook
from shadowd.transcripts.host_folders import codex_folder
from shadowd.transcripts.readers.codex import CodexReader
from shadowd.transcripts.readers.turns import Event, user_message
from shadowd.transcripts.readers.values import json_object

_CONVERSATION_METHODS = ("message", "turn_end", "abort")


class CodexFollower(Follower):
    steering_hook = "PostToolUse"
    reader_type = CodexReader
    mcp_client = "codex-mcp-client"
    token_file = staticmethod(token_file)

    def __init__(self, session: BridgeSession, transcript: str) -> None:
        super().__init__(session, transcript)
        self._workdirs: dict[str, str] = {}
        """The folder in which each command runs, by call id. Hooks do not include that folder."""
        self._is_prompt_ahead = False
        """True if a prompt was sent from its hook and has not appeared in the rollout yet."""

    @staticmethod
    def session_folder() -> Path:
        return codex_folder() / "sessions"

    def call_in(self, hook: Hook) -> JsonObject:
        workdir = self._workdirs.pop(hook.text("tool_use_id"), "")
        return {**super().call_in(hook), "cwd": os.path.join(hook.text("cwd"), workdir)}

    async def on_hook(self, hook: Hook) -> bool:
        events = list(self._unsent(await self._read()))
        if self.is_sub_agent or (self.is_sub_agent is None and hook.name == PROMPT):
            return False
        is_written = _is_prompt(
            next((e for e in events[::-1] if e.method in _CONVERSATION_METHODS), None)
        )
        if self._is_new and any(event.method in ("turn_end", "abort") for event in events):
            self.session.load_history(events)
            events = []
        self._is_new = False
        if hook.name == STOP:
            events += [event for event in self._reader.finish() if event.method != "turn_end"]
        elif hook.name == "Interrupt":
            events.append(Event("abort", {}))
        elif hook.name == PROMPT and hook.text("prompt") and not is_written:
            events.append(Event("message", user_message(hook.text("prompt"), typed=True)))
            self._is_prompt_ahead = _is_prompt(events[-1])
        self.session.send(events)
        return True

    async def poll(self) -> None:
        """Do nothing, because Codex has a hook for every event that matters."""

    def follow_up(self, text: str) -> JsonObject:
        return {"decision": "block", "reason": text}

    def injected(self, advice: Advice) -> None:
        """Do nothing. The advice appears in the rollout, which confirms its delivery."""

    def _unsent(self, events: Sequence[Event]) -> Iterator[Event]:
        """Skip a prompt that was already sent, and the end of the turn that came before it."""
        for event in events:
            if self._is_prompt_ahead and event.method in ("turn_end", "abort"):
                continue
            was_sent = self._is_prompt_ahead and _is_prompt(event)
            if was_sent or event.method == "history" or event.params.get("role") == "assistant":
                self._is_prompt_ahead = False
            if not was_sent:
                yield event

    def _inspect_record(self, record: JsonObject) -> None:
        match record:
            case {"type": "session_meta", "payload": {"source": {"subagent": _}}}:
                self.is_sub_agent = True
            case {"type": "session_meta", "payload": {"source": source}}:
                self.is_sub_agent, self.headless = False, source == "exec"
            case {"payload": {"call_id": str(id), "arguments": str(given)}}:
                if isinstance(workdir := (json_object(given) or {}).get("workdir"), str):
                    self._workdirs[id] = workdir
            # A headless session may be resumed interactively, or the other way round.
            case {"payload": {"type": "task_started", "turn_attribution": {"turn_trigger": by}}}:
                self.headless = by == "exec" or (self.headless and by != "user")


def _is_prompt(event: Event | None) -> bool:
    return event is not None and event.params.get("origin") == "user"
