"""The ready terms against MuJoCo, and against what each says that it gives."""

import dataclasses
import math
import re
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch

from abreast import Env, terms
from abreast.env import Command, Reward, Task, Uniform, randomise
from abreast.scan import HeightScan

ROBOT = """<mujoco><option timestep=".005"/><worldbody><geom name="floor" type="plane" size="0 0 1"/>
<body name="ball" pos="3 0 .1"><freejoint/><geom size=".1"/></body>
<body name="base" pos="0 0 .3"><freejoint/><geom size=".1" mass="2"/>
  <body name="left" pos="0 .15 -.2"><joint name="left" axis="0 1 0" range="-20 40" actuatorfrcrange="-1 1"/>
    <geom name="left" size=".1" pos=".05 0 0"/><site name="left" size=".2"/></body>
  <body name="right" pos="0 -.15 -.2"><joint name="right" axis="0 1 0"/>
    <geom name="right" size=".1" pos=".05 0 0"/><site name="right" size=".2"/></body></body></worldbody>
<actuator><motor joint="right" gear="2" ctrlrange="-.5 .5"/>
  <position name="left" joint="left" kp="4" kv=".1"/></actuator>
<sensor><touch name="left" site="left"/><touch name="right" site="right"/>
  <framepos name="left_pos" objtype="geom" objname="left"/>
  <framepos name="right_pos" objtype="geom" objname="right"/>
  <framelinvel name="left_vel" objtype="geom" objname="left"/>
  <framelinvel name="right_vel" objtype="geom" objname="right"/></sensor></mujoco>"""
MODEL = mujoco.MjModel.from_xml_string(ROBOT)
FEET = ["left", "right"]
POS, VEL = (terms.sensors([f"{foot}_{what}" for foot in FEET]) for what in ("pos", "vel"))
SWING = terms.swing(8, (1, -1))
HEIGHTS = terms.foot_heights(POS, (0.1, 0.1))
SCAN = HeightScan(MODEL, [(0, 0), (0.1, 0)])
LEVEL = terms.flat_orientation_l2

OPTIONS = {
    "above": (terms.joint_pos, 0.1),
    "below": (terms.joint_pos, -0.1),
    "any_of": ([terms.time_out, terms.told_to_move],),
    "none_of": ([terms.time_out, terms.told_to_move],),
    "bad_orientation": (0.3,),
    "base_height_l2": (0.3,),
    "clock": (8,),
    "closeness": (LEVEL, 0.5),
    "command": ("velocity",),
    "contact_force_limits": (FEET, 5),
    "distance": (terms.base_pos, terms.body_pos("ball")),
    "offset": (terms.base_pos, terms.body_pos("ball")),
    "episode_mean": ("alive",),
    "fallen": (terms.projected_gravity, -0.9, terms.base_height, 0.25),
    "feet_clearance": (HEIGHTS, VEL, 0.05),
    "feet_slip": (VEL,),
    "feet_too_close": (POS, 0.4),
    "foot_clearances": (POS, (0.1, 0.1), SCAN),
    "foot_heights": (POS, (0.1, 0.1)),
    "gait_clock": (8, terms.told_to_move),
    "gait_rhythm": (SWING,),
    "gaussian": (terms.joint_pos, 0.5),
    "heading_error": ("velocity",),
    "of_joints": (terms.joint_pos, "left"),
    "only_if": (LEVEL, terms.told_to_move),
    "orientation_error": (terms.base_quat, terms.body_quat("ball")),
    "parameter": ("actuator_gainprm",),
    "ramp": (1, 2, 10),
    "sensor": ("left",),
    "swing": (8, (1, -1)),
    "swing_height_error": (SWING, HEIGHTS, 0.05),
    "swing_shortfall": (SWING, terms.foot_clearances(POS, (0.1, 0.1), SCAN), 0.05),
    **dict.fromkeys(["l1", "l2"], (terms.joint_vel,)),
    **dict.fromkeys(["joint_vel_limits", "joint_torque_limits"], (0.5,)),
    **dict.fromkeys(["height_scan", "height_above_ground"], (SCAN,)),
    **dict.fromkeys(["undesired_contacts", "illegal_contact"], ("feet",)),
    **dict.fromkeys(["contact_forces", "landing_force", "sensors"], (FEET,)),
    **dict.fromkeys(["body_pos", "body_quat", "body_lin_vel", "body_ang_vel"], ("base",)),
}
NO_TERMS = r"[A-Z].*|start_.*|quat_.*|rotate.*|turn_about_vertical|angle_between|yaw|wrap_angle"
NO_TERMS += "|configurable|randomise|up_or_down|level"
EVERY_TERM = {
    name: getattr(terms, name)(*OPTIONS[name]) if name in OPTIONS else getattr(terms, name)
    for name in terms.__all__
    if not re.fullmatch(NO_TERMS, name)
}
TASK = Task(
    scene=MODEL,
    substeps=4,
    episode_seconds=0.3,
    bodies=["base", "ball"],
    sensors=[*FEET, *(f"{foot}_{what}" for foot in FEET for what in ("pos", "vel"))],
    contacts={"feet": FEET},
    start=terms.start_base_anywhere(
        (0.5, 0.5, 0.02), (0.2, 0.2, math.pi), 0.5, 1, terms.start_near_keyframe(0.8, 2)
    ),
    commands={"velocity": Command.uniform(dict.fromkeys("xyz", (-1, 1)), standing=0.3)},
    observations={"actor": EVERY_TERM},
    rewards={"alive": Reward(terms.is_alive)},
    terminations={"fell": terms.bad_orientation(0.6)},
    randomise={"kp": randomise.stiffness(Uniform(0.5, 2), "left")},
)


