import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowd.protocol import framing
from shadowd.protocol.framing import Framer
from shadowd.protocol.jsonrpc import RpcError


def framed(*bodies):
    return b"".join(b"Content-Length: %d\r\n\r\n%b" % (len(body), body) for body in bodies)


def frames(data, size=1 << 20, limit=20):
    framer = Framer(limit)
    chunks = (data[start : start + size] for start in range(0, len(data), size))
    found = [frame for chunk in chunks for frame in framer.feed(chunk)] + framer.finish()
    return [frame.code if isinstance(frame, RpcError) else frame for frame in found]


@pytest.mark.parametrize("size", [1, 3, 1000])
@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"\xef\xbb\xbf\r\n{}\r\n \n[]", [b"{}", b"[]"]),
        (b"x" * 20 + b"\r\n", [b"x" * 20]),
        (b"x" * 21 + b"\n{}\n", [-32003, b"{}"]),
        (b"x" * 500 + b"\n{}\n", [-32003, b"{}"]),
        (b"Content", [b"Content"]),
        (b"\xef\xbb\xbf" + framed(b"{\n}", b"[]"), [b"{\n}", b"[]"]),
        (b"Content-Type: a/b\r\ncontent-length: 2\r\n\r\n{}", [b"{}"]),
        (framed(b"{}") + b"\r\n" + framed(b"[]") + b"\n", [b"{}", b"[]"]),
        (framed(b"x" * 21, b"{}"), [-32003, b"{}"]),
        (b"Content-Length: two\r\n\r\n{}" + framed(b"[]"), [-32700, b"[]"]),
        (framed(b"{}")[:-1], [-32700]),
    ],
)
def test_input_is_framed_however_it_is_chunked(data, expected, size):
    assert frames(data, size) == expected


@given(
    st.lists(st.sampled_from([b"\n", b"\r\n", b"{}", b"xxxxxxx", b"Content-Length: ", b"3", b" "])),
    st.integers(1, 9),
)
def test_chunking_never_changes_the_frames(parts, size):
    assert frames(b"".join(parts), size) == frames(b"".join(parts))


@pytest.mark.parametrize(
    ("frame", "text"),
    [
        (rb'"a\ud83d"', "a\ufffd"),
        (rb'"\udc19\ud83d\udc19\uD83D"', "\ufffd🐙\ufffd"),
        (rb'"\\ud83d"', "\\ud83d"),
        (b'"a\xff"', "a\ufffd"),
    ],
)
def test_a_bad_character_costs_only_itself(frame, text):
    assert framing.decode(frame) == text


@pytest.mark.parametrize(("depth", "too_deep"), [(200, False), (201, True)])
def test_the_nesting_limit_is_exact(depth, too_deep):
    assert framing.is_too_deep(json.loads("[" * depth + "]" * depth)) is too_deep


def test_a_number_that_json_cannot_spell_is_sent_as_null():
    assert framing.encode({"a": float("inf")}) == b'{"a":null}'
    assert framing.encode(["\udce9\u2028", float("nan")]) == rb'["\udce9\u2028",null]'
    assert framing.encode("\u2028") == rb'"\u2028"'
