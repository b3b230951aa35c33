"""What the commands print. Names and paths come from users, so nothing is read as markup."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from abreast import storage

log = logging.getLogger(__name__)

console = Console(markup=False, highlight=False, emoji=False)


def say(text: str = "") -> None:
    """Never folded, so that a command in it can be copied."""
    console.print(text, soft_wrap=True)


def say_json(kind: str, version: int, facts: Mapping[str, Any]) -> None:
    """Prints what --json asks for. Named tuples become objects."""
    say(json.dumps({"format": f"abreast-{kind}", "version": version, **_with_field_names(facts)}, indent=2))


def _with_field_names(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {name: _with_field_names(item) for name, item in value.items()}
    return list(map(_with_field_names, value)) if isinstance(value, list) else value


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str]], fits_terminal: bool = True) -> None:
    """Prints rows of text under their headings. Unless it `fits_terminal`, no cell is folded."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(heading if fits_terminal else "\n".join(heading.rsplit(" ", 1)), overflow="fold")
    for row in rows:
        table.add_row(*row)
    if not fits_terminal:
        table.width = console.measure(table, options=console.options.update_width(1000)).maximum
    console.print(table, crop=fits_terminal)


def setting_text(value: Any) -> str:
    """A setting's or an option's value, as --set takes it."""
    if isinstance(value, list | tuple):
        return ",".join(map(setting_text, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def counted(count: int, noun: str) -> str:
    """Such as "1 robot" or "9 robots"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def plot_path(asked: Path | None, default: Path) -> Path | None:
    """Where a command's plot goes. Without Matplotlib there is none, unless one was asked for."""
    if asked is None and not find_spec("matplotlib"):
        log.warning('For a plot as well: pip install "abreast[bench]"')
        return None
    path = (asked or default).expanduser()
    check_can_plot(path)
    return path


def check_can_plot(path: Path) -> None:
    """So that a missing Matplotlib or a wrong suffix shows before the measuring, and not after it."""
    import_module("matplotlib")
    storage.check_suffix(path, ".png", ".svg", ".pdf")
