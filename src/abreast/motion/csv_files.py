"""Motion in CSV files: LAFAN1's and Unitree's, Kimodo's, and BONES-SEED's."""

import array
import csv
import re
from pathlib import Path

import numpy as np
import torch

from abreast.motion.contents import Contents
from abreast.terms.rotations import quat_from_euler

_TIME = re.compile(r"t|time.*|seconds", re.IGNORECASE)
_FRAME = re.compile(r"|frame.*|index", re.IGNORECASE)


def read_csv(path: Path) -> Contents:
    """A row is a frame: maybe its number or its time, then the base's position and rotation, then joints."""
    header, values = _table(path)
    fps, is_numbered = None, False
    while values.shape[1] > 7:
        first = values[:, 0]
        is_time = bool(header and _TIME.fullmatch(header[0]))
        may_be_number = not header or is_time
        if (may_be_number and _counts_up(first)) or (header and _FRAME.fullmatch(header[0])):
            _even_spacing(first, "number")
            is_numbered = True
        elif is_time:
            fps = 1 / _even_spacing(first, "time")
        else:
            break
        header, values = header[1:], values[:, 1:]
    if values.shape[1] < 8:
        raise ValueError(f"it has {values.shape[1]} columns, and needs a position, a rotation and the joints")

    base_pos = values[:, _by_axis(header[:3], "xyz") or slice(3)]
    if abs(np.nanmedian(np.linalg.norm(values[:, 3:7], axis=1)) - 1) < 0.02:
        order = _by_axis(header[3:7], "wxyz")
        return Contents(
            kind="a CSV file with quaternions",
            base_pos=base_pos,
            base_quat=values[:, 3:7][:, order or slice(4)],
            joint_pos=values[:, 7:],
            quaternion="wxyz" if order else None,
            fps=fps,
            joint_names=_names(header[7:]),
        )
    if not (is_numbered and np.nanmedian(base_pos[:, 2]) > 5):
        raise ValueError(
            "it has no unit quaternion after the position, and it is no BONES-SEED file either, "
            "which has frame numbers and is in centimetres"
        )
    angles = np.radians(values[:, 3:6][:, _by_axis(header[3:6], "xyz") or slice(3)])
    return Contents(
        kind="a BONES-SEED file, in centimetres and degrees",
        base_pos=base_pos / 100,
        base_quat=quat_from_euler(torch.from_numpy(angles)).numpy(),
        joint_pos=np.radians(values[:, 6:]),
        quaternion="wxyz",
        fps=fps,
        usual_fps=120,
        joint_names=_names(header[6:]),
    )


def _table(path: Path) -> tuple[list[str], np.ndarray]:
    """The header, if there is one, and the numbers. Titles, comments and empty lines are passed over."""
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise ValueError("it must be saved as UTF-8") from None
    longest = max(lines[:100], key=len)
    separator = next((mark for mark in ";\t|," if longest.count(mark) > 6), " ")
    header: list[str] = []
    numbers, width = array.array("d"), 0
    for number, line in enumerate(lines, 1):
        cells = _cells(line, separator, number)
        if not width and _is_heading(cells):
            header = cells if len(cells) > 7 else header
        elif cells and not line.startswith("#"):
            width = width or len(header) or len(cells)
            where = f"line {number} (frame {len(numbers) // width})"
            if len(cells) != width:
                raise ValueError(f"{where} has {len(cells)} values, where the first has {width}")
            try:
                numbers.extend([float(cell.replace(",", ".")) for cell in cells])
            except ValueError:
                column, cell = next((i, x) for i, x in enumerate(cells, 1) if not _is_number(x))
                found = f"{cell[:20]!r}, which is no number," if cell else "a gap"
                raise ValueError(f"{where} has {found} in column {column}") from None
    if not width:
        raise ValueError("it has no rows of numbers")
    return header, np.frombuffer(numbers).reshape(-1, width)


def _is_heading(cells: list[str]) -> bool:
    """Mostly words, or the columns' numbers, which is what Pandas writes for names."""
    filled = [cell for cell in cells if cell]
    return 2 * sum(map(_is_number, cells)) <= len(cells) or filled == list(map(str, range(len(filled))))


def _cells(line: str, separator: str, number: int) -> list[str]:
    """Without the empty ones that a spreadsheet leaves at the end."""
    try:
        row = next(csv.reader([line.strip("# ")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error as error:
        raise ValueError(f"line {number} cannot be read: {error}") from None
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _counts_up(column: np.ndarray) -> bool:
    return len(column) > 1 and np.array_equal(column, column.round()) and np.median(np.diff(column)) == 1


def _even_spacing(column: np.ndarray, what: str) -> float:
    """The step from one frame's time or number to the next."""
    if len(column) < 2:
        return 1.0
    steps = np.diff(column)
    usual = np.nanmedian(steps)
    if len(odd := np.flatnonzero(~(np.abs(steps - usual) < 0.5 * usual))):
        before, after = column[odd[0] : odd[0] + 2]
        raise ValueError(
            f"it has a gap at frame {odd[0] + 1}, where the {what} goes from {before:g} to {after:g}"
        )
    return float(steps.mean())


def _by_axis(names: list[str], axes: str) -> list[int]:
    """Which of some columns is for each axis, if their names tell, as qw or root_translateX do."""
    endings = [name[-1:].lower() for name in names]
    return [endings.index(axis) for axis in axes] if sorted(endings) == sorted(axes) else []


def _names(header: list[str]) -> list[str] | None:
    """Such names as q0, q1 and so on only number the joints."""
    return header if len({re.sub(r"\d", "", name) for name in header}) > 1 else None
