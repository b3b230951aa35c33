"""Cheap tests that rule most pairs out: balls around bodies, balls around geoms, and then boxes."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from abreast.jit.constants import Constants
from abreast.jit.flow import Index, loop, when
from abreast.jit.memory import Buffer
from abreast.jit.tables import Bins, Records
from abreast.jit.values import Condition, Scalar, maximum
from abreast.lanes.collision.geoms import Geoms
from abreast.lanes.collision.places import Placed, Places
from abreast.lanes.core.spatial import join
from abreast.scene.pairs import Pair

_ROUNDING = 1e-5
"""In metres. Bounds are this much larger, so that they never decide a contact."""


class _Test(NamedTuple):
    first: Any
    second: Any
    reach: Any


class _OfBodies(NamedTuple):
    balls: _Test
    start: Any
    """Of the tests of their geoms."""
    length: Any


class _OfGeoms(NamedTuple):
    balls: _Test
    group: Any
    row: Any
    """Within the group."""


class Broadphase:
    """Finds, for each of several groups of pairs, those whose balls meet in any lane."""

    def __init__(self, geoms: Geoms, places: Places, groups: Sequence[Sequence[Pair]]) -> None:
        numbers = defaultdict[tuple[int, ...], int](itertools.count().__next__)
        by_bodies = defaultdict[tuple[int, int], list[_OfGeoms]](list)
        for group, pairs in enumerate(groups):
            for row, pair in enumerate(pairs):
                first, second = sorted(numbers[geoms.cluster[geom]] for geom in (pair.first, pair.second))
                own = _Test(numbers[pair.first,], numbers[pair.second,], pair.margin + pair.gap + _ROUNDING)
                by_bodies[first, second].append(_OfGeoms(own, group, row))
        starts = np.cumsum([0, *map(len, by_bodies.values())])
        of_bodies = [
            _OfBodies(_Test(*both, max(test.balls.reach for test in tests)), start, len(tests))
            for (both, tests), start in zip(by_bodies.items(), starts, strict=False)
        ]
        of_geoms = Constants([test for tests in by_bodies.values() for test in tests])

        balls, self._balls = Records(list(map(geoms.ball_around, numbers))), Buffer(len(numbers), 4)
        with loop(len(numbers)) as number:
            ball = balls[number]
            self._balls[number] = join(np.add(*places.centre(ball)), ball.radius)
        self._near = Bins(0.0, list(map(len, groups)))
        with Constants(of_bodies).each() as bodies, when(self._meet(bodies.balls)):
            with loop(Index.of(bodies.length)) as i:
                test = of_geoms[i + Index.of(bodies.start)]
                with when(self._meet(test.balls)):
                    self._near.append(test.group, test.row)

    @contextmanager
    def each_near(self, group: int) -> Iterator[Scalar]:
        """Loops over the rows of a group's pairs that may touch in some lane."""
        with self._near.each(group) as row:
            yield row

    def _meet(self, test: _Test) -> Condition:
        first, second = self._balls[Index.of(test.first)], self._balls[Index.of(test.second)]
        apart, reach = second[:3] - first[:3], first[3] + second[3] + test.reach
        return apart @ apart <= reach * reach


def ball_meets_box(first: Placed, second: Placed, reach: Scalar) -> Condition:
    """Whether the ball around one geom is within `reach` of the box around another, as it seldom is of a wall."""
    beyond = maximum(abs((first.solid.pos - second.middle) @ second.solid.rot) - second.geom.half_size, 0.0)
    room = first.geom.ball.radius + reach + _ROUNDING
    return beyond @ beyond <= room * room


def boxes_meet(first: Placed, second: Placed, reach: Scalar) -> Condition:
    """Whether the boxes around two geoms are within `reach`, along each of the axes that could part them."""
    ours, theirs = first.geom.half_size, second.geom.half_size
    rot, pos = first.solid.rot.T @ second.solid.rot, (second.middle - first.middle) @ first.solid.rot
    slant = abs(rot)
    gaps = [*(abs(pos) - ours - slant @ theirs), *(abs(pos @ rot) - theirs - ours @ slant)]
    for (i, j, k), (p, q, r) in itertools.product([(0, 1, 2), (1, 2, 0), (2, 0, 1)], repeat=2):
        room = ours[j] * slant[k, p] + ours[k] * slant[j, p] + theirs[q] * slant[i, r] + theirs[r] * slant[i, q]
        gaps.append(abs(pos[k] * rot[j, p] - pos[j] * rot[k, p]) - room)
    return functools.reduce(maximum, gaps) <= maximum(reach, 0.0) + _ROUNDING
