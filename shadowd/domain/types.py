"""The building blocks of the other types: JSON, frozen classes and ranges of numbers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeAlias, TypeVar, dataclass_transform, overload

from annotated_types import Ge, Gt, Le

JsonObject: TypeAlias = Mapping[str, Any]


_T = TypeVar("_T")


@overload
def frozen(cls: type[_T], /) -> type[_T]: ...
@overload
def frozen(*, kw_only: bool) -> Callable[[type[_T]], type[_T]]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(
    cls: type[_T] | None = None, /, *, kw_only: bool = False
) -> type[_T] | Callable[[type[_T]], type[_T]]:
    """A hashable dataclass with slots, whose fields mypy treats as read-only.

    `dataclass(frozen=True)` would also check at run time, but its instances are several times
    slower to build, and one turn builds dozens.
    """
    decorate = dataclass(slots=True, unsafe_hash=True, kw_only=kw_only)
    return decorate if cls is None else decorate(cls)


@frozen
class Cap:
    """An upper limit. A value above it is lowered with a warning, and the file still loads."""

    most: int


# The largest whole number that a JavaScript host reads exactly.
_LARGEST = 2**53 - 1

Probability: TypeAlias = Annotated[float, Ge(0), Le(1)]
Integer: TypeAlias = Annotated[int, Ge(-_LARGEST), Le(_LARGEST)]
Count: TypeAlias = Annotated[int, Ge(0), Le(_LARGEST)]
Positive: TypeAlias = Annotated[int, Ge(1), Le(_LARGEST)]
Dollars: TypeAlias = Annotated[float, Ge(0)]
Days: TypeAlias = Annotated[int, Ge(0), Le(36_500)]
WaitSeconds: TypeAlias = Annotated[float, Ge(0), Le(86_400)]
WaitMilliseconds: TypeAlias = Annotated[float, Ge(0), Le(86_400_000)]

MAX_RUN_SECONDS = 600
MAX_COMMAND_SECONDS = 3600
RunSeconds: TypeAlias = Annotated[float, Gt(0), Cap(MAX_RUN_SECONDS)]
# This type has no `Cap`, because a command may run longer than other Shadows. The limit is applied
# later, once all of a Shadow's files are merged and its kind is known.
ShadowSeconds: TypeAlias = Annotated[float, Gt(0)]
Turns: TypeAlias = Annotated[int, Ge(1), Cap(32)]
ToolCalls: TypeAlias = Annotated[int, Ge(0), Cap(128)]
Slots: TypeAlias = Annotated[int, Ge(1), Cap(16)]
Actions: TypeAlias = Annotated[int, Ge(0), Cap(8)]
