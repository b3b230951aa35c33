"""A default class for what we add to a user's scene, whose own defaults would otherwise shape it."""

import mujoco

_NAME = "abreast"
_FIELDS = {
    "geom": "type pos quat fromto size contype conaffinity condim priority friction solref solimp "
    "margin gap adhesion surfacevel mass density group rgba material meshname hfieldname",
    "site": "type pos quat fromto size",
    "actuator": "gaintype gainprm biastype biasprm dyntype dynprm actdim actearly gear inheritrange "
    "ctrllimited ctrlrange forcelimited forcerange actlimited actrange armature damping delay nsample",
}


def plain(spec: mujoco.MjSpec) -> mujoco.MjsDefault:
    """A default class in `spec` that has MuJoCo's built-in values."""
    if (known := spec.find_default(_NAME)) is not None:
        return known
    ours, fresh = spec.add_default(_NAME, spec.default), mujoco.MjSpec()
    for kind, fields in _FIELDS.items():
        for field in fields.split():
            setattr(getattr(ours, kind), field, getattr(getattr(fresh.default, kind), field))
    ours.geom.alt.type = ours.site.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    return ours
