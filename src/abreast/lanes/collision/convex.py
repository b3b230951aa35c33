"""Any two convex shapes: their deepest point, or up to four where a face meets a face or an edge."""

import functools
from collections.abc import Iterable, Iterator

from abreast.jit.flow import leave_unless, loop, when
from abreast.jit.memory import Buffer, Variable
from abreast.jit.solo import Solo
from abreast.jit.values import Array, Scalar, negation, single, where
from abreast.lanes.collision.hints import is_clear
from abreast.lanes.collision.hulls import Hulls
from abreast.lanes.collision.patches import MOST_POINTS, Patch, patch
from abreast.lanes.collision.separation import Separation, separation
from abreast.lanes.collision.shapes import AnyOf, Convex
from abreast.lanes.collision.solids import NEVER, Collider, Query, Solid, Touch
from abreast.lanes.core.spatial import zeros


class ConvexCollider:
    """Finds contacts by a search, which each lane that needs it makes alone.

    Args:
        hulls: The tables of the shapes' vertices.
        kinds: The classes of the first and the second shape, for each pair that it will be given.
        several: Whether a pair may have a patch of contacts.
    """

    def __init__(
        self, hulls: Hulls, kinds: Iterable[tuple[type[Convex], type[Convex]]], several: bool
    ) -> None:
        self.hulls = hulls
        self._several = several
        self._kinds = [list(dict.fromkeys(side)) for side in zip(*kinds, strict=True)]
        self._separation = Solo(self._separation_alone)
        self._patch = Solo(functools.partial(patch, hulls))

    def between(self, first_kind: type[Convex], second_kind: type[Convex]) -> Collider:
        """The collider for two classes of shape. It gives the deepest contact, or the corners of a patch."""

        def touches(first: Solid, second: Solid, query: Query) -> Iterator[Touch]:
            shapes = first_kind(first, self.hulls), second_kind(second, self.hulls)
            deepest, features = self.deepest(*shapes, query)
            return self.spread(*shapes, deepest, features, query)

        return Collider(touches, MOST_POINTS)

    def deepest(self, first: Convex, second: Convex, query: Query) -> tuple[Touch, Array]:
        """The contact where two shapes are nearest, or deepest in each other, and the features there."""
        numbers = [kinds.index(type(own)) for kinds, own in zip(self._kinds, (first, second), strict=True)]
        radii = first.radius + second.radius
        lanes, hint = query.lanes, query.hint
        if hint:
            lanes &= negation(is_clear(hint.gap(first.solid, second.solid), radii + query.reach))
        result = Variable(Separation(NEVER, zeros(3), zeros(3), zeros(2, 3)))
        with when(lanes):
            solids = [first.solid, second.solid]
            direction = hint.direction(first.solid) if hint else zeros(3)
            result.value = found = self._separation(
                lanes, result.value, numbers, solids, radii + query.reach, direction
            )
            if hint:
                parting = where(found.gap > radii + query.reach, found.normal, 0.0)
                hint.learn(first.solid, second.solid, parting, found.gap, lanes)
        found = result.value
        distance = found.distance - radii
        pos = found.point + found.normal * (first.radius + distance / 2)
        return Touch(distance, pos, found.normal), found.features

    def spread(
        self, first: Convex, second: Convex, deepest: Touch, features: Array, query: Query
    ) -> Iterator[Touch]:
        """The corners of the patch around `deepest` if there is one, or else itself."""
        if not (self._several and first.faceted and second.faceted):
            yield deepest
            return
        with when(touching := query.lanes & (deepest.distance <= query.reach)):
            nothing = Patch.of(deepest._replace(distance=NEVER))
            shapes = [first.faceted, second.faceted]
            found = self._patch(touching, nothing, shapes, features, deepest, query.reach)
            points = Buffer(4, 4)
            for rank, point in enumerate(found.points):
                points[rank] = point
            with loop(MOST_POINTS) as row:
                leave_unless(points[row][0] < NEVER / 2)
                yield Touch(points[row][0], points[row][1:], found.normal, row.real())

    def _separation_alone(
        self, numbers: list[Scalar], solids: list[Solid], reach: Scalar, hint: Array
    ) -> Separation:
        first, second = (AnyOf(*side, self.hulls) for side in zip(self._kinds, numbers, solids, strict=True))
        return Separation(*map(single, separation(first, second, reach, hint)))
