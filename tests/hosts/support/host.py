"""What a real host supplies to the shared scenarios, and the scripted models around it."""

import json

from tests.hosts.support.sandbox import wait_until
from tests.hosts.support.terminal import Terminal

TASK = "Tidy the parser"


class Host:
    """Subclasses say how the host is run. Tests set `agent` and `shadows` to scripts."""

    name: str
    """As `shadowd install` knows it."""
    ready: str
    """On the screen once the terminal UI takes a prompt."""
    notice = "The daemon stopped"
    """In what the person is told when the daemon fails."""
    prints_only_the_last_answer = True
    asks = None
    """On the screen when the host asks whether a call may run. None if it has no such dialog."""

    def configure(self):
        """Points the host at `self.server.url`, through `self.sandbox`'s files and `env`."""
        raise NotImplementedError

    def headless_argv(self, prompt):
        raise NotImplementedError

    def resume_argv(self, prompt):
        return [*self.headless_argv(prompt), "--continue"]

    def terminal_argv(self):
        raise NotImplementedError

    def shell(self, command):
        """The model's `Answer` that makes this host run a shell command."""
        raise NotImplementedError

    def delegated(self, command):
        """The answers that run a command in a sub-agent, where the host has those."""
        return [self.shell(command)]

    def stop_asking(self):
        """Switches to the mode in which the host runs every call without asking."""

    def allow(self):
        """Answers yes in the dialog that `asks` names."""
        self.terminal.press_until("Enter", lambda screen: self.asks not in screen)

    def is_side_request(self, request):
        """A title, a suggestion or a summary, as against a turn of the main agent."""
        return not request.tools

    def interrupt(self, terminal):
        terminal.press("Escape")

    def install(self):
        self.sandbox.shadowd("install", self.name, "--yes")

    def __init__(self, sandbox, server):
        self.sandbox = sandbox
        self.server = server
        self.agent = lambda request: "All tidy."
        self.shadows = {}
        self.terminal = None
        server.script = self._answer
        self.configure()
        self.set_config()
        # Switched off, and there only so that `install` adds no starter Shadows.
        self.add_shadow("placeholder", None, enabled=False)
        self.install()

    def set_config(self, **keys):
        config = self.server.config() | {"result_batch_window_ms": 0, "headless_drain_seconds": 90}
        config = {key: value for key, value in (config | keys).items() if value is not None}
        self.sandbox.write(self.sandbox.shadowd_home / "config.json", config)

    def add_shadow(self, id, script, **fields):
        self.shadows[id] = script
        header = "".join(f"{key}: {json.dumps(value)}\n" for key, value in fields.items())
        text = f"---\n{header}---\nYou are the scripted Shadow {id}.\n"
        self.sandbox.write(self.sandbox.shadowd_home / f"{id}.md", text)

    def start(self, prompt=TASK):
        return self.sandbox.start(*self.headless_argv(prompt))

    def finish(self, child):
        done = self.sandbox.finish(child)
        self.sandbox.wait_until_no_daemon()
        return done

    def run(self, prompt=TASK):
        return self.finish(self.start(prompt))

    def open_terminal(self):
        self.terminal = Terminal(self.sandbox, self.terminal_argv())
        self.terminal.wait_for(self.ready)
        return self.terminal

    def requests(self, of="agent"):
        """The model requests so far of the main agent, or of the Shadow with this id."""
        return [request for request in self.server.requests if self._asker(request) == of]

    def wait_for_request(self, number, of="agent"):
        self.wait_until(lambda: len(self.requests(of)) >= number, f"request {number} of {of}")
        return self.requests(of)[number - 1]

    def wait_until(self, condition, what):
        def describe():
            askers = [self._asker(request) for request in self.server.requests]
            return f"{what}, after {askers}\n{self.terminal.screen() if self.terminal else ''}"

        return wait_until(condition, describe)

    def _asker(self, request):
        if "You are a Shadow" in request.text:
            named = (id for id in self.shadows if f"scripted Shadow {id}." in request.text)
            return next(named, "change-review")
        return "side" if self.is_side_request(request) else "agent"

    def _answer(self, request):
        asker = self._asker(request)
        if asker == "side":
            return self.side(request)
        return (self.agent if asker == "agent" else self.shadows[asker])(request)

    def side(self, request):
        return "Notes on the work so far"
