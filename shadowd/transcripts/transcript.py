"""Opens a recorded session of any format as a stream of protocol events."""

import io
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path

from shadowd.domain.errors import InvalidInputError
from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.atif import AtifReader
from shadowd.transcripts.readers.base import Audit, Reader
from shadowd.transcripts.readers.claude_code import ClaudeCodeReader
from shadowd.transcripts.readers.codex import CodexReader
from shadowd.transcripts.readers.codex_exec import CodexExecReader
from shadowd.transcripts.readers.copilot import CopilotReader
from shadowd.transcripts.readers.droid import DroidReader
from shadowd.transcripts.readers.events import EventsReader, RecordingReader
from shadowd.transcripts.readers.gemini import GeminiReader
from shadowd.transcripts.readers.messages import MessagesReader
from shadowd.transcripts.readers.mini_swe_agent import MiniSweAgentReader
from shadowd.transcripts.readers.opencode import OpencodeReader
from shadowd.transcripts.readers.pi import PiReader
from shadowd.transcripts.readers.qwen import QwenReader
from shadowd.transcripts.readers.turns import Event
from shadowd.transcripts.records import Records

# The first reader that recognizes a file reads it, so the general formats come last. Qwen Code's
# rows would be mistaken for Claude Code's, and Droid's for Pi's.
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
    return next(
        (name for name, reader in FORMATS.items() if head and reader.recognizes(head)), None
    )


STDIN = Path("-")
# A few records usually identify the format, but many bookkeeping rows may come first.
_HEAD_SIZES = (8, 40, 400)
_FIX = "Name a whole session of a supported host, or turn this one into protocol events."


class UnknownFormatError(InvalidInputError):
    """A file that holds no session."""


class Transcript:
    def __init__(self, records: Records, stream: Iterator[JsonObject], name: str = "-") -> None:
        head: list[JsonObject] = []
        for size in _HEAD_SIZES:
            head += islice(stream, size - len(head))
            if found := detect(head):
                break
        else:
            if records.fault:
                raise InvalidInputError(f"{name}: {records.fault}; copy or compress it again")
            raise UnknownFormatError(f"{name}: {_why_unknown(records, head)}")
        self.format = found
        self.checksum = zlib.crc32(ascii(head).encode())
        """A checksum of the first records, independent of encoding and compression."""
        self._name = name
        self._records = records
        self._stream = chain(head, stream)
        self._reader = FORMATS[found]()

    @property
    def skipped_lines(self) -> int:
        return self._records.damaged + self._reader.skipped

    @property
    def warning(self) -> str | None:
        """A warning if the file ended early. It is known only after the file has been read."""
        fault = self._records.fault
        return fault and f"{self._name}: {fault}, so only its beginning was read."

    def events(self) -> Iterator[Event]:
        audit = Audit(self._reader)
        for record in self._stream:
            events = self._reader.feed(record)
            audit.watch(record, events)
            yield from events
        events = self._reader.finish()
        audit.watch({}, events)
        yield from events
        if fault := audit.fault():
            is_no_session = audit.is_empty and not self._records.fault
            raise (UnknownFormatError if is_no_session else InvalidInputError)(self._explain(fault))

    def _explain(self, fault: str) -> str:
        if self._records.fault:
            cause = f"{self._records.fault}; copy or compress it again"
        elif self.skipped_lines:
            cause = f"Lines that were damaged or of an unknown type: {self.skipped_lines}. {_FIX}"
        else:
            cause = _FIX
        start = f"{self._name}: it looks like the format `{self.format}`, but {fault}."
        return f"{start} {cause[0].upper()}{cause[1:]}"


@contextmanager
def open_transcript(path: Path, name: str | None = None) -> Iterator[Transcript]:
    """Open a session file. Raises `InvalidInputError` if it is unreadable or of an unknown format.

    Iterating over its events also raises that at the end, if the file turns out to have been
    misread.
    """
    stream = open_bytes(path)
    records = Records(stream)
    name = name or str(path)
    with stream, closing(_read(records, name)) as reading:
        yield Transcript(records, reading, name)


def _read(records: Records, name: str) -> Generator[JsonObject, None, None]:
    try:
        yield from records.read()
    except InvalidInputError as error:
        raise InvalidInputError(f"{name}: {error}") from None


def open_bytes(path: Path) -> io.BufferedReader:
    try:
        return open(0, "rb", closefd=False) if path == STDIN else path.open("rb")
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror}") from None


def _why_unknown(records: Records, head: list[JsonObject]) -> str:
    cause = "" if head or records.damaged else " (it is empty)"
    if records.syntax_error:
        cause = f" (it is not valid JSON: {records.syntax_error})"
    return f"not a transcript in any known format{cause}. The formats are: {', '.join(FORMATS)}"
