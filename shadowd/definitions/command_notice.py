"""What a person is told before a command Shadow is added, changed, enabled or trusted."""

from collections.abc import Iterable
from dataclasses import replace

from shadowd.definitions.folder import CONFIG_FILE, Snapshot
from shadowd.definitions.layers import Scope, resolve
from shadowd.definitions.settings import read_settings
from shadowd.domain.shadow import Shadow
from shadowd.domain.text import visible

RISK = "runs code that the agent wrote, outside the host's sandbox"


def command_notice(shadows: Iterable[Shadow]) -> str:
    """Whole lines, or nothing if none of these has a command."""
    return "".join(
        f"`{shadow.id}` {RISK}, with this command:\n  $ {visible(shadow.command)}\n"
        for shadow in shadows
        if shadow.command is not None
    )


def commands(home: Snapshot, layer: Snapshot) -> list[Shadow]:
    """The command Shadows of these files, disabled if a config turns shadowd off."""
    configs = [read_settings(folder.files.get(CONFIG_FILE)) for folder in (home, layer)]
    is_on = all(config.values.get(("enabled",), True) for config in configs)
    resolved = resolve({Scope.USER: home.definitions, Scope.PROJECT: layer.definitions}, {}, ())
    return [
        replace(shadow, enabled=shadow.enabled and is_on)
        for shadow in resolved.shadows
        if shadow.command is not None
    ]
