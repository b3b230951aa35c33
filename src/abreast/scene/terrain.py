"""Rough ground, as square tiles: a column for each kind, and rows that get harder along x.

Each tile is level and at height zero along its edges, so any two fit together.
"""

import itertools
import logging
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import mujoco
import numpy as np
from mujoco import mjtGeom

from abreast.scene.editing.defaults import plain
from abreast.scene.editing.floor import add_light, warn_of_what_falls_through

log = logging.getLogger(__name__)

TILE = 8.0
PLATFORM = 0.9
"""Half the side of the level square in the middle of stairs and slopes."""
PITCH = 0.1
"""Between the points of the height field."""
Range = tuple[float, float]
"""A value at the easiest level, and one at the hardest."""

_ROUNDING = 1e-9
_APRON = 4.0
"""The width of the level ground around all the tiles."""
_THICKNESS = 0.5
_FOOTING = 0.2
"""How far a box that stands on the ground reaches into it."""
_GROUND, _RAISED = (0.42, 0.48, 0.55, 1), (0.62, 0.58, 0.52, 1)


@runtime_checkable
class Smooth(Protocol):
    """A kind of tile that is part of the height field."""

    def heights(
        self, x: np.ndarray, y: np.ndarray, difficulty: float, rng: np.random.Generator
    ) -> np.ndarray:
        """The ground's height at each `x` and `y` from the tile's middle, at a difficulty from 0 to 1."""


@runtime_checkable
class Blocky(Protocol):
    """A kind of tile that has boxes on it. If it has a `depth`, they stand in a pit so many metres deep."""

    def boxes(self, difficulty: float, rng: np.random.Generator) -> np.ndarray:
        """A row for each box: its lowest corner and its highest, about the tile's middle."""


def _at(span: Range, difficulty: float) -> float:
    return span[0] + difficulty * (span[1] - span[0])


def _check_range(name: str, span: Range, may_dig: bool) -> None:
    if np.shape(span) != (2,) or not np.isfinite(span).all():
        raise ValueError(f"{name} is two numbers, for the easiest level and the hardest, not {span!r}")
    if min(span) < 0 and not may_dig:
        raise ValueError(f"{name} cannot be negative, since boxes stand on the ground: it is {span!r}")


