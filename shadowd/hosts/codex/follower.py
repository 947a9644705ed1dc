"""Codex brings its rollout file up to date before each hook, so a hook only says when to read.

A prompt is the exception: it is written after its hook, which is the one chance to add to it.
"""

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

_SPOKEN = ("message", "turn_end", "abort")


class CodexFollower(Follower):
    steering_hook = "PostToolUse"
    reader_type = CodexReader
    mcp_client = "codex-mcp-client"
    token_file = staticmethod(token_file)

    def __init__(self, session: BridgeSession, transcript: str) -> None:
        super().__init__(session, transcript)
        self._is_sub_agent: bool | None = None
        """None until the rollout says."""
        self._is_prompt_ahead = False
        """The daemon has a prompt that the rollout has yet to show."""

    @staticmethod
    def session_folder() -> Path:
        return codex_folder() / "sessions"

    async def hear(self, hook: Hook) -> bool:
        events = list(self._news(await self._read()))
        if self._is_sub_agent or (self._is_sub_agent is None and hook.name == PROMPT):
            return False
        is_written = _is_prompt(next((e for e in events[::-1] if e.method in _SPOKEN), None))
        if self._is_new and any(event.method in ("turn_end", "abort") for event in events):
            self.session.recall(events)
            events = []
        self._is_new = False
        if hook.name == STOP:
            events += [event for event in self._reader.finish() if event.method != "turn_end"]
        elif hook.name == "Interrupt":
            events.append(Event("abort", {}))
        elif hook.name == PROMPT and hook.text("prompt") and not is_written:
            events.append(Event("message", user_message(hook.text("prompt"), typed=True)))
            self._is_prompt_ahead = _is_prompt(events[-1])
        self.session.tell(events)
        return True

    async def look(self) -> None:
        """Codex has a hook for all that matters."""

    def follow_up(self, text: str) -> JsonObject:
        return {"decision": "block", "reason": text}

    def injected(self, advice: Advice) -> None:
        """The rollout's echo confirms it."""

    def _news(self, events: Sequence[Event]) -> Iterator[Event]:
        """Without the prompt that its hook told of, or an end of the work before that prompt."""
        for event in events:
            if self._is_prompt_ahead and event.method in ("turn_end", "abort"):
                continue
            is_told = self._is_prompt_ahead and _is_prompt(event)
            if is_told or event.method == "history" or event.params.get("role") == "assistant":
                self._is_prompt_ahead = False
            if not is_told:
                yield event

    def _notice(self, record: JsonObject) -> None:
        match record:
            case {"type": "session_meta", "payload": {"source": {"subagent": _}}}:
                self._is_sub_agent = True
            case {"type": "session_meta", "payload": {"source": source}}:
                self._is_sub_agent, self.headless = False, source == "exec"
            # A session may be resumed in the other mode.
            case {"payload": {"type": "task_started", "turn_attribution": {"turn_trigger": by}}}:
                self.headless = by == "exec" or (self.headless and by != "user")


def _is_prompt(event: Event | None) -> bool:
    return event is not None and event.params.get("origin") == "user"
