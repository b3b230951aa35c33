"""Tells from a clip's own values what order its joints and its quaternions' parts are in."""

import re
from collections.abc import Sequence

import mujoco
import numpy as np

from abreast.motion.contents import Contents, QuaternionOrder
from abreast.motion.faults import FAR_BEYOND, beyond_limits
from abreast.motion.poses import joint_names, poses_of
from abreast.scene.editing.notes import Notes, listed

_SAMPLED_FRAMES = 200
_SAME_PLACE = 0.02
"""In metres: how far two models of one robot may put its bodies apart, on average."""
_LOCKED_IN_SHORT_G1 = re.compile(r"(waist_(roll|pitch)|.*_wrist_(pitch|yaw))")
"""What Unitree's G1 with 23 joints lacks."""


def joints_in_order(
    contents: Contents, model: mujoco.MjModel, asked: Sequence[str], notes: Notes
) -> np.ndarray:
    """A column for each of the model's joints. `asked` is an order's name, the columns' names, or empty."""
    ours = joint_names(model)
    columns = _column_names(contents, model, asked, notes)
    theirs = list(map(_plain, columns))
    foreign = [name for name in columns if _plain(name) not in map(_plain, ours)]
    missing = [name for name in ours if _plain(name) not in theirs]
    if foreign and missing:
        raise ValueError(f"it is for another robot: it has {listed(foreign)}, and lacks {listed(missing)}")
    if repeated := [name for name in columns if theirs.count(_plain(name)) > 1]:
        raise ValueError(f"it has the joint {repeated[0]} twice")
    if foreign:
        notes.add("left out, since the robot lacks them", *foreign)
    if missing:
        notes.add("held at zero", *missing)
    if contents.body_pos is not None:
        _check_bodies(contents, model, columns)
    return _arranged(contents.joint_pos, columns, ours)


def _column_names(contents: Contents, model: mujoco.MjModel, asked: Sequence[str], notes: Notes) -> list[str]:
    """The name of each of the file's joints: as asked for, as the file says, or as its values show."""
    count = contents.joint_pos.shape[1]
    asks_for_order = len(asked) == 1 and asked[0] in ("depth-first", "breadth-first")
    if not asks_for_order and (names := list(asked) or contents.joint_names):
        if len(names) != count:
            raise ValueError(
                f"it has {count} joints, so --joints takes that many names, or depth-first or breadth-first"
            )
        return names
    if not (orders := _usual_orders(model, count)):
        raise ValueError(
            f"it has {count} joints and the robot has {len(joint_names(model))}, so it is for another robot. "
            "If it is for some of this one's joints, name them with --joints"
        )
    if asks_for_order:
        return orders[asked[0]]
    order = _likeliest_order(contents, model, orders)
    notes.add(f"its joints are in {order} order (--joints overrides this)")
    return orders[order]


def quaternion_order(
    contents: Contents, joints: np.ndarray, model: mujoco.MjModel, fps: float
) -> QuaternionOrder:
    """In the wrong order, a robot is upside down, or hovers, or its feet slide."""
    frames = _sampled(len(joints) - 1)
    oddness = {}
    heights = []
    for order in ("wxyz", "xyzw"):
        qpos = np.hstack([contents.base_pos, as_wxyz(contents.base_quat, order), joints])
        now, after = poses_of(model, qpos[frames]), poses_of(model, qpos[frames + 1])
        slide = (after.pos - now.pos)[np.arange(len(frames)), now.lowest_body, :2] * fps
        floor = np.clip(np.median(now.lowest), -0.05, 0.05)
        oddness[order] = np.abs(now.lowest - floor).mean() + 0.1 * np.linalg.norm(slide, axis=1).mean()
        heights.append(now.pos[..., 2])
    best: QuaternionOrder = "wxyz" if oddness["wxyz"] <= oddness["xyzw"] else "xyzw"
    if usual := contents.usual_quaternion:
        return best if oddness[usual] > 3 * oddness[best] + 0.02 else usual
    # A base that stays upright and in its place reads the same both ways, but for where it faces.
    looks_the_same = np.abs(heights[0] - heights[1]).max() < 1e-4
    stays_in_place = np.ptp(contents.base_pos[:, :2], axis=0).max() < 1e-4
    if (looks_the_same and stays_in_place) or max(oddness.values()) > 1.5 * oddness[best] + 0.002:
        return best
    raise ValueError(
        "its values do not show whether its quaternions have w first or last: "
        "give --quaternion xyzw for a LAFAN1 or Unitree file, or --quaternion wxyz for Kimodo's"
    )


