"""Values of parameters that MuJoCo's physics never reads, or that something else in the scene overrides."""

from collections.abc import Collection, Iterator

import mujoco
import numpy as np
from mujoco import mjtBias, mjtDisableBit, mjtFricMix, mjtGain, mjtGeom, mjtJoint, mjtObj, mjtTrn, mjtWrap

from abreast.scene.actuators import other_force_limits
from abreast.scene.caveats import Caveat
from abreast.scene.names import describe, word
from abreast.scene.pairs import collides, collision_pairs, deciding_geoms
from abreast.scene.scenery import scenery

_SURFACE = ("geom_friction", "geom_solref", "geom_solimp")
_SWITCHES = {
    "gravity": [mjtDisableBit.mjDSBL_GRAVITY],
    "jnt_stiffness": [mjtDisableBit.mjDSBL_SPRING],
    "dof_damping": [mjtDisableBit.mjDSBL_DAMPER],
    "dof_frictionloss": [mjtDisableBit.mjDSBL_FRICTIONLOSS, mjtDisableBit.mjDSBL_CONSTRAINT],
    "actuator_gainprm": [mjtDisableBit.mjDSBL_ACTUATION],
    "actuator_biasprm": [mjtDisableBit.mjDSBL_ACTUATION],
    "actuator_forcerange": [mjtDisableBit.mjDSBL_ACTUATION],
}
# How many of an element's columns are read, where that is not all of them.
_SIZES = {
    mjtGeom.mjGEOM_PLANE: 0,
    mjtGeom.mjGEOM_SPHERE: 1,
    mjtGeom.mjGEOM_CAPSULE: 2,
    mjtGeom.mjGEOM_CYLINDER: 2,
}
_GAINS = {mjtGain.mjGAIN_FIXED: 1, mjtGain.mjGAIN_AFFINE: 3, mjtGain.mjGAIN_SO3: 1, mjtGain.mjGAIN_PID: 1}
_BIASES = {mjtBias.mjBIAS_NONE: 0, mjtBias.mjBIAS_AFFINE: 3, mjtBias.mjBIAS_SO3: 3}
_CONDIM_OF_FRICTION = np.array([3, 4, 6])
"""The least `condim` that has sliding, spinning and rolling friction."""


def unread(model: mujoco.MjModel, param: str, params: Collection[str]) -> Iterator[Caveat]:
    """The values of one of the `params` that make no difference, whatever they are."""
    for flag in _SWITCHES.get(param, []):
        if model.opt.disableflags & flag.value:
            yield Caveat(np.ones(1, bool), f'the scene has <flag {word(flag)}="disable"/>')
    if param.startswith("body"):
        yield from _of_bodies(model, param, params)
    if param.startswith("geom"):
        yield from _of_geoms(model, param)
    if param.startswith("site"):
        yield Caveat(~_used_sites(model), "no sensor, equality, tendon or actuator uses it")
    if param == "jnt_pos":
        pivots = np.isin(model.jnt_type, [mjtJoint.mjJNT_HINGE.value, mjtJoint.mjJNT_BALL.value])
        yield Caveat(~pivots, "only a hinge or a ball joint has a pivot")
    if param.startswith("actuator"):
        yield from _of_actuators(model, param)


def overridden(
    model: mujoco.MjModel, param: str, chosen: np.ndarray, low: np.ndarray, high: np.ndarray
) -> Iterator[Caveat]:
    """What keeps the values in the mask `chosen` from acting over their whole range, from `low` to `high`."""
    if param in _SURFACE:
        yield from _masked(model, param, chosen, low, high)
    if param == "geom_solref" and not model.opt.disableflags & mjtDisableBit.mjDSBL_REFSAFE.value:
        yield Caveat(
            chosen[:, 0] & (low[:, 0] > 0) & (high[:, 0] < 2 * model.opt.timestep),
            "MuJoCo raises a time constant to two time steps",
        )
    if param == "actuator_forcerange":
        least, most = other_force_limits(model).T
        beyond = np.column_stack([low[:, 0] < least, high[:, 1] > most])
        yield Caveat(
            (chosen & beyond & ~np.isclose(np.abs([low[:, 0], high[:, 1]]), np.abs([least, most])).T).any(1),
            "its joint's actuatorfrcrange or its own ctrlrange caps the force within that range",
        )


def _of_bodies(model: mujoco.MjModel, param: str, params: Collection[str]) -> Iterator[Caveat]:
    if param in ("body_pos", "body_quat"):
        yield Caveat(np.arange(model.nbody) == 0, "the world stays where it is")
        return
    yield Caveat(model.body_treeid < 0, "no joint moves it")
    if param != "body_mass":
        turns = np.zeros(model.nbody, bool)
        turns[model.jnt_bodyid[model.jnt_type != mjtJoint.mjJNT_SLIDE.value]] = True
        for body, parent in enumerate(model.body_parentid):
            turns[body] |= turns[parent]
        yield Caveat(~turns, "no joint turns it")
    if param == "body_iquat" and "body_inertia" not in params:
        spread = np.ptp(model.body_inertia, axis=1)
        yield Caveat(spread <= 1e-9 * model.body_inertia.max(1), "its inertia is the same about every axis")


