"""A robot performs a motion clip, by BeyondMimic's method. The actor sees only what a real robot senses.

It cannot know where it is, so its bodies are compared with the clip's as if both bases were at one place on
the floor and faced one way. Its heading, which its IMU does tell, is compared apart from that.
"""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import mujoco
import numpy as np
import torch
from torch import Tensor

from abreast import terms
from abreast.env import Action, Draw, Env, Every, Ghost, Observation, Recipe, Reward, Task, Uniform, randomise
from abreast.motion import Clip, ClipOptions, Playhead, Reference, read_clips
from abreast.motion.sway import sway
from abreast.scene import Scene, g1, load_model
from abreast.scene.legged import RobotOptions, prepare
from abreast.scene.walker import Walker
from abreast.tasks import g1_walk, hardware
from abreast.tasks.gait import driven_joints
from abreast.tasks.walk import CONTROL_SECONDS, gyro, up, velocity
from abreast.terms import Table
from abreast.terms.rotations import (
    quat_from_euler,
    quat_inverse,
    quat_multiply,
    rotate,
    rotate_inverse,
    turn_about_vertical,
)

_LEAD_STEPS = 3
"""A servo's target is this far ahead in the clip, since its damping and the latency hold it back as long."""
_PREVIEW_STEPS = (0, 6, 12, 22)


def _heading_error(env: Env, playhead: Playhead) -> Tensor:
    """The turn from the way that the clip's table faces to the way that the robot does."""
    return turn_about_vertical(playhead.reference.base_quat[playhead(env)], env.sim.qpos[:, env.base.quat])


@terms.configurable
def body_pos_errors(env: Env, /, playhead: Playhead, bodies: Sequence[str]) -> Tensor:
    """From each body's place in the clip to where it is, shaped (num_envs, bodies, 3)."""
    reference = playhead.reference
    below_base = env.sim.qpos[:, env.base.pos] * env.constant((1, 1, 0))
    actual = torch.stack([env.sim.body(name).pos - below_base for name in bodies], 1)
    wanted = reference.body_pos[playhead(env)][:, [reference.bodies.index(name) for name in bodies]]
    return rotate_inverse(_heading_error(env, playhead)[:, None], actual) - wanted


@terms.configurable
def body_error(env: Env, /, playhead: Playhead, bodies: Sequence[str]) -> Tensor:
    """The mean distance of some bodies from their places in the clip, in metres."""
    return body_pos_errors(env, playhead, bodies).norm(dim=2).mean(1)


@terms.configurable
def body_rotation_error(env: Env, /, playhead: Playhead) -> Tensor:
    """The root mean square of the bodies' angles from the clip's, in radians while those are small."""
    reference = playhead.reference
    actual = torch.stack([env.sim.body(name).quat for name in reference.bodies], 1)
    wanted = quat_multiply(_heading_error(env, playhead)[:, None], reference.body_quat[playhead(env)])
    return 2 * (1 - (actual * wanted).sum(2).square()).mean(1).clamp(min=0).sqrt()


@terms.configurable
def base_rotation_error(env: Env, /, playhead: Playhead) -> Tensor:
    """The rotation that would turn the base as the clip's is, heading included, about the base's own axes."""
    error = quat_multiply(quat_inverse(env.sim.qpos[:, env.base.quat]), playhead.base_quat(env))
    return torch.where(error[:, :1] < 0, -2.0, 2.0) * error[:, 1:]


@terms.configurable
def base_velocity_error(env: Env, /, playhead: Playhead) -> Tensor:
    """The base's linear velocity less the clip's."""
    actual = rotate_inverse(_heading_error(env, playhead), env.sim.qvel[:, env.base.lin_vel])
    return actual - playhead.reference.qvel[playhead(env)][:, :3]


@terms.configurable
def base_spin_error(env: Env, /, playhead: Playhead) -> Tensor:
    """The base's angular velocity less the clip's."""
    return env.sim.qvel[:, env.base.ang_vel] - playhead.reference.qvel[playhead(env)][:, 3:6]


