"""Records in `projects.json` which `.shadowd/` folders are trusted, and where shadowd is off."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import field, replace
from pathlib import Path

from shadowd.definitions.document import parse_json
from shadowd.definitions.home import Home
from shadowd.definitions.repository import ancestry, in_main_tree
from shadowd.definitions.source import (
    Folder,
    FolderContents,
    Source,
    UnreadableError,
    read_source,
    unwritable,
    write_source,
)
from shadowd.domain.types import frozen

CONSENT_FILE = "projects.json"
_VERSIONS_KEPT = 32
_DIGEST = re.compile("[0-9a-f]{64}")


@frozen
class Consent:
    trusted: Mapping[str, str] = field(default_factory=dict)
    """Maps the path of a `.shadowd/` folder to the hash of the content last trusted there."""
    disabled: frozenset[str] = frozenset()
    versions: Mapping[str, list[str]] = field(default_factory=dict)
    """Maps a `.shadowd/` folder's path in the main work tree to its trusted hashes, newest last."""
    new_layer: FolderContents | None = None
    """The folder that was just trusted. `save` keeps a copy of it. If the folder changes later, the
    copy lets shadowd show the difference and keep applying the old limits."""

    @classmethod
    def parse(cls, source: Source | None) -> "Consent":
        if source is None:
            return cls()
        match {"trusted": {}, "disabled": [], "versions": {}, **parse_json(source).data}:
            case {"trusted": dict(last), "disabled": list(off), "versions": dict(kept), **rest} if (
                not rest
                and all(map(_is_path, (*last, *off, *kept)))
                and all(map(_are_digests, (list(last.values()), *kept.values())))
            ):
                return cls(last, frozenset(off), kept)
        message = "is damaged; delete it, then repeat `shadowd trust` and `shadowd disable --here`"
        raise UnreadableError(source.path, message, 1)

    @classmethod
    def load(cls, home: Home) -> "Consent":
        return cls.parse(read_source(str(home.config_dir / CONSENT_FILE)))

    def save(self, home: Home) -> None:
        if self.new_layer:
            _keep_copy(self.new_layer, home)
        data = {"trusted": self.trusted, "disabled": sorted(self.disabled)}
        text = json.dumps(data | {"versions": self.versions}, indent=2)
        write_source(
            Source(str(home.config_dir / CONSENT_FILE)).rewritten(text + "\n"), private=True
        )
        # Delete old copies, since only the newest for each path and repository is ever read.
        in_use = {*self.trusted.values(), *(kept[-1] for kept in self.versions.values() if kept)}
        for copy in _copies(home).glob("*"):
            if _DIGEST.fullmatch(copy.name) and copy.name not in in_use:
                shutil.rmtree(copy, ignore_errors=True)

    def trusts(self, layer: FolderContents) -> bool:
        """Whether the person has trusted exactly these files. An empty folder needs no trust."""
        return layer.is_empty or layer.digest in self.digests(layer.path)

    def has_changed(self, layer: FolderContents) -> bool:
        """Whether this `.shadowd/` folder was trusted before, but with different content."""
        digests = self.digests(layer.path)
        return bool(digests) and layer.digest not in digests

    def digests(self, path: str) -> list[str]:
        """Return the hashes trusted for a `.shadowd/` folder in any worktree of its repository.

        The hash that was trusted at this exact path comes last.
        """
        name = _name(path)
        recorded = {digest for kept in self.versions.values() for digest in kept}
        # A projects.json from the first release has only `trusted`, and no `versions`.
        found = [
            digest
            for other, digest in self.trusted.items()
            if (digest not in recorded or name not in self.versions) and _name(other) == name
        ]
        found += self.versions.get(name, [])
        return _last_of_each([*found, self.trusted[path]] if path in self.trusted else found)

    def last_trusted(self, path: str, home: Home) -> FolderContents | None:
        """Return the files that the person last trusted, if an intact copy was kept."""
        for digest in self.digests(path)[-1:]:
            copy = Folder(str(_copies(home) / digest)).snapshot()
            if copy.digest == digest:
                return FolderContents.of(
                    path, {name: file.data for name, file in copy.files.items()}
                )
        return None

    def trusting(self, layer: FolderContents) -> "Consent":
        kept = _last_of_each([*self.digests(layer.path), layer.digest])[-_VERSIONS_KEPT:]
        return replace(
            self,
            trusted={**self.trusted, layer.path: layer.digest},
            versions={**self.versions, _name(layer.path): kept},
            new_layer=layer,
        )

    def revoking(self, path: str) -> "Consent":
        """Withdraw the trust in every version of a `.shadowd/` folder, in every worktree."""
        name, digests = _name(path), self.digests(path)
        return replace(
            self,
            # A deleted worktree cannot be traced to its repository, but it may be created again. So
            # its entry is also dropped if it has one of the revoked hashes.
            trusted={
                other: digest
                for other, digest in self.trusted.items()
                if _name(other) != name and (digest not in digests or os.path.lexists(other))
            },
            versions={other: kept for other, kept in self.versions.items() if other != name},
        )

    def disabling(self, root: str) -> "Consent":
        return replace(self, disabled=self.disabled | {in_main_tree(root, needs_proof=False)})

    def disabled_around(self, folder: str) -> list[str]:
        """Return the `disabled` entries that cover a folder, innermost first. A worktree counts
        even if its repository does not list it, since switching off is safe."""
        if not self.disabled:
            return []
        twins = (in_main_tree(each, needs_proof=False) for each in ancestry(folder))
        above = {each for start in (folder, *twins) for each in ancestry(start)}
        found = (
            off for off in self.disabled if {off, in_main_tree(off, needs_proof=False)} & above
        )
        return sorted(found, key=len, reverse=True)


def _name(layer: str) -> str:
    """Return the path that a `.shadowd/` folder has in the main work tree.

    The lookup starts from its parent, because the folder may be a link or a repository of its own.
    """
    folder, name = os.path.split(layer)
    return os.path.join(in_main_tree(folder, needs_proof=True), name)


def _last_of_each(digests: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(list(digests)[::-1]))[::-1]


def _is_path(value: object) -> bool:
    return isinstance(value, str) and os.path.isabs(value)


def _are_digests(values: object) -> bool:
    return isinstance(values, list) and all(_DIGEST.fullmatch(str(each)) for each in values)


def _copies(home: Home) -> Path:
    return home.state_dir / "trusted"


def _keep_copy(layer: FolderContents, home: Home) -> None:
    folder = _copies(home) / layer.digest
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise unwritable(str(folder), error) from None
    for name, source in layer.files.items():
        write_source(Source(str(folder / name), source.data), private=True)
