"""`projects.json` in the home: the layers that the person trusts, and the projects switched off."""

import json
from collections.abc import Mapping
from dataclasses import field, replace

from shadowd.definitions.document import parse_json
from shadowd.definitions.folder import Snapshot
from shadowd.definitions.home import Home
from shadowd.definitions.project import ancestry
from shadowd.definitions.source import Source, UnreadableError, read_source, write_source
from shadowd.domain.frozen import frozen

CONSENT_FILE = "projects.json"


@frozen
class Consent:
    trusted: Mapping[str, str] = field(default_factory=dict)
    """For a layer's path, the hash of the content that the person saw."""
    disabled: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, source: Source | None) -> "Consent":
        if source is None:
            return cls()
        match {"trusted": {}, "disabled": [], **parse_json(source).data}:
            case {"trusted": dict(trusted), "disabled": list(disabled)}:
                return cls(trusted, frozenset(map(str, disabled)))
        message = "is damaged; delete it, then repeat `shadowd trust` and `shadowd disable --here`"
        raise UnreadableError(source.path, message, 1)

    @classmethod
    def load(cls, home: Home) -> "Consent":
        return cls.parse(read_source(str(home.config_dir / CONSENT_FILE)))

    def save(self, home: Home) -> None:
        text = json.dumps({"trusted": self.trusted, "disabled": sorted(self.disabled)}, indent=2)
        write_source(
            Source(str(home.config_dir / CONSENT_FILE)).rewritten(text + "\n"), private=True
        )

    def trusts(self, layer: Snapshot) -> bool:
        """An empty layer holds nothing to distrust."""
        return layer.is_empty or self.trusted.get(layer.path) == layer.digest

    def trusting(self, layer: Snapshot) -> "Consent":
        return replace(self, trusted={**self.trusted, layer.path: layer.digest})

    def disabled_around(self, folder: str) -> list[str]:
        return (
            [above for above in ancestry(folder) if above in self.disabled] if self.disabled else []
        )
