"""Where a parameter does less than the same edit to the scene's file would seem to.

These hold for any value, so a `Sim` warns of them. `scene/inert.py` has what MuJoCo plainly ignores.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import mjtGeom, mjtObj, mjtWrap

from abreast.arena.implied import lacks_range
from abreast.scene.load import Source
from abreast.scene.names import describe
from abreast.scene.pairs import collides, moves
from abreast.scene.params import element_names, needs_full_mass_matrix
from abreast.scene.start import starting_poses

_INFERRED_FROM = {
    "geom_size": {"body_inertia"},
    "geom_pos": {"body_ipos", "body_inertia"},
    "geom_quat": {"body_iquat", "body_inertia"},
}
"""For a geom's field, the fields that show, by varying too, that the body's inertia is seen to."""
_OF_MASS_MATRIX = (
    "body_mass", "body_inertia", "body_ipos", "body_iquat", "body_pos", "body_quat", "jnt_pos",
    "dof_armature",
)  # fmt: skip


class Caveat(NamedTuple):
    """Why some values of a parameter do not act as they seem to."""

    places: np.ndarray
    """A mask of the parameter's elements, or of each element's columns."""
    reason: str
    """A clause that can follow "but"."""

    def told(self, model: mujoco.MjModel, param: str, elements: np.ndarray) -> str:
        """In words, for the elements in this mask."""
        return f"{param} of {element_names(model, param, elements)}, but {self.reason}"


def caveats(source: Source, model: mujoco.MjModel, param: str, params: Collection[str]) -> list[Caveat]:
    """Those of one of the `params` that vary, each for whole elements. `model` is `source`, compiled."""
    found = list(_of_any_model(source, model, param))
    if isinstance(source, mujoco.MjSpec):
        found += _inferred_inertia(source, model, param, params)
        found += _derived_gains(source, model, param, params)
        found += _derived_lengths(source, model, param)
    return [caveat for caveat in found if caveat.places.any()]


def _of_any_model(source: Source, model: mujoco.MjModel, param: str) -> Iterator[Caveat]:
    if param in ("body_pos", "body_quat"):
        keyed = [pose.body for pose in starting_poses(source, model) if pose.is_keyed and pose.param == param]
        yield Caveat(np.isin(np.arange(model.nbody), keyed), "the first keyframe says where it starts")
    if param == "geom_size":
        assets = [mjtGeom.mjGEOM_MESH.value, mjtGeom.mjGEOM_HFIELD.value, mjtGeom.mjGEOM_SDF.value]
        yield Caveat(
            np.isin(model.geom_type, assets) & collides(model),
            "a mesh or a height field has the size of its asset, which cannot vary",
        )
    if param == "jnt_pos":
        yield Caveat(
            needs_full_mass_matrix(model)[model.jnt_bodyid],
            'MuJoCo keeps its mass matrix diagonal: give its body simple="false"',
        )
    if param == "actuator_forcerange":
        yield Caveat(~model.actuator_forcelimited & ~lacks_range(model), 'it has forcelimited="false"')


def _inferred_inertia(
    spec: mujoco.MjSpec, model: mujoco.MjModel, param: str, params: Collection[str]
) -> Iterator[Caveat]:
    if param not in _INFERRED_FROM or not _INFERRED_FROM[param].isdisjoint(params):
        return
    rule = spec.compiler.inertiafromgeom
    always = rule == mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE
    unless_given = rule == mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
    first_group, last_group = spec.compiler.inertiagrouprange
    counts = np.zeros(model.ngeom, bool)
    for geom in spec.geoms:
        is_inferred = always or (unless_given and not geom.parent.explicitinertial)
        has_mass = (geom.density if np.isnan(geom.mass) else geom.mass) > 0
        counts[geom.id] = is_inferred and has_mass and first_group <= geom.group <= last_group
    yield Caveat(
        counts & moves(model),
        "its body keeps the mass and inertia that were inferred from it: vary those too, as variants do",
    )


def _derived_gains(
    spec: mujoco.MjSpec, model: mujoco.MjModel, param: str, params: Collection[str]
) -> Iterator[Caveat]:
    """`dampratio` and `springdamper` become gains once, for the inertia that the scene is compiled with."""
    if "actuator_biasprm" not in params:
        # A spec keeps a damping ratio as a positive number where the compiled model has minus kv.
        servos = [a.id for a in spec.actuators if a.biasprm[2] > 0 >= model.actuator_biasprm[a.id, 2]]
        reason = "keeps the kv that its dampratio gave: vary actuator_biasprm too"
        if param == "actuator_gainprm":
            yield Caveat(np.isin(np.arange(model.nactuator), servos), f"it {reason}")
        if param in _OF_MASS_MATRIX and servos:
            on_joints = (model.actuator_trntype[servos] == mujoco.mjtTrn.mjTRN_JOINT.value).all()
            joints = model.actuator_trnid[servos, 0] if on_joints else np.arange(model.njnt)
            yield Caveat(_weighs_on(model, param, joints), f"each servo that moves it {reason}")
    if param in _OF_MASS_MATRIX and {"jnt_stiffness", "dof_damping"}.isdisjoint(params):
        joints = np.array([joint.id for joint in spec.joints if joint.springdamper.all()], int)
        yield Caveat(
            _weighs_on(model, param, joints),
            "each joint keeps the stiffness and damping that its springdamper gave: vary those too",
        )


def _weighs_on(model: mujoco.MjModel, param: str, joints: np.ndarray) -> np.ndarray:
    """Which elements of `param` are part of the inertia of these joints' trees."""
    bodies = np.isin(model.body_treeid, model.body_treeid[model.jnt_bodyid[joints]])
    if param in ("body_pos", "body_quat"):
        return bodies & bodies[model.body_parentid]
    return bodies[{"jnt_pos": model.jnt_bodyid, "dof_armature": model.dof_bodyid}.get(param, slice(None))]


