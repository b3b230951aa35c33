"""Where each body is and how it moves, from `qpos` and `qvel`. PhysX's own figures lag behind a reset."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from abreast.arena import PlainModel


def multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The product of quaternions, wxyz: the turn `b`, and then `a`."""
    (aw, av), (bw, bv) = (a[..., :1], a[..., 1:]), (b[..., :1], b[..., 1:])
    return np.concatenate([aw * bw - (av * bv).sum(-1, keepdims=True), aw * bv + bw * av + cross(av, bv)], -1)


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The cross product along the last axis, without the overhead of `np.cross`."""
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


def inverse(quat: np.ndarray) -> np.ndarray:
    """The opposite turn of a unit quaternion."""
    return quat * [1, -1, -1, -1]


def rotate(quat: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """A vector, turned by a unit quaternion."""
    twice = 2 * cross(quat[..., 1:], vector)
    return vector + quat[..., :1] * twice + cross(quat[..., 1:], twice)


class Frame(NamedTuple):
    """A pose and its velocity in the world, with a row for each environment."""

    pos: np.ndarray
    quat: np.ndarray
    linear: np.ndarray
    angular: np.ndarray

    def carrying(self, pos: np.ndarray, quat: np.ndarray) -> Frame:
        """The frame that is fixed to this one, at `pos` and `quat` within it."""
        arm = rotate(self.quat, pos)
        return Frame(
            self.pos + arm, multiply(self.quat, quat), self.linear + cross(self.angular, arm), self.angular
        )

    def seen_from(self, base: Frame) -> Frame:
        """This frame's pose and velocity relative to `base`, along the axes of `base`."""
        back, arm = inverse(base.quat), self.pos - base.pos
        linear = self.linear - base.linear - cross(base.angular, arm)
        return Frame(
            rotate(back, arm),
            multiply(back, self.quat),
            rotate(back, linear),
            rotate(back, self.angular - base.angular),
        )


_NO_TURN = np.eye(4)[0]


def body_frames(model: PlainModel, qpos: np.ndarray, qvel: np.ndarray) -> list[Frame]:
    """Forward kinematics: each body's frame, for rows of `qpos` and `qvel`."""
    still = np.zeros((len(qpos), 3))
    frames = [Frame(still, np.tile(_NO_TURN, (len(qpos), 1)), still, still)]
    for body in range(1, model.nbody):
        frame = frames[model.body_parentid[body]].carrying(model.body_pos[body], model.body_quat[body])
        for joint in np.flatnonzero(model.jnt_bodyid == body):
            at = model.jnt_qposadr[joint]
            dof = model.jnt_dofadr[joint]
            axis = model.jnt_axis[joint]
            amount = qpos[:, at, None] - model.qpos0[at]
            rate = qvel[:, dof, None] * rotate(frame.quat, axis)
            if model.jnt_kind[joint] == "free":
                pos, quat = np.split(qpos[:, at : at + 7], [3], axis=1)
                linear, angular = np.split(qvel[:, dof : dof + 6], [3], axis=1)
                quat = quat / np.linalg.norm(quat, axis=1, keepdims=True)
                frame = Frame(pos, quat, linear, rotate(quat, angular))
            elif model.jnt_kind[joint] == "slide":
                frame = frame.carrying(amount * axis, _NO_TURN)
                frame = frame._replace(linear=frame.linear + rate)
            else:
                pivot = frame.carrying(
                    model.jnt_pos[joint], np.hstack([np.cos(amount / 2), np.sin(amount / 2) * axis])
                )
                frame = pivot._replace(angular=pivot.angular + rate).carrying(-model.jnt_pos[joint], _NO_TURN)
        frames.append(frame)
    return frames
