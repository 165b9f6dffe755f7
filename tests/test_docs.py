"""The parts of the docs that must agree with the code."""

import re
from pathlib import Path

import pytest

from antiphon.dialog.machines import FLOOR, REPLY
from antiphon.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "traces/README.md", *ROOT.glob("docs/*.md")]


@pytest.mark.parametrize("table", [FLOOR, REPLY])
def test_the_state_diagrams_are_drawn_from_the_tables(table):
    arrows = [f"    {start} --> {end}: {cue.replace('_', ' ')}" for (start, cue), end in table.items()]
    diagram = "\n".join(["stateDiagram-v2", "    direction LR", *arrows, "```"])
    assert diagram in (ROOT / "docs/turn-taking.md").read_text("utf-8"), f"the page should hold:\n{diagram}"


def test_every_setting_is_documented():
    page = (ROOT / "docs/settings.md").read_text("utf-8")
    assert "`language`" in page
    for section, values in Settings().model_dump(exclude={"language"}).items():
        for key in values:
            assert f"`{section}.{key}" in page or f"`STAGE.{key}`" in page, f"{section}.{key}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
