"""When a contact is too stiff for a float32 Newton step.

A contact of stiffness D, at a distance r from its tree's origin, puts terms of D r² into the Hessian.
They cancel during elimination, and their rounding error has to stay well below the joints' inertia.
"""

import mujoco
import numpy as np

from abreast.jit.values import Scalar, maximum

LIMIT = 2e5
"""On D r² over a joint's inertia. Rounding then costs a few percent of the step, which Newton corrects."""
_RIGID = 1e-5


def bounded_inverse_mass(at_centre: Scalar, by_turning: Scalar) -> Scalar:
    """What scales a constraint on a body: its inverse mass `at_centre`, kept away from zero.

    That is zero for a body that only turns about its centre of mass, and MuJoCo's stiffness is then 1e15.
    A small share of how easily turning moves the constrained point leaves it rigid to five digits.
    """
    return maximum(at_centre, _RIGID * by_turning)


def sensitivity(model: mujoco.MjModel, geom: int) -> float:
    """How much a contact on `geom` magnifies rounding: the largest r² over the inertia of a joint that moves
    it.
    """
    body = model.geom_bodyid[geom]
    reach = np.linalg.norm(model.geom_pos[geom]) + model.geom_rbound[geom]
    turning = sliding = 0.0
    while model.body_treeid[body] >= 0:
        for dof in np.flatnonzero(model.dof_bodyid == body):
            joint = model.joint(model.dof_jntid[dof])
            is_shift = joint.type[0] == mujoco.mjtJoint.mjJNT_FREE.value and dof < joint.dofadr[0] + 3
            if is_shift or joint.type[0] == mujoco.mjtJoint.mjJNT_SLIDE.value:
                sliding = max(sliding, model.dof_invweight0[dof])
            else:
                turning = max(turning, model.dof_invweight0[dof])
        if model.body_treeid[parent := model.body_parentid[body]] >= 0:
            reach += np.linalg.norm(model.body_pos[body])
        body = parent
    return float(max(sliding, turning * reach**2))
