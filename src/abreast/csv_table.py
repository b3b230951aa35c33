"""A table of numbers from a CSV file, as scripts and spreadsheets write them."""

import array
import csv
import math
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

_NO_VALUE = {"", "na", "n/a", "#n/a", "null", "none"}
"""What R, spreadsheets, databases and Python write for a gap."""


class NumberTable(NamedTuple):
    """With a row for each frame."""

    header: list[str]
    """Empty if the file has none."""
    values: np.ndarray
    ignored: tuple[str, ...]
    """The names of the columns that hold no number at all."""


def read_table(path: Path, least_columns: int, allows_gaps: bool = False) -> NumberTable:
    """Titles, comments and empty lines are passed over. Any other cell must be a number.

    A line above the numbers with fewer than `least_columns` is a title. With `allows_gaps`, an empty cell
    or an NA is NaN, and a last line that is cut short is left out.
    """
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise ValueError("it must be saved as UTF-8") from None
    if allows_gaps and lines[-1] and len(lines) > 1 and _marks(lines[-1]) < _marks(lines[-2]):
        lines.pop()
    longest = max(lines[:100], key=len)
    separator = next((mark for mark in ";\t|," if longest.count(mark) >= least_columns - 1), " ")
    header: list[str] = []
    width = 0
    numbers = array.array("d")
    bad_cells = Counter[int]()
    first_complaints: dict[int, str] = {}
    for number, line in enumerate(lines, 1):
        cells = _cells(line, separator, number)
        if not width and _is_heading(cells):
            # A row of units repeats itself, where the names do not.
            if len(cells) >= least_columns and len(set(cells)) >= len(set(header)):
                header = cells
        elif cells and not line.startswith("# "):
            width = width or len(header) or len(cells)
            where = f"line {number} (frame {len(numbers) // width})"
            if allows_gaps and width - 1 <= line.count(separator):
                cells += [""] * (width - len(cells))
            if not width - bool(header) <= len(cells) <= width:
                raise ValueError(f"{where} has {len(cells)} values, and not {width}")
            for column, cell in enumerate([*cells, ""][:width]):
                if (value := _number(cell)) is None and not (allows_gaps and cell.casefold() in _NO_VALUE):
                    found = f"{cell[:20]!r}, which is no number," if cell else "a gap"
                    first_complaints.setdefault(column, f"{where} has {found} in column {column + 1}")
                    bad_cells[column] += 1
                numbers.append(math.nan if value is None else value)
    if not width:
        raise ValueError("it has no rows of numbers")

    values = np.frombuffer(numbers).reshape(-1, width)
    for column, complaint in first_complaints.items():
        if not (header and bad_cells[column] == len(values)):
            raise ValueError(complaint)
    names = [name for column, name in enumerate(header) if column not in bad_cells]
    return NumberTable(names, np.delete(values, list(bad_cells), 1), tuple(header[x] for x in bad_cells))


def _marks(line: str) -> int:
    return sum(map(line.count, ";\t|, "))


def _is_heading(cells: list[str]) -> bool:
    """Mostly words, or the columns' numbers, which is what Pandas writes for names."""
    filled = [cell for cell in cells if cell]
    words = sum(_number(cell) is None for cell in cells)
    return 2 * words >= len(cells) or filled == list(map(str, range(len(filled))))


def _cells(line: str, separator: str, number: int) -> list[str]:
    """Without the empty ones that a spreadsheet leaves at the end."""
    try:
        row = next(csv.reader([line.removeprefix("# ")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error as error:
        raise ValueError(f"line {number} cannot be read: {error}") from None
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
