"""Every parameter on every kind of element, against a model that is compiled with the same value."""

import functools
import warnings

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

import abreast
from abreast.arena import nominal
from abreast.scene.inert import unread
from abreast.scene.params import PARAMS, with_params

INERTIAL = '<inertial pos="0 0 0" mass="1" diaginertia=".01 .015 .02"/>'
# Everything that can touch does so from the start. The sled's geoms are so soft that each bears some of it.
WORKSHOP = f"""<mujoco>
  <compiler angle="radian"/>
  <option integrator="implicitfast" timestep=".004" tolerance="1e-12"/>
  <default>
    <geom contype="0" conaffinity="0" friction=".4 .02 .02" solref=".05 1"/>
    <default class="sled"><geom contype="1" priority="1" solimp=".1 .2"/></default>
    <default class="wall"><geom contype="2"/></default>
  </default>
  <asset>
    <mesh name="gem" vertex="-.05 0 0  .05 0 0  0 -.07 0  0 .07 0  0 0 -.1  0 0 .1"/>
    <hfield name="hill" nrow="2" ncol="2" size="1 1 .1 .1" elevation="0 0 0 0"/>
  </asset>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" conaffinity="1"/>
    <geom name="hill" class="wall" type="hfield" hfield="hill" pos="3.4 .1 0"/>
    <site name="world" pos="0 3 1"/>
    <body name="static" pos="3.2 0 .1">{INERTIAL}
      <geom name="static" class="wall" type="box" size=".102 .1 .1"/></body>
    <body name="mocap" mocap="true" pos="3 .2 .1">{INERTIAL}
      <geom name="mocap" class="wall" type="box" size=".1 .102 .1"/></body>
    <body name="sled" pos="0 0 .097"><freejoint/>{INERTIAL}
      <geom name="sphere" class="sled" pos=".3 0 0" size=".1" condim="6"/>
      <geom name="capsule" class="sled" type="capsule" pos="-.3 0 0" size=".05 .05"/>
      <geom name="ellipsoid" class="sled" type="ellipsoid" pos="0 .3 0" size=".05 .07 .1"/>
      <geom name="cylinder" class="sled" type="cylinder" pos="0 -.3 0" size=".05 .095" quat="1 .1 0 0"/>
      <geom name="box" class="sled" type="box" pos=".3 .3 0" size=".05 .05 .1"/>
      <geom name="mesh" class="sled" type="mesh" mesh="gem" pos="-.3 -.3 0"/>
      <geom name="paired" pos="-.3 .3 0" size=".1"/>
      <geom name="visual" type="box" size=".1 .1 .01"/>
    </body>
    <body name="ball" pos="3 0 .097"><joint name="free" type="free"/>{INERTIAL}
      <geom name="ball" size=".1" conaffinity="2" friction=".1"/><site name="ball"/></body>
    <body name="drone" pos="0 2 1"><joint name="sprung" type="free" stiffness="30"/>{INERTIAL}
      <body name="cargo" pos="0 0 -.2">{INERTIAL}<site name="cargo"/></body></body>
    <body name="gimbal" pos="1 2 1"><joint name="gimbal" type="ball"/>{INERTIAL}<site name="gimbal"/></body>
    <body name="crank" pos="0 3 1"><joint name="hinge" pos="-.1 0 0" axis="0 1 0" range="0.01 1"/>{INERTIAL}
      <body name="rod" pos=".2 0 0"><joint name="slide" type="slide" axis="1 0 1"/>{INERTIAL}
        <body name="hand" pos="0 0 -.2"><joint name="ball" type="ball"/>{INERTIAL}
          <site name="hand" pos="-.2 0 .2"/><site name="unused"/></body></body></body>
    <body name="held" pos="0 4 1"><freejoint/>{INERTIAL}</body>
    <body name="lever" pos="1 4 1"><joint name="lever" pos=".2 0 0"/>{INERTIAL}</body>
  </worldbody>
  <contact><pair geom1="floor" geom2="paired" solimp=".1 .2" solref=".05 1" friction=".4 .4"/></contact>
  <equality>
    <connect body1="rod" body2="held" anchor="0 .5 0"/>
    <weld body1="held" body2="mocap" anchor="-3 3.8 1" solref=".1 1"/>
    <weld body1="lever" relpose="-1 -4 -1 1 0 0 .1" solref=".2 1"/>
    <weld site1="hand" site2="world" solref=".1 1"/>
    <joint joint1="lever" joint2="hinge" solref=".1 1"/>
  </equality>
  <tendon><fixed name="cable" range=".01 1">
    <joint joint="hinge" coef="1"/><joint joint="slide" coef="2"/></fixed></tendon>
  <actuator>
    <position name="position" joint="hinge" kp="20" kv="1" forcerange="-50 50"/>
    <motor name="motor" joint="slide" gear="20"/>
    <velocity name="velocity" tendon="cable" kv="5"/>
    <intvelocity name="intvelocity" joint="slide" kp="300" kv="1" actrange="-1 1"/>
    <position name="on_ball" joint="gimbal" gear="0 1 0" kp="2"/>
    <damper name="damper" joint="sprung" gear="1 0 0" kv="5" ctrlrange="0 1"/>
  </actuator>
  <sensor>
    <velocimeter name="cargo" site="cargo"/><accelerometer name="gimbal" site="gimbal"/>
    <framepos name="ball" objtype="site" objname="ball" reftype="site" refname="world"/>
    <framequat name="mocap" objtype="xbody" objname="mocap"/>
  </sensor>
  <keyframe><key/></keyframe>
</mujoco>"""
SENSORS = ["cargo", "gimbal", "ball", "mocap"]
STEPS = 5
TOLERANCE = 3e-4

