"""Real git repositories, which no setting of this machine's user affects."""

import os
import subprocess
from pathlib import Path

_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.com",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.com",
    "GIT_EDITOR": "true",
}
_OPTIONS = ("-c", "protocol.file.allow=always", "-c", "gc.auto=0", "-c", "maintenance.auto=false")


class Repository:
    """`Repository.create(folder, {"a.py": "text"})` has one commit, on `main`."""

    def __init__(self, path):
        self.path = Path(path)

    @classmethod
    def create(cls, path, files=None, *options):
        """Without files, it has no commit yet."""
        repository = cls(path)
        repository.path.mkdir(parents=True, exist_ok=True)
        repository.git("init", "-q", "-b", "main", *options)
        if files:
            repository.commit(files, "Begin")
        return repository

    def clone(self, path, *options):
        self.git("clone", "-q", *options, self.path.as_uri(), str(path))
        return Repository(path)

    def git(self, *arguments, check=True):
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        done = subprocess.run(
            ["git", *_OPTIONS, *arguments],
            cwd=self.path,
            env=env | _SETTINGS,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        assert done.returncode == 0 or not check, done.stderr.decode(errors="replace")
        return os.fsdecode(done.stdout).strip()

    def write(self, files):
        """Text or bytes by name. None deletes the file."""
        for name, content in files.items():
            file = self.path / name
            if content is None:
                file.unlink()
            else:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content.encode() if isinstance(content, str) else content)

    def add_filter(self, pattern):
        """Files that match are committed in ROT13, which stands in for encryption."""
        for step in ("clean", "smudge"):
            self.git("config", f"filter.rot.{step}", "tr a-z n-za-m")
        self.write({".gitattributes": f"{pattern} filter=rot\n"})

    def read(self, name):
        return (self.path / name).read_bytes().decode()

    def commit(self, files=None, message="Change"):
        """Writes the files, commits all that is uncommitted, and gives the commit's id."""
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def fingerprint(self):
        """The bytes, mode and mtime of everything in the folder, `.git` included."""
        found = {}
        for path in (self.path, *self.path.rglob("*")):
            status = path.lstat()
            content = path.read_bytes() if path.is_file() and not path.is_symlink() else None
            found[path] = (content, status.st_mode, status.st_mtime_ns)
        return found
