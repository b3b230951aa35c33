"""What MuJoCo derives from the bodies' poses at rest, for when those vary by environment."""

from mujoco import mjtEq, mjtObj

from abreast.arena.implied import DERIVES_RELPOSE, free_poses
from abreast.jit.values import Array, single
from abreast.lanes.core.model import Model
from abreast.lanes.core.spatial import quat_inverse, quat_product, zeros
from abreast.lanes.smooth.kinematics import Kinematics


def follow_params(model: Model) -> None:
    """Updates free joints' `qpos0` and `qpos_spring`, and then the anchors of connections and welds.

    Mocap bodies must still have their poses at rest.
    """
    if model.varying.isdisjoint(["body_pos", "body_quat"]):
        return
    model.qpos0 = model.qpos0.astype(object)
    model.qpos_spring = model.qpos_spring.astype(object)
    for name, body, columns in free_poses(model.source):
        if name in model.varying:
            model.qpos0[columns] = model.qpos_spring[columns] = getattr(model, name)[body]
    if of_bodies := [i for i in model.equalities if model.eq_objtype[i] == mjtObj.mjOBJ_BODY.value]:
        rest = Kinematics(model, model.qpos0, zeros(model.nv))
        model.eq_data = model.eq_data.astype(object)
        for equality in of_bodies:
            _anchor(rest, equality)


def _anchor(rest: Kinematics, equality: int) -> None:
    """Makes an equality hold at rest. Its own anchor is on a connection's first body, and a weld's second."""
    model = rest.model
    data = model.eq_data[equality]
    first, second = model.equality_bodies(equality)
    if model.eq_type[equality] == mjtEq.mjEQ_CONNECT.value:
        data[3:6] = _seen_from(rest, second, first, data[:3])
    elif data[DERIVES_RELPOSE]:
        data[3:6] = _seen_from(rest, first, second, data[:3])
        data[6:10] = quat_product(quat_inverse(rest.poses[first].quat), rest.poses[second].quat)


def _seen_from(rest: Kinematics, viewer: int, body: int, point: Array) -> Array:
    """A point in `body`'s frame, in `viewer`'s."""
    apart = (
        rest.poses[body].point(point) + rest.origins[body] - (rest.poses[viewer].pos + rest.origins[viewer])
    )
    return single(apart) @ rest.poses[viewer].rot
