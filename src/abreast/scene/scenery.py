"""Static boxes that differ only in place and size, so that one of them can stand for all in a pair."""

from collections import defaultdict
from collections.abc import Iterable

import mujoco
import numpy as np
from mujoco import mjtObj, mjtSensor

from abreast.scene.pairs import has_masks, moves

FEWEST = 24
_PLACING = frozenset(["geom_pos", "geom_quat", "geom_size", "body_pos", "body_quat"])
_SURFACE = ("contype", "conaffinity", "condim", "priority", "friction", "solref", "solimp", "margin", "gap")


def scenery(model: mujoco.MjModel, params: Iterable[str] = ()) -> dict[int, np.ndarray]:
    """Each set's geoms, by the first of them. There are none where `params` may move a geom."""
    if not _PLACING.isdisjoint(params):
        return {}
    boxes = is_fixed(model) & has_masks(model) & (model.geom_type == mujoco.mjtGeom.mjGEOM_BOX.value)
    boxes[[*model.pair_geom1, *model.pair_geom2, *_sensed(model, mjtObj.mjOBJ_GEOM)]] = False
    surfaces = np.column_stack([getattr(model, f"geom_{field}") for field in _SURFACE])
    roles, sets = _roles(model), defaultdict(list)
    for geom in np.flatnonzero(boxes).tolist():
        sets[surfaces[geom].tobytes(), roles[model.geom_bodyid[geom]]].append(geom)
    return {geoms[0]: np.array(geoms) for geoms in sets.values() if len(geoms) >= FEWEST}


def is_fixed(model: mujoco.MjModel) -> np.ndarray:
    """Which geoms neither a joint nor a mocap body moves."""
    return ~moves(model) & (model.body_mocapid[model.body_rootid[model.geom_bodyid]] < 0)


def placements(model: mujoco.MjModel) -> tuple[np.ndarray, np.ndarray]:
    """Each fixed geom's position and rotation matrix, in an array of all geoms."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    return data.geom_xpos.copy(), data.geom_xmat.reshape(-1, 3, 3).round(14)


def _sensed(model: mujoco.MjModel, kind: mjtObj) -> set[int]:
    """What contact sensors name."""
    own = model.sensor_type == mjtSensor.mjSENS_CONTACT.value
    subjects = model.sensor_objid[own & (model.sensor_objtype == kind.value)]
    return {*subjects.tolist(), *model.sensor_refid[own & (model.sensor_reftype == kind.value)].tolist()}


def _roles(model: mujoco.MjModel) -> list[tuple[int, int]]:
    """Equal for bodies that no exclude or sensor tells apart."""
    touch_sites = model.sensor_objid[model.sensor_type == mjtSensor.mjSENS_TOUCH.value]
    named = {*(model.exclude_signature >> 16), *(model.exclude_signature & 0xFFFF)}
    named |= {*model.site_bodyid[touch_sites], *_sensed(model, mjtObj.mjOBJ_BODY)}
    roots, roles = _sensed(model, mjtObj.mjOBJ_XBODY), list[tuple[int, int]]()
    for body, parent in enumerate(model.body_parentid):
        roles.append((body if body in roots or not body else roles[parent][0], body if body in named else -1))
    return roles