def as_wxyz(quats: np.ndarray, order: str) -> np.ndarray:
    """Quaternions of either order, in MuJoCo's."""
    return quats[:, [order.index(part) for part in "wxyz"]]


def _plain(name: str) -> str:
    """Without the endings that differ between models and exporters."""
    return re.sub(r"[ -]", "_", name.lower()).removesuffix("_dof").removesuffix("_joint")


def _arranged(values: np.ndarray, columns: list[str], ours: list[str]) -> np.ndarray:
    """A column for each of `ours`. One that the file lacks is zero."""
    places = {_plain(name): column for column, name in enumerate(columns)}
    return np.pad(values, ((0, 0), (0, 1)))[:, [places.get(_plain(name), -1) for name in ours]]


def _sampled(count: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, _SAMPLED_FRAMES).astype(int))


def _usual_orders(model: mujoco.MjModel, count: int) -> dict[str, list[str]]:
    """MuJoCo lists joints limb by limb, and PhysX by how many lie between them and the base."""
    names = joint_names(model)
    if len(names) != count:
        names = [name for name in names if not _LOCKED_IN_SHORT_G1.fullmatch(_plain(name))]
    if len(names) != count:
        return {}
    dofs = {int(model.joint(name).dofadr[0]) for name in names}

    def depth(name: str) -> int:
        dof, above = model.joint(name).dofadr[0], 0
        while (dof := model.dof_parentid[dof]) >= 0:
            above += dof in dofs
        return above

    return {"depth-first": names, "breadth-first": sorted(names, key=depth)}


def _likeliest_order(contents: Contents, model: mujoco.MjModel, orders: dict[str, list[str]]) -> str:
    """By where that puts the bodies, if the file has those. Else depth-first, unless only the other fits."""
    if contents.body_pos is not None:
        return min(orders, key=lambda order: _misses(contents, model, orders[order]).mean())
    excess = {
        order: beyond_limits(model, _arranged(contents.joint_pos, columns, joint_names(model))).max()
        for order, columns in orders.items()
    }
    is_shuffled = excess["depth-first"] > FAR_BEYOND and excess["breadth-first"] < 0.02
    return "breadth-first" if is_shuffled else "depth-first"


def _misses(contents: Contents, model: mujoco.MjModel, columns: list[str]) -> np.ndarray:
    """In some frames, how far on average our bodies are from the nearest of the file's."""
    assert contents.body_pos is not None
    ours, frames = joint_names(model), _sampled(len(contents.joint_pos))
    quats = as_wxyz(contents.base_quat[frames], contents.quaternion or "wxyz")
    qpos = np.hstack([contents.base_pos[frames], quats, _arranged(contents.joint_pos[frames], columns, ours)])
    moved = [int(model.joint(name).bodyid[0]) for name in ours if _plain(name) in map(_plain, columns)]
    placed = poses_of(model, qpos, moved).pos
    return np.linalg.norm(placed[:, :, None] - contents.body_pos[frames, None], axis=3).min(2).mean(1)


def _check_bodies(contents: Contents, model: mujoco.MjModel, columns: list[str]) -> None:
    misses = _misses(contents, model, columns)
    if not misses.mean() <= _SAME_PLACE:
        frame = _sampled(len(contents.joint_pos))[misses.argmax()]
        raise ValueError(
            f"in frame {frame} its bodies are {100 * misses.max():.0f} cm from where its joints put this "
            "robot's, so it is for another robot. If only an order is unusual, give --joints or --quaternion"
        )
