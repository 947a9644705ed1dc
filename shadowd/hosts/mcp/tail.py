"""A transcript that its host is still writing."""

from collections.abc import Iterator
from pathlib import Path

from shadowd.domain.errors import InvalidInputError
from shadowd.domain.types import JsonObject
from shadowd.protocol import framing
from shadowd.protocol.jsonrpc import RpcError


class Tail:
    def __init__(self, path: str, folder: Path) -> None:
        self._path = Path(path)
        self._folder = folder
        self._offset = 0

    def records(self) -> Iterator[JsonObject]:
        """Those written since the last call. Blocks. A half-written line waits for the next."""
        path = self._checked_path()
        if not path.is_file():
            return
        with path.open("rb") as file:
            # A host that shortens the file is taking rows back, and has said nothing new.
            self._offset = file.seek(min(self._offset, path.stat().st_size))
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                try:
                    record = framing.decode(line)
                except RpcError:
                    continue
                if isinstance(record, dict):
                    yield record

    def _checked_path(self) -> Path:
        """Checked at every read, since the file may be made, or made a link, at any time."""
        path = self._path.resolve()
        if not path.is_relative_to(self._folder.resolve()):
            raise InvalidInputError(
                f"This session is not reviewed, because its transcript is not in {self._folder}."
            )
        return path
