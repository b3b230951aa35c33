"""A Go2 trots at a commanded velocity. The actor sees only what the real robot senses."""

import dataclasses
import math

import torch
from torch import Tensor

from abreast.env import (
    Action,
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
from abreast.scene.go2 import FOOT_RADIUS, LEGS, go2

COMMANDS = Uniform((-0.6, -0.4, -0.8), (1.0, 0.4, 0.8))
"""Forward and sideways in m/s, and turning in rad/s."""
HEIGHT = 0.3
STRIDE_SECONDS = 0.48
LIFT = 0.08
# Diagonal legs swing together, and the two pairs take turns.
_TROT = torch.tensor([1.0, -1.0, -1.0, 1.0])
_JITTER = Uniform(-1, 1)

gyro, up, velocity = terms.sensor("gyro"), terms.sensor("up"), terms.sensor("velocity")
command = terms.command("velocity")


def start(env: Env, draw: Draw) -> tuple[Tensor, Tensor]:
    """Standing, facing any way, with the joints and the velocities a little off."""
    yaw, joints, velocities = draw(_JITTER, 31).split([1, 12, 18], 1)
    qpos = env.default_qpos.repeat(len(draw.ids), 1)
    qpos[:, 3:4], qpos[:, 6:7] = (yaw * math.pi / 2).cos(), (yaw * math.pi / 2).sin()
    qpos[:, 7:] += 0.1 * joints
    return qpos, 0.2 * velocities


def clock(env: Env) -> Tensor:
    phase = env.age * (math.tau * env.dt / STRIDE_SECONDS)
    return torch.stack([phase.sin(), phase.cos()], 1)


def swing(env: Env) -> Tensor:
    """For each foot, a sine that is positive while the foot should be in the air."""
    return clock(env)[:, :1] * _TROT


def feet(env: Env, quantity: str) -> Tensor:
    return torch.stack([env.sim.sensor(f"{leg}_foot_{quantity}") for leg in LEGS], 1)


def foot_heights(env: Env) -> Tensor:
    return torch.stack([env.sim.sensor(f"{leg}_foot_pos")[:, 2] for leg in LEGS], 1) - FOOT_RADIUS


def touching(env: Env) -> Tensor:
    return env.contacts["feet"].touching


def height(env: Env) -> Tensor:
    return env.sim.qpos[:, 2]


def speed_error(env: Env) -> Tensor:
    return (velocity(env) - command(env))[:, :2].norm(dim=1)


def turn_error(env: Env) -> Tensor:
    return (gyro(env) - command(env))[:, 2].abs()


def speed(env: Env) -> Tensor:
    return torch.exp(-speed_error(env) / 0.35)


def turn(env: Env) -> Tensor:
    return torch.exp(-turn_error(env) / 0.4)


def rhythm(env: Env) -> Tensor:
    return (touching(env) == (swing(env) < 0)).float().mean(1)


def lift_error(env: Env) -> Tensor:
    return (foot_heights(env) / LIFT - swing(env).clamp(min=0)).abs().mean(1)


def slip(env: Env) -> Tensor:
    return (feet(env, "vel")[:, :, :2].square().sum(2) * touching(env)).sum(1)


def tilt(env: Env) -> Tensor:
    return up(env)[:, :2].square().sum(1)


def wobble(env: Env) -> Tensor:
    return velocity(env)[:, 2].square() + 0.05 * gyro(env)[:, :2].square().sum(1)


def crouch(env: Env) -> Tensor:
    return (height(env) - HEIGHT).square()


def splay(env: Env) -> Tensor:
    return terms.joint_pos(env)[:, ::3].square().sum(1)


def scrapes(env: Env) -> Tensor:
    """Contacts of anything but the feet."""
    return env.sim.sensor("robot_contacts")[:, 0] - feet(env, "contact").sum((1, 2))


def fell(env: Env) -> Tensor:
    return (up(env)[:, 2] < 0.6) | (height(env) < 0.6 * HEIGHT)


def task() -> Task:
    """A Unitree Go2 follows velocity commands, with sensor noise and random friction, payload and gains."""
    sensed = {
        "gyro": Observation(gyro, noise=Uniform(-0.1, 0.1), mirror=mirror.axial),
        "up": Observation(up, noise=Uniform(-0.03, 0.03), mirror=mirror.vector),
        "joint_pos": Observation(terms.joint_pos, noise=Uniform(-0.01, 0.01), mirror=mirror.joints),
        "joint_vel": Observation(terms.joint_vel, noise=Uniform(-0.5, 0.5), mirror=mirror.joints),
    }
    known = {
        "command": Observation(command, mirror=mirror.signs(1, -1, -1)),
        "last_action": Observation(terms.last_action, mirror=mirror.actuators),
        "clock": Observation(clock, mirror=mirror.OPPOSITE),
    }
    privileged = {
        "velocity": Observation(velocity, mirror=mirror.vector),
        "height": Observation(height, mirror=mirror.SAME),
        "foot_heights": Observation(foot_heights, mirror=mirror.each(LEGS)),
    }
    exact = {name: dataclasses.replace(term, noise=None) for name, term in sensed.items()}
    of_feet = [f"{leg}_foot_{quantity}" for leg in LEGS for quantity in ("pos", "vel", "contact")]
    return Task(
        scene=go2(),
        substeps=2,
        episode_seconds=20,
        sensors=["gyro", "up", "velocity", "robot_contacts", *of_feet],
        contacts={"feet": [f"{leg}_foot_contact" for leg in LEGS]},
        start=start,
        action=Action(scale=0.25, clip=5),
        commands={"velocity": Command(lambda _, draw: draw(COMMANDS, 3), Every(4, 8))},
        observations={"actor": sensed | known, "critic": exact | known | privileged},
        rewards={
            "speed": Reward(speed, 2.0),
            "turn": Reward(turn, 1.0),
            "rhythm": Reward(rhythm, 1.0),
            "lift_error": Reward(lift_error, -1.5),
            "slip": Reward(slip, -0.1),
            "tilt": Reward(tilt, -5.0),
            "wobble": Reward(wobble, -0.5),
            "crouch": Reward(crouch, -50.0),
            "splay": Reward(splay, -0.5),
            "scrapes": Reward(scrapes, -0.5),
            "action_rate": Reward(terms.action_rate, -0.01),
        },
        terminations={"fell": fell},
        randomise={
            "friction": randomise.friction(Uniform(0.5, 1.2), ".*_foot"),
            "payload": randomise.payload(Uniform(-0.5, 2.0), "base"),
            **randomise.pd_gains(kp=Uniform(0.9, 1.1), kd=Uniform(0.8, 1.2)),
        },
        metrics={"speed_error": speed_error, "turn_error": turn_error},
        success=lambda env: ~fell(env),
        mirror=Mirror({"FL": "FR", "RL": "RR"}),
        recipe=Recipe(
            num_envs=512,
            iterations=160,
            rollout_steps=24,
            actor_layers=(96, 64),
            critic_layers=(96, 64),
            gamma=0.96,
            gae_lambda=0.9,
            epochs=3,
            action_std=0.6,
        ),
    )


def robust_task() -> Task:
    """The same as go2-walk, and also pushed about, with delays on its sensors and its actions."""
    plain = task()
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
