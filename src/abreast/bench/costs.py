"""What takes lanes' time in a scene, from stepping the same states with more and more left out."""

import copy
import time
from collections import Counter
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import mjtDisableBit, mjtObj

from abreast.bench.workload import SUBSTEPS, random_controls, starting_poses
from abreast.scene import describe
from abreast.scene.pairs import moves
from abreast.sim import Sim

_ROWS = 64
_STEPS = 30
_REPEATS = 3


class Costs(NamedTuple):
    """Of one thread, under random controls."""

    against_mujoco: float
    """How many times as fast as the engine mujoco."""
    shares: dict[str, float]
    """Of the time, by what it goes to, with the largest first."""
    touching: dict[str, float]
    """The pairs of moving bodies that touch most often, with the share of the states in which they do."""


def costs(model: mujoco.MjModel) -> Costs:
    """This compiles up to four kernels."""
    rng = np.random.default_rng(0)
    controls = [random_controls(model, _ROWS, rng) for _ in range(_STEPS)]
    states = []
    with Sim(model, _ROWS, "lanes", threads=1) as ours, Sim(model, _ROWS, "mujoco", threads=1) as theirs:
        seconds = dict.fromkeys((ours, theirs), 0.0)
        qpos = starting_poses(model, _ROWS, rng)
        for sim in seconds:
            sim.reset(None, qpos)
        for ctrl in controls:
            states.append((theirs.qpos.numpy().copy(), theirs.qvel.numpy().copy(), ctrl))
            for sim in seconds:
                seconds[sim] += _seconds_to_step(sim, ctrl)

    simpler = {
        "contacts between moving bodies": _without_moving_pairs(model),
        "contacts with the world": _without(model, mjtDisableBit.mjDSBL_CONTACT),
        "limits, friction loss and equalities": _without(model, mjtDisableBit.mjDSBL_CONSTRAINT),
    }
    left = np.minimum.accumulate([_seconds_from(states, own) for own in (model, *simpler.values())])
    parts = zip([*simpler, "bodies, joints and actuators"], -np.diff(left, append=0) / left[0], strict=True)
    shares = dict(sorted(parts, key=lambda part: -part[1]))
    return Costs(seconds[theirs] / seconds[ours], shares, _touching(model, [qpos for qpos, *_ in states]))


def _seconds_to_step(sim: Sim, ctrl: np.ndarray) -> float:
    began = time.perf_counter()
    sim.step(ctrl, SUBSTEPS)
    return time.perf_counter() - began


def _seconds_from(states: list[tuple[np.ndarray, np.ndarray, np.ndarray]], model: mujoco.MjModel) -> float:
    total = 0.0
    with Sim(model, _ROWS, "lanes", threads=1) as sim:
        for qpos, qvel, ctrl in states:
            tries = []
            for _ in range(_REPEATS):
                sim.reset(None, qpos, qvel)
                tries.append(_seconds_to_step(sim, ctrl))
            total += min(tries)
    return total


def _without(model: mujoco.MjModel, flag: mjtDisableBit) -> mujoco.MjModel:
    model = copy.copy(model)
    model.opt.disableflags |= flag.value
    return model


def _without_moving_pairs(model: mujoco.MjModel) -> mujoco.MjModel:
    """Moving geoms get only a contype and static ones only a conaffinity, each with both of its old masks."""
    model = copy.copy(model)
    is_moving = moves(model)
    contype, conaffinity = model.geom_contype & 0x7FFF, model.geom_conaffinity & 0x7FFF
    model.geom_contype = np.where(is_moving, contype | conaffinity << 15, 0)
    model.geom_conaffinity = np.where(is_moving, 0, conaffinity | contype << 15)
    # A pair that is listed cannot be taken out, but can be one that never comes near enough.
    model.pair_margin[is_moving[model.pair_geom1] & is_moving[model.pair_geom2]] = -1e3
    return model


def _touching(model: mujoco.MjModel, poses: list[np.ndarray]) -> dict[str, float]:
    data = mujoco.MjData(model)
    counts = Counter[tuple[int, ...]]()
    rows = np.concatenate(poses)[::7]
    for qpos in rows:
        data.qpos = qpos
        mujoco.mj_fwdPosition(model, data)
        bodies = model.geom_bodyid[data.contact.geom]
        counts.update({tuple(pair) for pair in bodies[(model.body_treeid[bodies] >= 0).all(1)].tolist()})
    return {
        " with ".join(describe(model, mjtObj.mjOBJ_BODY, body) for body in pair): count / len(rows)
        for pair, count in counts.most_common(3)
    }
