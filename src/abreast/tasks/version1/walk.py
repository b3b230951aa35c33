"""A legged robot trots at a commanded velocity. The actor sees only what a real robot senses.

The figures are for the Go2. Another robot gets them scaled to its size.
"""

import dataclasses
import math
import re

import torch
from mujoco import mjtObj
from torch import Tensor

from abreast.env import (
    Action,
    Arrow,
    Command,
    Draw,
    Env,
    Every,
    Mirror,
    Observation,
    Recipe,
    Reward,
    Task,
    Uniform,
    mirror,
    randomise,
    terms,
)
from abreast.scene import Scene, load_model, names
from abreast.scene.walker import GO2_MASS, Walker

CONTROL_SECONDS = 0.02
_JITTER = Uniform(-1, 1)

gyro, up, velocity = terms.sensor("gyro"), terms.sensor("up"), terms.sensor("velocity")
command = terms.command("velocity")


def speed_error(env: Env) -> Tensor:
    """How far the velocity over the ground is from the command."""
    return (velocity(env) - command(env))[:, :2].norm(dim=1)


def turn_error(env: Env) -> Tensor:
    """How far the rate of turning is from the command."""
    return (gyro(env) - command(env))[:, 2].abs()


def touching(env: Env) -> Tensor:
    """Which feet are on the ground."""
    return env.contacts["feet"].touching


def tilt(env: Env) -> Tensor:
    """The square of the sine of the base's tilt."""
    return up(env)[:, :2].square().sum(1)


class Trot:
    """The terms that depend on the robot."""

    lift = 0.08
    """How high a foot should rise, at the Go2's size."""

    def __init__(self, scene: Scene, robot: Walker) -> None:
        model, self.robot = load_model(scene), robot
        self.substeps = round(CONTROL_SECONDS / model.opt.timestep)
        # An even number of steps, so that the mirror image of a stride is the same stride, half a stride on.
        self.stride_steps = 2 * round(12 * robot.pace)
        self._root = int(model.jnt_qposadr[model.body(robot.base).jntadr[0]])
        self._soles = tuple(model.geom_aabb[model.geom(foot).id, 5] for foot in robot.feet)
        self._trot = tuple(robot.trot)
        self._steady = tuple(float(name in robot.steady) for name in names(model, mjtObj.mjOBJ_ACTUATOR))

    def start(self, env: Env, draw: Draw) -> tuple[Tensor, Tensor]:
        """Standing, facing any way, with the joints and the velocities a little off."""
        yaw, joints, speeds = draw(_JITTER, 1 + env.num_actions + env.sim.model.nv).tensor_split(
            [1, 1 + env.num_actions], 1
        )
        qpos, at = env.default_qpos.repeat(len(draw.ids), 1), slice(self._root + 3, self._root + 7)
        w, x, y, z = env.default_qpos[at]
        qpos[:, at] = (yaw * math.pi / 2).cos() * qpos[:, at] + (yaw * math.pi / 2).sin() * torch.stack(
            [-z, -y, x, w]
        )
        qpos[:, env.actuated.qpos] += 0.1 * joints
        return qpos, 0.2 * speeds

    def clock(self, env: Env) -> Tensor:
        """The sine and the cosine of the stride's phase."""
        phase = env.age % self.stride_steps * (math.tau / self.stride_steps)
        return torch.stack([phase.sin(), phase.cos()], 1)

    def swing(self, env: Env) -> Tensor:
        """For each foot, a sine that is positive while the foot should be in the air."""
        return self.clock(env)[:, :1] * env.constant(self._trot)

    def feet(self, env: Env, quantity: str) -> Tensor:
        """Each foot's "pos", "vel" or "contact" sensor."""
        return torch.stack([env.sim.sensor(f"{foot}_{quantity}") for foot in self.robot.feet], 1)

    def foot_heights(self, env: Env) -> Tensor:
        """Each sole's height above z = 0."""
        return self.feet(env, "pos")[:, :, 2] - env.constant(self._soles)

    def height(self, env: Env) -> Tensor:
        """The base's height above z = 0."""
        return env.sim.qpos[:, self._root + 2]

    def speed(self, env: Env) -> Tensor:
        """One at the commanded velocity, and less away from it."""
        return torch.exp(speed_error(env) / -0.35)

    def turn(self, env: Env) -> Tensor:
        """One at the commanded rate of turning, and less away from it."""
        return torch.exp(turn_error(env) / -0.4)

    def rhythm(self, env: Env) -> Tensor:
        """The share of the feet that are up or down as the trot wants."""
        return (touching(env) == (self.swing(env) < 0)).float().mean(1)

    def lift_error(self, env: Env) -> Tensor:
        """The feet's mean distance from their arcs, as a share of the lift."""
        return (
            (self.foot_heights(env) / (self.lift * self.robot.size) - self.swing(env).clamp(min=0))
            .abs()
            .mean(1)
        )

    def slip(self, env: Env) -> Tensor:
        """The sum of the squares of the speeds at which feet slide."""
        return (self.feet(env, "vel")[:, :, :2].square().sum(2) * touching(env)).sum(1)

    def wobble(self, env: Env) -> Tensor:
        """Bouncing and rocking."""
        return velocity(env)[:, 2].square() + 0.05 * gyro(env)[:, :2].square().sum(1)

    def crouch(self, env: Env) -> Tensor:
        """The square of how far the base is from its height."""
        return (self.height(env) - self.robot.height).square()

    def splay(self, env: Env) -> Tensor:
        """The sum of the squares of the steady joints' angles."""
        return (terms.joint_pos(env).square() * env.constant(self._steady)).sum(1)

    def scrapes(self, env: Env) -> Tensor:
        """Contacts of anything but the feet."""
        return env.sim.sensor("robot_contacts")[:, 0] - self.feet(env, "contact").sum((1, 2))

    def fell(self, env: Env) -> Tensor:
        """Whether the base is too tilted or too low."""
        return (up(env)[:, 2] < 0.6) | (self.height(env) < self.robot.height - 0.12 * self.robot.size)

    def arrow(self, env: Env) -> Arrow:
        """The commanded velocity, above the base."""
        base, (forward, sideways, _) = env.sim.body(self.robot.base), command(env).unbind(1)
        vector = terms.rotate(base.quat, torch.stack([forward, sideways, 0 * forward], 1))
        return Arrow(base.pos + env.constant((0, 0, 0.15 * self.robot.size)), 0.6 * vector)


