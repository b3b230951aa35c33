"""Fixed tendons: weighted sums of joint positions."""

from typing import NamedTuple

import numpy as np

from abreast.jit.values import Array, Scalar, clip
from abreast.lanes.core.spatial import zeros
from abreast.lanes.smooth.kinematics import Kinematics


class Tendon(NamedTuple):
    """A fixed tendon at one state: its `jacobian` over its `dofs`, its length and its speed."""

    dofs: list[int]
    jacobian: Array
    length: Scalar
    speed: Scalar


def tendon(state: Kinematics, index: int) -> Tendon:
    """A fixed tendon's Jacobian, length and speed at `state`."""
    model, weights = state.model, state.model.tendon_weights(index)
    dofs, jacobian = np.flatnonzero(weights).tolist(), weights[weights != 0]
    length = jacobian @ state.qpos[model.jnt_qposadr[model.dof_jntid[dofs]]]
    return Tendon(dofs, jacobian, model.cast(length), jacobian @ state.qvel[dofs])


def passive_tendon_force(state: Kinematics) -> Array:
    """The joint forces of the tendons' springs and dampers. A spring is slack between its rest lengths."""
    model, force = state.model, zeros(state.model.nv)
    for i in range(model.ntendon):
        dofs, jacobian, length, speed = tendon(state, i)
        stretch = length - clip(length, *model.tendon_lengthspring[i])
        force[dofs] -= jacobian * (model.tendon_stiffness[i] * stretch + model.tendon_damping[i] * speed)
    return force
