"""The hosts that shadowd can be installed in, by name."""

from shadowd.hosts.claude_code import ClaudeCode
from shadowd.hosts.codex import Codex
from shadowd.hosts.host import Host
from shadowd.hosts.opencode import Opencode
from shadowd.hosts.pi import Pi

HOSTS: dict[str, Host] = {host.name: host for host in (Pi(), ClaudeCode(), Codex(), Opencode())}