@terms.configurable
def clip_joint_pos(env: Env, /, playhead: Playhead, ahead: int = 0) -> Tensor:
    """Each actuator's joint in the clip, so many steps from now, from where the first keyframe has it."""
    angles = playhead.reference.joint_pos[playhead.ahead(env, ahead)]
    columns = (env.sim.model.actuator_trnid[:, 0] - 1).tolist()
    return angles[:, columns] - env.default_qpos[env.actuated.qpos]


@terms.configurable
def _looked_up(env: Env, /, playhead: Playhead, table: Table) -> Tensor:
    return table[playhead(env)]


@terms.configurable
def _is_lost(
    env: Env, /, playhead: Playhead, ends: Sequence[str], height: float, tilt: float = 0.8
) -> Tensor:
    """Whether the base or a limb's end is too high or too low, or the base leans another way."""
    vertical = env.constant((0, 0, 1))
    wanted = rotate_inverse(playhead.reference.base_quat[playhead(env)], vertical)
    leans = (wanted * rotate_inverse(env.sim.qpos[:, env.base.quat], vertical)).sum(1) < math.cos(tilt)
    return leans | (body_pos_errors(env, playhead, ends)[..., 2].abs() > height).any(1)


@terms.configurable
def _start(
    env: Env,
    draw: Draw,
    /,
    playhead: Playhead,
    joint_pos: float = 0.05,
    tilt: float = 0.04,
    speed: float = 0.2,
) -> tuple[Tensor, Tensor]:
    """In the clip. In training it is up to so far off."""
    qpos, qvel = playhead.start(env, draw)
    sizes = [3, 6, env.sim.model.nu]
    noise = draw.uniform(-1.0, 1.0, sum(sizes)) * env.is_training[draw.ids, None]
    angles, speeds, joints = noise.split(sizes, 1)
    qpos[:, env.base.quat] = quat_multiply(quat_from_euler(tilt * angles), qpos[:, env.base.quat])
    qpos[:, env.actuated.qpos] += joint_pos * joints
    qvel[:, :6] += speed * speeds
    return qpos, qvel


@terms.configurable
def _around_clip(env: Env, actions: Tensor, /, playhead: Playhead) -> Tensor:
    """The policy only corrects the clip's own angles."""
    return env.default_qpos[env.actuated.qpos] + clip_joint_pos(env, playhead, _LEAD_STEPS) + actions


@terms.configurable
def _length(env: Env, /, term: terms.Term) -> Tensor:
    return term(env).norm(dim=1)


def _in_training(env: Env) -> Tensor:
    return env.is_training


@terms.configurable
def _ghost(env: Env, /, playhead: Playhead, aside: float) -> Ghost:
    qpos = playhead.reference.qpos(playhead(env))
    qpos[:, :2] = env.sim.qpos[:, :2] + env.constant((0, aside))
    qpos[:, env.base.quat] = playhead.base_quat(env)
    return Ghost(qpos)


def _preview(reference: Reference, feet: Sequence[str]) -> Table:
    """For each row, how the base and the feet are about to move, as seen from the base."""
    rows = torch.arange(len(reference.clip_of_row))
    clips = reference.clip_of_row[rows]
    quat = reference.base_quat[rows]
    columns = [rotate_inverse(quat, torch.eye(3)[2])]
    for steps in _PREVIEW_STEPS:
        later = reference.row(clips, rows - reference.first_row[clips] + steps)
        qvel = reference.qvel[later]
        heights = reference.body_pos[later][:, [reference.bodies.index(name) for name in feet], 2]
        spin = rotate(reference.base_quat[later], qvel[:, 3:6])
        columns += [rotate_inverse(quat, qvel[:, :3]), spin[:, 2:], heights]
    return Table(torch.cat([*columns, reference.base_pos[rows][:, 2:]], 1))


