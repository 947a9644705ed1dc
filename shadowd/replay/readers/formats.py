"""The table of formats."""

from collections.abc import Sequence

from shadowd.domain.json import JsonObject
from shadowd.replay.readers.atif import AtifReader
from shadowd.replay.readers.base import Reader
from shadowd.replay.readers.claude_code import ClaudeCodeReader
from shadowd.replay.readers.codex import CodexReader
from shadowd.replay.readers.events import EventsReader
from shadowd.replay.readers.messages import MessagesReader
from shadowd.replay.readers.mini_swe_agent import MiniSweAgentReader
from shadowd.replay.readers.opencode import OpencodeReader
from shadowd.replay.readers.pi import PiReader
from shadowd.replay.readers.recording import RecordingReader

# The first to claim a file reads it, so the general formats come last.
FORMATS: dict[str, type[Reader]] = {
    "recording": RecordingReader,
    "events": EventsReader,
    "claude-code": ClaudeCodeReader,
    "pi": PiReader,
    "codex": CodexReader,
    "opencode": OpencodeReader,
    "atif": AtifReader,
    "mini-swe-agent": MiniSweAgentReader,
    "messages": MessagesReader,
}


def detect(head: Sequence[JsonObject]) -> str | None:
    """The format of a file that starts with these records."""
    return next((name for name, reader in FORMATS.items() if head and reader.claims(head)), None)
