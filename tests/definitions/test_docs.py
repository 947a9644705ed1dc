import json
import re
from enum import StrEnum
from pathlib import Path
from typing import get_args

import pytest

from shadowd.definitions import dialects
from shadowd.definitions.gallery import gallery_shadows, load_shadow
from shadowd.definitions.schema import field_types, to_json
from shadowd.definitions.settings import read_settings
from shadowd.definitions.source import Source
from shadowd.domain.config import Config, ModelConfig, Price, ProviderConfig
from shadowd.domain.shadow import Shadow

DOCS = Path(__file__).parents[2] / "docs"
IN_WORDS = {"the file's stem": "stem", "the id": "stem", "1/3": 1 / 3}


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


def flat(record):
    for name, value in to_json(record).items():
        if isinstance(value, dict) and value:
            yield from ((f"{name}.{inner}", default) for inner, default in value.items())
        elif name != "body":
            yield name, value


@pytest.mark.parametrize(
    ("heading", "defaults"),
    [
        ("Definition fields", Shadow(id="stem", name="stem")),
        ("Config keys", Config()),
        ("Provider keys", ProviderConfig()),
        ("Model keys", ModelConfig()),
    ],
)
def test_the_reference_gives_every_field_default_and_choice(heading, defaults):
    reference = page("reference.md")
    section = reference.split(f"## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `([\w.]+)` \| ([^|]+) \|[^|]*\|$", section, re.MULTILINE)
    documented = {name: IN_WORDS.get(cell) or json.loads(cell.strip("`")) for name, cell in rows}
    assert documented == dict(flat(defaults))
    kinds = [
        kind for hint in field_types(type(defaults)).values() for kind in (hint, *get_args(hint))
    ]
    choices = [word for kind in kinds if isinstance(kind, type(StrEnum)) for word in kind]
    assert [word for word in (*choices, *field_types(Price)) if f"`{word}`" not in reference] == []


def test_every_foreign_name_is_on_a_migration_page():
    pages = "".join(path.read_text(encoding="utf-8") for path in (DOCS / "coming-from").iterdir())
    names = [
        *dialects.FIELD_NAMES,
        *dialects.TOOL_NAMES,
        *(key[-1] for key in dialects.CONFIG_NAMES),
    ]
    assert [name for name in names if f"`{name}`" not in pages] == []


def test_the_examples_load_and_the_guide_lists_the_gallery(tmp_path):
    guide = page("writing-shadows.md")
    for example in re.findall(r"```markdown\n(.*?)```", guide, re.DOTALL):
        (tmp_path / "example.md").write_text(example)
        assert load_shadow(tmp_path / "example.md").body
    listed = re.findall(r"^\| `([\w-]+)` \| (yes|no) \|", guide, re.MULTILINE)
    assert dict(listed) == {s.id: "yes" if s.needs_model else "no" for s in gallery_shadows()}
    (config,) = re.findall(r"```json\n(.*?)```", page("models.md"), re.DOTALL)
    assert read_settings(Source("config.json", config.encode())).problems == ()
