"""Quaternions, in MuJoCo's order wxyz. Each function works on the last axis, and broadcasts over the rest."""

import math

import torch
from torch import Tensor


def rotate(quat: Tensor, vector: Tensor) -> Tensor:
    """A vector, from the frame that the quaternion describes into the world."""
    axis, vector = torch.broadcast_tensors(quat[..., 1:], vector)
    twice = 2 * torch.linalg.cross(axis, vector)
    return vector + quat[..., :1] * twice + torch.linalg.cross(axis, twice)


def rotate_inverse(quat: Tensor, vector: Tensor) -> Tensor:
    """A vector, from the world into the frame that the quaternion describes."""
    return rotate(quat_inverse(quat), vector)


def quat_inverse(quat: Tensor) -> Tensor:
    """The opposite of a unit quaternion's rotation."""
    return torch.cat([quat[..., :1], -quat[..., 1:]], -1)


def quat_multiply(second: Tensor, first: Tensor) -> Tensor:
    """The rotation that `first` and then `second` make, both about the world's axes."""
    a, b = torch.broadcast_tensors(second, first)
    scalar = a[..., :1] * b[..., :1] - (a[..., 1:] * b[..., 1:]).sum(-1, keepdim=True)
    axis = a[..., :1] * b[..., 1:] + b[..., :1] * a[..., 1:] + torch.linalg.cross(a[..., 1:], b[..., 1:])
    return torch.cat([scalar, axis], -1)


def quat_from_euler(roll_pitch_yaw: Tensor) -> Tensor:
    """A roll about x, then a pitch about y and then a yaw about z, all the world's axes, in radians."""
    cr, cp, cy = (roll_pitch_yaw / 2).cos().unbind(-1)
    sr, sp, sy = (roll_pitch_yaw / 2).sin().unbind(-1)
    w = cr * cp * cy + sr * sp * sy
    x = sr * cp * cy - cr * sp * sy
    y = cr * sp * cy + sr * cp * sy
    z = cr * cp * sy - sr * sp * cy
    return torch.stack([w, x, y, z], -1)


def angle_between(one: Tensor, other: Tensor) -> Tensor:
    """The angle of the rotation from one orientation to the other, from 0 to pi."""
    difference = quat_multiply(one, quat_inverse(other))
    return 2 * torch.atan2(difference[..., 1:].norm(dim=-1), difference[..., 0].abs())


def yaw(quat: Tensor) -> Tensor:
    """The heading of the frame's x axis, in radians from the world's x towards its y."""
    w, x, y, z = quat.unbind(-1)
    return torch.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


def wrap_angle(angle: Tensor) -> Tensor:
    """The same angle, from -pi to pi."""
    return (angle + math.pi) % math.tau - math.pi


def turn_about_vertical(start: Tensor, end: Tensor) -> Tensor:
    """The rotation about the world's z that takes one orientation nearest to another.

    Unlike a difference of `yaw`s, it holds for a body that points up or down too.
    """
    w, _, _, z = quat_multiply(end, quat_inverse(start)).unbind(-1)
    w = torch.where(w * w + z * z > 1e-12, w, 1.0)
    turn = torch.stack([w, torch.zeros_like(w), torch.zeros_like(w), z], -1)
    return turn / turn.norm(dim=-1, keepdim=True)
