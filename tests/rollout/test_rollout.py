"""`abreast.rollout` against `mujoco.rollout`, with the log as the witness of which engine ran."""

import copy
import subprocess
import sys

import mujoco
import numpy as np
import pytest
from mujoco import mjtState
from mujoco import rollout as theirs
from rich_scene import RICH

from abreast import rollout as ours
from abreast.arena import nominal
from abreast.lanes.horizon import Settings
from abreast.rollout import engine, models
from abreast.scene import load_model

FULL = mjtState.mjSTATE_FULLPHYSICS


@pytest.fixture(autouse=True)
def compiles(monkeypatch, caplog):
    """The settings of the kernels that a test asks for."""
    asked, horizon = [], models.Horizon
    monkeypatch.setattr(models, "_families", {})
    monkeypatch.setattr(models, "Horizon", lambda model, own: asked.append(own) or horizon(model, own))
    engine._tell_once.cache_clear()
    return asked


@pytest.fixture
def model():
    return mujoco.MjModel.from_xml_string(RICH)


def start(model, count=5, spec=mjtState.mjSTATE_CTRL, steps=30):
    """States and controls near those of a model at rest."""
    rng, data = np.random.default_rng(0), mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0 if model.nkey else -1)
    data.time = 1.8e9
    state, control = (np.empty(mujoco.mj_stateSize(model, x)) for x in (FULL, spec))
    mujoco.mj_getState(model, data, state, FULL)
    mujoco.mj_getState(model, data, control, spec)
    states = state + np.r_[0, [0.005] * model.nq, [0.5] * (model.nv + model.na)] * rng.normal(
        size=(count, len(state))
    )
    return states, control + 0.3 * rng.normal(size=(count, steps, len(control)))


def assert_same(model, *given, tolerance=1e-7, **options):
    datas = [mujoco.MjData(model[0] if isinstance(model, list) else model) for _ in range(2)]
    results = [
        x.rollout(model, data, *given, **options) for x, data in zip((ours, theirs), datas, strict=True)
    ]
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    np.testing.assert_array_equal(results[0][0][..., 0], results[1][0][..., 0])
    for name in ("qpos", "ctrl", "sensordata", "xpos"):
        np.testing.assert_allclose(*(getattr(x, name) for x in datas), rtol=tolerance, atol=tolerance)
    return results[0]


@pytest.mark.parametrize("spec", ["CTRL", "QFRC_APPLIED", "MOCAP_QUAT", "USER"])
def test_each_kind_of_control_gives_mujocos_states_and_sensors(model, spec, caplog, compiles):
    spec = getattr(mjtState, f"mjSTATE_{spec}")
    states, control = start(model, spec=spec)
    if spec == mjtState.mjSTATE_USER:
        control[..., model.nu + model.nv + 6 * model.nbody] = 1  # The equality stays on.
    assert_same(model, states, control, control_spec=spec, initial_warmstart=np.ones(model.nv))
    assert len(compiles) == 1 and "on MuJoCo" not in caplog.text


def test_a_walking_robot_on_several_threads_and_in_either_precision(caplog):
    model = load_model("go2")
    model.opt.tolerance = 1e-14
    given = start(model, 37, steps=8)
    expected = assert_same(model, *given)
    datas = [mujoco.MjData(model) for _ in range(2)]
    np.testing.assert_array_equal(ours.rollout(model, datas, *given)[0], expected[0])
    error = np.abs(ours.rollout(model, datas, *given, precision="single")[0] - expected[0]).max((1, 2))
    assert 1e-8 < np.median(error) < 1e-3 and "on MuJoCo" not in caplog.text


