"""Runs the check that a model-free Shadow names."""

from collections.abc import Callable, Iterator

from shadowd.checks import (
    false_completion,
    pattern,
    phantom_file,
    secret_leak,
    stuck_loop,
    test_tampering,
)
from shadowd.domain.entries import Facts
from shadowd.domain.ports import Workspace
from shadowd.domain.reports import Finding
from shadowd.domain.shadow import Check, Shadow

_OF_FACTS: dict[Check, Callable[[Facts], Iterator[Finding]]] = {
    Check.FALSE_COMPLETION: false_completion.check,
    Check.STUCK_LOOP: stuck_loop.check,
    Check.TEST_TAMPERING: test_tampering.check,
}
_OF_FILES: dict[Check, Callable[[Facts, Workspace | None], Iterator[Finding]]] = {
    Check.PHANTOM_FILE: phantom_file.check,
    Check.SECRET_LEAK: secret_leak.check,
}


def run_check(shadow: Shadow, facts: Facts, workspace: Workspace | None) -> tuple[Finding, ...]:
    """What the turn under review brings about. Raises `RunError` if a pattern times out."""
    if shadow.check in _OF_FACTS:
        return tuple(_OF_FACTS[shadow.check](facts))
    if shadow.check in _OF_FILES:
        return tuple(_OF_FILES[shadow.check](facts, workspace))
    return tuple(pattern.check(shadow, shadow.pattern, facts)) if shadow.pattern else ()
