"""Which paths git leaves out, worked out without running git."""

import os
import re
from pathlib import Path

from shadowd.domain.errors import ToolError
from shadowd.domain.frozen import frozen
from shadowd.project.files import read_text
from shadowd.project.globs import IgnoreFile, parse_ignore_file

_EXCLUDES_FILE = re.compile(r'^[ \t]*excludesfile[ \t]*=[ \t]*"?([^"\n]+)', re.I | re.M)


@frozen
class Ignores:
    """The rules in force in one folder, each with the folder it counts from, nearest first."""

    layers: tuple[tuple[str, IgnoreFile], ...] = ()

    @classmethod
    def at_top(cls, top: Path) -> "Ignores":
        personal = cls()._plus(top, _personal_file())
        return personal._plus(top, top / ".git" / "info" / "exclude").within(top)

    def within(self, folder: Path) -> "Ignores":
        return self._plus(folder, folder / ".gitignore")

    def match(self, path: Path, *, folder: bool) -> bool:
        """For an entry of the folder that these rules are in force in."""
        if path.name.lower() == ".git":
            return True
        name = path.as_posix()
        for base, file in self.layers:
            verdict = file.ignores(name.removeprefix(base), folder=folder)
            if verdict is not None:
                return verdict
        return False

    def descend(self, start: Path, folder: Path) -> "Ignores | None":
        """From the rules in `start` to those in a folder below it. None if that is left out."""
        rules = self
        for part in folder.relative_to(start).parts:
            start /= part
            if rules.match(start, folder=True):
                return None
            rules = rules.within(start)
        return rules

    def _plus(self, base: Path, file: Path) -> "Ignores":
        text = _text_if_any(file)
        if not text:
            return self
        return Ignores(((base.as_posix().rstrip("/") + "/", parse_ignore_file(text)), *self.layers))


def ignores_in(root: Path) -> Ignores | None:
    """The rules from the repository's top down to `root`. None if they leave `root` out."""
    top = next((path for path in (root, *root.parents) if os.path.exists(path / ".git")), root)
    return Ignores.at_top(top).descend(top, root)


def _personal_file() -> Path:
    git = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git")
    for config in (Path(os.path.expanduser("~/.gitconfig")), git / "config"):
        if found := _EXCLUDES_FILE.search(_text_if_any(config)):
            return Path(os.path.expanduser(found[1].strip()))
    return git / "ignore"


def _text_if_any(file: Path) -> str:
    try:
        return read_text(file).text
    except (OSError, ToolError):
        return ""
