"""`shadowd serve`, `acp` and `mcp`, which a host or an editor starts."""

import contextlib
from pathlib import Path

import click

from shadowd.cli.console import home_option
from shadowd.definitions.home import Home


@click.command("serve")
@home_option
@click.option(
    "--record",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write a sanitized recording, for `shadowd replay`.",
)
@click.option("--seed", type=click.IntRange(min=0), help="Make the random choices repeatable.")
def serve_command(home: Home, record: Path | None, seed: int | None) -> None:
    """Run the daemon, speaking JSON-RPC on stdin and stdout."""
    import trio

    from shadowd.daemon.serve import serve

    with contextlib.ExitStack() as stack:
        recorder = None
        if record:
            from shadowd.transcripts.recording import open_recorder

            recorder = stack.enter_context(open_recorder(record))
        trio.run(lambda: serve(home, seed=seed, recorder=recorder))


# Every argument from the agent's name onwards is passed to the agent, with or without `--`.
@click.command("acp", context_settings={"allow_interspersed_args": False})
@home_option
@click.argument("agent", nargs=-1, required=True, metavar="-- AGENT...")
@click.pass_context
def acp_command(ctx: click.Context, home: Home, agent: tuple[str, ...]) -> None:
    """Run an editor's ACP agent with Shadows beside it.

    Give the editor this command in place of the agent's own:

        shadowd acp -- opencode acp
    """
    from shadowd.hosts.acp.proxy import run_proxy
    from shadowd.hosts.install import Launch

    ctx.exit(run_proxy(agent, Launch.current(home).argv("serve")))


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
