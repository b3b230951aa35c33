"""Lanes against MuJoCo on one random scene after another: python tests/fuzz.py MINUTES [FIRST_SEED].

It prints what differs, by seed. `mixed_models.mixed_model(seed)` gives that scene again.
"""

import os
import sys
import tempfile
import time
from typing import NamedTuple

import mujoco
import numpy as np
from mixed_models import mixed_model
from oracle import CONTACT, FORCE_STAGE, errors, random_states

import abreast
from abreast.lanes.collision.colliders import EXACT
from abreast.scene.pairs import collision_pairs
from abreast.scene.scenery import scenery

ROWS = 48
SUBSTEPS = 3
UNSORTED = 0
MAXFORCE = 2
REMAINDERS = ("mjSENS_FORCE", "mjSENS_TORQUE", "mjSENS_FRAMEANGACC")
"""These can be what is left of much larger terms, so they carry those terms' rounding."""


class Start(NamedTuple):
    qpos: np.ndarray
    qvel: np.ndarray
    ctrl: np.ndarray
    wrench: np.ndarray
    """On the last body."""
    mocap_shift: np.ndarray


def random_starts(model, seed):
    rng = np.random.default_rng(seed)
    wrench = rng.normal(size=(ROWS, 6)) * (rng.random((ROWS, 1)) < 0.3)
    shift = rng.normal(size=(ROWS, 3)) * 0.01
    with np.errstate(over="ignore"):
        states = random_states(model, ROWS, seed, spread=0.6, settle=30)
    # Where MuJoCo blew up on the way, the row starts at rest.
    is_wild = ~(np.abs(np.hstack(states)).max(1) < 1e3)
    states[0][is_wild] = model.qpos0
    states[1][is_wild] = 0
    return Start(*states, wrench.astype(np.float32), shift.astype(np.float32))


def is_sound(model, data):
    """Whether MuJoCo's last step is one that lanes promises to match. docs/lanes.md lists the others."""
    is_stable = not data.warning.number.any() and np.abs(data.qvel).max(initial=0) < 1e3
    is_jammed = np.abs(data.efc_force).max(initial=0) > 1e5
    has_converged = data.solver_niter.max() < model.opt.iterations
    has_give = data.efc_R.min(initial=1) > 1e-12
    on_field = model.geom_type[data.contact.geom1] == mujoco.mjtGeom.mjGEOM_HFIELD.value
    is_sunk = (data.contact.dist[on_field] < -0.03).any()
    return is_stable and has_converged and has_give and not (is_sunk or is_jammed)


def on_mujoco(model, sensors, starts):
    """`qpos`, `qvel` and each sensor after a step, by name; and `is_sound`, for the rows that can judge."""
    rows = []
    for start in map(Start, *starts):
        data = mujoco.MjData(model)
        data.qpos, data.qvel, data.ctrl, data.xfrc_applied[-1] = start[:4]
        data.mocap_pos += start.mocap_shift
        sound = True
        for _ in range(SUBSTEPS):
            mujoco.mj_step(model, data)
            sound &= is_sound(model, data)
        forces = data.sensordata.copy()
        mujoco.mj_forward(model, data)
        of_forces = (model.sensor_needstage == FORCE_STAGE) | (model.sensor_type == CONTACT)
        data.sensordata = np.where(np.repeat(of_forces, model.sensor_dim), forces, data.sensordata)
        readings = {name: data.sensor(name).data for name in sensors}
        rows.append({"is_sound": sound, "qpos": data.qpos, "qvel": data.qvel} | readings)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def on_lanes(sim, sensors, starts):
    sim.reset(None, starts.qpos, starts.qvel)
    sim.set_wrench(sim.model.nbody - 1, starts.wrench)
    for body in np.flatnonzero(sim.model.body_mocapid >= 0).tolist():
        sim.set_mocap(body, sim.model.body_pos[body] + starts.mocap_shift)
    sim.step(starts.ctrl, SUBSTEPS)
    outputs = {"qpos": sim.qpos, "qvel": sim.qvel} | {name: sim.sensor(name) for name in sensors}
    return {name: values.numpy().copy() for name, values in outputs.items()}


def has_searched_contacts(model):
    """Where those are is not unique."""
    kinds = [tuple(map(mujoco.mjtGeom, model.geom_type[[p.first, p.second]])) for p in collision_pairs(model)]
    return any(kind[0] != mujoco.mjtGeom.mjGEOM_PLANE and kind not in EXACT for kind in kinds)


def is_comparable(model, sensor):
    """Not if all sensors are off, or it shows the order of contacts that may be with a grid of boxes."""
    if model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_SENSOR.value:
        return False
    fields, reduction = model.sensor_intprm[sensor, :2]
    # Contacts without a force tie, and any field after found, force and torque tells them apart.
    shows_order = reduction == UNSORTED or (reduction == MAXFORCE and fields >> 3)
    return not (model.sensor_type[sensor] == CONTACT and shows_order and scenery(model, ()))


class Verdict(NamedTuple):
    rows: int
    """How many could be compared with MuJoCo."""
    differences: list[str]
    """A line for each output that differs from MuJoCo's, or that depends on a row's neighbours."""


def compare(seed):
    _, model, accepted = mixed_model(seed)
    sensors = [model.sensor(i).name for i in accepted if is_comparable(model, i)]
    starts = random_starts(model, seed)
    rng = np.random.default_rng(seed)
    order = rng.permutation(ROWS)
    with abreast.Sim(model, ROWS, "lanes", threads=1, sensors=sensors) as sim:
        actual = on_lanes(sim, sensors, starts)
        shuffled = on_lanes(sim, sensors, Start(*(x[order] for x in starts)))
    expected = on_mujoco(model, sensors, starts)
    # What rounding the state does to MuJoCo itself is no fault of ours.
    nudged = starts._replace(qpos=starts.qpos + 2e-7 * rng.normal(size=starts.qpos.shape))
    noise = on_mujoco(model, sensors, nudged)

    sound = expected.pop("is_sound")
    tolerance, share = (1e-2, 0.25) if has_searched_contacts(model) else (3e-4, 0.05)
    found = []
    for name, values in expected.items():
        kind = mujoco.mjtSensor(model.sensor(name).type[0]).name if name in sensors else ""
        own_tolerance = max(tolerance, 3e-3) if kind in REMAINDERS else tolerance
        error = errors(actual[name], values)
        wrong = sound & ~(error <= own_tolerance + 20 * errors(noise[name], values))
        if wrong.mean() > share:
            found.append(f"{name} {kind}: {wrong.sum()} rows differ, by {np.median(error[wrong]):.0e}")
        if not np.array_equal(shuffled[name], actual[name][order]):
            found.append(f"{name} {kind}: depends on a row's neighbours")
    return Verdict(int(sound.sum()), found)


def main(minutes, first_seed="0"):
    mujoco.set_mju_user_warning(lambda _: None)
    deadline = time.monotonic() + 60 * float(minutes)
    verdicts = []
    while time.monotonic() < deadline:
        seed = int(first_seed) + len(verdicts)
        try:
            verdicts.append(compare(seed))
        except Exception as error:
            verdicts.append(Verdict(0, [repr(error)]))
        print(f"seed {seed}:", "\n    ".join(verdicts[-1].differences) or "ok", flush=True)
    failed = sum(bool(verdict.differences) for verdict in verdicts)
    compared = np.mean([verdict.rows for verdict in verdicts]) / ROWS
    print(f"{len(verdicts)} scenes, of which {failed} differ; {compared:.0%} of the rows could be compared")
    return failed > 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["ABREAST_CACHE"]:
        sys.exit(main(*sys.argv[1:]))
