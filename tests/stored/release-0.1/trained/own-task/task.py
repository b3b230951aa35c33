"""A task of your own: a one-legged robot learns to hop forwards.

abreast train examples/hopper.py
"""

import mujoco
from torch import Tensor

from abreast.env import Draw, Env, Normal, Observation, Recipe, Reward, Task, Uniform, randomise, terms

# A file works too, as in scene=Path(__file__).parent / "robot.xml".
SCENE = """
<mujoco model="hopper">
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <geom type="capsule" conaffinity="0" rgba="0.9 0.6 0.2 1"/>
    <joint axis="0 1 0"/>
    <position kp="60" kv="2" forcerange="-40 40"/>
  </default>
  <worldbody>
    <light pos="0 -2 4" dir="0 1 -2" directional="true"/>
    <geom name="floor" type="plane" size="0 0 1" conaffinity="1" rgba="0.4 0.45 0.5 1"/>
    <body name="torso" pos="0 0 0.56">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="z" type="slide" axis="0 0 1"/>
      <joint name="pitch"/>
      <geom size="0.07" fromto="-0.25 0 0 0.25 0 0" mass="5"/>
      <body name="thigh">
        <joint name="hip" range="-60 60" armature="0.02"/>
        <geom size="0.035" fromto="0 0 0 0.12 0 -0.26" mass="0.7"/>
        <body name="shin" pos="0.12 0 -0.26">
          <joint name="knee" range="-45 70" armature="0.02"/>
          <geom name="foot" size="0.03" fromto="0 0 0 -0.12 0 -0.26" mass="0.4" priority="1"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator><position joint="hip"/><position joint="knee"/></actuator>
</mujoco>
"""
SPEED = 1.0


def start(env: Env, draw: Draw) -> tuple[Tensor, Tensor]:
    return env.default_qpos + draw.uniform(0, 0.05, 5), draw.uniform(-0.1, 0.1, 5)


def pose(env: Env) -> Tensor:
    """All of `qpos` but how far the robot has come."""
    return env.sim.qpos[:, 1:]


def speed_error(env: Env) -> Tensor:
    return (env.sim.qvel[:, 0] - SPEED).abs()


def fell(env: Env) -> Tensor:
    return (env.sim.qpos[:, 1] < -0.25) | (env.sim.qpos[:, 2].abs() > 0.7)


def task() -> Task:
    """Hop forwards at one metre a second."""
    return Task(
        scene=mujoco.MjSpec.from_string(SCENE),
        substeps=4,
        episode_seconds=8,
        start=start,
        observations={
            "actor": {
                "pose": Observation(pose, noise=Normal(0, 0.005)),
                "velocity": lambda env: env.sim.qvel,
                "last_action": terms.last_action,
            }
        },
        rewards={
            "alive": Reward(lambda env: ~fell(env), 1.0),
            "speed": Reward(lambda env: (-speed_error(env)).exp(), 2.0),
            "action_rate": Reward(terms.action_rate, -0.05),
        },
        terminations={"fell": fell},
        randomise={
            "payload": randomise.payload(Uniform(-0.5, 1.0), "torso"),
            "grip": randomise.friction(Uniform(0.7, 1.2), "foot"),
        },
        metrics={"speed_error": speed_error},
        success=lambda env: ~fell(env),
        recipe=Recipe(num_envs=512, iterations=60),
    )
