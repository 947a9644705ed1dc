"""The type of data whose shape belongs to a user, a host or a model."""

from collections.abc import Mapping
from typing import Any, TypeAlias

JsonObject: TypeAlias = Mapping[str, Any]
