"""The fields of a model that can have a value for each environment."""

import copy
from collections.abc import Iterable, Mapping, Sequence

import mujoco
import numpy as np

from abreast.arena import nominal
from abreast.scene.load import Scene, load_model

NOT_NEGATIVE = (
    "body_mass", "body_inertia", "geom_friction", "geom_size", "dof_armature", "dof_damping",
    "dof_frictionloss", "jnt_stiffness",
)  # fmt: skip
QUATERNIONS = ("body_iquat", "body_quat", "geom_quat", "site_quat")
PARAMS = (
    *NOT_NEGATIVE, *QUATERNIONS, "body_ipos", "body_pos", "geom_pos", "site_pos", "jnt_pos", "geom_solref",
    "geom_solimp", "actuator_gainprm", "actuator_biasprm", "actuator_forcerange", "gravity",
)  # fmt: skip
INERTIAL_FRAME = frozenset(["body_ipos", "body_iquat"])

# What variants may also differ in, since it follows from parameters, or is state, or is only for looks.
_IMMATERIAL_PREFIXES = ("bvh_", "key_", "name", "path", "cam_", "light_", "mat_", "tex_")
_IMMATERIAL_SUFFIXES = (
    "invweight0", "subtreemass", "sameframe", "_M0", "acc0", "length0", "dof_length", "rbound", "aabb",
    "rgba", "matid", "geom_fluid", "site_size",
)  # fmt: skip


def param_name(name: str) -> str:
    """Gravity is an option, and goes by both of its names."""
    if (known := "gravity" if name == "opt.gravity" else name) not in PARAMS:
        raise ValueError(f"{name!r} cannot vary by environment; these can: {', '.join(sorted(PARAMS))}")
    return known


def with_params(model: mujoco.MjModel, values: Mapping[str, np.ndarray]) -> mujoco.MjModel:
    """A copy of `model` with one environment's values, and the constants that follow from them."""
    varied = copy.copy(model)
    for name, value in values.items():
        nominal(varied, name)[:] = value
    mujoco.mj_setConst(varied, mujoco.MjData(varied))
    return varied


def variants(scenes: Sequence[Scene]) -> dict[str, np.ndarray]:
    """Scenes of one layout as presets: each parameter that they differ in, with a row for each scene."""
    if not scenes:
        raise ValueError("variants needs at least one scene")
    first, *others = models = [load_model(scene, movable_inertia=True) for scene in scenes]
    for number, other in enumerate(others, 1):
        if fixed := list(_differences(first, other)):
            raise ValueError(
                f"variant {number} differs from the first in {', '.join(fixed[:5])}, which cannot vary"
            )
    presets = {name: np.array([nominal(model, name) for model in models]) for name in PARAMS}
    return {name: rows for name, rows in presets.items() if (rows != rows[0]).any()}


def _differences(first: mujoco.MjModel, second: mujoco.MjModel) -> Iterable[str]:
    sizes = ("nbody", "njnt", "nq", "ngeom", "nsite", "nu", "nsensor")
    if unequal := [size for size in sizes if getattr(first, size) != getattr(second, size)]:
        yield from unequal
        return
    # A free joint's place at rest is only where it starts.
    of_joints = (
        np.repeat(first.jnt_type, np.diff([*first.jnt_qposadr, first.nq])) != mujoco.mjtJoint.mjJNT_FREE.value
    )
    for a, b in ((first, second), (first.opt, second.opt)):
        for name in dir(a):
            ours, theirs = getattr(a, name), getattr(b, name)
            if name in ("qpos0", "qpos_spring"):
                ours, theirs = ours[of_joints], theirs[of_joints]
            skipped = (
                name in PARAMS
                or name.startswith(("_", *_IMMATERIAL_PREFIXES))
                or name.endswith(_IMMATERIAL_SUFFIXES)
            )
            is_data = isinstance(ours, np.ndarray) or a is not first
            if is_data and not skipped and not np.array_equal(ours, theirs):
                yield name