def _of_geoms(model: mujoco.MjModel, param: str) -> Iterator[Caveat]:
    condims = _condims(model)
    if param in _SURFACE:
        yield Caveat(condims == 0, "it collides with nothing")
        if model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_OVERRIDE.value:
            yield Caveat(np.ones(1, bool), 'the scene has <flag override="enable"/>')
    else:
        yield Caveat((condims == 0) & ~_used_geoms(model), "it collides with nothing")
    if param == "geom_friction":
        yield Caveat(condims[:, None] < _CONDIM_OF_FRICTION, "its contacts' condim leaves that friction out")
    if param == "geom_size":
        counts = [_SIZES.get(mjtGeom(kind), 3) for kind in model.geom_type]
        yield Caveat(_columns_past(counts, 3), "its shape does not collide by that size")
    if param == "geom_quat":
        is_sphere = model.geom_type == mjtGeom.mjGEOM_SPHERE.value
        yield Caveat(is_sphere & ~_sensed(model, mjtObj.mjOBJ_GEOM, model.ngeom), "it is a sphere")


def _of_actuators(model: mujoco.MjModel, param: str) -> Iterator[Caveat]:
    is_off = [
        0 <= g <= 30 and bool(model.opt.disableactuator >> g & 1) for g in model.actuator_group.tolist()
    ]
    yield Caveat(np.array(is_off, bool), "its group is disabled")
    if param == "actuator_gainprm":
        counts = [_GAINS.get(mjtGain(kind), mujoco.mjNGAIN) for kind in model.actuator_gaintype]
        yield Caveat(_columns_past(counts, mujoco.mjNGAIN), "its gaintype does not read that")
    if param == "actuator_biasprm":
        counts = [_BIASES.get(mjtBias(kind), mujoco.mjNBIAS) for kind in model.actuator_biastype]
        yield Caveat(_columns_past(counts, mujoco.mjNBIAS), "its biastype does not read that")


def _columns_past(counts: list[int], width: int) -> np.ndarray:
    return np.arange(width) >= np.reshape(counts, (-1, 1))


def _condims(model: mujoco.MjModel) -> np.ndarray:
    """The largest `condim` of each geom's contacts, and zero if it can have none."""
    if model.nflex:
        return np.where(collides(model), _CONDIM_OF_FRICTION[-1], 0)
    alike = scenery(model)
    condims = np.zeros(model.ngeom, int)
    for pair in collision_pairs(model, alike):
        both = [pair.first, pair.second]
        condims[both] = np.maximum(condims[both], pair.condim)
    for first, geoms in alike.items():
        condims[geoms] = condims[first]
    return condims


def _sensed(model: mujoco.MjModel, kind: mjtObj, count: int) -> np.ndarray:
    subjects = model.sensor_objid[model.sensor_objtype == kind.value]
    references = model.sensor_refid[model.sensor_reftype == kind.value]
    return np.isin(np.arange(count), [*subjects, *references])


def _used_geoms(model: mujoco.MjModel) -> np.ndarray:
    """Which geoms matter to more than contacts."""
    has_rays = (model.sensor_type == mujoco.mjtSensor.mjSENS_RANGEFINDER.value).any()
    wrapped = np.isin(np.arange(model.ngeom), model.wrap_objid[model.wrap_type > mjtWrap.mjWRAP_SITE.value])
    return has_rays | wrapped | _sensed(model, mjtObj.mjOBJ_GEOM, model.ngeom) | (model.geom_fluid[:, 0] > 0)


def _used_sites(model: mujoco.MjModel) -> np.ndarray:
    held = model.eq_objtype == mjtObj.mjOBJ_SITE.value
    on_sites = [mjtTrn.mjTRN_SITE.value, mjtTrn.mjTRN_SLIDERCRANK.value, mjtTrn.mjTRN_SO3.value]
    used = [
        *model.eq_obj1id[held],
        *model.eq_obj2id[held],
        *model.actuator_trnid[np.isin(model.actuator_trntype, on_sites)].flat,
        *model.wrap_objid[model.wrap_type == mjtWrap.mjWRAP_SITE.value],
        # A geom that a tendon wraps around names the site on whose side it passes.
        *model.wrap_prm[model.wrap_type > mjtWrap.mjWRAP_SITE.value],
    ]
    return np.isin(np.arange(model.nsite), used) | _sensed(model, mjtObj.mjOBJ_SITE, model.nsite)


def _masked(
    model: mujoco.MjModel, param: str, chosen: np.ndarray, low: np.ndarray, high: np.ndarray
) -> Iterator[Caveat]:
    """A contact's surface comes from both geoms, so the other one can make a value pointless."""
    alike = scenery(model)
    is_chosen = np.count_nonzero(chosen, axis=1) > 0
    column = chosen.any(0).argmax()
    for pair in collision_pairs(model, alike):
        for geom, other in ((pair.first, pair.second), (pair.second, pair.first)):
            ours = alike.get(geom, np.array([geom]))
            ours = ours[is_chosen[ours]]
            if not len(ours) or (is_chosen[other] and pair.explicit is None):
                continue
            is_outweighed = param == "geom_friction" and _outweighs(
                model, model.geom_friction[other, column], low[ours, column].min(), high[ours, column].max()
            )
            deciding = deciding_geoms(model, geom, other)
            if pair.explicit is not None or geom not in deciding or (other in deciding and is_outweighed):
                fix = "give it the higher priority" if pair.explicit is None else "remove their <pair>"
                masking = describe(model, mjtObj.mjOBJ_GEOM, other)
                yield Caveat(np.isin(np.arange(model.ngeom), ours), f"{masking} masks it: {fix}")
                return


def _outweighs(model: mujoco.MjModel, theirs: float, low: float, high: float) -> bool:
    """Whether the other geom's friction is the contact's, for some of a range of frictions."""
    if mjtFricMix(model.opt.fricmix) == mjtFricMix.mjFRICMIX_MAX:
        return low < theirs
    if mjtFricMix(model.opt.fricmix) == mjtFricMix.mjFRICMIX_MIN:
        return high > theirs
    return theirs == 0
