"""Which of a scene's geoms are ground: those that no joint moves, and that something can land on."""

import mujoco
import numpy as np
from mujoco import mjtDisableBit as Flag

from abreast.scene.pairs import collision_pairs
from abreast.scene.scenery import scenery


def ground_by_root(model: mujoco.MjModel) -> dict[int, frozenset[int]]:
    """The geoms that each robot or loose object can land on, by the id of its topmost body.

    MuJoCo's filters decide: contype and conaffinity, exclusions and explicit pairs. What can land on
    nothing is left out.
    """
    alike = scenery(model)
    moves = model.body_treeid[model.geom_bodyid] >= 0
    roots = model.body_rootid[model.geom_bodyid]
    grounds: dict[int, set[int]] = {}
    for pair in collision_pairs(model, alike):
        still, moving = sorted([pair.first, pair.second], key=moves.__getitem__)
        if not moves[still]:
            grounds.setdefault(int(roots[moving]), set()).update(map(int, alike.get(still, [still])))
    return {root: frozenset(geoms) for root, geoms in grounds.items()}


def ground_geoms(model: mujoco.MjModel, body: int | None = None) -> np.ndarray:
    """The ids of the geoms that `body`'s robot can land on, or by default that anything can.

    If the robot has no shapes that collide, or the scene has no robot, all that collides counts.
    """
    collides = (model.geom_contype | model.geom_conaffinity) != 0
    collides[[*model.pair_geom1, *model.pair_geom2]] = True
    moves = model.body_treeid[model.geom_bodyid] >= 0
    roots = model.body_rootid[model.geom_bodyid]
    own = moves if body is None else (roots == model.body_rootid[body]) & (body > 0)
    has_contacts = not model.opt.disableflags & (Flag.mjDSBL_CONTACT.value | Flag.mjDSBL_CONSTRAINT.value)
    if not (has_contacts and (own & moves & collides).any()):
        return np.flatnonzero(collides & ~moves & ~own)
    grounds = [geoms for root, geoms in ground_by_root(model).items() if root in roots[own]]
    return np.array(sorted(frozenset().union(*grounds)), int)
