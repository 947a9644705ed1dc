"""`shadowd completion`, and the functions that complete Shadow ids and setting names."""

from collections.abc import Iterable, Iterator
from dataclasses import is_dataclass
from enum import Enum
from pathlib import Path
from typing import Any, get_args

import click
from click.shell_completion import CompletionItem, get_completion_class

from shadowd.definitions.gallery import gallery_shadows
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from shadowd.definitions.schema import field_types
from shadowd.domain.config import Config
from shadowd.domain.shadow import Shadow

_ONLY_IN_THE_FILE = ("providers", "services")


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion_command(ctx: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete commands, Shadows and settings.

    \b
    bash 4.4 or later, in ~/.bashrc:
      eval "$(shadowd completion bash)"
    zsh, in ~/.zshrc after compinit:
      eval "$(shadowd completion zsh)"
    fish, once:
      shadowd completion fish > ~/.config/fish/completions/shadowd.fish
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(ctx.find_root().command, {}, "shadowd", "_SHADOWD_COMPLETE").source())


def shadow_ids(ctx: click.Context, _param: click.Parameter, typed: str) -> list[str]:
    """Complete Shadow ids. Those of an untrusted project are never offered."""
    given = ctx.find_root().params.get("home")
    home = Home.locate(Path(given)) if given else ctx.params.get("home") or Home.locate(None)
    return _starting(typed, (shadow.id for shadow in Library(home).catalog(Path()).shadows))


def gallery_names(_ctx: click.Context, _param: click.Parameter, typed: str) -> list[str]:
    return _starting(typed, (shadow.id for shadow in gallery_shadows()))


def shadows_or_files(
    ctx: click.Context, param: click.Parameter, typed: str
) -> list[str] | list[CompletionItem]:
    names = {*shadow_ids(ctx, param, typed), *gallery_names(ctx, param, typed)}
    return sorted(names) or [CompletionItem(typed, type="file")]


def setting_words(ctx: click.Context, _param: click.Parameter, typed: str) -> list[str]:
    """Complete the KEY of `shadowd config`, and then its VALUE if that is a flag or an enum."""
    action, before = ctx.params.get("action"), list(ctx.params.get("words") or ())
    keys = dict(_keys(Shadow if ctx.params.get("shadow") else Config))
    if not before and action != "show":
        writable = (key for key in keys if not key.startswith(_ONLY_IN_THE_FILE))
        return _starting(typed, keys if action == "get" else writable)
    if len(before) == 1 and action == "set":
        return _starting(typed, _values(keys.get(before[0])))
    return []


def _keys(record: type, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, kind in field_types(record).items():
        if isinstance(kind, type) and is_dataclass(kind):
            yield from _keys(kind, f"{prefix}{name}.")
        else:
            yield prefix + name, kind


def _values(kind: Any) -> list[str]:
    if kind is bool:
        return ["true", "false"]
    if isinstance(kind, type) and issubclass(kind, Enum):
        return [member.value for member in kind]
    # For `X
    # None` or a list of X, offer the values of X.
    return _values(next(iter(get_args(kind)))) if get_args(kind) else []


def _starting(typed: str, words: Iterable[str]) -> list[str]:
    return sorted(word for word in words if word.startswith(typed))
