"""A host's terminal UI, driven through a tmux server of its own."""

import shlex
import subprocess

from tests.hosts.support.sandbox import HOSTS, wait_until


class Terminal:
    def __init__(self, sandbox, argv):
        self._sandbox = sandbox
        command = f"exec {shlex.join(map(str, argv))}"
        self._tmux("new-session", "-d", "-x", "180", "-y", "100", command)

    def screen(self):
        return self._tmux("capture-pane", "-p", "-J", "-S", "-")

    def wait_for(self, text):
        """Returns the first screen that shows `text`."""
        return wait_until(
            lambda: screen if text in (screen := self.screen()) else None,
            lambda: f"{text!r} is not on the screen:\n{self.screen()}",
        )

    def press(self, *keys):
        self._tmux("send-keys", *keys)

    def press_until(self, key, condition):
        """For a dialog that ignores keys for a moment after it opens."""
        wait_until(lambda: condition(self.screen()) or self.press(key), self.screen)

    def submit(self, text):
        """Types a line, and returns once the UI has taken it.

        A busy UI takes keys that arrive together for a paste, so each step waits until it is drawn.
        Only the cursor's line counts, since the same words may already be elsewhere on the screen.
        """
        typed = text.strip()
        self._tmux("send-keys", "-l", text)
        wait_until(
            lambda: typed in self._cursor_line(),
            lambda: f"{typed!r} is not in the input box:\n{self.screen()}",
        )
        self.press("Enter")
        wait_until(
            lambda: typed not in self._cursor_line(),
            lambda: f"{typed!r} stays in the input box:\n{self.screen()}",
        )

    def _cursor_line(self):
        shown = self._tmux("display-message", "-p", "#{cursor_y}", ";", "capture-pane", "-p")
        row, *lines = shown.split("\n")
        return lines[int(row)]

    def _tmux(self, *arguments):
        # The socket's path is relative because an absolute one may be over the length limit.
        return subprocess.run(
            [HOSTS / "bin" / "tmux", "-u", "-f", "/dev/null", "-S", "../tmux", *arguments],
            cwd=self._sandbox.project,
            env=self._sandbox.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout
