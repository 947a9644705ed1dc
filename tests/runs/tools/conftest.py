import json

import pytest

from shadowd.core.trajectory import make_block
from shadowd.domain.codes import Trigger
from shadowd.domain.config import Config
from shadowd.domain.conversation import ToolUse
from shadowd.domain.entries import Record
from shadowd.domain.host import AgentEnvironment
from shadowd.domain.runs import Run
from shadowd.domain.shadow import Shadow
from shadowd.runs.tools.toolbox import grant
from tests.support.project_files import person, put

__all__ = ["person", "put"]


class Tools:
    """One run's toolbox, called as a model would call it."""

    def __init__(self, toolbox, problems):
        self.toolbox = toolbox
        self.problems = problems
        self.names = [spec.name for spec in toolbox.specs]

    async def ok(self, tool, /, **arguments):
        output = await self.toolbox.call(ToolUse("c1", tool, json.dumps(arguments)))
        assert not output.is_error, output.content
        return output.content

    async def error(self, tool, /, **arguments):
        output = await self.toolbox.call(ToolUse("c1", tool, json.dumps(arguments)))
        assert output.is_error, output.content
        return output.content


@pytest.fixture
def granted(project):
    def granted(
        *tools,
        cwd=str(project),
        host=None,
        host_tools=(),
        read_only=False,
        entries=(),
        config=None,
        **fields,
    ):
        run = Run(
            id="run-1",
            shadow=Shadow.from_fields(id="reviewer", name="Reviewer", tools=tools, **fields),
            epoch=1,
            triggers=(Trigger.MANUAL,),
            captured_through_seq=0,
            setting=AgentEnvironment(cwd=cwd, tools=host_tools),
            view=Record((make_block(entries),)),
        )
        problems = []
        toolbox = grant(
            run,
            config or Config(),
            session_id="s1",
            host=host,
            hidden_env=frozenset({"ACME_MODEL_KEY"}),
            shadow_folders=(project / "shadow-home",),
            read_only=read_only,
            on_problem=problems.append,
        )
        return Tools(toolbox, problems)

    return granted
