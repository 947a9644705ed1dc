"""`shadowd mcp`."""

import click

from shadowd.cli.options import home_option
from shadowd.definitions.home import Home


@click.command("mcp")
@home_option
def mcp_command(home: Home) -> None:
    """Serve the hooks of Codex or Claude Code.

    This is an MCP server on stdio, which the host starts. `shadowd install` sets that up.
    """
    import trio

    from shadowd.hosts.install import Launch
    from shadowd.hosts.mcp.server import serve

    trio.run(serve, Launch.current(home).argv("serve"))
