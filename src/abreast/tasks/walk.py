"""A legged robot walks at a commanded velocity, or stands. The actor sees only what a real robot senses.

The figures are for the Go2. Another robot gets them scaled to its size.
"""

import dataclasses
from typing import Any

from abreast import terms
from abreast.env import (
    Action,
    Arrow,
    Command,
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
)
from abreast.scene import Scene, go2, load_model
from abreast.scene.legged import RobotOptions, prepare
from abreast.scene.walker import Walker
from abreast.tasks import hardware
from abreast.tasks.biped import on_two_legs
from abreast.tasks.gait import at_rest, gait_of, pattern_for, scrapes

# For programs written against version 0.1.
from abreast.tasks.version1.walk import Trot, walking  # noqa: F401
from abreast.tasks.wheels import on_wheels
from abreast.terms import Term

CONTROL_SECONDS = 0.02
MOST_ERROR = 0.25
"""The mean errors of an episode that follows its commands, in m/s and in rad/s."""

gyro = terms.sensor("gyro")
up = terms.sensor("up")
velocity = terms.sensor("velocity")
command = terms.command("velocity")
speed_error = terms.lin_vel_error(lin_vel=velocity)
turn_error = terms.ang_vel_error(ang_vel=gyro)
touching = terms.in_contact("feet")
tilt = terms.flat_orientation_l2(up)


def trotting(
    scene: Scene,
    robot: Walker,
    lift: float | None = None,
    height: Term = terms.base_height,
    foot_heights: Term | None = None,
) -> Task:
    """The walking task, for a scene that has the sensors of `abreast.scene.walker.add_sensors`.

    `lift` is how high a foot should rise, at the Go2's size: by default 8 cm, or 4.5 for a biped. On ground
    that is not flat, give terms for the `height` of the base above it and for the `foot_heights`.
    """
    model = load_model(scene)
    if lift is None:
        lift = 0.045 if len(robot.feet) == 2 else 0.08
    gait = gait_of(model, robot)
    foot_heights = foot_heights or terms.foot_heights(gait.foot_pos, gait.soles)
    foot_contacts = tuple(f"{foot}_contact" for foot in robot.feet)
    top = min(robot.pace, 1)
    aside = 0 if robot.only_rolls else 0.4 * top
    axes = {"forward": (-0.6 * top, top), "sideways": (-aside, aside), "turn": (-0.8, 0.8)}

    sensed = {
        "gyro": Observation(gyro, noise=Uniform(-0.1, 0.1), mirror=mirror.axial),
        "up": Observation(up, noise=Uniform(-0.03, 0.03), mirror=mirror.vector),
        "joint_pos": Observation(terms.encoder_pos, noise=Uniform(-0.01, 0.01), mirror=mirror.joints),
        "joint_vel": Observation(terms.joint_vel, noise=Uniform(-0.5, 0.5), mirror=mirror.joints),
    }
    exact = {name: dataclasses.replace(term, noise=None) for name, term in sensed.items()}
    known = {
        "command": Observation(command, mirror=mirror.signs(1, -1, -1)),
        "last_action": Observation(terms.last_action, mirror=mirror.actuators),
        "clock": Observation(gait.clock, mirror=mirror.OPPOSITE),
    }
    privileged = {
        "velocity": Observation(velocity, mirror=mirror.vector),
        "height": Observation(height, mirror=mirror.SAME),
        "foot_heights": Observation(foot_heights, mirror=mirror.each(robot.feet)),
    }
    rewards = {
        "speed": Reward(terms.closeness(speed_error, 0.35), 3.0),
        "turn": Reward(terms.closeness(turn_error, 0.4), 1.7),
        "rhythm": Reward(terms.gait_rhythm(gait.swing), 1.0),
        "lift_error": Reward(terms.swing_height_error(gait.swing, foot_heights, lift * robot.size), -1.5),
        "slip": Reward(terms.feet_slip(gait.foot_vel), -0.1 / robot.size),
        "tilt": Reward(tilt, -3.0),
        "wobble": Reward(terms.wobble(0.05, velocity, gyro), -0.5),
        "crouch": Reward(terms.base_height_l2(robot.height, height), -30.0 / robot.size**2),
        "splay": Reward(terms.joint_deviation_l2(pattern_for(robot.steady)), -0.2),
        "scrapes": Reward(scrapes(foot_contacts), -0.5),
        "action_rate": Reward(terms.action_rate, -0.005),
        "jitter": Reward(terms.action_acc_l2, -0.015),
        "fidget": Reward(at_rest(terms.l1(terms.joint_vel), gait.stepping), -0.015),
        "effort": Reward(terms.joint_effort_limits(0.7), -1.0),
        "joint_limits": Reward(terms.joint_pos_limits(0.95), -2.0),
    }
    if not robot.steady:
        del rewards["splay"]

    def arrow(env: Env, level_velocity: Term) -> Arrow:
        base = env.sim.body(robot.base)
        vector = terms.rotate(base.quat, level_velocity(env) * env.constant((1, 1, 0)))
        return Arrow(base.pos + env.constant((0, 0, 0.15 * robot.size)), 0.6 * vector)

    overlays = {
        "command": lambda env: arrow(env, command),
        "velocity": lambda env: arrow(env, velocity)._replace(radius=0.01, rgba=(0.15, 0.4, 1, 1)),
    }
    of_feet = [f"{foot}_{quantity}" for foot in robot.feet for quantity in ("pos", "vel", "contact")]
    fell = terms.fallen(up, 0.6, height, robot.height - 0.12 * robot.size)
    # It walks much sooner, but then still falls too often.
    iterations = 1200 if robot.mirror is None else 800
    strayed = [terms.above(terms.episode_mean(name), MOST_ERROR) for name in ("speed_error", "turn_error")]
    plain = Task(
        scene=scene,
        substeps=round(CONTROL_SECONDS / model.opt.timestep),
        episode_seconds=20,
        bodies=[robot.base],
        sensors=["gyro", "up", "velocity", "robot_contacts", *of_feet],
        contacts={"feet": foot_contacts},
        start=terms.start_standing,
        action=Action(scale=0.25, clip=5),
        commands={"velocity": Command.uniform(axes, Every(4, 8), standing=0.12)},
        motors=hardware.motors(model, robot),
        observations={"actor": sensed | known, "critic": exact | known | privileged},
        rewards=rewards,
        terminations={"fell": fell},
        randomise=hardware.variations(model, robot, gait),
        metrics={"speed_error": speed_error, "turn_error": turn_error},
        success=terms.none_of([fell, *strayed]),
        mirror=None if robot.mirror is None else Mirror(robot.mirror),
        overlays=overlays,
        metadata={"stride_steps": gait.stride_steps, "robot": dataclasses.asdict(robot)},
        recipe=Recipe(
            num_envs=256,
            iterations=iterations,
            rollout_steps=24,
            actor_layers=(96, 64),
            critic_layers=(96, 64),
            symmetry="auto",
            optimiser="muon",
            gamma=0.972,
            gae_lambda=0.8,
            epochs=1,
            kl=0.024,
            kl_decay_iterations=iterations,
            action_std=1.0,
            entropy=0.012,  # A policy that keeps exploring learns to catch itself.
        ),
    )
    if len(robot.feet) == 2:
        plain = on_two_legs(plain, model, robot, gait)
    return on_wheels(plain, model, robot, gait) if robot.wheels else plain