def test_models_that_differ_in_any_of_the_variable_fields_share_one_kernel(model, caplog, compiles):
    rng, variants = np.random.default_rng(1), [model]
    for name in sorted(models.VARIABLE):
        variants.append(variant := copy.copy(model))
        values = nominal(variant, name)[int(name.startswith("body")) :]
        values *= rng.uniform(0.6, 0.9, (len(values), *[1] * (values.ndim - 1)))
        if name in ("jnt_axis", "body_quat", "body_iquat", "geom_quat", "site_quat"):
            values += rng.uniform(-0.05, 0.05, values.shape)
            values /= np.linalg.norm(values, axis=1, keepdims=True)
        if name == "jnt_range":
            values *= 0.01
        if not name.endswith(("0", "qpos_spring")):
            mujoco.mj_setConst(variant, mujoco.MjData(variant))
    states, control = start(model, 1)
    state, sensordata = assert_same(variants, states, control)
    assert len(compiles) == 1 and "on MuJoCo" not in caplog.text
    assert len(np.unique(np.dstack([state, sensordata]), axis=0)) > 0.8 * len(variants)


def test_models_that_differ_in_what_may_sleep_stay_on_lanes(caplog):
    """`mj_setConst` forbids sleep to trees that a tendon's spring joins."""
    bodies = "".join(f'<body pos="{x} 0 0"><joint name="{x}"/><geom size=".1"/></body>' for x in "12")
    tendon = '<fixed stiffness="{}"><joint joint="1" coef="1"/><joint joint="2" coef="1"/></fixed>'
    xml = f"<mujoco><worldbody>{bodies}</worldbody><tendon>{tendon}</tendon></mujoco>"
    slack, taut = (mujoco.MjModel.from_xml_string(xml.format(stiffness)) for stiffness in (0, 5))
    assert_same([slack, taut], *start(slack, 2))
    assert "on MuJoCo" not in caplog.text


