"""How wire models are configured.

What a host sends is a pydantic model, and is validated. What the daemon sends is a `TypedDict`:
mypy checks it, building it costs nothing, and pydantic derives its schema all the same.
"""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema

DEFAULT_SESSION = "default"


def one_of(codes: type[StrEnum]) -> GetPydanticSchema:
    """Gives a `str` field an enum's schema. A member takes many times as long to encode."""
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(codes))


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
