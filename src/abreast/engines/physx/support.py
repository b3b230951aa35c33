"""What the PhysX adapter covers."""

from __future__ import annotations

from typing import Any, Iterator

import numpy as np

from abreast.arena import PlainModel, Request
from abreast.engines.physx import sensors

PARAMS = (
    "body_mass", "body_inertia", "body_ipos", "body_iquat", "geom_friction", "dof_armature", "dof_damping",
    "dof_frictionloss", "jnt_stiffness", "actuator_gainprm", "actuator_biasprm", "actuator_forcerange",
)  # fmt: skip
_ABSENT = {
    "neq": "equalities", "ntendon": "tendons", "nflex": "flexes", "nplugin": "plugins",
    "nmocap": "mocap bodies", "npair": "explicit contact pairs", "na": "actuators with activation",
    "nhistory": "delays and histories", "ngravcomp": "gravity compensation",
}  # fmt: skip
_UNSET = (
    "jnt_stiffnesspoly", "dof_dampingpoly", "actuator_damping", "actuator_armature", "actuator_trntype",
    "actuator_gaintype", "geom_adhesion", "geom_surfacevel",
)  # fmt: skip
_UNSET_OPTIONS = ("density", "viscosity", "disableactuator")
_FILTER_BITS = 32


def ignored_pairs(model: Any, pairs: np.ndarray) -> list[tuple[int, int]]:
    """The pairs of bodies that contype and conaffinity let touch, PhysX would not skip, and MuJoCo does."""
    geoms = np.unique(pairs).astype(int)
    bodies = model.geom_bodyid[geoms]
    allowed = model.geom_contype[geoms, None] & model.geom_conaffinity[geoms]
    wanted = {(min(pair), max(pair)) for pair in model.geom_bodyid[pairs.astype(int)].tolist()}
    possible = {(min(a, b), max(a, b)) for a, b in bodies[np.argwhere(allowed)].tolist() if a != b}

    def is_skipped(a: int, b: int) -> bool:
        neighbours = model.body_parentid[b] == a and model.body_treeid[a] >= 0 and model.body_jntnum[b] <= 1
        return neighbours or max(model.body_treeid[[a, b]]) < 0

    return sorted(pair for pair in possible - wanted if not is_skipped(*pair))


def reasons(model: PlainModel, request: Request) -> Iterator[str]:
    """Names each thing in the scene or the request that the adapter cannot do."""
    yield from (what for count, what in _ABSENT.items() if getattr(model, count))
    yield from (name for name in _UNSET if getattr(model, name).any())
    yield from (f"option {name}" for name in _UNSET_OPTIONS if getattr(model.opt, name))
    yield from (f"{name} for each environment" for name in request.params if name not in PARAMS)
    for joint, (kind, name) in enumerate(zip(model.jnt_kind, model.jnt_names.tolist())):
        dofs, drivers = model.dof_jntid == joint, (model.actuator_trnid[:, 0] == joint).sum()
        is_held = (
            model.jnt_stiffness[joint]
            or (model.dof_damping + model.dof_armature + model.dof_frictionloss)[dofs].any()
        )
        if kind == "ball" or drivers > 1 or (kind == "free" and (drivers or is_held)):
            what = "with two actuators" if drivers > 1 else "with a drive or a loss" * (kind == "free")
            yield f"{kind} joint {name or joint!r} {what}".rstrip()
    for geom in np.unique(model.pairs).astype(int):
        if model.geom_kind[geom] in ("hfield", "sdf"):
            yield f"{model.geom_kind[geom]} geom {model.geom_names.tolist()[geom] or geom!r}"
    if len(ignored_pairs(model, model.pairs)) > _FILTER_BITS:
        yield f"more than {_FILTER_BITS} pairs of bodies that are kept from touching"
    for sensor in dict.fromkeys(reading.sensor for reading in request.readings):
        if not _can_read(model, sensor):
            yield f"{model.sensor_kind[sensor]} sensor {model.sensor_names.tolist()[sensor]!r}"


def _can_read(model: PlainModel, sensor: int) -> bool:
    kind = model.sensor_kind[sensor]
    objects = {model.sensor_objkind[sensor], model.sensor_refkind[sensor]}
    if kind == "contact":
        fields, reduction, slots = model.sensor_intprm[sensor, :3]
        is_net = reduction == sensors.NET_FORCE and fields <= sensors.FOUND | sensors.FORCE
        return slots == 1 and "site" not in objects and (fields == sensors.FOUND or is_net)
    is_round = kind != "touch" or model.site_kind[model.sensor_objid[sensor]] == "sphere"
    return (
        kind in sensors.KINDS
        and objects <= set(sensors.OBJECTS)
        and is_round
        and not model.sensor_cutoff[sensor]
    )
