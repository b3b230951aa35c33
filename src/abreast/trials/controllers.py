"""The built-in controllers. Each of the later ones drives an earlier one, which `via` names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from abreast import terms
from abreast.scene import panda
from abreast.trials.parts import DT, Controller, TermController, Via, finite_numbers
from abreast.trials.policies import VELOCITY, Go2Trot  # noqa: F401 (Programs import `Go2Trot` from here.)
from abreast.trials.robot_batch import RobotBatch
from abreast.trials.robot_view import RobotView


@dataclass(frozen=True)
class JointTargets(TermController):
    """Takes a control for each actuator, in the model's order, and applies it as it is."""

    def arguments_for(self, robot: RobotView) -> tuple[int, str]:
        """A number for each actuator."""
        return len(robot.placed.rest), f"{len(robot.placed.rest)} numbers"

    def drive(self, robot: RobotView, arguments: Tensor, is_on: Tensor, via: Via) -> Tensor:
        """The arguments themselves."""
        return arguments


@dataclass(frozen=True)
class EndEffector(TermController):
    """Takes the arm's hand, pointing down, along a straight line to a place in the world."""

    speed: float = 0.4
    turn_rate: float = 2.0
    takes = 5, "x, y, z, a yaw, and the opening from 0 to 1"

    def drive(self, robot: RobotView, arguments: Tensor, is_on: Tensor, via: Via) -> Tensor:
        """Moves the hand's target a step towards the place, and gives the joint angles for that."""
        moved = robot.buffer("hand_moved", 4)
        home = robot.constant((*panda.HOME, 0))
        place = terms.rotate_inverse(robot.frame.quat, arguments[:, :3] - robot.frame.pos)
        left = place - (home + moved)[:, :3]
        stride = self.speed * DT
        shift = left * stride / left.norm(dim=1, keepdim=True).clamp(min=stride)
        # The gripper is the same after half a turn.
        yaw = terms.wrap_angle(2 * (arguments[:, 3] - terms.yaw(robot.frame.quat))) / 2
        turn = (yaw - moved[:, 3]).clamp(-self.turn_rate * DT, self.turn_rate * DT)
        moved.add_(torch.cat([shift, turn[:, None]], 1) * is_on[:, None])
        joints = panda.hand_down(torch, *(home + moved).unbind(1))
        return torch.stack([*joints, panda.OPEN * arguments[:, 4].clamp(0, 1)], 1)


@dataclass(frozen=True)
class DifferentialDrive(TermController):
    """Two wheels, left and right. It cannot go sideways."""

    wheel_radius: float
    track: float
    takes = VELOCITY

    def drive(self, robot: RobotView, arguments: Tensor, is_on: Tensor, via: Via) -> Tensor:
        """The wheels' speeds, in rad/s, for a forward speed and a rate of turn."""
        forward, _, turn = arguments.unbind(1)
        speeds = [forward - turn * self.track / 2, forward + turn * self.track / 2]
        return torch.stack(speeds, 1) / self.wheel_radius


@dataclass(frozen=True)
class MoveTo(TermController):
    """Turns towards a point, and goes there. It stops within `tolerance` metres of it."""

    speed: float = 0.8
    turn_rate: float = 0.8
    tolerance: float = 0.05
    via: str = "velocity"
    takes = 2, "x and y"

    def drive(self, robot: RobotView, arguments: Tensor, is_on: Tensor, via: Via) -> Tensor:
        """Hands on a velocity, which is slower near the point and while facing away from it."""
        x, y = (arguments - robot.frame.pos[:, :2]).unbind(1)
        bearing = terms.wrap_angle(torch.atan2(y, x) - terms.yaw(robot.frame.quat))
        distance = torch.hypot(x, y)
        forward = (2 * distance).clamp(max=self.speed) * bearing.cos().clamp(min=0) ** 4
        turn = (3 * bearing).clamp(-self.turn_rate, self.turn_rate)
        return via(self.via, torch.stack([forward, 0 * x, turn], 1) * (distance > self.tolerance)[:, None])


@dataclass(frozen=True)
class FollowPath(Controller):
    """Visits points in turn. Given the same path again, it carries on from where it is.

    It is not compiled, since a path may have any length.
    """

    lookahead: float = 0.3
    via: str = "move_to"

    def parse(self, robots: RobotBatch, arguments: Any) -> np.ndarray:
        """Takes a list of points in the world, each x and y."""
        return finite_numbers(arguments, (-1, 2), "a list of points, each x and y")

    def control(self, robots: RobotBatch, rows: np.ndarray, arguments: Sequence[Any]) -> np.ndarray:
        """Gives `via` the current point, and takes the next once within `lookahead` metres of it."""
        paths = robots.memory("path", dtype=object)
        reached = robots.memory("waypoint", dtype=int)
        targets = []
        for row, path in zip(rows, arguments, strict=True):
            if not np.array_equal(paths[row], path):
                paths[row] = path
                reached[row] = 0
            if np.linalg.norm(path[reached[row]] - robots.pos[row, :2]) < self.lookahead:
                reached[row] = min(reached[row] + 1, len(path) - 1)
            targets.append(path[reached[row]])
        return robots.control(self.via, rows, targets)
