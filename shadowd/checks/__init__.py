"""The Shadows that need no model. The names below are public, for checks in other packages."""

from shadowd.checks.spec import CheckSpec, CheckView, Need
from shadowd.domain.codes import Trigger
from shadowd.domain.findings import Finding, Location
from shadowd.domain.reports import Alert, Hint

__all__ = ["Alert", "CheckSpec", "CheckView", "Finding", "Hint", "Location", "Need", "Trigger"]
