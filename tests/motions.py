"""A clip for the G1, and a writer of each kind of motion file."""

import functools
import pickle

import mujoco
import numpy as np

from abreast.motion.poses import poses_of
from abreast.motion.sway import sway
from abreast.scene import load_model
from abreast.tasks import g1_walk

PHYSX_ORDER = """left_hip_pitch right_hip_pitch waist_yaw left_hip_roll right_hip_roll waist_roll left_hip_yaw
    right_hip_yaw waist_pitch left_knee right_knee left_shoulder_pitch right_shoulder_pitch left_ankle_pitch
    right_ankle_pitch left_shoulder_roll right_shoulder_roll left_ankle_roll right_ankle_roll
    left_shoulder_yaw right_shoulder_yaw left_elbow right_elbow left_wrist_roll right_wrist_roll
    left_wrist_pitch right_wrist_pitch left_wrist_yaw right_wrist_yaw""".split()  # noqa: SIM905


@functools.cache
def g1():
    return load_model(g1_walk.scene())


def joint_names():
    return [g1().joint(i).name for i in range(1, g1().njnt)]


def frames(fps, heading=0.7, seconds=6):
    """The built-in clip at some rate, somewhere else, and with its pelvis rolled and pitched a little."""
    qpos = sway(g1(), 1 / fps).qpos[: round(seconds * fps) + 1]
    cos, sin = np.cos(heading), np.sin(heading)
    qpos[:, :2] = qpos[:, :2] @ [[cos, sin], [-sin, cos]] + [3, -2]
    for row, tilt in zip(qpos, 0.02 * np.sin(np.arange(len(qpos)) / fps), strict=True):
        mujoco.mju_euler2Quat(row[3:7], [tilt, -tilt / 2, heading], "XYZ")
    qpos[:, 2] -= poses_of(g1(), qpos).lowest
    return qpos


def save_csv(path, rows, header="", **options):
    np.savetxt(path.with_suffix(".csv"), rows, delimiter=",", header=header, comments="", **options)
    return path.with_suffix(".csv")


def kimodo(path, qpos):
    return save_csv(path, qpos)


def lafan(path, qpos):
    return save_csv(path, qpos[:, [0, 1, 2, 4, 5, 6, 3, *range(7, qpos.shape[1])]])


def bones_seed(path, qpos):
    w, x, y, z = qpos[:, 3:7].T
    roll = np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    yaw = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    angles = np.column_stack([roll, np.arcsin(2 * (w * y - x * z)), yaw, qpos[:, 7:]])
    root = [f"root_{kind}{axis}" for kind in ("translate", "rotate") for axis in "XYZ"]
    header = ",".join(["Frame", *root, *(f"{name}_joint_dof" for name in joint_names())])
    return save_csv(path, np.column_stack([range(len(qpos)), 100 * qpos[:, :3], np.degrees(angles)]), header)


def _npz(path, qpos, bodies, **arrays):
    data, ids, pos, quat = mujoco.MjData(g1()), [g1().body(name).id for name in bodies], [], []
    for data.qpos in qpos:
        mujoco.mj_kinematics(g1(), data)
        pos.append(data.xpos[ids])
        quat.append(data.xquat[ids])
    speeds = dict.fromkeys(["body_lin_vel_w", "body_ang_vel_w"], np.zeros_like(pos))
    poses = {"body_pos_w": np.float32(pos), "body_quat_w": np.float32(quat)}
    np.savez(path.with_suffix(".npz"), fps=[50], joint_vel=0 * qpos[:, 7:], **poses, **speeds, **arrays)
    return path.with_suffix(".npz")


def mjlab(path, qpos):
    return _npz(path, qpos, ["pelvis", *joint_names()], joint_pos=qpos[:, 7:])


def beyond_mimic(path, qpos):
    columns = [7 + joint_names().index(name) for name in PHYSX_ORDER]
    return _npz(path, qpos, ["pelvis", *PHYSX_ORDER], joint_pos=qpos[:, columns])


def holosoma(path, qpos):
    bodies, joints = ["world", "pelvis", *joint_names()], [f"{name}_joint" for name in joint_names()]
    return _npz(path, qpos, bodies, joint_pos=qpos, joint_names=joints, body_names=bodies)


def gmr(path, qpos, protocol=4):
    stored = {"fps": np.float64(30), "root_pos": qpos[:, :3], "root_rot": qpos[:, [4, 5, 6, 3]]}
    stored |= {"dof_pos": qpos[:, 7:].copy(), "local_body_pos": None, "link_body_list": np.array(["pelvis"])}
    path.with_suffix(".pkl").write_bytes(pickle.dumps(stored, protocol))
    return path.with_suffix(".pkl")


RATES = {kimodo: 30, lafan: 30, bones_seed: 120, mjlab: 50, beyond_mimic: 50, holosoma: 50, gmr: 30}
