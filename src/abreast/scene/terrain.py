"""Rough ground, as square tiles: a column for each kind, and rows that get harder along x."""

from __future__ import annotations

import itertools
import logging
import numbers
from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np
from mujoco import mjtGeom

from abreast.scene.editing.defaults import plain
from abreast.scene.editing.floor import add_light, warn_of_what_falls_through
from abreast.scene.tiles import (
    PITCH,
    PLATFORM,
    TILE,
    Blocky,
    Gaps,
    Noise,
    Range,
    Slopes,
    Smooth,
    Stairs,
    SteppingStones,
    Steps,
    Waves,
    ring,
)

__all__ = [
    "PLATFORM", "TILE", "Blocky", "Gaps", "Noise", "Range", "Slopes", "Smooth", "Stairs",
    "SteppingStones", "Steps", "Terrain", "Waves",
]  # fmt: skip

log = logging.getLogger(__name__)

_ROUNDING = 1e-9
_APRON, _THICKNESS = 4.0, 0.5
_FOOTING = 0.2
"""How far a box that stands on the ground reaches into it."""
_GROUND, _RAISED = (0.42, 0.48, 0.55, 1), (0.62, 0.58, 0.52, 1)


@dataclass(frozen=True)
class Terrain:
    """A field of 8 m tiles: a column for each of `kinds`, and `levels` rows from the easiest to the hardest.

        Terrain([Waves(), Stairs(rise=(0.05, 0.1))], levels=4).add_to(spec)

    The same `seed` gives the same ground.
    """

    kinds: Sequence[Smooth | Blocky] = (Slopes(), Noise(), Waves(), Steps(), Stairs())
    levels: int = 8
    seed: int = 0

    def __post_init__(self) -> None:
        if not (self.kinds and isinstance(self.levels, numbers.Integral) and 1 <= self.levels <= 100):
            raise ValueError("a terrain needs at least one kind of tile, and from 1 to 100 levels")
        for kind in self.kinds:
            if isinstance(kind, type) or not isinstance(kind, Smooth | Blocky):
                raise TypeError(f"a kind of tile is an object with `heights` or `boxes`, and {kind!r} is not")

    @property
    def middles(self) -> np.ndarray:
        """The x and y of each tile's middle, shaped (levels, kinds, 2)."""
        # The smooth kinds share a height field, so their columns come first.
        columns = np.argsort([not isinstance(kind, Smooth) for kind in self.kinds], kind="stable").argsort()
        return TILE * np.stack(np.meshgrid(np.arange(self.levels), columns, indexing="ij"), 2)

    def add_to(self, spec: mujoco.MjSpec) -> None:
        """Adds the ground to a scene. It collides with all that MuJoCo's default floor does."""
        rng, difficulties = np.random.default_rng(self.seed), np.linspace(0, 1, self.levels)
        smooth = [kind for kind in self.kinds if isinstance(kind, Smooth)]
        low = np.full(2, -TILE / 2)
        high = TILE * np.array([self.levels, len(self.kinds)]) - TILE / 2
        slabs = ring(low.tolist(), high.tolist(), _APRON, -_THICKNESS, 0)
        if smooth:
            _add_field(spec, smooth, difficulties, rng)
        south = low[1] + TILE * len(smooth)
        depths = [getattr(kind, "depth", 0) for kind in self.kinds if not isinstance(kind, Smooth)]
        for depth, columns in itertools.groupby(depths):
            north = south + TILE * len(list(columns))
            slabs.append((low[0], south, -depth - _THICKNESS, high[0], north, -depth))
            south = north
        if any(depths) and any(map(_is_solid_plane, spec.geoms)):
            log.warning("The terrain has pits, which the scene's own plane may cover.")
        _add_boxes(spec, np.array(slabs), _GROUND)
        for difficulty, middles in zip(difficulties, self.middles, strict=True):
            for kind, middle in zip(self.kinds, middles, strict=True):
                if isinstance(kind, Blocky):
                    _add_boxes(spec, self._boxes(kind, middle, difficulty, rng), _RAISED)
        add_light(spec)
        warn_of_what_falls_through(spec)

    def _boxes(
        self, kind: Blocky, middle: np.ndarray, difficulty: float, rng: np.random.Generator
    ) -> np.ndarray:
        """A tile's boxes in the world, less those with no volume."""
        boxes = np.array(kind.boxes(difficulty, rng), float)
        if boxes.size % 6 or not np.isfinite(boxes).all():
            raise ValueError(f"the boxes of {kind!r} must be rows of six finite numbers")
        boxes = boxes.reshape(-1, 2, 3) + np.array([*middle, 0])
        if (boxes[:, 1] < boxes[:, 0]).any():
            raise ValueError(f"each box of {kind!r} must give its lowest corner, and then its highest")
        boxes = boxes[(boxes[:, 1] - boxes[:, 0] > _ROUNDING).all(1)]
        if (boxes[:, 1, 2] < -getattr(kind, "depth", 0)).any() and not isinstance(kind, Smooth):
            raise ValueError(
                f"a box of {kind!r} is buried in the ground: to dig, give it `heights` or a `depth`"
            )
        others = self.middles[(self.middles != middle).any(2), None]
        shared = np.minimum(boxes[:, 1, :2], others + TILE / 2) - np.maximum(
            boxes[:, 0, :2], others - TILE / 2
        )
        if (shared > _ROUNDING).all(2).any():
            raise ValueError(
                f"{kind!r} does not fit its tile of {TILE:g} m, and would cover part of the next"
            )
        # A hard step can take a foot's middle into a thin box, which would then push it down and trap it.
        boxes[boxes[:, 0, 2] == 0, 0, 2] -= _FOOTING
        return boxes


