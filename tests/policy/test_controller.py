"""controller.onnx, driven from outside as a robot would, beside the environment."""

import json

import mujoco
import numpy as np
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose
from robots import wheeled
from tasks import counting, lively

from abreast import Env, load_policy, terms
from abreast.env import Action, Observation
from abreast.policy import Policy
from abreast.policy.controller import as_deployed, export_controller
from abreast.tasks import load_task
from abreast.tasks.settings import with_settings


def any_policy(env):
    generator = torch.Generator().manual_seed(0)
    sizes = env.reset()["actor"].shape[1], 16, env.num_actions
    tensors = {"mean": torch.zeros(sizes[0]), "std": torch.ones(sizes[0]), "squash": torch.tensor(0.0)}
    for i in range(2):
        tensors[f"layers.{i}.weight"] = torch.randn(sizes[i + 1], sizes[i], generator=generator) / sizes[i]
        tensors[f"layers.{i}.bias"] = 0.2 * torch.randn(sizes[i + 1], generator=generator)
    return Policy(tensors)


@pytest.fixture
def exported(tmp_path):
    def export(task, policy=None):
        env = Env(as_deployed(task), 1, "mujoco", compile=False)
        policy = policy or any_policy(env)
        export_controller(policy, env, tmp_path / "c.onnx")
        return onnxruntime.InferenceSession(tmp_path / "c.onnx"), policy

    return export


def shapes(session):
    return {tensor.name: tensor.shape for tensor in session.get_inputs()}


def facts(session):
    return {name: json.loads(text) for name, text in session.get_modelmeta().custom_metadata_map.items()}


def assert_drives_as_the_environment(session, policy, task, steps, **others):
    """In an environment of its own, with the IMU and the encoders read from the raw state."""
    env = Env(as_deployed(task), 1, "mujoco", seed=7)
    obs = env.reset()
    state = np.zeros(shapes(session)["state"], np.float32)
    for _ in range(steps):
        qpos, qvel = env.sim.qpos, env.sim.qvel
        readings = {
            "quat": qpos[:, 3:7],
            "gyro": qvel[:, 3:6],
            "joint_pos": qpos[:, 7:],
            "joint_vel": qvel[:, 6:],
        }
        readings |= {"command": next(iter(env.commands.values()), None)} | {
            name: x(env) for name, x in others.items()
        }
        given = {name: readings[name].numpy() for name in shapes(session) if name != "state"}
        target, state = session.run(["target", "next_state"], {**given, "state": state})
        step = env.step(policy(obs))
        assert not step.terminated
        assert_allclose(target, env.ctrl, atol=2e-3)
        obs = step.obs


def test_the_go2_starts_and_stops_as_it_does_in_its_task(exported):
    task = with_settings(load_task("go2-walk"), {"commands.velocity.standing": 0.5})
    session, policy = exported(task, load_policy("go2-walk"))
    assert shapes(session).keys() == {"quat", "gyro", "joint_pos", "joint_vel", "command", "state"}
    assert_drives_as_the_environment(session, policy, task, 900)
    said = facts(session)
    assert said["control_hz"] == 50 and said["kp"] == [30] * 12 and said["joint_names"][0] == "FL_hip"


def test_history_filters_and_the_last_action_are_inside_and_only_what_is_needed_is_an_input(exported):
    actor = {
        "gyro": Observation(terms.sensor("gyro"), history=3, scale=0.2, clip=4),
        "smooth": terms.LowPass(terms.joint_vel, 0.05),
        "action": terms.last_action,
        "clock": terms.clock(7),
    }
    task = counting(episode_seconds=1, observations={"actor": actor}, action=Action(scale=0.5))
    session, policy = exported(task)
    assert shapes(session).keys() == {"gyro", "joint_vel", "state"}
    assert_drives_as_the_environment(session, policy, task, 40)


def test_noise_and_delays_are_left_to_the_hardware(exported):
    session, policy = exported(lively(terminations={}))
    assert_drives_as_the_environment(session, policy, lively(terminations={}), 20)


@pytest.mark.parametrize(
    "term", [terms.base_height, lambda env: torch.from_numpy(env.sim.qpos.numpy()[:, 2])]
)
def test_what_no_robot_senses_is_an_input_by_name_with_a_warning(exported, caplog, term):
    actor = {"height": Observation(term, history=2, scale=3), "hip": terms.joint_pos}
    task = counting(episode_seconds=1, observations={"actor": actor})
    session, policy = exported(task)
    assert shapes(session)["height"] == [1, 1] and "the input 'height', since" in caplog.text
    assert_drives_as_the_environment(session, policy, task, 20, height=lambda env: env.sim.qpos[:, 2:3])


