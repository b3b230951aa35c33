"""Rough ground, as square tiles: a column for each kind, and rows that get harder along x.

Each tile is level and at height zero along its edges, so any two fit together.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import mujoco
import numpy as np
from mujoco import mjtGeom

from abreast.scene.defaults import plain
from abreast.scene.floor import add_light

TILE = 8.0
PLATFORM = 0.9
"""Half the side of the level square in the middle of stairs and slopes."""
_PITCH = 0.1
_APRON, _THICKNESS = 4.0, 0.5
_GROUND, _RAISED = (0.42, 0.48, 0.55, 1), (0.62, 0.58, 0.52, 1)
Range = tuple[float, float]
"""At the easiest level, and at the hardest."""


@runtime_checkable
class Smooth(Protocol):
    def heights(
        self, x: np.ndarray, y: np.ndarray, difficulty: float, rng: np.random.Generator
    ) -> np.ndarray:
        """None below zero, about the tile's middle, at a difficulty from 0 to 1."""


class Blocky(Protocol):
    def boxes(self, difficulty: float, rng: np.random.Generator) -> np.ndarray:
        """A row for each: its lowest corner and its highest, about the tile's middle."""


def _at(span: Range, difficulty: float) -> float:
    return span[0] + difficulty * (span[1] - span[0])


@dataclass(frozen=True)
class Slopes:
    """A square rampart around the middle."""

    grade: Range = (0.05, 0.4)

    def heights(
        self, x: np.ndarray, y: np.ndarray, difficulty: float, rng: np.random.Generator
    ) -> np.ndarray:
        out = np.maximum(abs(x), abs(y))
        return _at(self.grade, difficulty) * np.minimum(out - PLATFORM, TILE / 2 - out).clip(0, 1.3)


@dataclass(frozen=True)
class Noise:
    height: Range = (0.01, 0.07)

    def heights(
        self, x: np.ndarray, y: np.ndarray, difficulty: float, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.uniform(0, _at(self.height, difficulty), x.shape)


@dataclass(frozen=True)
class Waves:
    height: Range = (0.03, 0.25)
    length: float = 2.0

    def heights(
        self, x: np.ndarray, y: np.ndarray, difficulty: float, rng: np.random.Generator
    ) -> np.ndarray:
        along_x, along_y = (np.sin(np.pi * (own + TILE / 2) / self.length) ** 2 for own in (x, y))
        return _at(self.height, difficulty) * along_x * along_y


@dataclass(frozen=True)
class Stairs:
    """Four steps up from the middle in every direction, a landing, and four down."""

    rise: Range = (0.02, 0.125)
    tread: float = 0.3

    def boxes(self, difficulty: float, rng: np.random.Generator) -> np.ndarray:
        rise, boxes = _at(self.rise, difficulty), []
        for step in range(4):
            inner, outer = PLATFORM + step * self.tread, PLATFORM + (8 - step) * self.tread
            boxes += _ring((-inner, -inner), (inner, inner), outer - inner, step * rise, (step + 1) * rise)
        return np.array(boxes)


@dataclass(frozen=True)
class Steps:
    """Square blocks of random heights."""

    height: Range = (0.02, 0.12)
    width: float = 0.7

    def boxes(self, difficulty: float, rng: np.random.Generator) -> np.ndarray:
        count = int(TILE / self.width) - 1
        lows = (np.stack(np.divmod(np.arange(count**2), count), 1) - count / 2) * self.width
        tops = rng.uniform(0.005, _at(self.height, difficulty), len(lows))
        return np.column_stack([lows, 0 * tops, lows + self.width, tops])


def _ring(
    low: Sequence[float], high: Sequence[float], width: float, bottom: float, top: float
) -> list[tuple]:
    """Four boxes around a rectangle, none overlapping another."""
    (x0, y0), (x1, y1) = low, high
    sides = [(x0 - width, y0 - width, x0, y1 + width), (x1, y0 - width, x1 + width, y1 + width)]
    sides += [(x0, y0 - width, x1, y0), (x0, y1, x1, y1 + width)]
    return [(*side[:2], bottom, *side[2:], top) for side in sides]


@dataclass(frozen=True)
class Terrain:
    kinds: Sequence[Smooth | Blocky] = (Slopes(), Noise(), Waves(), Steps(), Stairs())
    levels: int = 8
    seed: int = 0

    def __post_init__(self) -> None:
        if not (self.kinds and 1 <= self.levels <= 100):
            raise ValueError("a terrain needs at least one kind of tile, and from 1 to 100 levels")

    @property
    def middles(self) -> np.ndarray:
        """Of each tile, by level and by kind. The smooth kinds share a height field, so they come first."""
        columns = np.argsort([not isinstance(kind, Smooth) for kind in self.kinds], kind="stable").argsort()
        return TILE * np.stack(np.meshgrid(np.arange(self.levels), columns, indexing="ij"), 2)

    def add_to(self, spec: mujoco.MjSpec) -> None:
        rng, difficulties = np.random.default_rng(self.seed), np.linspace(0, 1, self.levels)
        smooth = [kind for kind in self.kinds if isinstance(kind, Smooth)]
        low, high = np.full(2, -TILE / 2), TILE * np.array([self.levels, len(self.kinds)]) - TILE / 2
        slabs = _ring(low.tolist(), high.tolist(), _APRON, -_THICKNESS, 0)
        if smooth:
            _add_field(spec, smooth, difficulties, rng)
        if len(smooth) < len(self.kinds):
            slabs.append((low[0], low[1] + TILE * len(smooth), -_THICKNESS, *high, 0))
        _add_boxes(spec, np.array(slabs), _GROUND)
        for difficulty, middles in zip(difficulties, self.middles, strict=True):
            for kind, middle in zip(self.kinds, middles, strict=True):
                if not isinstance(kind, Smooth):
                    _add_boxes(spec, kind.boxes(difficulty, rng) + np.tile([*middle, 0], 2), _RAISED)
        add_light(spec)


def _add_field(
    spec: mujoco.MjSpec, kinds: list[Smooth], difficulties: np.ndarray, rng: np.random.Generator
) -> None:
    cells = round(TILE / _PITCH)
    x, y = np.meshgrid(*[(np.arange(cells) - cells / 2) * _PITCH] * 2)
    inside = (x > -TILE / 2 + _PITCH / 2) & (y > -TILE / 2 + _PITCH / 2)
    heights = np.pad(
        np.block([[inside * kind.heights(x, y, own, rng) for own in difficulties] for kind in kinds]), (0, 1)
    )
    half = (np.array(heights.shape[::-1]) - 1) * _PITCH / 2
    field = spec.add_hfield(name="terrain", size=(*half, max(heights.max(), 1e-6), _THICKNESS))
    (field.nrow, field.ncol), field.userdata = heights.shape, heights.ravel()
    place = {"pos": (*(half - TILE / 2), 0), "rgba": _GROUND, "contype": 0}
    spec.worldbody.add_geom(
        plain(spec), name="terrain", type=mjtGeom.mjGEOM_HFIELD, hfieldname="terrain", **place
    )


def _add_boxes(spec: mujoco.MjSpec, corners: np.ndarray, rgba: Sequence[float]) -> None:
    default = plain(spec)
    for low, high in corners.reshape(-1, 2, 3):
        shade = np.array(rgba) * [*[1 + min(high[2], 0.5)] * 3, 1]
        spec.worldbody.add_geom(
            default,
            type=mjtGeom.mjGEOM_BOX,
            pos=(low + high) / 2,
            size=(high - low) / 2,
            rgba=shade,
            contype=0,
        )
