"""Codex, whose hooks call `shadowd mcp`. Its parts are imported late, so that each starts fast."""

from pathlib import Path
from typing import TYPE_CHECKING

from shadowd.domain.host import HostTraits
from shadowd.hosts.host import Host
from shadowd.hosts.install import InstallPlan, Launch
from shadowd.providers.logins import read_codex_config
from shadowd.transcripts.host_folders import codex_folder

if TYPE_CHECKING:
    from shadowd.hosts.mcp.follower import Follower


class Codex(Host):
    name = program = model_program = "codex"

    def install(self, launch: Launch) -> InstallPlan:
        from shadowd.hosts.codex.installer import install

        return install(launch)

    def uninstall(self) -> InstallPlan:
        from shadowd.hosts.codex.installer import uninstall

        return uninstall()

    def installed(self) -> Launch | None:
        from shadowd.hosts.codex.installer import installed

        return installed()

    def traits(self) -> HostTraits:
        return HostTraits(model_program=self.model_program)

    def agent_model(self) -> str:
        config = read_codex_config()
        return f"{config.provider}/{config.model or 'MODEL'}"

    def follower(self) -> "type[Follower]":
        from shadowd.hosts.codex.follower import CodexFollower

        return CodexFollower


def token_file() -> Path:
    return codex_folder() / "shadowd-token"
