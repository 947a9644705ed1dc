import re
from pathlib import Path

import pytest

from scripts.doc_tables import BLOCK, TABLES, filled
from shadowd.definitions import dialects
from shadowd.definitions.settings import read_settings
from shadowd.definitions.source import Source

DOCS = Path(__file__).parents[2] / "docs"
PAGES = {path.name: path.read_text(encoding="utf-8") for path in DOCS.glob("*.md")}


def test_the_generated_tables_are_current():
    assert {block[2] for text in PAGES.values() for block in BLOCK.finditer(text)} == set(TABLES)
    stale = [name for name, text in PAGES.items() if filled(text) != text]
    assert stale == [], "run scripts/generate-docs"


def test_every_foreign_name_is_on_a_migration_page():
    pages = "".join(path.read_text(encoding="utf-8") for path in (DOCS / "coming-from").iterdir())
    names = [
        *dialects.FIELD_NAMES,
        *dialects.TOOL_NAMES,
        *(key[-1] for key in dialects.CONFIG_NAMES),
    ]
    assert [name for name in names if f"`{name}`" not in pages] == []


@pytest.mark.parametrize("page", ["models.md", "discovery.md"])
def test_the_example_config_loads(page):
    config = re.findall(r"```json\n(.*?)```", PAGES[page], re.DOTALL)[0]
    assert read_settings(Source("config.json", config.encode())).problems == ()
