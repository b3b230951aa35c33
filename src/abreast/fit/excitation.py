"""The targets to play on a hanging robot: a sweep from slow to fast, which a fit can learn much from."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from abreast.arena import initial_state
from abreast.fit.rig import joint_ranges, servo_of

_LOWEST_HZ = 0.2
_FULL_SWINGS_HZ = 3
"""Faster ones are smaller, to spare the gears."""
_FADE_SECONDS = 1.0
_MOST_EFFORT = 0.6
_CLEAR_OF_STOPS = 0.02
"""A share of a joint's range."""
_ROOM = 1.5
"""From the middle of a swing to a stop, in amplitudes."""
_SHRINKING = 0.7
_SMALLEST_SHARE = 0.03


class Sweep(NamedTuple):
    """Targets, with a row for each time and a column for each joint, and what they do in simulation."""

    times: np.ndarray
    targets: np.ndarray
    amplitudes: np.ndarray
    peak_torque: float
    peak_speed: float


class _Trial(NamedTuple):
    faults: dict[int, str]
    """The first thing that went wrong with each joint, by its column."""
    peak_torque: float
    peak_speed: float


def safe_sweep(
    model: mujoco.MjModel,
    joints: Sequence[str],
    times: np.ndarray,
    top_hz: float,
    amplitude: float,
    pose: Mapping[str, float],
) -> Sweep:
    """Around the values in `pose`. Other joints swing as near to the first keyframe as their stops allow.

    Swings shrink until, in `model`, the robot touches nothing anew, keeps off its stops, and needs at most
    60% of any motor's torque.
    """
    ids = [model.joint(name).id for name in joints]
    low, high = joint_ranges(model, joints)
    growth = np.log(top_hz / _LOWEST_HZ) / times[-1]
    hz = _LOWEST_HZ * np.exp(growth * times)
    phase = 2 * np.pi * (hz - _LOWEST_HZ) / growth
    fade = np.clip(np.minimum(times, times[-1] - times) / _FADE_SECONDS, 0, 1)
    # Joints that moved as one could not be told apart, so each leads the last by the golden angle.
    waves = np.sin(phase[:, None] + 2.4 * np.arange(len(joints)))
    waves *= (fade / np.hypot(1, hz / _FULL_SWINGS_HZ))[:, None]

    largest = np.minimum(amplitude, (high - low) / 4)
    rest = initial_state(model)["qpos"][model.jnt_qposadr[ids]]
    middle = np.clip(rest, low + _ROOM * largest, high - _ROOM * largest)
    for name, value in pose.items():
        joint = joints.index(name)
        if (room := min(value - low[joint], high[joint] - value)) <= 0:
            raise ValueError(
                f"--pose: {name} goes from {low[joint]:.3g} to {high[joint]:.3g}, not to {value:g}"
            )
        middle[joint] = value
        largest[joint] = min(largest[joint], room / _ROOM)
    amplitudes = largest.copy()
    while (trial := _trial(model, joints, times, middle + amplitudes * waves)).faults:
        amplitudes[list(trial.faults)] *= _SHRINKING
        if too_small := np.flatnonzero(amplitudes < _SMALLEST_SHARE * largest).tolist():
            fault = trial.faults[too_small[0]]
            raise ValueError(f"even in a small sweep, {fault}. Give another middle, as in --pose JOINT=0.4")
    return Sweep(times, middle + amplitudes * waves, amplitudes, trial.peak_torque, trial.peak_speed)


def _trial(model: mujoco.MjModel, joints: Sequence[str], times: np.ndarray, targets: np.ndarray) -> _Trial:
    ids = np.array([model.joint(name).id for name in joints])
    servos = [servo_of(model, name) for name in joints]
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0 if model.nkey else -1)
    mujoco.mj_forward(model, data)
    # Shapes that overlap in the scene's own pose are only drawn too large.
    touching = set(map(tuple, data.contact.geom.tolist()))
    data.qpos[model.jnt_qposadr[ids]] = data.ctrl[servos] = targets[0]
    mujoco.mj_forward(model, data)
    limits = np.where(model.actuator_forcelimited[servos], model.actuator_forcerange[servos, 1], np.inf)
    clearance = _CLEAR_OF_STOPS * np.ptp(model.jnt_range[ids], axis=1) * model.jnt_limited[ids]

    faults: dict[int, str] = {}
    torque = speed = 0.0
    for time, target in zip(times, targets, strict=True):
        data.ctrl[servos] = target
        while data.time < time:
            mujoco.mj_step(model, data)
        torques = np.abs(data.actuator_force[servos])
        torque = max(torque, float(torques.max()))
        speed = max(speed, float(np.abs(data.qvel).max()))
        for pair in set(map(tuple, data.contact.geom.tolist())) - touching:
            touching.add(pair)
            first, second = map(model.body, model.geom_bodyid[list(pair)])
            between = _chain(model, first.id) ^ _chain(model, second.id)
            movers = np.flatnonzero(np.isin(model.jnt_bodyid[ids], list(between))).tolist()
            faults = dict.fromkeys(movers, f"{first.name} touches {second.name}") | faults
        for joint in np.flatnonzero(torques > _MOST_EFFORT * limits).tolist():
            faults.setdefault(joint, f"{joints[joint]} needs over {_MOST_EFFORT:.0%} of its torque")
        room = np.abs(model.jnt_range[ids] - data.qpos[model.jnt_qposadr[ids], None]).min(1)
        for joint in np.flatnonzero(room < clearance).tolist():
            faults.setdefault(joint, f"{joints[joint]} reaches its stop")
    return _Trial(faults, torque, speed)


def _chain(model: mujoco.MjModel, body: int) -> set[int]:
    """A body and those that it hangs from."""
    return {body, *_chain(model, model.body_parentid[body])} if body else set()
