"""Ending in good order when the host says so with a signal."""

import signal
import sys

import trio


async def cancel_on_signal(scope: trio.CancelScope) -> None:
    signals = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32":
        signals.append(signal.SIGHUP)
    # Hosts follow one signal with another, which must not cut short the ending of our children.
    # So what the receiver puts back when it closes is a handler that does nothing.
    for number in signals:
        signal.signal(number, lambda *_: None)
    with trio.open_signal_receiver(*signals) as received:
        await anext(received)
        scope.cancel()
