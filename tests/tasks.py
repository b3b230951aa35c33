"""A task so small that a test can say what each of its numbers should be."""

import dataclasses

import torch
from scenes import hopper

from abreast.conformance.scenes import HOPPER_SENSORS
from abreast.env import (
    Action,
    Command,
    Every,
    Normal,
    Observation,
    Reward,
    Task,
    Uniform,
    randomise,
    terms,
)


def age(env):
    return env.age.float()


def one(env):
    return torch.ones(env.num_envs)


def counting(**changes):
    """Sees its step count, earns one a step, and ends after three."""
    task = Task(
        scene=hopper(),
        substeps=2,
        episode_seconds=0.03,
        sensors=HOPPER_SENSORS,
        observations={"actor": {"age": age}},
        rewards={"one": Reward(one)},
    )
    return dataclasses.replace(task, **changes)


def lively(**changes):
    """Uses everything that is random or has a memory."""
    gyro = Observation(
        terms.sensor("gyro"), noise=Normal(0, 0.1), bias=Uniform(-1, 1), delay=(0, 2), history=3
    )
    task = counting(
        episode_seconds=0.25,
        start=lambda env, draw: (env.default_qpos.repeat(len(draw.ids), 1), draw.uniform(-1, 1, 7)),
        action=Action(noise=Normal(0, 0.05), delay=(0, 2)),
        contacts={"foot": ["touch"]},
        commands={"goal": Command(lambda _, draw: draw.uniform(0, 1, 2), Every(0.03, 0.08))},
        observations={
            "actor": {"gyro": gyro, "goal": terms.command("goal"), "hip": terms.joint_pos},
            "critic": {"air": lambda env: env.contacts["foot"].air_time, "action": terms.last_action},
        },
        rewards={"height": Reward(lambda env: env.sim.qpos[:, 2]), "rate": Reward(terms.action_rate, -0.1)},
        terminations={"leans": lambda env: env.sim.qpos[:, 3] < 0.95},
        randomise={
            "payload": randomise.payload(Uniform(0, 1), "base", when="start"),
            "gain": randomise.stiffness(Uniform(0.5, 2), when=Every(0.05, 0.1)),
            "push": randomise.push(Normal(0, 3), "base", Every(0.04, 0.1), lasts=0.03),
            "kick": randomise.kick(Normal(0, 0.1), "base", Every(0.05, 0.1)),
        },
    )
    return dataclasses.replace(task, **changes)


def flat(step):
    """All of a step's results, side by side."""
    flags = [x[:, None] for x in (step.reward, step.terminated, step.truncated)]
    return torch.cat([*step.obs.values(), *step.final_obs.values(), *flags], 1)


def rollout(env, sequence):
    return torch.stack([flat(env.step(actions)) for actions in sequence])


def idle(env):
    return env.step(torch.zeros(env.num_envs, env.num_actions))
