"""Fills each `<!-- generated: NAME -->` block of the docs from the source.

A field's meaning is the docstring under it. That is read from the file, so the product pays nothing
for it at run time.
"""

import ast
import dataclasses
import inspect
import itertools
import json
import re
from collections import ChainMap
from enum import StrEnum
from pathlib import Path
from typing import get_args

import click

from shadowd.cli.main import SECTIONS, main
from shadowd.definitions.gallery import STARTERS, gallery_shadows
from shadowd.definitions.schema import field_types, to_json
from shadowd.domain.config import Config, ModelConfig, ProviderConfig
from shadowd.domain.shadow import PARTS, Shadow
from shadowd.domain.types import Cap

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(r"(<!-- generated: ([\w -]+) -->\n).*?(<!-- end -->)", re.DOTALL)
DEFAULTS_IN_WORDS = {"id": "the file's stem", "name": "the id", "heartbeat_probability": "1/3"}


def table(header, rows):
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines, ""])


def docstrings(record):
    (definition,) = ast.parse(inspect.getsource(record)).body
    return {
        field.target.id: " ".join(below.value.value.split())
        for field, below in itertools.pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def parts(hint):
    """The type, and every type and annotation inside it."""
    yield hint
    for inner in get_args(hint):
        yield from parts(inner)


def meaning(record, name):
    """The docstring, then the choices and the cap unless it gives them itself."""
    owners = (record, *PARTS) if record is Shadow else (record,)
    text = ChainMap(*map(docstrings, owners)).get(name)
    if text is None:
        raise SystemExit(f"{record.__name__}.{name} needs a docstring under it, for the reference.")
    for part in parts(field_types(record)[name]):
        if isinstance(part, type(StrEnum)) and any(f"`{word}`" not in text for word in part):
            text += " Values: " + ", ".join(f"`{word}`" for word in part) + "."
        elif isinstance(part, Cap) and str(part.most) not in text:
            text += f" At most {part.most}."
    return text


def field_rows(defaults, prefix=""):
    is_shadow = isinstance(defaults, Shadow)
    for key in field_types(type(defaults)):
        name, value = (
            prefix + key,
            defaults.as_fields()[key] if is_shadow else getattr(defaults, key),
        )
        if dataclasses.is_dataclass(value):
            yield from field_rows(value, f"{name}.")
        elif name != "body":
            default = DEFAULTS_IN_WORDS.get(name, f"`{json.dumps(to_json(value))}`")
            yield f"`{name}`", default, meaning(type(defaults), key)


def fields(defaults):
    return table(("name", "default", "meaning"), field_rows(defaults))


def gallery():
    rows = [
        (
            f"**`{shadow.id}`**" if shadow.id in STARTERS else f"`{shadow.id}`",
            "model" if shadow.needs_model else "check",
            ", ".join(shadow.triggers),
            shadow.description,
        )
        for shadow in sorted(gallery_shadows(), key=lambda shadow: shadow.needs_model)
    ]
    return table(("name", "kind", "triggers", "about"), rows)


def command_row(name, summary):
    command = main.get_command(click.Context(main), name)
    usage = command.collect_usage_pieces(click.Context(command))
    words = [name, *(piece for piece in usage if piece != "[OPTIONS]")]
    flags = [
        f"`{max(option.opts, key=len)}`"
        for option in command.params
        if isinstance(option, click.Option) and not option.hidden and "--home" not in option.opts
    ]
    return f"`{' '.join(words)}`", summary, " ".join(flags)


def commands():
    sections = []
    for heading, listed in SECTIONS.items():
        rows = [command_row(name, summary) for name, (_, summary) in listed.items()]
        sections.append(f"## {heading}\n\n" + table(("command", "does", "options"), rows))
    return "\n".join(sections)


TABLES = {
    "definition fields": lambda: fields(Shadow(id="", name="")),
    "config keys": lambda: fields(Config()),
    "provider keys": lambda: fields(ProviderConfig()),
    "model keys": lambda: fields(ModelConfig()),
    "gallery": gallery,
    "commands": commands,
}


def filled(text):
    return BLOCK.sub(lambda block: f"{block[1]}\n{TABLES[block[2]]()}\n{block[3]}", text)


if __name__ == "__main__":
    for page in DOCS.rglob("*.md"):
        page.write_text(filled(page.read_text("utf-8")), "utf-8")
