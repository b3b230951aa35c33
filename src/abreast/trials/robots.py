"""The built-in robot types."""

import os
from dataclasses import dataclass

import mujoco

from abreast.policy import Run
from abreast.policy.run import TRAINED
from abreast.scene.go2 import go2
from abreast.scene.panda import panda
from abreast.trials.controllers import (
    DifferentialDrive,
    EndEffector,
    FollowPath,
    JointTargets,
    MoveTo,
)
from abreast.trials.parts import Controller, RobotType
from abreast.trials.policies import Go2Trot, RunFiles, RunsPolicy

_ROVER = """
<mujoco model="rover">
  <default>
    <geom conaffinity="0" priority="1"/>
    <joint axis="0 1 0" armature="0.002"/>
    <velocity kv="0.5" forcerange="-1.5 1.5" ctrlrange="-20 20"/>
    <default class="looks"><geom contype="0" mass="0"/></default>
    <default class="caster"><geom size="0.025" condim="1" mass="0.05" rgba="0.1 0.1 0.1 1"/></default>
    <default class="tyre"><geom size="0.08" mass="0.3" friction="1" group="3"/></default>
  </default>
  <worldbody>
    <body name="base" pos="0 0 0.08">
      <freejoint/>
      <geom type="box" size="0.18 0.11 0.035" pos="0 0 0.015" mass="4" condim="1" rgba="0.9 0.45 0.15 1"/>
      <geom class="looks" type="cylinder" size="0.04 0.025" pos="0.08 0 0.075" rgba="0.15 0.16 0.18 1"/>
      <geom class="caster" pos="0.15 0 -0.054"/>
      <geom class="caster" pos="-0.15 0 -0.054"/>
      <body name="left" pos="0 0.14 0">
        <joint name="left"/><geom class="tyre"/>
        <geom class="looks" type="cylinder" size="0.08 0.025" zaxis="0 1 0" rgba="0.1 0.1 0.1 1"/>
      </body>
      <body name="right" pos="0 -0.14 0">
        <joint name="right"/><geom class="tyre"/>
        <geom class="looks" type="cylinder" size="0.08 0.025" zaxis="0 1 0" rgba="0.1 0.1 0.1 1"/>
      </body>
    </body>
  </worldbody>
  <actuator><velocity name="left" joint="left"/><velocity name="right" joint="right"/></actuator>
</mujoco>
"""


def _driven_by(velocity: Controller, move_to: MoveTo) -> dict[str, Controller]:
    return {
        "joint_targets": JointTargets(),
        "velocity": velocity,
        "move_to": move_to,
        "follow_path": FollowPath(),
    }


@dataclass(frozen=True)
class Go2(RobotType):
    """A Unitree Go2, which trots with the policy that comes with Abreast."""

    def spec(self) -> mujoco.MjSpec:
        """The built-in Go2."""
        return go2()

    def controllers(self) -> dict[str, Controller]:
        """`joint_targets`, `velocity`, `move_to` and `follow_path`."""
        return _driven_by(Go2Trot(), MoveTo())


class Trained(RobotType):
    """The robot of a run that follows velocity commands, with the run's policy as its `velocity` controller.

    It holds the run's files, so that workers need none. To use a run is to run the Python in its folder.
    """

    def __init__(self, run: str | os.PathLike[str], checkpoint: str | int = "latest") -> None:
        self.files = RunFiles(Run.open(run, checkpoint))

    def spec(self) -> mujoco.MjSpec:
        """As it was trained."""
        return self.files.spec()

    def controllers(self) -> dict[str, Controller]:
        """`joint_targets`, `velocity`, `move_to` and `follow_path`."""
        return _driven_by(RunsPolicy(self.files), MoveTo())


class G1(Trained):
    """A Unitree G1, which walks with the policy that comes with Abreast."""

    def __init__(self) -> None:
        super().__init__(TRAINED / "g1-walk")


@dataclass(frozen=True)
class Arm(RobotType):
    """A Franka Panda, which stays where the episode puts it."""

    def spec(self) -> mujoco.MjSpec:
        """The built-in Panda."""
        return panda()

    def controllers(self) -> dict[str, Controller]:
        """`joint_targets` and `end_effector`."""
        return {"joint_targets": JointTargets(), "end_effector": EndEffector()}


@dataclass(frozen=True)
class Rover(RobotType):
    """A cart on two driven wheels and two casters. Its joint targets are the wheels' speeds."""

    def spec(self) -> mujoco.MjSpec:
        """A box 36 cm long, on wheels of 8 cm radius."""
        return mujoco.MjSpec.from_string(_ROVER)

    def controllers(self) -> dict[str, Controller]:
        """`joint_targets`, `velocity`, `move_to` and `follow_path`."""
        return _driven_by(DifferentialDrive(wheel_radius=0.08, track=0.28), MoveTo(turn_rate=2))
