"""The fields of a model that can have a value for each environment."""

import copy
import warnings
from collections.abc import Collection, Mapping

import mujoco
import numpy as np
from mujoco import mjtJoint, mjtObj

from abreast.arena import nominal
from abreast.arena.implied import implied
from abreast.scene.load import Scene, Source, compiled
from abreast.scene.names import describe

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

OWNERS = {
    "body": mjtObj.mjOBJ_BODY,
    "geom": mjtObj.mjOBJ_GEOM,
    "site": mjtObj.mjOBJ_SITE,
    "jnt": mjtObj.mjOBJ_JOINT,
    "dof": mjtObj.mjOBJ_JOINT,
    "actuator": mjtObj.mjOBJ_ACTUATOR,
}
"""By the first word of a parameter, the kind of element whose name picks out its rows."""

_MOST_NAMED = 4
_ONLY_SLIDES = 2
"""A value of `body_simple`."""


def param_name(name: str) -> str:
    """Gravity is an option, and goes by both of its names."""
    if (known := "gravity" if name == "opt.gravity" else name) not in PARAMS:
        raise ValueError(f"{name!r} cannot vary by environment; these can: {', '.join(sorted(PARAMS))}")
    return known


def element_names(model: mujoco.MjModel, param: str, elements: np.ndarray) -> str:
    """For a message: the first few of a parameter's elements that are in a mask."""
    if param == "gravity":
        return "the world"
    prefix = param.partition("_")[0]
    ids = np.unique(model.dof_jntid[elements]) if prefix == "dof" else np.flatnonzero(elements)
    named = ", ".join(describe(model, OWNERS[prefix], i) for i in ids[:_MOST_NAMED].tolist())
    return named if len(ids) <= _MOST_NAMED else f"{named} and {len(ids) - _MOST_NAMED} more"


def compiled_for(source: Source, scene: Scene, params: Collection[str]) -> mujoco.MjModel:
    """`source` compiled without the short cuts for simple bodies that `params` would make wrong."""
    model = compiled(source, scene)
    if isinstance(source, mujoco.MjModel):
        return model
    if not INERTIAL_FRAME.isdisjoint(params):
        sliders = (model.body_simple == _ONLY_SLIDES) & (model.body_dofnum > 0)
        if (touching := sliders & ((model.body_contype | model.body_conaffinity) != 0)).any():
            warnings.warn(
                f'varying {min(INERTIAL_FRAME.intersection(params))} needs simple="false" on '
                f"{element_names(model, 'body_ipos', touching)}, which changes how soft MuJoCo makes the "
                "contacts of a body that only slides: set it in the scene",
                stacklevel=3,
            )
        return compiled(source, scene, movable_inertia=True)
    if "jnt_pos" in params and (needy := needs_full_mass_matrix(model)).any():
        for body in source.bodies:
            if needy[body.id]:
                body.simple = False
        return compiled(source, scene)
    return model


def needs_full_mass_matrix(model: mujoco.MjModel) -> np.ndarray:
    """Which bodies have a diagonal mass matrix only for as long as their pivot stays where it is."""
    pivots = np.isin(model.jnt_type, [mjtJoint.mjJNT_HINGE.value, mjtJoint.mjJNT_BALL.value])
    has_pivot = np.isin(np.arange(model.nbody), model.jnt_bodyid[pivots])
    return has_pivot & (model.body_simple > 0) & (model.body_dofnum > 1)


def with_params(model: mujoco.MjModel, values: Mapping[str, np.ndarray]) -> mujoco.MjModel:
    """A copy of `model` with one environment's values, and the constants that follow from them."""
    varied = copy.copy(model)
    rows = {name: np.asarray(value)[None] for name, value in values.items()}
    for name, [value] in (rows | implied(model, rows)).items():
        nominal(varied, name)[:] = value
    mujoco.mj_setConst(varied, mujoco.MjData(varied))
    return varied