TURN = np.array([np.cos(0.05), 0.6 * np.sin(0.05), 0.8 * np.sin(0.05), 0])
SOLIDS = "sphere capsule ellipsoid cylinder box"
MOVING = "sled drone cargo gimbal crank rod hand held"
JOINTS = "free sprung gimbal hinge slide ball"
SERVOS = "position velocity intvelocity on_ball"


def shifted(own):
    return own + np.array([0.0005, 0.001, 0.0015])


def turned(own):
    mujoco.mju_mulQuat(result := np.zeros(4), own, TURN)
    return result


def with_first(value):
    return lambda own: value if np.isscalar(own) else [value, *own[1:]]


# A field, how its value changes, and the elements to try it on.
SWEEP = [
    ("body_mass", lambda own: 2 * own, "sled ball drone cargo crank rod hand held"),
    ("body_inertia", lambda own: 3 * own, MOVING),
    ("body_ipos", lambda own: own + 0.05, MOVING),
    ("body_iquat", lambda _: [0.6, 0.8, 0, 0], "sled drone cargo gimbal crank rod hand"),
    ("body_pos", shifted, "static mocap sled ball drone held"),
    ("body_pos", lambda own: own + 0.05, "cargo crank rod hand lever"),
    ("body_quat", turned, f"static mocap {MOVING} lever"),
    ("geom_size", lambda own: 1.02 * own, f"{SOLIDS} paired ball static mocap"),
    ("geom_pos", shifted, f"{SOLIDS} mesh paired ball floor hill static mocap"),
    ("geom_quat", turned, "capsule ellipsoid cylinder box mesh floor static mocap"),
    ("geom_quat", lambda _: [1, 0.005, 0, 0], "hill"),
    ("geom_friction", lambda own: 3 * own, f"{SOLIDS} mesh hill static mocap"),
    ("geom_solref", lambda _: [0.01, 0.7], f"{SOLIDS} mesh ball hill static mocap"),
    ("geom_solimp", lambda _: [0.5, 0.6, 0.01, 0.4, 3], f"{SOLIDS} mesh ball hill static mocap"),
    ("site_pos", lambda own: own + 0.05, "world ball cargo gimbal hand"),
    ("site_quat", turned, "world cargo hand"),
    ("dof_armature", lambda _: 0.3, JOINTS),
    ("dof_damping", with_first(2.0), JOINTS),
    ("dof_frictionloss", lambda _: 0.5, JOINTS),
    ("jnt_stiffness", with_first(900.0), JOINTS),
    ("jnt_pos", lambda own: own + 0.05, "gimbal hinge ball lever"),
    ("actuator_gainprm", lambda own: 2 * own, f"{SERVOS} motor damper"),
    ("actuator_biasprm", lambda own: 3 * own, SERVOS),
    ("actuator_forcerange", lambda _: [-0.1, 0.05], f"{SERVOS} motor damper"),
    ("gravity", lambda own: own + 1, "world"),
]
CASES = [(field, change, name) for field, change, names in SWEEP for name in names.split()]


