"""The kinds of square tile that a `Terrain` is made of.

Each is level and at height zero along its edges, so any two fit together.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

log = logging.getLogger(__name__)

TILE = 8.0
PLATFORM = 0.9
"""Half the side of the level square in the middle of stairs and slopes."""
PITCH = 0.1
"""Between the points of the height field."""
Range = tuple[float, float]
"""A value at the easiest level, and one at the hardest."""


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
            boxes += ring((-inner, -inner), (inner, inner), outer - inner, 0, (step + 1) * rise)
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
            boxes += ring((-inner, -inner), (inner, inner), stride - gap, -self.depth, 0)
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
        return np.array([*stones, *ring((-inner, -inner), (inner, inner), TILE / 2 - inner, -self.depth, 0)])


def _check_pit(name: str, span: Range, depth: float, most: float) -> None:
    _check_range(name, span, may_dig=True)
    if not 0 <= min(span) <= max(span) <= most:
        raise ValueError(f"{name} must be from 0 to {most:g} m, not {span!r}")
    if not 0 < depth < np.inf:
        raise ValueError(f"a pit's depth must be above zero, not {depth}")


def ring(low: Sequence[float], high: Sequence[float], width: float, bottom: float, top: float) -> list[tuple]:
    """Four boxes around a rectangle, none overlapping another."""
    (x0, y0), (x1, y1) = low, high
    sides = [(x0 - width, y0 - width, x0, y1 + width), (x1, y0 - width, x1 + width, y1 + width)]
    sides += [(x0, y0 - width, x1, y0), (x0, y1, x1, y1 + width)]
    return [(*side[:2], bottom, *side[2:], top) for side in sides]
