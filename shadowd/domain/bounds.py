"""The ranges of the numbers that people write in definitions and in `config.json`."""

from typing import Annotated, TypeAlias

from annotated_types import Ge, Gt, Le

from shadowd.domain.frozen import frozen


@frozen
class Cap:
    """A larger value is lowered with a warning, so that files from other systems still load."""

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
RunSeconds: TypeAlias = Annotated[float, Gt(0), Cap(MAX_RUN_SECONDS)]
# For a command. Any other Shadow is held to `MAX_RUN_SECONDS` once its layers are merged.
ShadowSeconds: TypeAlias = Annotated[float, Gt(0), Cap(3600)]
Turns: TypeAlias = Annotated[int, Ge(1), Cap(32)]
ToolCalls: TypeAlias = Annotated[int, Ge(0), Cap(128)]
Slots: TypeAlias = Annotated[int, Ge(1), Cap(16)]
Actions: TypeAlias = Annotated[int, Ge(0), Cap(8)]