def actions(step):
    return torch.randn(8, 2, generator=torch.Generator().manual_seed(step))


def test_every_one_compiles_and_agrees_with_torch():
    with Env(TASK, 8, "mujoco") as ours, Env(TASK, 8, "mujoco", compile=False) as theirs:
        for step in range(20):
            theirs.restore(ours.snapshot())
            actual, expected = (env.step(actions(step)).obs for env in (ours, theirs))
            torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
        assert ours.compiler.left_to_torch == {}


def test_every_one_compiles_within_a_function_that_names_the_module():
    def within(term):
        return lambda env: term(env).reshape(env.num_envs, -1) * terms.one(env)[:, None]

    task = dataclasses.replace(TASK, observations={"actor": {n: within(x) for n, x in EVERY_TERM.items()}})
    with Env(task, 8, "mujoco") as env:
        env.step(actions(0))
        assert env.compiler.left_to_torch == {}


def test_a_list_of_joints_is_told_how_to_be_one_expression():
    task = dataclasses.replace(TASK, rewards={"alive": Reward(terms.joint_vel_l2(joints=["left", "right"]))})
    with pytest.raises(TypeError, match=re.escape("one regular expression, such as 'left|right'")):
        Env(task, 1, "mujoco")


@pytest.fixture(scope="module")
def moments():
    """For each of some steps and rows: MuJoCo's own data, the terms' values, and what went before."""
    env = Env(dataclasses.replace(TASK, terminations={}, episode_seconds=1), 8, "mujoco", compile=False)
    found = []
    for step in range(12):
        speeds = env.sim.qvel.numpy().copy()
        env.step(actions(step))
        values = {name: term(env).numpy().copy() for name, term in EVERY_TERM.items()}
        for row in range(8):
            model = MODEL.__copy__()
            model.actuator_gainprm = env.sim.param("actuator_gainprm")[row]
            model.actuator_biasprm = env.sim.param("actuator_biasprm")[row]
            data = mujoco.MjData(model)
            data.qpos, data.qvel, data.ctrl = env.sim.qpos[row], env.sim.qvel[row], env.ctrl[row]
            mujoco.mj_forward(model, data)
            past = [actions(step - i)[row].clamp(-1, 1).numpy() * (step >= i) for i in range(3)]
            found.append((model, data, {name: x[row] for name, x in values.items()}, speeds[row], past))
    return found


