"""The target of a settings page: either one project, or all projects."""

from pathlib import Path
from typing import Any

from starlette.requests import Request

from shadowd.definitions.catalog import Catalog
from shadowd.definitions.layers import Scope
from shadowd.definitions.library import Library
from shadowd.definitions.source import FolderContents
from shadowd.definitions.validation import is_inert
from shadowd.domain.errors import NotFoundError
from shadowd.domain.shadow import Shadow
from shadowd.domain.types import frozen
from shadowd.views.dashboard.site import chosen_project, site_of

NEW_SHADOW = Shadow(id="", name="", triggers=())
"""The starting values of the form for a new Shadow.

It has no triggers, as they depend on its kind.
"""


@frozen
class Target:
    library: Library
    catalog: Catalog
    project: str | None
    projects: list[str]

    @property
    def cwd(self) -> Path | None:
        return Path(self.project) if self.project else None

    @property
    def place(self) -> dict[str, Any]:
        """The arguments that tell `ChangeProposals` where to write."""
        return {"scope": Scope.PROJECT if self.project else Scope.USER, "cwd": self.cwd}

    @property
    def layer(self) -> FolderContents | None:
        path = self.cwd and self.library.project(self.cwd).layer
        return self.library.layer_snapshot(path) if path else None

    @property
    def shared_from(self) -> str | None:
        """The parent folder whose `.shadowd/` this project shares with others, if there is one."""
        found = self.cwd and self.library.project(self.cwd)
        return found.layer_owner if found and found.layer_owner != found.root else None

    @property
    def why_read_only(self) -> str | None:
        if shared := self.shared_from:
            return (
                f"This project shares its files with all others in {shared}, so a change would "
                "not be for it alone. Choose that folder in the project menu to change them all, "
                "or give this project a .shadowd folder of its own."
            )
        if self.cwd and is_inert(self.library, self.cwd):
            return (
                "This project's files were changed outside this page, or are not trusted yet, so "
                "a change would do nothing. Review them with `shadowd trust` in that project first."
            )
        return None

    def shadow(self, name: str | None) -> Shadow:
        if name is None:
            return NEW_SHADOW
        if found := find_shadow(self.catalog, name):
            return found
        raise NotFoundError(
            f"{name} is gone, or its file has an error. The list of Shadows says which."
        )


def find_shadow(catalog: Catalog, name: str) -> Shadow | None:
    shadows = (*catalog.shadows, *(rule.shadow for rule in catalog.rules))
    return next((shadow for shadow in shadows if shadow.id == name), None)


async def target_of(request: Request) -> Target:
    site = site_of(request)
    projects = await site.projects()
    # The menu also offers a parent folder whose `.shadowd/` several projects share.
    owners = {site.library.project(Path(each)).layer_owner for each in projects}
    projects += sorted(owners.difference(projects))
    project = chosen_project(request, projects)
    return Target(site.library, site.catalog(project), project, projects)
