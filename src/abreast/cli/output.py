"""What the commands print. Names and paths come from users, so nothing is read as markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

console = Console(markup=False, highlight=False, emoji=False)


def say(text: str = "") -> None:
    """Never folded, so that a command in it can be copied."""
    console.print(text, soft_wrap=True)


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
