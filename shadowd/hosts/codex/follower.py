"""Codex brings its rollout file up to date before each hook, so a hook only says when to read."""

from pathlib import Path

from shadowd.domain.json import JsonObject
from shadowd.hosts.bridge.session import Advice, Session
from shadowd.hosts.codex import files
from shadowd.hosts.mcp.follower import Follower
from shadowd.hosts.mcp.hooks import STOP, Hook
from shadowd.transcripts.host_folders import codex_folder
from shadowd.transcripts.readers.codex import CodexReader
from shadowd.transcripts.readers.turns import Event


class CodexFollower(Follower):
    steering_hook = "PostToolUse"
    reader_type = CodexReader
    token_file = staticmethod(files.token_file)

    def __init__(self, session: Session, transcript: str) -> None:
        super().__init__(session, transcript)
        self._is_sub_agent = False

    @staticmethod
    def session_folder() -> Path:
        return codex_folder() / "sessions"

    async def hear(self, hook: Hook) -> bool:
        events = await self._read()
        if self._is_sub_agent:
            return False
        if self._is_new and any(event.method in ("turn_end", "abort") for event in events):
            self.session.recall(events)
            events = []
        self._is_new = False
        if hook.name == STOP:
            events += [event for event in self._reader.finish() if event.method != "turn_end"]
        elif hook.name == "Interrupt":
            events.append(Event("abort", {}))
        self.session.tell(events)
        return True

    async def look(self) -> None:
        """Codex has a hook for all that matters."""

    def follow_up(self, text: str) -> JsonObject:
        return {"decision": "block", "reason": text}

    def injected(self, advice: Advice) -> None:
        """The rollout's echo confirms it."""

    def _notice(self, record: JsonObject) -> None:
        match record:
            case {"type": "session_meta", "payload": {"source": {"subagent": _}}}:
                self._is_sub_agent = True
            case {"type": "session_meta", "payload": {"source": source}}:
                self.headless = source == "exec"
            # A session may be resumed in the other mode.
            case {"payload": {"type": "task_started", "turn_attribution": {"turn_trigger": by}}}:
                self.headless = by == "exec" or (self.headless and by != "user")
