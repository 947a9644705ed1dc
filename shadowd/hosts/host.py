"""The description of a host: a coding agent that shadowd can be installed in."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from shadowd.domain.host import HostTraits
from shadowd.hosts.install import InstallPlan, Launch

if TYPE_CHECKING:
    from shadowd.hosts.mcp.follower import Follower


class Host(ABC):
    """Everything that the commands, the diagnosis and the MCP bridge know about one host.

    These methods only read. A change is returned as a plan, for the caller to apply.
    """

    name: str
    """The name that people type, as in `shadowd install NAME`."""
    program: str
    """The host's executable."""
    model_program: str | None = None
    """The program that Shadows run to use the agent's model with the person's login, if any."""

    @abstractmethod
    def install(self, launch: Launch) -> InstallPlan:
        """Plan the steps that are still needed for the host to start shadowd with `launch`."""

    @abstractmethod
    def uninstall(self) -> InstallPlan: ...

    @abstractmethod
    def installed(self) -> Launch | None:
        """Return how the installed adapter starts shadowd, or None if there is no adapter."""

    def traits(self) -> HostTraits:
        """Say how Shadows reach the agent's model. By default the adapter makes the calls."""
        return HostTraits(serves_models=True)

    def agent_model(self) -> str | None:
        """Return the agent's model as PROVIDER/ID, as far as it is known outside a session."""
        return None

    def follower(self) -> "type[Follower] | None":
        """Return the class that handles this host's hooks, if they call `shadowd mcp`."""
        return None
