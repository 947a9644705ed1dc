"""Lists, adds and removes the rules of a repository. A rule is a definition with `rule: true`."""

import os
import re
import sqlite3
from itertools import count
from pathlib import Path

from shadowd.definitions.catalog import Rule
from shadowd.definitions.changes import ChangeProposals, ProposedChange
from shadowd.definitions.layers import Scope, by_id
from shadowd.definitions.library import Library
from shadowd.domain.errors import InvalidInputError, NotFoundError
from shadowd.domain.text import letters, one_line, visible
from shadowd.domain.types import JsonObject
from shadowd.masking.text import mask
from shadowd.store.rules import offered, stops_by_project

MAX_CHARS = 2000
_ID_WORDS = 5
_ID_CHARS = 40
_LISTED_CHARS = 200


def listed(library: Library, cwd: Path, db: sqlite3.Connection) -> list[JsonObject]:
    """A row for each rule that applies in the folder, with how many calls it has stopped there."""
    identity = library.project(cwd).identity
    # A deleted work tree cannot be traced to its repository, so the calls stopped there are counted
    # for any rule with the same id.
    stops = [
        (shadow_id, number, last)
        for shadow_id, project, number, last in stops_by_project(db)
        if not os.path.isdir(project) or library.project(Path(project)).identity == identity
    ]
    rows: list[JsonObject] = []
    for rule in library.catalog(cwd).rules:
        shadow, fields = rule.shadow, rule.shadow.as_fields()
        own = [(number, last) for shadow_id, number, last in stops if shadow_id == shadow.id]
        rows.append(
            {
                "id": shadow.id,
                "text": shadow.body,
                "scope": str(scope_of(rule, library, cwd)),
                "path": rule.path,
                "enabled": shadow.enabled,
                "enforced": not shadow.needs_model,
                "pattern": fields["pattern"],
                "paths": list(fields["paths"]),
                "fired": sum(number for number, _ in own),
                "last_fired": max((last for _, last in own), default=None),
            }
        )
    return rows


def rule_line(row: JsonObject) -> str:
    how = f"stopped {row['fired']:,} so far" if row["enforced"] else "left to the reviewer"
    state = how if row["enabled"] else "disabled"
    return f"{row['id']} ({row['scope']}, {state}): {one_line(row['text'], _LISTED_CHARS)}"


def scope_of(rule: Rule, library: Library, cwd: Path) -> Scope:
    folders = {
        library.personal_snapshot(library.project(cwd)).path: Scope.PERSONAL,
        str(library.home.config_dir): Scope.USER,
    }
    return folders.get(os.path.dirname(rule.path), Scope.PROJECT)


def remove(library: Library, cwd: Path, rule_id: str) -> Rule:
    rules = {rule.shadow.id: rule for rule in library.catalog(cwd).rules}
    if (rule := rules.get(rule_id)) is None:
        raise NotFoundError(
            f"There is no rule {visible(rule_id[:80])} here. `shadowd rules` lists them."
        )
    changes = ChangeProposals(library)
    change = changes.delete_shadow(id=rule_id, scope=scope_of(rule, library, cwd), cwd=cwd)
    changes.confirm(change.id, approve=True)
    return rule


def text_of(given: str, library: Library, cwd: Path, db: sqlite3.Connection) -> str:
    """Returns a rule's text. `given` is the text itself, or the number of a rule that shadowd
    suggested."""
    if len(text := given.strip()) > MAX_CHARS:
        raise InvalidInputError(f"A rule has at most {MAX_CHARS:,} characters. Shorten it.")
    if text.isdecimal():
        return offered(db, library.project(cwd).identity, text)
    if not letters(text):
        raise InvalidInputError('The rule is empty. Write it out, such as "Use pnpm, not npm."')
    return mask(text)


class RuleWriter:
    """Proposes the file for one rule. If the scope already has the rule, its file is updated."""

    def __init__(
        self, library: Library, cwd: Path, text: str, scope: Scope = Scope.PERSONAL
    ) -> None:
        self._cwd, self._scope = cwd, scope
        self._changes = ChangeProposals(library)
        self.text = text
        project = library.project(cwd)
        folders = {
            Scope.USER: library.home_snapshot(),
            Scope.PERSONAL: library.personal_snapshot(project),
        }
        if project.layer:
            folders[Scope.PROJECT] = library.layer_snapshot(project.layer)
        files = {name: by_id(folder.definitions) for name, folder in folders.items()}
        same = {
            shadow_id: file.fields
            for shadow_id, (file, *_) in files.get(scope, {}).items()
            if file.fields.get("rule") and _is_same(file.fields.get("body", ""), text)
        }
        self.is_kept = bool(same)
        self.is_enforced = any(it.get("pattern") or it.get("paths") for it in same.values())
        self.id = next(iter(same), None) or _new_id(text, set().union(*files.values()))

    def propose(self, fields: JsonObject) -> ProposedChange:
        """Proposes the file. `fields` describe a pattern, and are empty if a model checks the
        rule."""
        fields = {"rule": True, "triggers": [], **fields}
        scope, cwd = self._scope, self._cwd
        if self.is_kept:
            return self._changes.update_shadow(
                id=self.id, fields=fields, body=None, unset=(), scope=scope, cwd=cwd
            )
        return self._changes.create_shadow(
            id=self.id, fields=fields, body=self.text, scope=scope, cwd=cwd
        )

    def confirm(self, change: ProposedChange) -> None:
        self._changes.confirm(change.id, approve=True)
        self.is_kept = True


def _is_same(one: str, other: str) -> bool:
    """Compares two rules' texts. Symbols count: `Use ==` and `Use ===` are different rules."""
    return one.rstrip(".").casefold().split() == other.rstrip(".").casefold().split()


def _new_id(text: str, taken: set[str]) -> str:
    words = re.findall("[a-z0-9]+", re.sub("['’]", "", text.lower()))[:_ID_WORDS]
    # A one-word id gets a prefix. Otherwise it could clash with a Shadow added later, or be a name
    # such as `readme` that is never loaded.
    stem = "-".join(words if len(words) > 1 else ["rule", *words])[:_ID_CHARS].rstrip("-")
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if name not in taken)
