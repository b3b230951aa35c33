"""Where MuJoCo's compiler derives more from a value than a `Sim` can, the `Sim` says so."""

import warnings

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

import abreast
from abreast.arena import nominal
from abreast.scene.params import PARAMS

INERTIAL = '<inertial pos="0 0 0" mass="1" diaginertia=".01 .015 .02"/>'
# What only the engine "mujoco" runs, and all that the compiler works out once.
ODDITIES = f"""<mujoco>
  <option integrator="implicitfast" density="50" viscosity=".1" wind="1 0 0"/>
  <asset><mesh name="gem" vertex="-.05 0 0  .05 0 0  0 -.07 0  0 .07 0  0 0 -.1  0 0 .1"/></asset>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1"/>
    <site name="hook" pos="0 0 2"/><site name="slider" pos="4 0 1.3"/>
    <site name="eye" pos="5.01 0 .5" zaxis="0 0 1"/>
    <geom name="pulley" type="cylinder" size=".1 .2" pos=".02 0 1.5" zaxis="0 1 0"/>
    <body name="hung" pos="0 0 1"><joint name="hung" type="slide"/>{INERTIAL}<site name="hung"/></body>
    <body name="inferred" pos="1 0 .099"><joint name="inferred" type="free"/>
      <geom name="inferred" type="box" size=".1 .12 .1"/></body>
    <body name="gem" pos="2 0 .099"><freejoint/>{INERTIAL}<geom name="gem" type="mesh" mesh="gem"/></body>
    <body name="tuned" pos="3 0 1"><joint name="tuned" axis="0 1 0" pos=".1 0 0"/>{INERTIAL}</body>
    <body name="sprung" pos="3 1 1"><joint name="sprung" axis="0 1 0" springdamper=".1 1"/>{INERTIAL}</body>
    <body name="crank" pos="4 0 1" gravcomp=".5"><joint name="crank" axis="0 1 0" pos=".05 0 0"/>{INERTIAL}
      <site name="crank" pos=".1 0 0"/></body>
    <body name="wing" pos="5 0 1"><joint name="wing" type="free"/>{INERTIAL}<site name="wing" pos=".1 0 0"/>
      <geom name="wing" type="ellipsoid" size=".2 .1 .03" fluidshape="ellipsoid"/></body>
  </worldbody>
  <tendon><spatial name="rope" stiffness="300">
    <site site="hook"/><geom geom="pulley"/><site site="hung"/></spatial></tendon>
  <actuator>
    <position name="tuned" joint="tuned" kp="20" dampratio="1"/>
    <motor name="unlimited" joint="sprung" forcelimited="false" forcerange="-9 9"/>
    <muscle name="muscle" tendon="rope" lengthrange=".5 1.5"/>
    <general name="crank" cranksite="crank" slidersite="slider" cranklength=".4"/>
    <motor name="thrust" site="wing" gear="0 0 9 0 0 0"/>
  </actuator>
  <sensor><rangefinder name="eye" site="eye"/><subtreecom name="centre" body="world"/></sensor>
</mujoco>"""
KINDS = {"body": "bodies", "geom": "geoms", "site": "sites", "actuator": "actuators"}
STEPS = 5
TOLERANCE = 1e-4

OF_MASS_MATRIX = {"tuned": "dampratio", "sprung": "springdamper"}
OF_SHAPE = {"pulley": "springlength", "inferred": "inertia that were inferred"}
# By field and element, the only values that get a warning, and a word of it.
WARNED = {
    **dict.fromkeys(["body_mass", "body_inertia", "body_ipos", "body_iquat"], OF_MASS_MATRIX),
    **dict.fromkeys(["dof_armature", "jnt_pos"], OF_MASS_MATRIX),
    **dict.fromkeys(["geom_size", "geom_pos", "geom_quat"], OF_SHAPE),
    "body_pos": {"hung": "springlength"},
    "body_quat": {"hung": "springlength"},
    "site_pos": {"hook": "springlength", "hung": "springlength"},
    "actuator_gainprm": {"tuned": "dampratio"},
    "actuator_forcerange": {"unlimited": "forcelimited"},
}


def changed(field, own):
    if field.endswith("quat"):
        return [0.98, 0.1, 0.15, 0.05]
    if field.endswith("pos"):
        return own + np.array([0.02, 0.01, -0.003])
    if field == "actuator_forcerange":
        return [-0.1, 0.1]
    if field.startswith(("dof", "jnt")):
        return 0.3 if np.isscalar(own) else [0.3, *own[1:]]
    return 0.8 * own if field == "geom_solimp" else 1.2 * own


def stepped(model):
    data = mujoco.MjData(model)
    data.qvel = 0.5
    data.ctrl = 0.5
    mujoco.mj_step(model, data, STEPS)
    mujoco.mj_forward(model, data)
    return np.hstack([data.qpos, data.qvel, data.sensordata])


def varied(field, value):
    """What `stepped` gives, for a `Sim` with this value, and the warnings."""
    spec = mujoco.MjSpec.from_string(ODDITIES)
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        abreast.Sim(spec, 1, "mujoco", threads=1, sensors=["eye", "centre"], params=[field]) as sim,
    ):
        sim.reset(qvel=np.full((1, sim.model.nv), 0.5), params={field: value[None]})
        sim.step(np.full((1, sim.model.nu), 0.5), STEPS)
    result = np.hstack([sim.qpos, sim.qvel, sim.sensor("eye"), sim.sensor("centre")])[0]
    return result, " ".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("field", [field for field in PARAMS if field != "gravity"])
def test_a_value_acts_as_compiled_or_is_warned_of(field):
    prefix, _, attribute = field.partition("_")
    kind = KINDS.get(prefix, "joints")
    names = [element.name for element in getattr(mujoco.MjSpec.from_string(ODDITIES), kind)]
    for index, name in enumerate(names):
        spec = mujoco.MjSpec.from_string(ODDITIES)
        element = getattr(spec, kind)[index]
        if name in ("", "world") or (
            name == "inferred" and attribute in ("mass", "inertia", "ipos", "iquat")
        ):
            continue
        if prefix in ("geom", "site") and attribute == "quat":
            element.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
        setattr(element, attribute, changed(field, getattr(element, attribute)))
        model = spec.compile()
        result, said = varied(field, nominal(model, field))
        if word := WARNED.get(field, {}).get(name):
            assert f"varies {field} of" in said and repr(name) in said and word in said
        else:
            assert not said
            assert_allclose(result, stepped(model), atol=TOLERANCE, err_msg=name)


def test_the_size_of_a_mesh_is_said_not_to_vary():
    model = mujoco.MjModel.from_xml_string(ODDITIES)
    model.geom("gem").size *= 2
    assert "geom 'gem', but a mesh" in varied("geom_size", model.geom_size)[1]


def test_a_keyframe_says_where_a_free_body_starts_and_that_is_told_once():
    spec = mujoco.MjSpec.from_string(f"""<mujoco><worldbody><body name="ball"><freejoint/>{INERTIAL}</body>
        </worldbody><keyframe><key qpos="0 0 1 1 0 0 0"/></keyframe></mujoco>""")
    with (
        abreast.Sim(spec, 1, "mujoco", threads=1, params=["body_pos"]) as sim,
        pytest.warns(UserWarning, match="body 'ball', but the first keyframe") as caught,
    ):
        for shift in (1, 2):
            sim.reset(params={"body_pos": sim.param("body_pos") + shift})
    assert len(caught) == 1 and sim.qpos[0, :3].tolist() == [0, 0, 1]