def _derived_lengths(spec: mujoco.MjSpec, model: mujoco.MjModel, param: str) -> Iterator[Caveat]:
    """A tendon's length at rest and a muscle's range are measured once, unless the scene gives them."""
    if param not in ("body_pos", "body_quat", "site_pos", "geom_pos", "geom_quat", "geom_size"):
        return
    measured = {
        tendon.id: "springlength"
        for tendon in spec.tendons
        if model.tendon_stiffness[tendon.id] and (tendon.springlength == -1).all()
    }
    for actuator in spec.actuators:
        is_muscle = actuator.gaintype == mujoco.mjtGain.mjGAIN_MUSCLE
        if is_muscle and actuator.trntype == mujoco.mjtTrn.mjTRN_TENDON and not actuator.lengthrange.any():
            measured[model.actuator_trnid[actuator.id, 0]] = "lengthrange"
    for tendon, what in measured.items():
        name = describe(model, mjtObj.mjOBJ_TENDON, tendon)
        yield Caveat(_routes(model, param, tendon), f"{name} keeps the {what} that it was compiled with")


def _routes(model: mujoco.MjModel, param: str, tendon: int) -> np.ndarray:
    """Which elements of `param` shape a spatial tendon's path."""
    path = slice(model.tendon_adr[tendon], model.tendon_adr[tendon] + model.tendon_num[tendon])
    kinds = model.wrap_type[path]
    objects = model.wrap_objid[path]
    sites = objects[kinds == mjtWrap.mjWRAP_SITE.value]
    geoms = objects[kinds > mjtWrap.mjWRAP_SITE.value]
    if param == "site_pos":
        return np.isin(np.arange(model.nsite), sites)
    if param.startswith("geom"):
        return np.isin(np.arange(model.ngeom), geoms)
    carried = np.bincount([*model.site_bodyid[sites], *model.geom_bodyid[geoms]], minlength=model.nbody)
    for body in range(model.nbody - 1, 0, -1):
        carried[model.body_parentid[body]] += carried[body]
    # A body that carries the whole path moves it without stretching it.
    return (carried > 0) & (carried < carried[0])