@pytest.mark.parametrize(
    ("integrator", "geom", "spin", "precision", "tolerance"),
    [
        ("implicitfast", 'size=".02" pos=".2 .1 .1"', 30, "double", 1e-10),
        ("implicitfast", 'type="capsule" fromto="0 0 0 .12 .1 .08" size=".004"', 200, "double", 1e-7),
        ("implicitfast", 'type="box" size="5e-4 3e-4 4e-4" pos=".001 0 0" density="8e3"', 60, "single", 1e-3),
        ("RK4", 'type="box" size=".05 .03 .02"', 60, "double", 1e-10),
    ],
)
def test_a_spinning_free_body_matches_about_every_axis(integrator, geom, spin, precision, tolerance, caplog):
    body = f"<worldbody><body><freejoint/><geom {geom}/></body></worldbody>"
    option = f'<option timestep=".005" integrator="{integrator}"/>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco>{option}{body}</mujoco>")
    rng, states = np.random.default_rng(0), np.zeros((2000, 14))
    quats = rng.normal(size=(len(states), 4))
    states[:, 4:8] = quats / np.linalg.norm(quats, axis=1, keepdims=True)
    states[:, -3:] = rng.uniform(-spin, spin, (len(states), 3))
    actual, _ = ours.rollout(model, mujoco.MjData(model), states, nstep=1, precision=precision)
    expected, _ = theirs.rollout(model, mujoco.MjData(model), states, nstep=1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
    assert "on MuJoCo" not in caplog.text
    # A rollout that diverges is run again on MuJoCo, and would then be equal to the last bit.
    assert precision == "double" or (actual != expected).any(-1).all()


def test_a_model_may_serve_several_rollouts_in_any_order(model, caplog):
    other = copy.copy(model)
    other.dof_damping[-2] = 1
    assert_same([model, other, model, other, other], *start(model))
    assert "on MuJoCo" not in caplog.text


def test_a_clock_reads_the_time_at_the_start_of_its_step(model):
    states, control = start(model)
    states[:, 0] = 2
    _, sensordata = assert_same(model, states, control)
    [clock] = model.sensor_adr[model.sensor_type == mujoco.mjtSensor.mjSENS_CLOCK.value]
    assert sensordata[0, :2, clock] == pytest.approx([2, 2.004])


def test_an_edit_between_calls_is_noticed_and_the_next_costs_no_compile(model, caplog, compiles):
    given, results = start(model), []
    for damping in (0.1, 0.5, 1.0, 2.0):
        model.dof_damping[-2] = damping
        results.append(assert_same(model, *given)[0])
    assert [settings.params for settings in compiles] == [(), ("dof_damping",)]
    model.opt.timestep /= 2
    results.append(assert_same(model, *given)[0])
    assert len(np.unique(results, axis=0)) == 5 and "on MuJoCo" not in caplog.text


def test_so_is_an_edit_of_any_option_in_any_of_the_models(model):
    for name in (name for name in dir(model.opt) if not name.startswith("_") and name != "gravity"):
        other = copy.copy(model)
        setattr(other.opt, name, getattr(model.opt, name) + 1)
        with pytest.raises(models.NotCoveredError, match=f"differ in {name}$"):
            models.kernel_for([model, other], Settings(0, "double"))


def test_so_is_a_material_that_turns_transparent_to_a_rangefinder(caplog):
    model = mujoco.MjModel.from_xml_string("""
    <mujoco>
      <asset><material name="pane"/></asset>
      <worldbody>
        <geom size="0.5" pos="0 0 2" material="pane" contype="0" conaffinity="0"/>
        <body><joint type="slide" axis="1 0 0"/><geom size="0.1"/><site name="eye"/></body>
      </worldbody>
      <sensor><rangefinder site="eye"/></sensor>
    </mujoco>""")
    assert assert_same(model, np.zeros(3), nstep=1)[1].item() == pytest.approx(1.5)
    model.mat_rgba[0, 3] = 0
    assert assert_same(model, np.zeros(3), nstep=1)[1].item() == -1 and "on MuJoCo" not in caplog.text


def test_each_step_starts_its_solver_from_the_acceleration_of_the_last(model, monkeypatch):
    """The solver converges from anywhere, so only the last bits of a result tell where it started."""
    made, make_arrays = [], engine._arrays
    monkeypatch.setattr(engine, "_arrays", lambda *given: made.append(make_arrays(*given)) or made[-1])
    (states, control), data = start(model, steps=10), mujoco.MjData(model)
    whole, _ = ours.rollout(model, data, states, control)
    last_guess = made[0].final_warmstart

    theirs.rollout(model, data, states, control[:, :-1])
    np.testing.assert_allclose(last_guess[-1], data.qacc_warmstart, rtol=1e-6, atol=1e-6)
    warm, _ = ours.rollout(model, data, whole[:, -2], control[:, -1:], initial_warmstart=last_guess)
    cold, _ = ours.rollout(model, data, whole[:, -2], control[:, -1:])
    np.testing.assert_array_equal(warm, whole[:, -1:])
    assert (cold != warm).any()


@pytest.mark.parametrize("fault", [np.nan, 1.1e10, 1e11])
def test_what_follows_a_divergence_is_mujocos(model, fault):
    states, control = start(model)
    control[1, 10, 1] = states[2, -3] = fault
    state, _ = assert_same(model, states, control)
    assert [state[row, -1, 0] == state[row, -2, 0] for row in range(5)] == [False, True, True, False, False]


def test_what_lanes_does_not_cover_goes_to_mujoco_with_one_line(model, caplog, compiles):
    given, other = start(model, 2), copy.copy(model)
    other.pair_friction[:] = 1
    for _ in range(2):
        assert_same([model, other], *given, tolerance=0)
    spec = mjtState.mjSTATE_EQ_ACTIVE
    assert_same(model, given[0], np.zeros((2, 3, 1)), control_spec=spec, tolerance=0)
    mujoco.set_mjcb_control(lambda _, data: data.ctrl.fill(0.3))
    try:
        assert_same(model, *given, tolerance=0)
    finally:
        mujoco.set_mjcb_control(None)
    model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICIT
    assert_same(model, *given, tolerance=0)
    reasons = ["differ in pair_friction", "switch an equality", "mjcb_control is set", "integrator=implicit"]
    assert all(reason in line for reason, line in zip(reasons, caplog.messages, strict=True)) and not compiles


def test_it_needs_no_torch():
    code = f"""
import sys, mujoco, numpy, abreast
model = mujoco.MjModel.from_xml_string({RICH!r})
abreast.rollout.rollout(model, mujoco.MjData(model), numpy.zeros(32), numpy.zeros(2))
assert "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)