@pytest.mark.parametrize(
    "term",
    [
        lambda env: (env.age // 3).floor().ceil().round().float(),
        lambda env: (terms.joint_pos(env) + torch.tensor([0.3, 5])).norm(-np.inf, 1),
        lambda env: (env.age[:, None] % torch.tensor([2, 3])).float().norm(0, 1),
    ],
    ids=["rounding whole numbers", "the least size", "how many are not zero"],
)
def test_a_rare_form_of_an_operation_is_inside_too(exported, term):
    task = counting(episode_seconds=1, observations={"actor": {"own": term}})
    session, policy = exported(task)
    assert "own" not in shapes(session)
    assert_drives_as_the_environment(session, policy, task, 10)


def test_the_stride_in_its_metadata_is_that_of_the_clock_that_it_has(exported):
    task = counting(observations={"actor": {"clock": terms.clock(7)}}, metadata={"stride_steps": 24})
    assert facts(exported(task)[0])["stride_steps"] == 7


def test_a_memory_outside_the_buffers_is_found_by_the_replay(exported, tmp_path):
    calls = []

    def drifting(env):
        calls.append(0)
        return terms.joint_pos(env) + 0.1 * len(calls)

    with pytest.raises(ValueError, match="differs from the environment's"):
        exported(counting(episode_seconds=1, observations={"actor": {"drift": drifting}}))
    assert not list(tmp_path.iterdir())


def test_a_wheels_target_is_a_speed(exported, tmp_path):
    task = load_task("walk", robot=str(wheeled(tmp_path)))
    session, policy = exported(task)
    assert facts(session)["target_kinds"] == ["position", "position", "position", "speed"] * 4
    assert_drives_as_the_environment(session, policy, task, 10)


@pytest.mark.parametrize(
    ("name", "inputs"), [("arm-lift", {"joint_pos"}), ("go2-rough", {"scan", "clearances"})]
)
def test_the_other_built_in_tasks_export(exported, name, inputs):
    assert inputs <= shapes(exported(load_task(name))[0]).keys()


def test_a_standing_biped_steps_once_it_topples_and_needs_no_further_input_for_that(exported):
    task = with_settings(load_task("g1-walk"), {"commands.velocity.share": 0})
    session, _ = exported(task)
    assert shapes(session).keys() == {"quat", "gyro", "joint_pos", "joint_vel", "command", "state"}
    clock = task.observations["actor"]["clock"].term
    with Env(with_settings(task, {"commands.velocity.standing": 1}), 2, "mujoco", compile=False) as env:
        qpos = env.default_qpos.repeat(2, 1)
        qpos[1, 3:7] = terms.quat_from_euler(torch.tensor([0, 0.15, 0]))
        env.sim.set_state(None, qpos, torch.zeros_like(env.sim.qvel))
        for _ in range(3):
            env.step(torch.zeros(2, 29))
        assert clock(env).any(1).tolist() == [False, True]


def test_a_target_stays_within_its_controls_range(exported):
    model = mujoco.MjSpec.from_string("""
    <mujoco>
      <worldbody><body><joint name="hinge"/><geom size="0.1"/></body></worldbody>
      <actuator><position joint="hinge" kp="1" ctrlrange="-0.25 0.5"/></actuator>
    </mujoco>""")
    task = counting(scene=model, sensors=(), observations={"actor": {"angle": terms.joint_pos}})
    tensors = {"mean": torch.zeros(1), "std": torch.ones(1), "squash": torch.tensor(0.0)}
    copying = Policy(tensors | {"layers.0.weight": torch.ones(1, 1), "layers.0.bias": torch.zeros(1)})
    session, _ = exported(task, copying)
    state = np.zeros(shapes(session)["state"], np.float32)
    for angle, expected in ((-9, -0.25), (9, 0.5)):
        [target] = session.run(["target"], {"joint_pos": np.float32([[angle]]), "state": state})
        assert target.item() == expected


def test_a_count_goes_on_where_a_float_would_stop(tmp_path):
    task = counting(observations={"actor": {"phase": lambda env: (env.total_steps % 7).float()}})
    env = Env(as_deployed(task), 1, "mujoco", compile=False)
    env.steps_before = 2**24 + 1
    policy = any_policy(env)
    assert export_controller(policy, env, tmp_path / "c.onnx").inputs == ["state"]
