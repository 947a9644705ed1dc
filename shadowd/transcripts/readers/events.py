"""A bare stream of protocol events: what a host sends to `serve`, or what `convert` prints."""

from collections.abc import Sequence

from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.base import Reader, UnknownRecordError
from shadowd.transcripts.readers.values import seconds

# What happened in the session. A file must not be able to call the other methods, some of which
# change definitions or the inbox.
_REPLAYED = {
    *("session_start", "session_update", "session_end", "message", "turn_end", "abort"),
    *("history", "pause", "resume"),
}
_PASSED_OVER = {
    *("initialize", "drain", "report_ack", "status", "shutdown", "run", "cancel", "retry"),
    *("command", "prepare", "tool_search", "shadow-report", "shadow-event"),
}


class EventsReader(Reader):
    is_verbatim = True

    @staticmethod
    def claims(head: Sequence[JsonObject]) -> bool:
        return any(str(record.get("method")) in _REPLAYED for record in head)

    def _read(self, record: JsonObject) -> None:
        if "method" not in record and "jsonrpc" in record:
            return  # A reply.
        method, params = record["method"], record.get("params") or {}
        if method in _REPLAYED:
            self._turns.at = seconds(params.get("timestamp", record.get("timestamp")))
            self._turns.emit(method, params)
        elif method not in _PASSED_OVER:
            raise UnknownRecordError
