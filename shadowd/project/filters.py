"""Which files have a git filter, as those of git-crypt, transcrypt and Git LFS do.

A filter may encrypt, and only running it would tell. shadowd never runs one, so it treats the
content of every such file as private. The `filter` attribute decides, also where no program is
configured for it.
"""

import posixpath
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from shadowd.project.git import Git, joined, split


def filtered_paths(
    git: Git,
    env: Mapping[str, str],
    paths: Collection[str],
    commits: Iterable[str | None],
    options: Collection[str] = (),
) -> set[str]:
    """Those that have a filter by the attributes on disk, or by those in one of the commits.

    `env` names a git folder of ours and the project's work tree.
    """
    if not paths:
        return set()
    top = Path(env["GIT_WORK_TREE"])
    # `./` keeps a name that begins with a colon from being read as pathspec magic.
    names = joined([f"./{path}" for path in paths])

    def ask(env: Mapping[str, str], *source: str) -> set[str]:
        question = (*options, "check-attr", *source, "-z", "--stdin", "filter")
        fields = split(git.run(*question, cwd=top, env=env, stdin=names))
        answers = zip(fields[::3], fields[2::3], strict=True)
        return {name[2:] for name, value in answers if value not in ("unspecified", "unset")}

    found = ask(env)
    # Before 2.40, git reads a commit's attributes only from an index.
    index = Path(env["GIT_DIR"], "attributes-index")
    with_index = {**env, "GIT_INDEX_FILE": str(index)}
    for commit in set(filter(None, commits)):
        git.run("read-tree", commit, cwd=top, env=with_index)
        found |= ask(with_index, "--cached")
        index.unlink()
    return found


def has_attributes_file(paths: Iterable[str]) -> bool:
    return any(posixpath.basename(path) == ".gitattributes" for path in paths)
