"""A file's bytes as text: UTF-8, unless a byte-order mark says UTF-16."""

from typing import NamedTuple

import webencodings


class Decoded(NamedTuple):
    text: str
    """Without the mark."""
    codec: str
    mark: bytes

    def encode(self, text: str, errors: str) -> bytes:
        """Other text, saved as this was."""
        return self.mark + text.encode(self.codec, errors)


def decode(data: bytes, errors: str = "replace") -> Decoded:
    text, encoding = webencodings.decode(data, webencodings.UTF8, errors)
    mark = "\ufeff".encode(encoding.name)
    return Decoded(text, encoding.name, mark if data.startswith(mark) else b"")