def walking(scene: Scene, robot: Walker, trot: Trot | None = None) -> Task:
    """For a scene that has the sensors of `abreast.scene.walker.add_sensors`."""
    trot, feet, top = trot or Trot(scene, robot), robot.feet, min(robot.pace, 1)
    axes = {"forward": (-0.6 * top, top), "sideways": (-0.4 * top, 0.4 * top), "turn": (-0.8, 0.8)}
    sensed = {
        "gyro": Observation(gyro, noise=Uniform(-0.1, 0.1), mirror=mirror.axial),
        "up": Observation(up, noise=Uniform(-0.03, 0.03), mirror=mirror.vector),
        "joint_pos": Observation(terms.joint_pos, noise=Uniform(-0.01, 0.01), mirror=mirror.joints),
        "joint_vel": Observation(terms.joint_vel, noise=Uniform(-0.5, 0.5), mirror=mirror.joints),
    }
    known = {
        "command": Observation(command, mirror=mirror.signs(1, -1, -1)),
        "last_action": Observation(terms.last_action, mirror=mirror.actuators),
        "clock": Observation(trot.clock, mirror=mirror.OPPOSITE),
    }
    privileged = {
        "velocity": Observation(velocity, mirror=mirror.vector),
        "height": Observation(trot.height, mirror=mirror.SAME),
        "foot_heights": Observation(trot.foot_heights, mirror=mirror.each(feet)),
    }
    exact = {name: dataclasses.replace(term, noise=None) for name, term in sensed.items()}
    of_feet = [f"{foot}_{quantity}" for foot in feet for quantity in ("pos", "vel", "contact")]
    weight = robot.mass / GO2_MASS
    return Task(
        scene=scene,
        substeps=trot.substeps,
        episode_seconds=20,
        bodies=[robot.base],
        sensors=["gyro", "up", "velocity", "robot_contacts", *of_feet],
        contacts={"feet": [f"{foot}_contact" for foot in feet]},
        start=trot.start,
        action=Action(scale=0.25, clip=5),
        commands={"velocity": Command.uniform(axes, Every(4, 8))},
        observations={"actor": sensed | known, "critic": exact | known | privileged},
        rewards={
            "speed": Reward(trot.speed, 2.0),
            "turn": Reward(trot.turn, 1.0),
            "rhythm": Reward(trot.rhythm, 1.0),
            "lift_error": Reward(trot.lift_error, -1.5),
            "slip": Reward(trot.slip, -0.1 / robot.size),
            "tilt": Reward(tilt, -5.0),
            "wobble": Reward(trot.wobble, -0.5),
            "crouch": Reward(trot.crouch, -50.0 / robot.size**2),
            "splay": Reward(trot.splay, -0.5),
            "scrapes": Reward(trot.scrapes, -0.5),
            "action_rate": Reward(terms.action_rate, -0.01),
        },
        terminations={"fell": trot.fell},
        randomise={
            "friction": randomise.friction(Uniform(0.5, 1.2), "|".join(map(re.escape, feet))),
            "payload": randomise.payload(Uniform(-0.5 * weight, 2.0 * weight), re.escape(robot.base)),
            **randomise.pd_gains(kp=Uniform(0.9, 1.1), kd=Uniform(0.8, 1.2)),
        },
        metrics={"speed_error": speed_error, "turn_error": turn_error},
        success=lambda env: ~trot.fell(env),
        mirror=None if robot.mirror is None else Mirror(robot.mirror),
        overlays={"command": trot.arrow},
        metadata={"stride_steps": trot.stride_steps, "robot": dataclasses.asdict(robot)},
        recipe=Recipe(
            num_envs=512,
            iterations=120,
            rollout_steps=24,
            actor_layers=(96, 64),
            critic_layers=(96, 64),
            gamma=0.96,
            gae_lambda=0.9,
            epochs=3,
            action_std=0.6,
        ),
    )


def made_robust(plain: Task) -> Task:
    """Pushed about, with delays on its sensors and its actions."""
    actor = {
        name: dataclasses.replace(term, delay=(0, 1))
        if isinstance(term, Observation) and term.noise
        else term
        for name, term in plain.observations["actor"].items()
    }
    disturbances = {
        "push": randomise.push(Uniform((-40, -40, 0), (40, 40, 0)), "base", Every(3, 7), lasts=0.2),
        "kick": randomise.kick(Uniform((-0.5, -0.5, 0), (0.5, 0.5, 0)), "base", Every(3, 7)),
    }
    return dataclasses.replace(
        plain,
        observations={**plain.observations, "actor": actor},
        action=dataclasses.replace(plain.action, delay=(0, 1)),
        randomise={**plain.randomise, **disturbances},
        recipe=dataclasses.replace(plain.recipe, iterations=2 * plain.recipe.iterations),
    )
