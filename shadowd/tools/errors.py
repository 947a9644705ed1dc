"""The failure that a model is told about, so that it can correct itself."""

from shadowd.domain.errors import ShadowdError


class ToolError(ShadowdError):
    """Ends one tool call, and never the run."""
