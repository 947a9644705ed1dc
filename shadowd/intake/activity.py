"""What a summarizer makes of a call's arguments, before any of it is masked or bounded."""

from dataclasses import dataclass, field

from shadowd.domain.calls import Quality, Trait
from shadowd.intake.edits import Edit


@dataclass(slots=True, kw_only=True)
class Activity:
    subject: str = ""
    command: str = ""
    job: str = ""
    quality: list[Quality] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    traits: set[Trait] = field(default_factory=set)
