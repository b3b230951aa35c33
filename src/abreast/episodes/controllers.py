"""The built-in controllers. Each of the later ones drives an earlier one, which `via` names."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from abreast.episodes.parts import DT, Controller, finite_numbers
from abreast.episodes.robot_batch import RobotBatch
from abreast.policy import load_policy
from abreast.policy.run import TRAINED
from abreast.scene import panda

_POLICY_BATCH = 16
"""A network's rounding depends on its batch's size, so it always gets this one."""


@dataclass(frozen=True)
class JointTargets(Controller):
    """Takes a control for each actuator, in the model's order, and applies it as it is."""

    def parse(self, robots: RobotBatch, arguments: Any) -> np.ndarray:
        """Takes a number for each actuator."""
        return finite_numbers(arguments, robots.rest.shape, f"{len(robots.rest)} numbers")

    def control(self, robots: RobotBatch, rows: np.ndarray, arguments: Sequence[Any]) -> np.ndarray:
        """The arguments themselves."""
        return np.array(arguments)


@dataclass(frozen=True)
class EndEffector(Controller):
    """Takes the arm's hand, pointing down, along a straight line to a place in the world."""

    speed: float = 0.4
    turn_rate: float = 2.0

    def parse(self, robots: RobotBatch, arguments: Any) -> np.ndarray:
        """Takes x, y and z in the world, a yaw, and the gripper's opening from 0 to 1."""
        return finite_numbers(arguments, (5,), "x, y, z, a yaw, and the opening from 0 to 1")

    def control(self, robots: RobotBatch, rows: np.ndarray, arguments: Sequence[Any]) -> np.ndarray:
        """Moves the hand's target a step towards the place, and gives the joint angles for that."""
        wanted, moved = np.array(arguments), robots.memory("hand_moved", 4)
        place = ((wanted[:, :3] - robots.pos[rows])[:, None] @ robots.rot[rows])[:, 0]
        left = place - panda.HOME - moved[rows, :3]
        # The gripper is the same after half a turn.
        turn = (wanted[:, 3] - robots.yaw[rows] + np.pi / 2) % np.pi - np.pi / 2 - moved[rows, 3]
        stride = self.speed * DT
        moved[rows, :3] += left * stride / np.maximum(np.linalg.norm(left, axis=1, keepdims=True), stride)
        moved[rows, 3] += turn.clip(-self.turn_rate * DT, self.turn_rate * DT)
        joints = panda.hand_down(np, *(moved[rows] + [*panda.HOME, 0]).T)
        return np.column_stack([*joints, panda.OPEN * wanted[:, 4].clip(0, 1)])


class _Velocity(Controller):
    def parse(self, robots: RobotBatch, arguments: Any) -> np.ndarray:
        return finite_numbers(arguments, (3,), "a forward and a sideways speed, and a rate of turn")


@dataclass(frozen=True)
class DifferentialDrive(_Velocity):
    """Two wheels, left and right. It cannot go sideways."""

    wheel_radius: float
    track: float

    def control(self, robots: RobotBatch, rows: np.ndarray, arguments: Sequence[Any]) -> np.ndarray:
        """The wheels' speeds, in rad/s, for a forward speed and a rate of turn."""
        forward, _, turn = np.transpose(arguments)
        return (
            np.stack([forward - turn * self.track / 2, forward + turn * self.track / 2], 1)
            / self.wheel_radius
        )


@dataclass(frozen=True)
class Go2Trot(_Velocity):
    """The trained policy that comes with Abreast, given what the task go2-walk shows it."""

    def control(self, robots: RobotBatch, rows: np.ndarray, arguments: Sequence[Any]) -> np.ndarray:
        """The policy's joint targets, with the velocity clipped to the range that it was trained on."""
        last, phase = robots.memory("last_action", 12), 2 * np.pi / 24 * (robots.steps[rows, None] % 24)
        commands = np.clip(arguments, (-0.6, -0.4, -0.8), (1, 0.4, 0.8))
        stepping = robots.memory("stepping", 1)
        is_told_to_move = np.linalg.norm(commands, axis=1, keepdims=True) > 0.05
        stepping[rows] = np.clip(stepping[rows] + np.where(is_told_to_move, DT, -DT) / 0.3, 0, 1)
        clock = stepping[rows] * np.hstack([np.sin(phase), np.cos(phase)])
        sensed = [
            robots.ang_vel[rows],
            robots.up[rows],
            robots.joint_pos[rows] - robots.rest,
            robots.joint_vel[rows],
        ]
        obs = np.hstack([*sensed, commands, last[rows], clock])
        padded = torch.from_numpy(np.pad(obs, ((0, -len(rows) % _POLICY_BATCH), (0, 0))))
        last[rows] = (
            torch.cat([_go2_policy()(part) for part in padded.split(_POLICY_BATCH)])[: len(rows)]
            .clamp(-5, 5)
            .numpy()
        )
        return robots.rest + 0.25 * last[rows]


_go2_policy = functools.cache(lambda: load_policy(TRAINED / "go2-walk"))


@dataclass(frozen=True)
class MoveTo(Controller):
    """Turns towards a point, and goes there. It stops within `tolerance` metres of it."""

    speed: float = 0.8
    turn_rate: float = 0.8
    tolerance: float = 0.05
    via: str = "velocity"

    def parse(self, robots: RobotBatch, arguments: Any) -> np.ndarray:
        """Takes the point's x and y in the world."""
        return finite_numbers(arguments, (2,), "x and y")

    def control(self, robots: RobotBatch, rows: np.ndarray, arguments: Sequence[Any]) -> np.ndarray:
        """Gives `via` a velocity, which is slower near the point and while facing away from it."""
        x, y = (np.array(arguments) - robots.pos[rows, :2]).T
        bearing, distance = (
            (np.arctan2(y, x) - robots.yaw[rows] + np.pi) % (2 * np.pi) - np.pi,
            np.hypot(x, y),
        )
        forward = np.minimum(self.speed, 2 * distance) * np.maximum(np.cos(bearing), 0) ** 4
        velocities = np.stack([forward, 0 * x, np.clip(3 * bearing, -self.turn_rate, self.turn_rate)], 1)
        return robots.control(self.via, rows, velocities * (distance > self.tolerance)[:, None])


@dataclass(frozen=True)
class FollowPath(Controller):
    """Visits points in turn. Given the same path again, it carries on from where it is."""

    lookahead: float = 0.3
    via: str = "move_to"

    def parse(self, robots: RobotBatch, arguments: Any) -> np.ndarray:
        """Takes a list of points in the world, each x and y."""
        return finite_numbers(arguments, (-1, 2), "a list of points, each x and y")

    def control(self, robots: RobotBatch, rows: np.ndarray, arguments: Sequence[Any]) -> np.ndarray:
        """Gives `via` the current point, and takes the next once within `lookahead` metres of it."""
        paths, reached, targets = (
            robots.memory("path", dtype=object),
            robots.memory("waypoint", dtype=int),
            [],
        )
        for row, path in zip(rows, arguments, strict=True):
            if not np.array_equal(paths[row], path):
                paths[row], reached[row] = path, 0
            if np.linalg.norm(path[reached[row]] - robots.pos[row, :2]) < self.lookahead:
                reached[row] = min(reached[row] + 1, len(path) - 1)
            targets.append(path[reached[row]])
        return robots.control(self.via, rows, targets)
