"""Friction cones: a contact's force as a function of how far its acceleration misses the target.

Each cone has a convex cost, whose gradient is minus the force. It takes the miss with each component
already multiplied by `scale`, which makes the cone round.
"""

import math
from typing import Protocol

import numpy as np

from abreast.jit.values import Array, Condition, Scalar, less, maximum, minimum, sqrt, where
from abreast.lanes.core.spatial import TINY, join, symmetric


class Cone(Protocol):
    """A contact's friction cone, made from its coefficients of friction and the scene's `impratio`."""

    scale: Array

    def __init__(self, friction: Array, impratio: float) -> None: ...

    def stiffness(self, normal_stiffness: Scalar) -> Scalar:
        """The stiffness that the other methods take, from the one that the contact would have without
        friction.
        """

    def linearise(self, stiffness: Scalar, miss: Array, stuck: Condition) -> tuple[Array, Array]:
        """The force in the contact frame, and minus its derivative by the unscaled miss.

        If `stuck`, as if the cone had no bounds.
        """

    def along(self, stiffness: Scalar, miss: Array, change: Array) -> tuple[Scalar, Scalar]:
        """The cost's slope and curvature in the direction `change`."""

    def limits(self, stiffness: Scalar, miss: Array) -> Array:
        """The most friction in each direction, with the normal force as it is."""


class Pyramidal:
    """The pyramidal cone: each edge is a one-sided spring. Without friction the normal is the only edge."""

    def __init__(self, friction: Array, impratio: float) -> None:
        self.scale = join(1.0, friction)
        self._impratio = impratio
        normal, *others = np.eye(len(self.scale))
        self._edges = np.array([normal + sign * other for other in others for sign in (1, -1)] or [normal])

    def stiffness(self, normal_stiffness: Scalar) -> Scalar:
        """The stiffness of each edge."""
        if len(self.scale) == 1:
            return normal_stiffness
        squared = self.scale[1] * self.scale[1]
        # This grows without bound as friction vanishes. At the cap the contact is rigid to seven digits.
        return normal_stiffness * minimum(self._impratio / (2 * squared * (1 + squared)), 1e6)

    def linearise(self, stiffness: Scalar, miss: Array, stuck: Condition) -> tuple[Array, Array]:
        """The force of the edges that press, and their stiffness matrix. If `stuck`, all of them press."""
        depths = self._edges @ miss
        rates = where(less(depths, where(stuck, math.inf, 0.0)), stiffness, 0.0)
        hessian = self._edges.T * rates @ self._edges * np.outer(self.scale, self.scale)
        return -(rates * depths) @ self._edges * self.scale, symmetric(hessian)

    def along(self, stiffness: Scalar, miss: Array, change: Array) -> tuple[Scalar, Scalar]:
        """The slope and curvature of the edges' cost in the direction `change`."""
        depths = self._edges @ miss
        pressing = where(less(depths, 0.0), self._edges @ change, 0.0)
        return stiffness * (pressing @ depths), stiffness * (pressing @ pressing)

    def limits(self, stiffness: Scalar, miss: Array) -> Array:
        """Each pair of opposite edges keeps its own share of the normal force."""
        return self.scale[1:] * (stiffness * maximum(-self._edges @ miss, 0.0)).reshape(-1, 2).sum(1)


class Elliptic:
    """The elliptic cone: its cost is half the squared distance from the miss to the misses that need no
    force.
    """

    def __init__(self, friction: Array, impratio: float) -> None:
        self._mu = friction[0] / math.sqrt(impratio)
        self.scale = join(self._mu, friction)

    def stiffness(self, normal_stiffness: Scalar) -> Scalar:
        """The stiffness against the scaled miss."""
        return normal_stiffness / (self._mu * self._mu)

    def _zones(
        self, stiffness: Scalar, miss: Array, stuck: Condition = False
    ) -> tuple[Scalar, Scalar, Scalar, Scalar, Scalar]:
        """The stiffness if sticking, and if sliding; the depth and the drag if sliding; and 1 / slip."""
        mu, normal = self._mu, miss[0]
        slip = maximum(sqrt(miss[1:] @ miss[1:]), TINY)
        depth, sticks = normal - mu * slip, stuck | (mu * normal + slip <= 0)
        sliding = where(sticks, 0.0, where(depth < 0, stiffness / (1 + mu * mu), 0.0))
        return where(sticks, stiffness, 0.0), sliding, depth, -mu * sliding * depth / slip, 1 / slip

    def linearise(self, stiffness: Scalar, miss: Array, stuck: Condition) -> tuple[Array, Array]:
        """The force as the contact sticks, slides or parts, and its stiffness matrix. If `stuck`, it
        sticks.
        """
        sticking, sliding, depth, drag, inverse_slip = self._zones(stiffness, miss, stuck)
        mu, friction = self._mu, self.scale[1:]
        tangential = friction * miss[1:]
        force = -join(mu * (sticking * miss[0] + sliding * depth), (sticking + drag) * tangential)

        direction = tangential * inverse_slip
        hessian = np.diag(join(mu * mu * (sticking + sliding), (sticking + drag) * (friction * friction)))
        hessian[1:, 0] = -mu * mu * sliding * direction
        hessian[1:, 1:] += np.outer((mu * mu * sliding - drag) * direction, direction)
        return force, symmetric(hessian)

    def along(self, stiffness: Scalar, miss: Array, change: Array) -> tuple[Scalar, Scalar]:
        """The slope and curvature of the cone's cost in the direction `change`."""
        sticking, sliding, depth, drag, inverse_slip = self._zones(stiffness, miss)
        outward, sideways = miss[1:] @ change[1:], change[1:] @ change[1:]
        slip_rate = outward * inverse_slip
        depth_rate = change[0] - self._mu * slip_rate
        slope = sticking * (miss[0] * change[0] + outward) + sliding * depth * depth_rate
        curvature = sticking * (change[0] * change[0] + sideways) + sliding * depth_rate * depth_rate
        return slope, curvature + drag * maximum(sideways - slip_rate * slip_rate, 0.0)

    def limits(self, stiffness: Scalar, miss: Array) -> Array:
        """The radii of the cone's section at the normal force."""
        return self.scale[1:] * self.linearise(stiffness, miss, False)[0][0]
