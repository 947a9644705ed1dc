"""How wire models are configured.

What a host sends is a pydantic model, and is validated. What the daemon sends is a `TypedDict`:
mypy checks it, building it costs nothing, and pydantic derives its schema all the same.
"""

from pydantic import BaseModel, ConfigDict, Field

DEFAULT_SESSION = "default"


class Params(BaseModel):
    # Building all validators at import would double the time to the first reply.
    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False, defer_build=True)


class NoParams(Params):
    """This method takes no params."""


class SessionParams(Params):
    """The params that every session method takes."""

    session_id: str = Field(
        default=DEFAULT_SESSION, max_length=1024, description="An unknown one opens a session."
    )
