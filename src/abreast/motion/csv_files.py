"""Motion in CSV files: LAFAN1's and Unitree's, Kimodo's, and BONES-SEED's."""

import re
from pathlib import Path

import numpy as np
import torch

from abreast.csv_table import read_table
from abreast.motion.contents import Contents
from abreast.terms.rotations import quat_from_euler

LEAST_COLUMNS = 8
"""A position, a rotation and a joint."""
_TIME = re.compile(r"t|time.*|seconds", re.IGNORECASE)
_FRAME = re.compile(r"|frame.*|index", re.IGNORECASE)
_POSITION = re.compile(r"((root|base)_)?(translate|pos(ition)?)?_?[xyz]", re.IGNORECASE)
_ROTATION = re.compile(r"((root|base)_)?(rotate|rot|quat|q)_?[wxyz]", re.IGNORECASE)


def read_csv(path: Path) -> Contents:
    """A row is a frame: maybe its number or its time, then the base's position and rotation, then joints."""
    table = read_table(path, LEAST_COLUMNS)
    header, values = _in_usual_order(table.header, table.values)
    fps, is_numbered = None, False
    while values.shape[1] >= LEAST_COLUMNS:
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
    if values.shape[1] < LEAST_COLUMNS:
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
            ignored=table.ignored,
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
        ignored=table.ignored,
    )


def _in_usual_order(header: list[str], values: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Columns whose names show what they are go to the front, wherever the file has them."""
    kinds = [_FRAME, _TIME, _POSITION, _ROTATION]

    def rank(column: int) -> int:
        return next((i for i, kind in enumerate(kinds) if kind.fullmatch(header[column])), len(kinds))

    if not (any(map(_POSITION.fullmatch, header)) and any(map(_ROTATION.fullmatch, header))):
        return header, values
    order = sorted(range(len(header)), key=rank)
    return [header[column] for column in order], values[:, order]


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
