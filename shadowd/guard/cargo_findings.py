"""Tells which findings are in the files that a call would publish. Every method blocks."""

import os
from collections.abc import Container, Iterable, Mapping

from shadowd.domain.findings import Finding, Location
from shadowd.domain.shadow import Shadow
from shadowd.findings.quotes import contains_quote
from shadowd.guard.cargo import ON_DISK, Files
from shadowd.project.tree_files import TreeFiles


class PublishedFiles:
    def __init__(self, files: Files, root: str, top: str) -> None:
        """The findings' paths start at `root`, which is in or above the work tree `top`."""
        self.root, self._top, self._tree = os.path.realpath(root), top, TreeFiles(root)
        self.versions = {
            os.path.relpath(path, self.root).replace(os.sep, "/"): version
            for path, version in files.items()
        }

    def held_among(
        self, shown: Iterable[Finding], shadows: Mapping[str, Shadow], edited: Container[str]
    ) -> list[Finding]:
        """Chooses among the findings that are open in this work tree.

        `edited` has the ids of those whose file has changed since their Shadow last looked.
        """
        return [it for it in shown if self._holds(it, shadows.get(it.shadow_id), it.id in edited)]

    def not_on_disk(self, findings: Iterable[Finding]) -> list[Finding]:
        """Chooses the faults that are on another branch, or whose fix would be left behind."""
        places = ((finding, finding.locations[0]) for finding in findings)
        return [
            finding
            for finding, place in places
            if not contains_quote(self._tree.text(place.path) or "", place.quote)
            and self._has_quote(place)
        ]

    def _holds(self, finding: Finding, shadow: Shadow | None, is_edited: bool) -> bool:
        if not finding.locations or (shadow and shadow.part.tests_files):
            return bool(shadow and any(map(shadow.watches, self.versions)))
        first, *others = finding.locations
        if (version := self.versions.get(first.path)) is None:
            return any(map(self._has_quote, others))
        # Editing the quoted lines settles nothing, but the Shadow may not have seen the fix yet.
        may_be_fixed = is_edited and bool(first.quote)
        is_as_on_disk = version == ON_DISK or self._tree.is_one_of(first.path, [version])
        return self._has_quote(first) or (is_as_on_disk and not may_be_fixed)

    def _has_quote(self, place: Location) -> bool:
        if not (place.quote and (version := self.versions.get(place.path))):
            return False
        tree = self._tree
        text = tree.text(place.path) if version == ON_DISK else tree.text_of(version, self._top)
        return contains_quote(text or "", place.quote)