def _tracked_bodies(model: mujoco.MjModel, robot: Walker) -> tuple[list[str], list[str]]:
    """Bodies that are spread over the robot, and those of them that are the base or a limb's end."""
    moving = [body for body in range(model.nbody) if model.body_jntnum[body]]
    parent = {body: int(model.body_weldid[model.body_parentid[body]]) for body in moving}
    children = {body: [child for child in moving if parent[child] == body] for body in moving}
    ends = [body for body in moving if not children[body] or not parent[body]]
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    chosen = {*ends, *(body for body in moving if len(children[body]) > 1)}
    for end in ends:
        last = end
        body = parent[end]
        while body and body not in chosen:
            if np.linalg.norm(data.xpos[body] - data.xpos[last]) > 0.25 * robot.leg_length:
                chosen.add(body)
                last = body
            body = parent[body]
    return [model.body(body).name for body in sorted(chosen)], [model.body(body).name for body in ends]


def tracking(scene: Scene, robot: Walker, clips: Sequence[Clip]) -> Task:
    """The tracking task, for a scene that has the sensors of `abreast.scene.walker.add_sensors`."""
    model = load_model(scene)
    bodies, ends = _tracked_bodies(model, robot)
    feet = [model.body(model.body_weldid[model.geom(foot).bodyid[0]]).name for foot in robot.feet]
    reference = Reference(model, clips, CONTROL_SECONDS, list(dict.fromkeys(bodies + feet)))
    playhead = Playhead(reference)
    size = robot.leg_length / 0.66  # The figures are for the G1.

    wanted = clip_joint_pos(playhead)
    rotation_error = base_rotation_error(playhead)
    velocity_error = base_velocity_error(playhead)
    # It cannot undo a miss, which it cannot sense. But it can learn steps of the right length.
    drift = terms.LowPass(velocity_error, 0.6)
    sensed = {
        "gyro": Observation(gyro, noise=Uniform(-0.1, 0.1)),
        "rotation_error": Observation(rotation_error, noise=Uniform(-0.03, 0.03)),
        "joint_error": Observation(terms.offset(wanted, terms.encoder_pos), noise=Uniform(-0.01, 0.01)),
        "joint_vel": Observation(terms.joint_vel, noise=Uniform(-0.5, 0.5)),
    }
    exact = {name: dataclasses.replace(term, noise=None) for name, term in sensed.items()}
    known = {
        "last_action": terms.last_action,
        "clip_joints": clip_joint_pos(playhead, 2 * _LEAD_STEPS),
        "preview": _looked_up(playhead, _preview(reference, feet)),
    }
    privileged = {
        "velocity": velocity,
        "velocity_error": velocity_error,
        "drift": drift,
        "end_errors": body_pos_errors(playhead, ends),
        "up": up,
    }
    error = body_error(playhead, bodies)
    rewards = {
        "bodies": Reward(terms.closeness(error, 0.06 * size), 2.0),
        "feet": Reward(terms.closeness(body_error(playhead, feet), 0.08 * size), 1.0),
        "body_rotations": Reward(terms.closeness(body_rotation_error(playhead), 0.3), 1.0),
        "base_rotation": Reward(terms.gaussian(rotation_error, 0.3), 1.0),
        "base_velocity": Reward(terms.gaussian(velocity_error, 0.45), 1.0),
        "drift": Reward(terms.closeness(_length(drift), 0.15), 1.5),
        "base_spin": Reward(terms.gaussian(base_spin_error(playhead), 2.0), 0.3),
        "alive": Reward(terms.one, 0.5),
        "fell": Reward(terms.is_terminated, -20.0),
        "action_rate": Reward(terms.action_rate, -0.004),
        "jitter": Reward(terms.action_acc_l2, -0.005),
        "effort": Reward(terms.joint_effort_limits(0.8), -1.0),
        "joint_limits": Reward(terms.joint_pos_limits(0.99), -2.0),
    }
    lost = _is_lost(playhead, ends, 0.3 * size)
    scales = [
        0.1 if name in robot.upper else 0.2 if name in robot.steady else 0.3 for name in driven_joints(model)
    ]
    kick = randomise.kick(hardware.Shove(0.1, 0.45), robot.base, Every(1, 4), _in_training)
    seconds = reference.seconds()
    return Task(
        scene=scene,
        substeps=round(CONTROL_SECONDS / model.opt.timestep),
        episode_seconds=max(seconds) + CONTROL_SECONDS,
        bodies=reference.bodies,
        sensors=["gyro", "up", "velocity"],
        start=_start(playhead),
        action=Action(scale=scales, clip=8, to_ctrl=_around_clip(playhead)),
        commands=playhead.commands(),
        motors=hardware.motors(model, robot),
        observations={"actor": sensed | known, "critic": exact | known | privileged},
        rewards=rewards,
        terminations={"fell": lost},
        truncations={"clip_ended": playhead.has_ended, "practised": playhead.has_practised},
        randomise={**hardware.physical_variations(model, robot), "kick": kick},
        metrics={"body_error": error},
        success=terms.none_of([lost]),
        overlays={"clip": _ghost(playhead, aside=1.1 * size)},
        metadata={
            "robot": dataclasses.asdict(robot),
            "clips": [
                {"name": clip.name, "seconds": own, "first_qpos": clip.qpos[0].round(4).tolist()}
                for clip, own in zip(clips, seconds, strict=True)
            ],
        },
        recipe=_recipe(sum(seconds)),
    )


