"""What the last search of a pair found, which may have been in another environment.

A hint only ever cuts short a search that would find no contact. So it changes no result, and is no part of
the state.
"""

import math
from typing import Any

import numpy as np

from abreast.jit.flow import Index
from abreast.jit.memory import Buffer
from abreast.jit.values import Array, Condition, Scalar, maximum, where
from abreast.lanes.core.spatial import join, norm

_CLEAR = 1e-5
"""In metres. Shapes that a hint shows to be this much beyond reach are so by any search too."""


def is_clear(gap: Scalar, reach: Scalar) -> Condition:
    """Whether a gap along some direction rules a contact out, whatever the rounding."""
    return gap > 1.001 * maximum(reach, -reach) + _CLEAR


class Hint:
    """A direction that parted a pair of solids.

    It is kept in the first one's frame, since two links of a robot lie much the same way to each other in any
    pose. `radius` bounds the second. Without it, the gap is not trusted.
    """

    SIZE = 7
    """The direction in each of the two frames, and the gap less the distance of the centres along it."""

    def __init__(self, hints: Buffer, pair: Index | int, radius: Scalar | None) -> None:
        """`hints` has a row for each pair, and starts as zeros."""
        self._hints = hints
        self._row = pair
        self._radius = radius

    def direction(self, first: Any) -> Array:
        """A unit vector from the first solid to the second, or zeros."""
        return first.rot @ self._hints[self._row][:3]

    def gap(self, first: Any, second: Any) -> Scalar:
        """A lower bound on the gap now, from how the second has moved and turned since."""
        if self._radius is None:
            return -math.inf
        _, turned, [rest] = np.split(self._hints[self._row], [3, 6])
        direction = self.direction(first)
        return (
            rest + direction @ (second.pos - first.pos) - norm(direction @ second.rot - turned) * self._radius
        )

    def learn(self, first: Any, second: Any, direction: Array, gap: Scalar, lanes: Condition) -> None:
        """Keeps a direction and the gap along it. Where the solids touch, give zeros for the direction."""
        rest = where(direction @ direction > 0, gap - direction @ (second.pos - first.pos), 0.0)
        new = join(direction @ first.rot, direction @ second.rot, rest)
        self._hints[self._row] = where(lanes, new, self._hints[self._row])