def task(**options: Any) -> Task:
    """Your own legged robot follows velocity commands: give --robot."""
    return trotting(*prepare(RobotOptions(**options)))


def go2_task(lift: float = 0.08) -> Task:
    """A Unitree Go2 follows velocity commands or stands, as a real one has to: late, pushed and laden.

    Args:
        lift: How high a foot should rise, in metres.
    """
    plain = trotting(go2.go2(), go2.WALKER, lift)
    return dataclasses.replace(
        plain, recipe=dataclasses.replace(plain.recipe, iterations=275, kl_decay_iterations=275)
    )


def robust_go2_task(push: float = 40.0, kick: float = 1.2, delay: int = 1) -> Task:
    """The same as go2-walk, with lasting pushes too, and more delay on its sensors and its actions.

    Args:
        push: The largest force along x and along y, in newtons.
        kick: The largest jump in velocity along x and along y, in m/s.
        delay: The longest delay, in control steps.
    """
    plain = go2_task()
    actor = dict(plain.observations["actor"])
    for name, term in actor.items():
        if isinstance(term, Observation) and term.noise:
            actor[name] = dataclasses.replace(term, delay=(0, delay))
    disturbances = {
        "push": randomise.push(Uniform((-push, -push, 0), (push, push, 0)), "base", Every(3, 7), lasts=0.2),
        "kick": randomise.kick(Uniform((-kick, -kick, 0), (kick, kick, 0)), "base", Every(3, 7)),
    }
    return dataclasses.replace(
        plain,
        observations={**plain.observations, "actor": actor},
        action=dataclasses.replace(plain.action, delay=(0, delay)),
        randomise={**plain.randomise, **disturbances},
        recipe=dataclasses.replace(plain.recipe, iterations=500, kl_decay_iterations=500),
    )
