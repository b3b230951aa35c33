"""Cheap tests that rule most pairs out: balls around many geoms, then around fewer, and then boxes."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from abreast.jit.constants import Constants
from abreast.jit.flow import Counter, Index, leave_unless, loop, repeat, when
from abreast.jit.memory import Buffer
from abreast.jit.tables import Bins, Records
from abreast.jit.values import Condition, Scalar, maximum
from abreast.lanes.collision.geoms import Geoms
from abreast.lanes.collision.places import Placed, Places
from abreast.lanes.core.spatial import join
from abreast.scene.pairs import Pair

_ROUNDING = 1e-5
"""In metres. Bounds are this much larger, so that they never decide a contact."""
_FEWEST = 4
"""A test that could rule out fewer pairs than this costs more than it saves."""


class _Test(NamedTuple):
    """A test of two balls. If they meet in no lane, the tests within it are skipped."""

    first: Any
    second: Any
    reach: Any
    following: Any
    """The next test that is not within it."""
    group: Any = -1
    """If the balls are those of a single pair of geoms, its group."""
    row: Any = 0
    """That pair's place in its group."""


class _Entry(NamedTuple):
    geoms: tuple[int, int]
    reach: float
    group: int
    row: int


class Broadphase:
    """Finds, for each of several groups of pairs, those whose balls meet in any lane."""

    def __init__(self, geoms: Geoms, places: Places, groups: Sequence[Sequence[Pair]]) -> None:
        self._geoms = geoms
        self._tests: list[_Test] = []
        self._numbers = defaultdict[tuple[int, ...], int](itertools.count().__next__)
        """The number of the ball around each cluster of geoms, given when a test first names it."""
        by_bodies = defaultdict[tuple[tuple[int, ...], ...], list[_Entry]](list)
        for group, pairs in enumerate(groups):
            for row, pair in enumerate(pairs):
                first, second = sorted((pair.first, pair.second), key=geoms.rigid_with.__getitem__)
                entry = _Entry((first, second), pair.margin + pair.gap + _ROUNDING, group, row)
                by_bodies[geoms.rigid_with[first], geoms.rigid_with[second]].append(entry)
        for clusters, entries in by_bodies.items():
            self._plan(list(clusters), entries, fewest=2)

        balls = Records(list(map(geoms.ball_around, self._numbers)))
        placed = Buffer(len(self._numbers), 4)
        with loop(placed.rows) as number:
            ball = balls[number]
            placed[number] = join(np.add(*places.centre(ball)), ball.radius)
        self._near = Bins(0.0, list(map(len, groups)))
        tests = Constants(self._tests)
        at = Counter()
        with repeat():
            leave_unless(at.value.real() < len(self._tests))
            test = tests[here := at.value]
            ours, theirs = placed[Index.of(test.first)], placed[Index.of(test.second)]
            apart, reach = theirs[:3] - ours[:3], ours[3] + theirs[3] + test.reach
            at.value = Index.of(test.following)
            with when(apart @ apart <= reach * reach):
                at.value = here + 1
                with when(test.group >= 0):
                    self._near.append(test.group, test.row)

    def _plan(self, clusters: list[tuple[int, ...]], entries: list[_Entry], fewest: int = _FEWEST) -> None:
        """Adds the tests for the pairs between two clusters of geoms, halving the wider again and again."""
        if len(entries) < fewest:
            self._plan_singly(entries)
            return
        place = len(self._tests)
        first, second = (self._numbers[cluster] for cluster in clusters)
        self._tests.append(_Test(first, second, max(entry.reach for entry in entries), 0))
        side = max((0, 1), key=lambda side: self._geoms.halves(clusters[side])[0])
        if len(entries) < 2 * _FEWEST or len(clusters[side]) == 1:
            self._plan_singly(entries)
        else:
            for half in self._geoms.halves(clusters[side])[1:]:
                within = [entry for entry in entries if entry.geoms[side] in half]
                self._plan([half if i == side else clusters[i] for i in (0, 1)], within)
        self._tests[place] = self._tests[place]._replace(following=len(self._tests))

    def _plan_singly(self, entries: list[_Entry]) -> None:
        for (first, second), reach, group, row in entries:
            numbers = self._numbers[first,], self._numbers[second,]
            self._tests.append(_Test(*numbers, reach, len(self._tests) + 1, group, row))

    @contextmanager
    def each_near(self, group: int) -> Iterator[Index | int]:
        """Loops over the rows of a group's pairs that may touch in some lane."""
        with self._near.each(group) as row:
            yield Index.of(row)


def ball_meets_box(first: Placed, second: Placed, reach: Scalar) -> Condition:
    """Whether the ball around one geom is within `reach` of the box around another. It suits long boxes."""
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
        room = (
            ours[j] * slant[k, p] + ours[k] * slant[j, p] + theirs[q] * slant[i, r] + theirs[r] * slant[i, q]
        )
        gaps.append(abs(pos[k] * rot[j, p] - pos[j] * rot[k, p]) - room)
    return functools.reduce(maximum, gaps) <= maximum(reach, 0.0) + _ROUNDING
