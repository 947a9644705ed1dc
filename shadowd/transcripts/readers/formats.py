"""The table of formats."""

from collections.abc import Sequence

from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.atif import AtifReader
from shadowd.transcripts.readers.base import Reader
from shadowd.transcripts.readers.claude_code import ClaudeCodeReader
from shadowd.transcripts.readers.codex import CodexReader
from shadowd.transcripts.readers.codex_exec import CodexExecReader
from shadowd.transcripts.readers.copilot import CopilotReader
from shadowd.transcripts.readers.droid import DroidReader
from shadowd.transcripts.readers.events import EventsReader
from shadowd.transcripts.readers.gemini import GeminiReader
from shadowd.transcripts.readers.messages import MessagesReader
from shadowd.transcripts.readers.mini_swe_agent import MiniSweAgentReader
from shadowd.transcripts.readers.opencode import OpencodeReader
from shadowd.transcripts.readers.pi import PiReader
from shadowd.transcripts.readers.qwen import QwenReader
from shadowd.transcripts.readers.recording import RecordingReader

# The first to claim a file reads it, so the general formats come last. Qwen Code's rows
# would pass for Claude Code's, and Droid's for Pi's.
FORMATS: dict[str, type[Reader]] = {
    "recording": RecordingReader,
    "events": EventsReader,
    "gemini": GeminiReader,
    "qwen": QwenReader,
    "droid": DroidReader,
    "claude-code": ClaudeCodeReader,
    "pi": PiReader,
    "codex": CodexReader,
    "codex-exec": CodexExecReader,
    "copilot": CopilotReader,
    "opencode": OpencodeReader,
    "atif": AtifReader,
    "mini-swe-agent": MiniSweAgentReader,
    "messages": MessagesReader,
}


def detect(head: Sequence[JsonObject]) -> str | None:
    """The format of a file that starts with these records."""
    return next((name for name, reader in FORMATS.items() if head and reader.claims(head)), None)