def test_terms_of_the_state_are_mujocos(moments):
    for model, data, values, speeds_before, past in moments:
        velocity = np.zeros(6)
        mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, model.body("base").id, velocity, 1)
        turning, moving = velocity.reshape(2, 3)
        frame = data.body("base").xmat.reshape(3, 3)
        angles, speeds, torques = data.qpos[:-3:-1], data.qvel[:-3:-1], data.qfrc_actuator[:-3:-1]
        feet = np.array([data.geom(foot).xpos for foot in FEET])
        goal = values["command"]
        between = np.zeros(3)
        mujoco.mju_subQuat(between, data.body("base").xquat, data.body("ball").xquat)
        heading = math.atan2(frame[1, 0], frame[0, 0])
        expected = {
            "base_pos": data.body("base").xpos,
            "base_lin_vel": moving,
            "base_ang_vel": turning,
            "base_heading": heading,
            "projected_gravity": -frame[2],
            "flat_orientation_l2": 1 - frame[2, 2] ** 2,
            "bad_orientation": math.acos(frame[2, 2]) > 0.3,
            "wobble": moving[2] ** 2 + 0.05 * (turning[:2] ** 2).sum(),
            "height_above_ground": data.body("base").xpos[2],
            "orientation_error": np.linalg.norm(between),
            "of_joints": angles[1:],
            "joint_deviation_l1": np.abs(angles).sum(),
            "joint_acc": (speeds - speeds_before[:-3:-1]) / 0.02,
            "joint_torque": torques,
            "joint_power": np.maximum(torques * speeds, 0).sum(),
            "joint_pos_limits": max(abs(angles[1] - math.radians(10)) - math.radians(27), 0),
            "joint_vel_limits": np.maximum(np.abs(speeds) - 0.5, 0).sum(),
            "action_acc_l2": ((past[0] - 2 * past[1] + past[2]) ** 2).sum(),
            "track_lin_vel": math.exp(-((moving[:2] - goal[:2]) ** 2).sum() / 0.25),
            "track_ang_vel": math.exp(-((turning[2] - goal[2]) ** 2) / 0.25),
            "heading_error": math.remainder(goal[2] - heading, math.tau),
            "foot_heights": feet[:, 2] - 0.1,
            "feet_too_close": max(0.4 - (feet[0] - feet[1]) @ frame[:, 1], 0),
        }
        for name, value in expected.items():
            np.testing.assert_allclose(values[name], value, atol=1e-4, rtol=1e-4, err_msg=name)


def test_those_moments_tell_each_term_from_a_constant(moments):
    constant = {
        name for name in EVERY_TERM if len({values[name].tobytes() for _, _, values, *_ in moments}) == 1
    }
    assert constant == {"one", "is_alive", "is_terminated", "time_out", "episode_mean"}


def test_euler_angles_and_products_are_mujocos():
    angles = torch.randn(5, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    quats = terms.quat_from_euler(angles)
    expected = np.zeros(4)
    for own, quat in zip(angles, quats, strict=True):
        mujoco.mju_euler2Quat(expected, own.numpy(), "XYZ")
        np.testing.assert_allclose(quat, expected)
        mujoco.mju_mulQuat(expected, quat.numpy(), quats[0].numpy())
        np.testing.assert_allclose(terms.quat_multiply(quat, quats[0]), expected, atol=1e-12)


def test_the_manual_lists_every_one():
    page = (Path(__file__).parents[2] / "docs" / "terms.md").read_text("utf-8")
    assert [name for name in terms.__all__ if name.islower() and not re.search(rf"[`.]{name}\b", page)] == []


DRONE = """<mujoco><worldbody><body pos="0 0 1"><freejoint/><geom size=".1"/><site name="rotor"/>
<body><joint name="gimbal"/><geom size=".02"/></body></body></worldbody>
<actuator><motor site="rotor" gear="0 0 1 0 0 0"/>{}</actuator></mujoco>"""


@pytest.mark.parametrize("gimbal", ["", '<motor joint="gimbal"/>'])
@pytest.mark.parametrize("start", [terms.start_base_anywhere, terms.start_standing])
def test_a_start_passes_over_actuators_that_drive_no_joint(start, gimbal):
    scene = mujoco.MjModel.from_xml_string(DRONE.format(gimbal))
    seen = {"actor": {"q": terms.base_quat}}
    task = Task(scene=scene, episode_seconds=1, start=start, observations=seen, rewards={})
    with Env(task, 8, "mujoco") as env:
        env.reset()
        assert env.sim.qpos[:, 6].std() > 0.1
        assert env.sim.qpos[:, 7].any() == bool(gimbal)