def workshop():
    return mujoco.MjSpec.from_string(WORKSHOP)


def compiled_with(field, change, name):
    spec = workshop()
    kind, _, attribute = field.partition("_")
    if field == "gravity":
        element, attribute = spec.option, field
    else:
        element = getattr(spec, "joint" if kind in ("dof", "jnt") else kind)(name)
    setattr(element, attribute, change(getattr(element, attribute)))
    return spec.compile()


@functools.cache
def push_off():
    """The same `qvel` and `ctrl` for every case."""
    model = workshop().compile()
    qvel = np.random.default_rng(0).uniform(-0.5, 0.5, model.nv)
    qvel[:12] = [0.5, 0.3, -0.7, 0.05, 0.05, 0.5, 0.1, 0.1, -0.1, 2, 3, 4]
    return qvel, np.full(model.nu, 0.8)


def outcome(model):
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    data.qvel, data.ctrl = push_off()
    mujoco.mj_step(model, data, STEPS)
    forces = data.sensor("gimbal").data.copy()
    mujoco.mj_forward(model, data)
    data.sensor("gimbal").data = forces
    return np.hstack([data.qpos, data.qvel, data.sensordata])


@functools.cache
def compiled_cases():
    return [compiled_with(*case) for case in CASES]


def assert_acts_as_compiled(backend, fields):
    """One row for each case of these fields, which differs from the scene in that one value."""
    cases = [(case, model) for case, model in zip(CASES, compiled_cases(), strict=True) if case[0] in fields]
    own = workshop().compile()
    params = {
        field: np.array([nominal(model if case[0] == field else own, field) for case, model in cases])
        for field in fields
    }
    if "body_pos" in fields:
        # As when every body is shifted at once. The world stays where it is.
        params["body_pos"][:, 0] += 0.3
    qvel, ctrl = (np.tile(values, (len(cases), 1)) for values in push_off())
    with (
        warnings.catch_warnings(action="error"),
        abreast.Sim(workshop(), len(cases), backend, threads=1, sensors=SENSORS, params=fields) as sim,
    ):
        sim.set_params(None, params)
        sim.reset(qvel=qvel)
        sim.step(ctrl, STEPS)
    results = np.hstack([sim.qpos, sim.qvel, *map(sim.sensor, SENSORS)])
    wrong = {}
    for row, ((field, _, name), model) in enumerate(cases):
        for how, actual in {"stepped": results[row], "model_of": outcome(sim.model_of(row))}.items():
            if not (error := np.abs(actual - outcome(model)).max()) < TOLERANCE:
                wrong[field, name, how] = float(error)
    assert not wrong, str(wrong)


def test_every_field_is_swept_and_every_case_matters():
    assert {field for field, _, _ in SWEEP} == set(PARAMS)
    plain = outcome(workshop().compile())
    effects = [np.abs(outcome(model) - plain).max() for model in compiled_cases()]
    idle = {case[::2]: float(x) for case, x in zip(CASES, effects, strict=True) if x < 3 * TOLERANCE}
    assert not idle, str(idle)


def test_with_all_fields_varying_each_value_acts_as_compiled(backend):
    assert_acts_as_compiled(backend, PARAMS)


@pytest.mark.parametrize("field", PARAMS)
def test_a_field_on_its_own_acts_as_compiled(field):
    """MuJoCo then keeps its short cuts for simple bodies and for frames that coincide."""
    assert_acts_as_compiled("mujoco", [field])


@pytest.mark.parametrize("field", PARAMS)
def test_what_is_said_to_be_unread_makes_no_difference(field):
    spec = workshop()
    for body in spec.bodies:
        body.simple = False
    model = spec.compile()
    own = nominal(model, field)
    values = own.reshape(len(own), -1).copy()
    is_unread = np.zeros(values.shape, bool)
    for caveat in unread(model, field, [field]):
        is_unread |= caveat.places.reshape(len(caveat.places), -1)
    values[is_unread] += 0.3
    if field.endswith("quat"):
        values /= np.linalg.norm(values, axis=1, keepdims=True)
    assert_allclose(
        outcome(with_params(model, {field: values.reshape(own.shape)})), outcome(model), atol=1e-8
    )