def _recipe(seconds: float) -> Recipe:
    """More motion takes more practice, and from a minute on, larger networks."""
    iterations = 1500 if seconds < 8 else round(2000 * np.clip(seconds / 60, 1, 64) ** 0.5)
    width = 128 if seconds < 60 else 256
    return Recipe(
        num_envs=512,
        iterations=iterations,
        rollout_steps=24,
        actor_layers=(width, 3 * width // 4),
        critic_layers=(3 * width // 2, 3 * width // 4),
        optimiser="muon",
        epochs=1,
        minibatches=8,
        gamma=0.97,
        gae_lambda=0.8,
        kl=0.024,
        kl_decay_iterations=iterations,
        action_std=0.7,
        entropy=0.004,
        reward_scale=0.05,
    )


def g1_task(
    motion: Path | None = None,
    motion_fps: float | None = None,
    quaternion: Literal["wxyz", "xyzw"] | None = None,
    joints: tuple[str, ...] = (),
) -> Task:
    """A Unitree G1 humanoid performs a motion clip, such as a dance: give --motion.

    Args:
        motion: A CSV, npz or pickle file, or a folder of them. Without it, the G1 sways and waves.
        motion_fps: The file's frames a second. A CSV file does not say, and is taken to have 30.
        quaternion: The order of a quaternion's parts in the file, where its values do not show that.
        joints: The order of the file's joints: depth-first, breadth-first, or all their names.
    """
    scene = g1_walk.scene()
    model = load_model(scene)
    options = ClipOptions(motion_fps, quaternion, joints)
    if motion is not None:
        return tracking(scene, g1.WALKER, read_clips(motion, model, CONTROL_SECONDS, options))
    if options != ClipOptions():
        raise ValueError("--motion-fps, --quaternion and --joints describe a file: give --motion")
    return tracking(scene, g1.WALKER, [sway(model, CONTROL_SECONDS)])


def task(
    robot: str | None = None,
    motion: Path | None = None,
    motion_fps: float | None = None,
    quaternion: Literal["wxyz", "xyzw"] | None = None,
    joints: tuple[str, ...] = (),
    config: Path | None = None,
) -> Task:
    """Your own legged robot performs a motion clip: give --robot and --motion.

    Args:
        robot: An MJCF or URDF file, or menagerie:NAME. It is set up as for the task walk.
        motion: A CSV, npz or pickle file, or a folder of them.
        motion_fps: The file's frames a second. A CSV file does not say, and is taken to have 30.
        quaternion: The order of a quaternion's parts in the file, where its values do not show that.
        joints: The order of the file's joints: depth-first, breadth-first, or all their names.
        config: A TOML file with the robot's options, such as its gains, as the task walk takes.
    """
    described = RobotOptions.read(config) if config else RobotOptions()
    if motion is None or not (robot := robot or described.robot):
        raise ValueError("track needs --robot with an MJCF or URDF file, and --motion with a clip for it")
    scene, walker = prepare(dataclasses.replace(described, robot=robot))
    if walker.wheels:
        raise ValueError("track sets each joint's position from the clip, and cannot drive wheels")
    options = ClipOptions(motion_fps, quaternion, joints)
    return tracking(scene, walker, read_clips(motion, load_model(scene), CONTROL_SECONDS, options))
