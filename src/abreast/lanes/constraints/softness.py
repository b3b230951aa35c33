"""MuJoCo's soft constraints: how `solref` and `solimp` turn a violation into a spring and a damper."""

from __future__ import annotations

from typing import NamedTuple

import mujoco

from abreast.jit.functions import power
from abreast.jit.values import Array, Scalar, clip, maximum, minimum, where
from abreast.lanes.core.model import Model
from abreast.lanes.core.spatial import TINY, vector

_DEFAULT_SOLREF = vector(0.02, 1.0)


class Softness(NamedTuple):
    """A constraint's spring and damper, and how its impedance changes with depth."""

    spring: Scalar
    damper: Scalar
    # One minus the impedance, since float32 would lose most of what sets an impedance apart from 1.
    give_at_touch: Scalar
    give_at_depth: Scalar
    inverse_width: Scalar
    midpoint: Scalar
    exponent: Scalar

    @staticmethod
    def of(model: Model, solref: Array, solimp: Array) -> Softness:
        """The softness that MuJoCo's `solref` and `solimp` stand for."""
        start, end, midpoint = clip(solimp[[0, 1, 3]], mujoco.mjMINIMP, mujoco.mjMAXIMP)
        spring, damper = _spring_and_damper(model, solref, end)
        flat, middle = solimp[2] <= TINY, (start + end) / 2
        at_touch, at_depth = 1 - where(flat, middle, vector(start, end))
        return Softness(
            spring,
            damper,
            at_touch,
            at_depth,
            1 / maximum(solimp[2], TINY),
            midpoint,
            maximum(solimp[4], 1.0),
        )

    def at(self, violation: Scalar, inverse_mass: Scalar) -> tuple[Scalar, Scalar]:
        """The constraint's stiffness (MuJoCo's D), and the acceleration that its spring asks for."""
        depth = minimum(abs(violation * self.inverse_width), 1.0)
        shallow = depth <= self.midpoint
        span = where(shallow, self.midpoint, 1 - self.midpoint)
        curve = span * power(where(shallow, depth, 1 - depth) / span, self.exponent)
        progress = where(shallow, curve, 1 - curve)
        give = self.give_at_touch + progress * (self.give_at_depth - self.give_at_touch)
        impedance = 1 - give
        return impedance / maximum(give * inverse_mass, TINY), -self.spring * impedance * violation

    def stiffest(self, inverse_mass: Scalar) -> Scalar:
        """A bound on the constraint's stiffness at any depth."""
        return 1 / maximum(minimum(self.give_at_touch, self.give_at_depth) * inverse_mass, TINY)


def _spring_and_damper(model: Model, solref: Array, impedance: Scalar) -> tuple[Scalar, Scalar]:
    """`solref` is a time constant and a damping ratio if positive, else minus a stiffness and a damping."""
    first, second = solref
    mixed = ((first > 0) & (second <= 0)) | ((first <= 0) & (second > 0))
    first, second = where(mixed, _DEFAULT_SOLREF, solref)
    shortest = TINY if model.disabled(mujoco.mjtDisableBit.mjDSBL_REFSAFE) else 2 * model.opt.timestep
    time = maximum(first, shortest)
    spring = where(first > 0, 1 / maximum(time * time * second * second, TINY), -first)
    damper = where(first > 0, 2 / time, -second)
    return spring / (impedance * impedance), damper / impedance
