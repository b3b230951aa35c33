"""Each short cut of `randomise` on each kind of actuator, against a model compiled with the drawn value."""

import warnings

import mujoco
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import abreast
from abreast.env import Randomise, Reward, Task, Uniform, randomise

# With {kp} and {kd} where the kind has such a gain.
ACTUATORS = {
    "position": '<position joint="hinge" kp="{kp}" kv="{kd}"/>',
    "undamped": '<position joint="hinge" kp="{kp}"/>',
    "filtered": '<position joint="hinge" kp="{kp}" kv="{kd}" timeconst=".01"/>',
    "on_tendon": '<position tendon="cable" kp="{kp}" kv="{kd}"/>',
    "general": '<general joint="hinge" gainprm="{kp}" biastype="affine" biasprm=".5 -{kp} -{kd}"/>',
    "intvelocity": '<intvelocity joint="hinge" kp="{kp}" kv="{kd}" actrange="-1 1"/>',
    "velocity": '<velocity joint="hinge" kv="{kd}"/>',
    "damper": '<damper joint="hinge" kv="{kd}" ctrlrange="0 1"/>',
    "pid": '<pid joint="hinge" kp="{kp}" kv="{kd}" ki="40"/>',
    "orientation": '<orientation joint="ball" kp="{kp}" kv="{kd}"/>',
    "dcmotor": '<dcmotor joint="hinge" motorconst="1" resistance="1" input="pos" controller="{kp} 0 {kd}"/>',
    "bare_dcmotor": '<dcmotor joint="hinge" motorconst="1" resistance="1"/>',
    "motor": '<motor joint="hinge" gear="3"/>',
    "cylinder": '<cylinder joint="hinge" timeconst=".01" area="3"/>',
    "muscle": '<muscle tendon="cable" force="30" lengthrange="-1 1"/>',
    "adhesion": '<adhesion body="wheel" gain="9" ctrlrange="0 1"/>',
}
ON_LANES = ["position", "on_tendon", "general", "velocity", "motor"]
NOT_POSITION_SERVOS = ("velocity", "damper", "dcmotor")
SCALES = {"kp": 2.0, "kd": 3.0}
SHORT_CUTS = {
    "stiffness": {"kp": randomise.stiffness(Uniform(2, 2))},
    "damping": {"kd": randomise.damping(Uniform(3, 3))},
    "pd_gains": randomise.pd_gains(kp=Uniform(2, 2), kd=Uniform(3, 3)),
}
STEPS = 10
QVEL = -0.4
CTRL = 0.7


def scene(actuators, kp=1.0, kd=1.0, mass=1.0, friction=0.2):
    """`kp` and `kd` scale the gains."""
    return mujoco.MjSpec.from_string(f"""<mujoco><option integrator="implicitfast"/><worldbody>
      <geom name="floor" type="plane" size="0 0 1" friction=".1"/>
      <body name="wheel" pos="0 0 .099"><joint type="slide"/><joint name="hinge" axis="0 1 0"/>
        <inertial pos="0 0 0" mass="{mass}" diaginertia=".1 .1 .1"/>
        <geom name="tyre" size=".1" friction="{friction}"/></body>
      <body pos="1 0 1"><joint name="ball" type="ball"/>
        <geom size=".15" contype="0" conaffinity="0"/></body></worldbody>
      <tendon><fixed name="cable"><joint joint="hinge" coef="2"/></fixed></tendon>
      <actuator>{actuators.format(kp=20 * kp, kd=0.5 * kd)}</actuator></mujoco>""")


def stepped(spec):
    data = mujoco.MjData(model := spec.compile())
    data.qvel = QVEL
    data.ctrl = CTRL
    mujoco.mj_step(model, data, STEPS)
    return data.qvel