@dataclass(frozen=True)
class Slopes:
    """A square rampart around the middle, whose sides rise by `grade` a metre. A negative one digs a moat."""

    grade: Range = (0.05, 0.4)

    def __post_init__(self) -> None:
        _check_range("the slopes' grade", self.grade, may_dig=True)

    def heights(
        self, x: np.ndarray, y: np.ndarray, difficulty: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Heights in metres at each `x` and `y`, with the grade of this difficulty."""
        out = np.maximum(abs(x), abs(y))
        return _at(self.grade, difficulty) * np.minimum(out - PLATFORM, TILE / 2 - out).clip(0, 1.3)


@dataclass(frozen=True)
class Noise:
    """Ground whose height is drawn anew every 10 cm, between zero and `height` metres."""

    height: Range = (0.01, 0.07)

    def __post_init__(self) -> None:
        _check_range("the noise's height", self.height, may_dig=True)

    def heights(
        self, x: np.ndarray, y: np.ndarray, difficulty: float, rng: np.random.Generator
    ) -> np.ndarray:
        """A random height in metres for each point, up to the height of this difficulty."""
        return _at(self.height, difficulty) * rng.random(x.shape)


@dataclass(frozen=True)
class Waves:
    """Round hills of `height` metres, `length` metres apart along both x and y."""

    height: Range = (0.03, 0.25)
    length: float = 2.0

    def __post_init__(self) -> None:
        _check_range("the waves' height", self.height, may_dig=True)
        if not 2 * PITCH <= abs(self.length) < np.inf:
            raise ValueError(
                f"the waves' length must be {2 * PITCH} m or more, since the ground has a point every "
                f"{PITCH} m: it is {self.length}"
            )
        reached = self._profile(np.arange(-TILE / 2, TILE / 2, PITCH)).max() ** 2
        if reached < 0.95:
            log.warning(
                f"Waves of length {self.length:g} m reach only {reached:.0%} of their height: "
                f"their crests miss the ground's points, which are {PITCH} m apart on a tile of {TILE:g} m."
            )

    def heights(
        self, x: np.ndarray, y: np.ndarray, difficulty: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Heights in metres at each `x` and `y`, with the hills of this difficulty."""
        return _at(self.height, difficulty) * self._profile(x) * self._profile(y)

    def _profile(self, along: np.ndarray) -> np.ndarray:
        return np.sin(np.pi * (along + TILE / 2) / self.length) ** 2


@dataclass(frozen=True)
class Stairs:
    """Four steps up from the middle in every direction, a landing, and four down. Sizes are in metres."""

    rise: Range = (0.02, 0.125)
    tread: float = 0.3

    def __post_init__(self) -> None:
        _check_range("the stairs' rise", self.rise, may_dig=False)
        if not 0 < self.tread < np.inf:
            raise ValueError(f"the stairs' tread must be above zero, not {self.tread}")

    def boxes(self, difficulty: float, rng: np.random.Generator) -> np.ndarray:
        """The lowest and highest corner of each box, with the rise of this difficulty."""
        rise, boxes = _at(self.rise, difficulty), []
        for step in range(4):
            inner, outer = PLATFORM + step * self.tread, PLATFORM + (8 - step) * self.tread
            boxes += _ring((-inner, -inner), (inner, inner), outer - inner, 0, (step + 1) * rise)
        return np.array(boxes)


@dataclass(frozen=True)
class Steps:
    """Square blocks, `width` metres a side, of random heights up to `height` metres."""

    height: Range = (0.02, 0.12)
    width: float = 0.7

    def __post_init__(self) -> None:
        _check_range("the steps' height", self.height, may_dig=False)
        if not 0 < self.width <= TILE / 2:
            raise ValueError(
                f"the steps' width must be above zero and at most {TILE / 2:g} m, not {self.width}"
            )

    def boxes(self, difficulty: float, rng: np.random.Generator) -> np.ndarray:
        """The lowest and highest corner of each block, up to the height of this difficulty."""
        count = int(TILE / self.width) - 1
        lows = (np.stack(np.divmod(np.arange(count**2), count), 1) - count / 2) * self.width
        highest = _at(self.height, difficulty)
        tops = rng.uniform(min(0.005, highest), highest, len(lows))
        return np.column_stack([lows, 0 * tops, lows + self.width, tops])


@dataclass(frozen=True)
class Gaps:
    """Level ground with three trenches around the middle, each `width` metres across and `depth` deep."""

    width: Range = (0.03, 0.15)
    depth: float = 0.5

    def __post_init__(self) -> None:
        _check_pit("the gaps' width", self.width, self.depth, most=0.9)

    def boxes(self, difficulty: float, rng: np.random.Generator) -> np.ndarray:
        """The lowest and highest corner of each piece of ground, with the gaps of this difficulty."""
        gap = _at(self.width, difficulty)
        stride = (TILE / 2 - PLATFORM) / 3
        boxes: list[tuple] = [(-PLATFORM, -PLATFORM, -self.depth, PLATFORM, PLATFORM, 0)]
        for inner in PLATFORM + gap + stride * np.arange(3):
            boxes += _ring((-inner, -inner), (inner, inner), stride - gap, -self.depth, 0)
        return np.array(boxes)


@dataclass(frozen=True)
class SteppingStones:
    """Square stones, `width` metres a side and `gap` apart, that stand in a pit `depth` deep."""

    width: Range = (1.0, 0.6)
    gap: Range = (0.02, 0.08)
    depth: float = 0.5

    def __post_init__(self) -> None:
        _check_pit("the stones' gap", self.gap, self.depth, most=1.0)
        _check_range("the stones' width", self.width, may_dig=False)
        if not 0.1 <= min(self.width) <= max(self.width) <= TILE / 2:
            raise ValueError(f"the stones' width must be from 0.1 to {TILE / 2:g} m, not {self.width}")

    def boxes(self, difficulty: float, rng: np.random.Generator) -> np.ndarray:
        """The lowest and highest corner of each stone and of the tile's rim. One stone is in the middle."""
        width, gap = _at(self.width, difficulty), _at(self.gap, difficulty)
        stride = width + gap
        aside = int((TILE / 2 - PITCH - gap - width / 2) / stride)
        places = stride * np.arange(-aside, aside + 1)
        middles = np.stack(np.meshgrid(places, places), 2).reshape(-1, 2)
        stones = [(*(xy - width / 2), -self.depth, *(xy + width / 2), 0) for xy in middles]
        inner = places[-1] + width / 2 + gap
        return np.array([*stones, *_ring((-inner, -inner), (inner, inner), TILE / 2 - inner, -self.depth, 0)])


def _check_pit(name: str, span: Range, depth: float, most: float) -> None:
    _check_range(name, span, may_dig=True)
    if not 0 <= min(span) <= max(span) <= most:
        raise ValueError(f"{name} must be from 0 to {most:g} m, not {span!r}")
    if not 0 < depth < np.inf:
        raise ValueError(f"a pit's depth must be above zero, not {depth}")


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
        slabs = _ring(low.tolist(), high.tolist(), _APRON, -_THICKNESS, 0)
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
        brightness = 1 + min(high[2], 0.5)
        shade = np.multiply(rgba, [brightness, brightness, brightness, 1])
        spec.worldbody.add_geom(
            default, type=mjtGeom.mjGEOM_BOX, pos=(low + high) / 2, size=(high - low) / 2, rgba=shade
        )
