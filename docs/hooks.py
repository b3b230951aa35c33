"""What MkDocs adds to these pages: the README as the first, the examples, and each command's flags."""

import contextlib
import io
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

from abreast import cli

_ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: Any) -> Files:
    """Brings in what lies outside this folder."""
    readme = (_ROOT / "README.md").read_text("utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "index.md", content=readme))
    for example in (_ROOT / "examples").rglob("*.py"):
        files.append(
            File.generated(config, f"{example.relative_to(_ROOT).as_posix()}.txt", abs_src_path=str(example))
        )
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """A browser shows an example only if it is called text."""
    markdown = re.sub(r"\]\(\.\./((?:\.\./)?examples/[^)]+\.py)\)", r"](\1.txt)", markdown)
    if page.file.src_uri == "commands.md":
        markdown += "".join(f"\n## {name}\n\n```text\n{_help(name)}```\n" for name in cli.COMMANDS)
    return markdown


def _help(command: str) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        cli.main([command, "--help"])
    return re.sub(r"\x1b\[[0-9;]*m", "", text.getvalue())