def randomised(spec, terms, backend="mujoco"):
    """What `stepped` gives, for a task with these terms, and the warnings."""
    task = Task(
        scene=spec,
        episode_seconds=1,
        observations={"actor": {"qpos": lambda env: env.sim.qpos}},
        rewards={"one": Reward(lambda env: torch.ones(env.num_envs))},
        randomise=terms,
    )
    with warnings.catch_warnings(record=True, action="always") as caught:
        sim = abreast.make(task, 1, backend, threads=1).sim
    with sim:
        sim.set_state(None, qvel=np.full((1, sim.model.nv), QVEL))
        sim.step(np.full((1, sim.model.nu), CTRL), STEPS)
    return sim.qvel[0].numpy(), "\n".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("kind", ACTUATORS)
@pytest.mark.parametrize("short_cut", SHORT_CUTS)
def test_a_gain_is_scaled_as_if_compiled_or_said_to_be_missing(short_cut, kind):
    text = ACTUATORS[kind]
    terms = SHORT_CUTS[short_cut]
    is_out_of_reach = short_cut == "damping" and kind in NOT_POSITION_SERVOS
    scaled = {gain: SCALES[gain] for gain in terms if f"{{{gain}}}" in text and not is_out_of_reach}
    qvel, said = randomised(scene(text), terms)
    assert_allclose(qvel, stepped(scene(text, **scaled)), atol=1e-5)
    assert {gain for gain in terms if f"'{gain}' finds no" in said} == terms.keys() - scaled.keys()
    for gain, scale in scaled.items():
        assert np.abs(stepped(scene(text, **{gain: scale})) - stepped(scene(text))).max() > 1e-3


def test_every_short_cut_at_once_on_a_mix_of_actuators(backend):
    text = "".join(ACTUATORS[kind] for kind in ON_LANES)
    terms = SHORT_CUTS["pd_gains"] | {
        "payload": randomise.payload(Uniform(4, 4), "wheel"),
        "friction": randomise.friction(Uniform(0.9, 0.9), "tyre"),
    }
    qvel, said = randomised(scene(text), terms, backend)
    drawn = {"mass": 5, "friction": 0.9, **SCALES}
    assert_allclose(qvel, stepped(scene(text, **drawn)), atol=1e-4)
    for left_out in drawn:
        others = {name: value for name, value in drawn.items() if name != left_out}
        assert np.abs(qvel - stepped(scene(text, **others))).max() > 1e-3
    assert "no kp to scale in actuator #3, actuator #4:" in said and "no kd to scale in actuator #4:" in said


@pytest.mark.parametrize("kind", [kind for kind in ACTUATORS if "dcmotor" not in kind])
def test_a_force_range_limits_an_actuator_that_had_none(kind):
    limits = (0, 0.05) if kind in ("adhesion", "orientation") else (-0.05, 0.05)
    text = ACTUATORS[kind]
    limited = text.replace("/>", ' forcerange="{} {}"/>'.format(*limits))
    term = Randomise("actuator_forcerange", "set", Uniform(limits, limits))
    qvel, said = randomised(scene(text), {"weak": term})
    assert_allclose(qvel, stepped(scene(limited)), atol=1e-5)
    assert not said and np.abs(qvel - stepped(scene(text))).max() > 1e-3


@pytest.mark.parametrize(
    ("term", "complaint"),
    [
        (
            Randomise("actuator_forcerange", "scale", Uniform(0.5, 1)),
            "that is zero, and scaling leaves it so",
        ),
        (Randomise("actuator_biasprm", "add", Uniform(0, 1)), "its biastype does not read that"),
        (Randomise(("geom_friction", 2), "set", Uniform(0, 1), "tyre"), "condim leaves that friction out"),
        (randomise.friction(Uniform(0, 0.05), "tyre"), "geom 'floor' masks it"),
        (randomise.payload(Uniform(0, 1), "world"), "no joint moves it"),
        (randomise.push(Uniform(0, 1), "world", "reset", 1), "no joint moves it"),
    ],
)
def test_a_term_that_can_do_nothing_is_named(term, complaint):
    _, said = randomised(scene(ACTUATORS["motor"]), {"idle": term})
    assert said.startswith("'idle' ") and complaint in said
