"""Which of a scene's geoms are ground: those that no joint moves, and that something can land on."""

import mujoco
import numpy as np

from abreast.scene.pairs import collides, collision_pairs, has_contacts, moves
from abreast.scene.scenery import scenery


def ground_by_root(model: mujoco.MjModel) -> dict[int, frozenset[int]]:
    """The geoms that each robot or loose object can land on, by the id of its topmost body.

    MuJoCo's filters decide: contype and conaffinity, exclusions and explicit pairs. What can land on
    nothing is left out.
    """
    alike = scenery(model)
    is_moving = moves(model)
    roots = model.body_rootid[model.geom_bodyid]
    grounds: dict[int, set[int]] = {}
    for pair in collision_pairs(model, alike):
        still, moving = sorted([pair.first, pair.second], key=is_moving.__getitem__)
        if not is_moving[still]:
            grounds.setdefault(int(roots[moving]), set()).update(map(int, alike.get(still, [still])))
    return {root: frozenset(geoms) for root, geoms in grounds.items()}


def ground_geoms(model: mujoco.MjModel, body: int | None = None) -> np.ndarray:
    """The ids of the geoms that `body`'s robot can land on, or by default that anything can.

    If the robot has no shapes that collide, or the scene has no robot, all that collides counts.
    """
    roots = model.body_rootid[model.geom_bodyid]
    own = moves(model) if body is None else (roots == model.body_rootid[body]) & (body > 0)
    if not (has_contacts(model) and (own & moves(model) & collides(model)).any()):
        return np.flatnonzero(collides(model) & ~moves(model) & ~own)
    grounds = [geoms for root, geoms in ground_by_root(model).items() if root in roots[own]]
    return np.array(sorted(frozenset().union(*grounds)), int)
