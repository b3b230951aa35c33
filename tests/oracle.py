"""Plain, serial MuJoCo: what every engine is compared with."""

import mujoco
import numpy as np

import abreast
from abreast.conformance import scenes

FORCE_STAGE = mujoco.mjtStage.mjSTAGE_ACC.value
CONTACT = mujoco.mjtSensor.mjSENS_CONTACT.value


def model_of(xml):
    return mujoco.MjModel.from_xml_string(xml)


def scene(*parts, **named):
    return scenes.scene(*parts, **named).compile()


def random_states(model, count, seed=0, spread=1.0, settle=60):
    """`qpos`, `qvel` and `ctrl` from along MuJoCo's own trajectories, so that many are in contact."""
    rng, data, rows = np.random.default_rng(seed), mujoco.MjData(model), []
    for _ in range(count):
        mujoco.mj_resetDataKeyframe(model, data, 0 if model.nkey else -1)
        kick = spread * rng.normal(size=model.nv)
        kick[translations(model)] *= 0.03
        mujoco.mj_integratePos(model, data.qpos, kick, 1)
        data.qvel = rng.normal(size=model.nv)
        data.ctrl = rng.uniform(-1.5, 1.5, model.nu)
        mujoco.mj_step(model, data, int(rng.integers(1, settle + 1)))
        rows.append((data.qpos.copy(), data.qvel.copy(), rng.uniform(-1.5, 1.5, model.nu)))
    return [np.array(column).astype(np.float32) for column in zip(*rows, strict=True)]


def translations(model):
    kinds, first = model.jnt_type[model.dof_jntid], model.jnt_dofadr[model.dof_jntid]
    is_free, is_slide = kinds == mujoco.mjtJoint.mjJNT_FREE.value, kinds == mujoco.mjtJoint.mjJNT_SLIDE.value
    return is_slide | is_free & (np.arange(model.nv) - first < 3)


def forwarded(model, qpos, qvel, ctrl):
    data = mujoco.MjData(model)
    data.qpos, data.qvel, data.ctrl = qpos, qvel, ctrl
    mujoco.mj_forward(model, data)
    return data


def stepped(model, states, substeps):
    """`qpos`, `qvel` and sensors after a step: forces from its last substep, the rest at its end."""
    of_forces = (model.sensor_needstage == FORCE_STAGE) | (model.sensor_type == CONTACT)
    rows = []
    for state in zip(*states, strict=True):
        data = forwarded(model, *state)
        mujoco.mj_step(model, data, substeps)
        forces = data.sensordata.copy()
        mujoco.mj_forward(model, data)
        sensors = np.where(np.repeat(of_forces, model.sensor_dim), forces, data.sensordata)
        rows.append((data.qpos.copy(), data.qvel.copy(), sensors))
    return [np.array(column) for column in zip(*rows, strict=True)]


def stepped_on(backend, model, states, substeps):
    """The same as `stepped`, on one of our engines."""
    qpos, qvel, ctrl = states
    names = [model.sensor(i).name for i in range(model.nsensor)]
    with abreast.Sim(model, len(qpos), backend, sensors=names) as sim:
        sim.reset(None, qpos, qvel)
        sim.step(ctrl, substeps)
        assert not sim.diverged.any()
        sensors = np.hstack([np.zeros((len(qpos), 0)), *(sim.sensor(name) for name in names)])
        return sim.qpos.numpy(), sim.qvel.numpy(), sensors


def errors(actual, expected):
    """For each row, the largest difference over one plus the largest value."""
    actual, expected = (np.reshape(x, (len(x), -1)) for x in (actual, expected))
    return np.abs(actual - expected).max(1) / (1 + np.abs(expected).max(1))


def assert_close(actual, expected, typical=1e-5, what=""):
    """By percentiles, since MuJoCo itself jumps where rounding decides whether a contact exists."""
    median, high = np.percentile(errors(actual, expected), [50, 95])
    assert median <= typical and high <= 100 * typical, f"{what}: median error {median:.1e}, p95 {high:.1e}"
