import re
from pathlib import Path

import pytest

from abreast.cli import main
from abreast.episodes import EpisodeList
from abreast.tasks.registry import task_entries

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def anchors(page):
    headings = re.findall("^#+ (.*)", page.read_text("utf-8").lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_a_pages_code_runs_and_its_links_lead_somewhere(page, tmp_path):
    """A page's blocks of Python follow on from each other."""
    names = {}
    for code in blocks(page, "python"):
        exec(code, names)
    for text in blocks(page, "yaml"):
        (tmp_path / "episodes.yaml").write_text(text)
        assert len(EpisodeList(tmp_path / "episodes.yaml"))
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        assert (path := page.parent / target).exists()
        assert not anchor or anchor in anchors(path), f"{target} has no {anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_a_pages_commands_and_their_flags_exist(page, capsys):
    for line in "".join(blocks(page, "sh") + blocks(page, "console")).splitlines():
        if found := re.match(r"(?:\$ )?abreast (\w+) ?([\w-]*)([^#]*)", line):
            command, subject, rest = found.groups()
            has_own_flags = command == "bench" or (command == "train" and subject in task_entries())
            with pytest.raises(SystemExit, match="0"):
                main([command, *[subject] * has_own_flags, "--help"])
            known = re.findall(r"--[\w-]+", capsys.readouterr().out)
            # A task in a file has options of its own.
            if ".py" not in rest or command != "train":
                assert set(re.findall(r"--[\w-]+", f"{subject} {rest}")) <= set(known), line
