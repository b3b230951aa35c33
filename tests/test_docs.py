import re
from pathlib import Path

import pytest

from abreast.episodes import EpisodeList

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_and_its_links_lead_somewhere(page, tmp_path):
    for code in blocks(page, "python"):
        exec(code, {})
    for text in blocks(page, "yaml"):
        (tmp_path / "episodes.yaml").write_text(text)
        assert len(EpisodeList(tmp_path / "episodes.yaml"))
    for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        assert (path := page.parent / target).exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in path.read_text("utf-8").lower()
