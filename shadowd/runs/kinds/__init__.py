"""The table of the modules that run each kind of Shadow.

Every module defines `async perform(run, context, job)`, which returns a `RunResult` or raises
`RunError`. The module of an instant kind also defines `perform_inline(run, context)`, which runs
on the event loop and returns None if this run needs `perform` after all.
"""

from shadowd.domain.shadow import ShadowKind

# The modules are imported on first use, so that a daemon starts without the ones it never needs.
KINDS = {
    ShadowKind.MODEL: "shadowd.runs.kinds.model",
    ShadowKind.CHECK: "shadowd.runs.kinds.check",
    ShadowKind.PATTERN: "shadowd.runs.kinds.check",
    ShadowKind.COMMAND: "shadowd.runs.kinds.command",
}
