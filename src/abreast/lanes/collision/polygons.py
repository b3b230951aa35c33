"""Convex polygons in space, for one lane alone: clipping them, and choosing four of their corners."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

from abreast.jit.flow import Counter, Index, leave_unless, loop, repeat, when
from abreast.jit.memory import Buffer, Variable
from abreast.jit.values import Array, Condition, Scalar, clip, minimum, where
from abreast.lanes.core.spatial import cross, norm, unit, vector, zeros

_SLACK = 2e-7
"""In metres: what is this near to an outline is on it."""


class Outline:
    """A list of up to `capacity` points. More are dropped."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.count = Counter()
        self._points, self._first = Buffer(2 * (capacity + 1), 3), Counter()

    def __getitem__(self, place: Index | int) -> Array:
        return self._points[self._first.value + place]

    def __setitem__(self, place: Index | int, point: Array) -> None:
        self._points[self._first.value + place] = point

    @contextmanager
    def rewritten(self) -> Iterator["Outline"]:
        """Gives an empty list to fill, which then takes the place of this one."""
        new = copy.copy(self)
        new.count, new._first = Counter(), Counter()
        new._first.value = self.capacity + 1 - self._first.value
        yield new
        self.count.value, self._first.value = new.count.value, new._first.value

    def append(self, point: Array, wanted: Condition = True) -> None:
        """Adds a point if it is `wanted`."""
        with when(wanted):
            self[self.count.value] = point
            self.count.value = (self.count.value + 1).at_most(self.capacity)

    @contextmanager
    def sides(self) -> Iterator[tuple[Array, Array]]:
        """Loops over the sides, giving the two ends of each."""
        self[self.count.value] = self[0]
        with loop(self.count.value) as i:
            yield self[i], self[i + 1]

    def keep_below(self, origin: Array, normal: Array, height: Scalar) -> None:
        """Drops the points that are more than `height` above a plane."""
        count, self.count.value = self.count.value, 0
        with loop(count) as i:
            self.append(self[i], (self[i] - origin) @ normal <= height)


def clip_polygon(subject: Outline, face: Outline, normal: Array) -> None:
    """Cuts off what does not lie over a clockwise `face`, by Sutherland and Hodgman's method."""
    with face.sides() as (corner, following), subject.rewritten() as kept:
        inwards = unit(cross(following - corner, normal), zeros(3))
        level = corner @ inwards
        depth = Variable(subject[0] @ inwards - level)
        with subject.sides() as (start, end):
            before, after = depth.value, end @ inwards - level
            with when(before * after < 0), when(minimum(abs(before), abs(after)) > _SLACK):
                kept.append(start + (end - start) * (before / (before - after)))
            kept.append(end, after >= -_SLACK)
            depth.value = after


def clip_segment(subject: Outline, face: Outline, normal: Array) -> None:
    """The same for a subject of two points."""
    with face.sides() as (corner, following):
        inwards = unit(cross(following - corner, normal), zeros(3))
        start = subject[0]
        end = subject[1]
        before, after = (start - corner) @ inwards, (end - corner) @ inwards
        crossing = start + (end - start) * clip(before / (before - after), 0.0, 1.0)
        subject[0] = where(before < -_SLACK, crossing, start)
        subject[1] = where(after < -_SLACK, crossing, end)
        with when((before < -_SLACK) & (after < -_SLACK)):
            subject.count.value = 0
    with when(norm(subject[1] - subject[0]) < 5 * _SLACK):
        subject.count.value = subject.count.value.at_most(1)


def widest_four(points: Outline, anchors: Index | int) -> Array:
    """The places of four points that span a large area, or of all if there are no more than four.

    The first corner tries each of the first `anchors` places. As in MuJoCo, the others only ever move
    forwards, so this may stop short of the very largest.
    """
    count = points.count.value.real()
    quad, best = Variable(vector(0.0, 1.0, 2.0, 3.0)), Variable(vector(0.0, 1.0, 2.0, 3.0))

    def after(place: Scalar) -> Scalar:
        return where(place + 1 < count, place + 1, 0.0)

    def size(places: Array) -> Scalar:
        a, b, c, d = (points[Index.of(place)] for place in places)
        area = cross(a - c, b - d)
        return (area * area).sum()

    def move(corner: int) -> None:
        """Leaves the loop if that gains nothing."""
        trial = quad.value
        trial[corner] = after(trial[corner])
        leave_unless(abs(trial[corner] - trial[(corner + 1) % 4]) > 0.5)
        leave_unless((own := size(trial)) > largest.value)
        quad.value = best.value = trial
        largest.value = own

    with when(count > 4):
        largest = Variable(size(quad.value))
        with loop(anchors) as anchor:
            places = quad.value
            places[0] = anchor.real()
            for corner in (1, 2, 3):
                is_clear = abs(places[corner] - places[corner - 1]) > 0.5
                places[corner] = where(is_clear, places[corner], after(places[corner]))
            quad.value = places
            with repeat():
                move(3)
                for corner in (2, 1):
                    with repeat():
                        move(corner)
    return best.value
