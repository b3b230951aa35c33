"""Which vertices of a hull can be the furthest, for each small patch of directions.

A direction points at one cell on the faces of a cube. Few vertices are the furthest along any direction of
a cell, so a search reads those and not the whole hull.
"""

from typing import NamedTuple

import numpy as np

from abreast.jit.values import Array, Scalar, clip, floor, maximum, where

_MOST_SPLITS = 5
_CELLS_A_VERTEX = 0.2
"""Finer cells have fewer candidates, but then the table outgrows the cache."""
_CORNERS = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])


class CubeMap(NamedTuple):
    """The candidates of all cells, in the order of `cell_of`."""

    resolution: int
    """How many cells lie along an edge of the cube."""
    counts: np.ndarray
    """How many candidates each cell has."""
    candidates: np.ndarray


def cell_of(direction: Array, resolution: Scalar) -> Scalar:
    """The number of the cell that a direction points at."""
    x, y, z = abs(direction)
    by_x, by_y = (x >= y) & (x >= z), y >= z
    out, *across = where(by_x, direction, where(by_y, np.roll(direction, -1), np.roll(direction, -2)))
    face = where(by_x, 0.0, where(by_y, 2.0, 4.0)) + where(out < 0, 1.0, 0.0)
    scale = resolution / 2 / maximum(abs(out), 1e-30)
    row, column = (floor(clip(own * scale + resolution / 2, 0.0, resolution - 1)) for own in across)
    return (face * resolution + row) * resolution + column


def cube_map(points: np.ndarray) -> CubeMap:
    """Splits the cube's faces again and again. A cell's candidates are among its parent's."""
    cells = np.column_stack([np.arange(6), np.zeros((6, 2), int)])  # A face, a row and a column.
    owners, candidates = np.divmod(np.arange(6 * len(points)), len(points))
    for splits in range(_MOST_SPLITS + 1):
        may_win = _may_win(_corner_directions(cells, 2**splits), owners, points[candidates])
        owners, candidates = owners[may_win], candidates[may_win]
        if splits == _MOST_SPLITS or len(cells) >= _CELLS_A_VERTEX * len(points):
            break
        owners = np.concatenate([owners + quarter * len(cells) for quarter in range(4)])
        candidates = np.tile(candidates, 4)
        cells = np.concatenate([cells * [1, 2, 2] + [0, *corner] for corner in _CORNERS])
    resolution = 2**splits
    numbers = (cells @ [resolution**2, resolution, 1])[owners]
    return CubeMap(resolution, np.bincount(numbers), candidates[numbers.argsort(kind="stable")])


def _corner_directions(cells: np.ndarray, resolution: int) -> np.ndarray:
    """The directions to each cell's corners, of shape (cells, 4, 3)."""
    axis, is_behind = np.divmod(cells[:, 0], 2)
    across = (cells[:, None, 1:] + _CORNERS) * 2 / resolution - 1
    rolled = np.dstack([np.repeat(1.0 - 2 * is_behind[:, None], 4, 1), across])
    return np.take_along_axis(rolled, (np.arange(3) - axis[:, None, None]) % 3, 2)


def _may_win(directions: np.ndarray, owners: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A point never wins in a cell if one rival beats it at all four corners. `owners` ascends.

    The rivals that are tried are the winners at the corners.
    """
    reaches = np.einsum("pcx,px->pc", directions[owners], points)
    starts = np.searchsorted(owners, np.arange(len(directions)))
    wins = reaches == np.maximum.reduceat(reaches, starts)[owners]
    winners = np.maximum.reduceat(wins * np.arange(len(points))[:, None], starts)
    rivals = reaches[winners][owners]
    return ~(rivals > reaches[:, None]).all(2).any(1)
