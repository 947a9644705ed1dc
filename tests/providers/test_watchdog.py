import pytest

from shadowd.domain.errors import RunError
from shadowd.providers.api import MAX_CHARS, Channel, Watchdog


def stream(text, channel=Channel.TEXT):
    watchdog = Watchdog()
    for start in range(0, len(text), 7):
        watchdog.watch(channel, text[start : start + 7])


@pytest.mark.parametrize(
    ("text", "channel"),
    [
        ("=" * 2000, Channel.TEXT),
        ("| --- " * 300, Channel.TEXT),
        ("| yes | yes |\n" * 200, Channel.TEXT),
        ("".join(" " * depth + "}\n" for depth in range(200)), Channel.TEXT),
        ("".join(f"Entry #{n} looks fine.\n" for n in range(2000)), Channel.THINKING),
        ("assert next(it) is None\\n" * 200, Channel.ARGUMENTS),
    ],
    ids=["rule", "table rule", "table", "indentation", "list", "file"],
)
def test_honest_repetition_passes_and_leaves_the_watchdog_alert(text, channel):
    stream(text, channel)
    with pytest.raises(RunError):
        stream(text + "and again " * 1000, channel)


@pytest.mark.parametrize("unit", ["a", "\n", "让我再检查一次。", " ".join(map(str, range(300)))])
@pytest.mark.parametrize("channel", Channel)
def test_a_loop_is_cut(unit, channel):
    with pytest.raises(RunError, match="repeating"):
        stream(unit * (10_000 // len(unit)), channel)


@pytest.mark.parametrize(("unit", "limit"), [("so what ", 1024), ("=", 8192)])
def test_a_loop_is_cut_at_its_limit_and_no_sooner(unit, limit):
    loop = (unit * limit)[:limit]
    Watchdog().watch(Channel.TEXT, f"Well:{loop[1:]}")
    with pytest.raises(RunError, match="repeating"):
        Watchdog().watch(Channel.TEXT, f"Well:{loop}")


def test_a_reply_is_cut_just_past_the_limit():
    text = " ".join(map(str, range(MAX_CHARS)))
    stream(text[:MAX_CHARS])
    with pytest.raises(RunError, match="160,000"):
        stream(text[: MAX_CHARS + 1])