def _add_field(
    spec: mujoco.MjSpec, kinds: list[Smooth], difficulties: np.ndarray, rng: np.random.Generator
) -> None:
    cells = round(TILE / PITCH)
    x, y = np.meshgrid(*[(np.arange(cells) - cells / 2) * PITCH] * 2)
    inside = (x > -TILE / 2 + PITCH / 2) & (y > -TILE / 2 + PITCH / 2)
    heights = np.pad(
        np.block([[inside * _heights(kind, x, y, own, rng) for own in difficulties] for kind in kinds]),
        (0, 1),
    )
    if heights.min() < -_ROUNDING and any(map(_is_solid_plane, spec.geoms)):
        log.warning("The terrain dips below height zero, where the scene's own plane may cover it.")
    add_height_field(spec, heights, PITCH, corner=np.full(2, -TILE / 2))


def add_height_field(spec: mujoco.MjSpec, heights: np.ndarray, pitch: float, corner: np.ndarray) -> None:
    """Adds a geom named "terrain", with a row of `heights` for each y. `corner` is where the first lies."""
    half = (np.array(heights.shape[::-1]) - 1) * pitch / 2
    field = spec.add_hfield(name="terrain", size=(*half, max(np.ptp(heights), 1e-6), _THICKNESS))
    (field.nrow, field.ncol), field.userdata = heights.shape, heights.ravel()
    # MuJoCo scales a field's heights to run from zero up, so its geom lies at the lowest.
    place = {"pos": (*(corner + half), heights.min()), "rgba": _GROUND}
    spec.worldbody.add_geom(
        plain(spec), name="terrain", type=mjtGeom.mjGEOM_HFIELD, hfieldname="terrain", **place
    )


def _heights(
    kind: Smooth, x: np.ndarray, y: np.ndarray, difficulty: float, rng: np.random.Generator
) -> np.ndarray:
    heights = np.asarray(kind.heights(x, y, difficulty, rng), float)
    if not np.isfinite(heights).all():
        raise ValueError(f"the heights of {kind!r} are not all finite at difficulty {difficulty:g}")
    return heights


def _is_solid_plane(geom: mujoco.MjsGeom) -> bool:
    return geom.type == mjtGeom.mjGEOM_PLANE and bool(geom.contype or geom.conaffinity)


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
        )
