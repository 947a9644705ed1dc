import json

import pytest

from shadowd.domain.codes import Level, Reason
from shadowd.domain.conversation import ToolSpec, ToolUse
from shadowd.domain.errors import RunError
from shadowd.runs.tools.tool import MAX_OUTPUT_CHARS

DEFAULTS = ["read", "grep", "find", "ls"]
REMOTE = ["web_search", "web_fetch", "library_search", "library_docs"]
TOKEN = "ghp" + "_" + "a1B2c3D4" * 5


class Host:
    def __init__(self, answer=None):
        self.answer = answer
        self.requests = []

    async def request(self, method, params):
        self.requests.append((method, params))
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


def specs(*names):
    return tuple(ToolSpec(name, "A host tool.", {"type": "object"}) for name in names)


def test_tools_come_in_one_order_however_they_are_listed(granted):
    assert granted("bash", "write").names == [*DEFAULTS, "write", "bash"]
    assert granted("write", "bash").toolbox.specs == granted("bash", "write").toolbox.specs
    assert granted("ls", default_tools=False).names == ["ls"]


def test_default_specs_are_compact(granted):
    sent = [(s.name, s.description, s.input_schema) for s in granted().toolbox.specs]
    assert len(json.dumps(sent, separators=(",", ":"))) < 1100


def test_unknown_tools_are_dropped_with_one_warning(granted):
    tools = granted("codegraph", "teleport")
    assert tools.names == DEFAULTS
    [problem] = tools.problems
    assert problem.level is Level.WARNING
    assert "codegraph, teleport" in problem.message


def test_missing_required_tool_fails_the_run(granted):
    with pytest.raises(RunError, match="codegraph") as failure:
        granted("codegraph", required_tools=("read", "codegraph"))
    assert failure.value.reason is Reason.REQUIRED_TOOL_MISSING


def test_no_cwd_means_no_file_tools(granted):
    tools = granted("bash", "pdf_search", "web_search", cwd=None)
    assert (tools.names, tools.problems) == (["web_search"], [])


def test_replay_silently_withholds_all_that_has_effects(granted):
    wanted = ["write", "edit", "bash", "pdf_search", *REMOTE, "lsp", "*"]
    tools = granted(*wanted, host=Host(), host_tools=specs("lsp"), read_only=True)
    assert (tools.names, tools.problems) == ([*DEFAULTS, "pdf_search"], [])


def test_wildcard_leaves_out_management_and_delegation(granted):
    offered = specs(
        *("lsp", "read", "bash", "mcp__jira__get_task", "report_to_main", "tool_search"),
        *("create_shadow", "update_config", "list_shadows", "mcp__shadowd__get_config"),
        "manage_shadows",
        *("Task", "Agent", "subagent", "spawn_agent", "delegate_task"),
    )
    tools = granted("*", host=Host(), host_tools=offered)
    assert tools.names == [*DEFAULTS, "bash", "lsp", "mcp__jira__get_task"]


async def test_tool_that_was_not_granted_is_refused_at_dispatch(granted, project):
    host = Host()
    tools = granted(host=host, host_tools=specs("lsp"))
    assert "Your tools are: read, grep" in await tools.error("write", path="a", content="x")
    assert "no tool named 'lsp'" in await tools.error("lsp")
    assert (list(project.iterdir()), host.requests) == ([], [])


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ('{"path": "a', "not valid JSON"),
        ('{"path": NaN}', "not valid JSON"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
        ('["a"]', "one JSON object"),
        ("", "path: Field required"),
        ('{"file_path": "a"}', "read takes: path, offset, limit"),
        ('{"path": "a", "limit": "many"}', "limit: Input should be a valid integer"),
        ('{"path": "a\\u0000b"}', "not a valid path"),
    ],
)
async def test_bad_arguments_get_an_error_that_says_what_to_fix(granted, arguments, advice):
    output = await granted().toolbox.call(ToolUse("c1", "read", arguments))
    assert output.is_error
    assert advice in output.content


async def test_host_tool_is_run_by_the_host(granted):
    host = Host({"content": [{"type": "text", "text": "2 references"}, {"type": "image"}]})
    tools = granted("lsp", host=host, host_tools=specs("lsp"))
    assert await tools.ok("lsp", symbol="parse") == "2 references\n[image]"
    sent = {"session_id": "s1", "run_id": "run-1", "name": "lsp", "arguments": {"symbol": "parse"}}
    assert host.requests == [("shadow-tool-call", sent)]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ({"content": "Denied.", "is_error": True}, "Denied."),
        (ConnectionError("no such tool"), "The host did not run lsp: no such tool"),
        (42, "was not {content, is_error}"),
    ],
)
async def test_host_failure_is_an_in_band_error(granted, answer, expected):
    tools = granted("lsp", host=Host(answer), host_tools=specs("lsp"))
    assert expected in await tools.error("lsp")


async def test_host_output_is_masked_before_it_is_cut(granted):
    text = "\ud83d " + "x" * (MAX_OUTPUT_CHARS - 15) + f" {TOKEN} " + "y" * 500_000
    output = await granted("lsp", host=Host({"content": text}), host_tools=specs("lsp")).ok("lsp")
    assert "ghp_" not in output
    assert output.endswith("characters in all]")
    assert len(output.encode()) < MAX_OUTPUT_CHARS + 100
