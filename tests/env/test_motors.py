"""Motors, against plain MuJoCo that is driven by torques."""

import mujoco
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from robots import arm, save
from tasks import lively, rollout

import abreast
from abreast import Env, Task, terms
from abreast.env import Action, Dumps, Motors, Normal, Reward, Uniform
from abreast.env.dumps import Dump

KP, KD, LIMIT, SUBSTEPS = 8.0, 0.2, 3.0, 4
SERVO = f'<position joint="hinge" kp="{KP}" kv="{KD}" forcerange="{-LIMIT} {LIMIT}"/>'
TARGETS = [1.0, 1.0, -1.0, 0.3, 0.3, -2.0, -2.0, -2.0, 2.0, 2.0, 2.0, 2.0]


def pendulum(actuator=SERVO):
    return mujoco.MjModel.from_xml_string(f"""<mujoco><option timestep=".005" integrator="Euler"/><worldbody>
        <body><joint name="hinge" axis="0 1 0"/>
<geom type="capsule" size=".02" fromto="0 0 0 0 0 -.3"/></body>
        </worldbody><actuator>{actuator}</actuator></mujoco>""")


def swinging(motors, scene=None, **changes):
    observations = {"actor": {"angle": terms.encoder_pos}}
    fields = {"substeps": SUBSTEPS, "episode_seconds": 9, "action": Action(clip=5), "motors": motors}
    return Task(
        scene=scene or pendulum(),
        observations=observations,
        rewards={"one": Reward(terms.one)},
        **fields,
        **changes,
    )


def angles(env):
    return [env.step([[target]]) and env.sim.qpos.item() for target in TARGETS]


def by_mujoco(delay=0, offset=0.0, strength=1.0, top_speed=np.inf):
    """The angle after each step, and each step's torques."""
    model = pendulum('<motor joint="hinge"/>')
    data = mujoco.MjData(model)
    path, torques = [], []
    for target in [*np.zeros(delay), *np.repeat(TARGETS, SUBSTEPS)][: SUBSTEPS * len(TARGETS)]:
        speed = data.qvel[0]
        torque = np.clip(KP * (target - data.qpos[0] - offset) - KD * speed, -LIMIT, LIMIT)
        if torque * speed > 0:
            most = np.interp(abs(speed), [top_speed / 2, top_speed], [LIMIT, 0]) if top_speed < 1e9 else LIMIT
            torque = np.clip(torque, -most, most)
        data.ctrl = strength * torque
        mujoco.mj_step(model, data)
        path.append(data.qpos[0])
        torques.append(data.ctrl[0])
    return path[SUBSTEPS - 1 :: SUBSTEPS], np.reshape(torques, (-1, SUBSTEPS))


@pytest.mark.parametrize(
    ("motors", "same"),
    [
        (Motors(delay=1), {"delay": 1}),
        (Motors(delay=9), {"delay": 9}),
        (Motors(encoder_offset=Uniform(0.2, 0.2)), {"offset": 0.2}),
        (Motors(strength=Uniform(0.6, 0.6)), {"strength": 0.6}),
        (Motors(top_speed=6), {"top_speed": 6}),
    ],
)
def test_a_motor_moves_its_joint_as_those_torques_do_in_mujoco(backend, motors, same):
    expected = by_mujoco(**same)[0]
    assert_allclose(angles(Env(swinging(motors), 1, backend)), expected, atol=1e-4)
    assert np.abs(np.subtract(expected, by_mujoco()[0])).max() > 0.01


def test_the_peak_torque_is_of_any_substep(backend):
    env = Env(swinging(Motors(delay=2)), 1, backend)
    peaks = [env.step([[target]]) and env.motors.peak_torque.item() for target in TARGETS]
    assert_allclose(peaks, np.abs(by_mujoco(delay=2)[1]).max(1), atol=1e-3)


def test_the_mean_torque_is_of_all_substeps(backend):
    env = Env(swinging(Motors(delay=1)), 1, backend)
    means = [env.step([[target]]) and env.motors.mean_torque.item() for target in TARGETS]
    assert_allclose(means, np.mean(by_mujoco(delay=1)[1], 1), atol=1e-3)


def test_an_encoder_reads_with_its_offset():
    env = Env(swinging(Motors(encoder_offset=Uniform(-0.2, 0.2))), 8, "mujoco")
    assert (
        torch.equal(env.reset()["actor"], env.motors.encoder_offset)
        and env.motors.encoder_offset.std() > 0.03
    )


def test_noise_is_drawn_anew_at_each_substep():
    env = Env(swinging(Motors(noise=Normal(0, 0.5)), pendulum('<motor joint="hinge"/>')), 512, "mujoco")
    env.step(torch.zeros(512, 1))
    one_substep = 0.5 * 0.005 * env.sim.model.dof_invweight0[0]
    assert env.sim.qvel.std().item() == pytest.approx(one_substep * SUBSTEPS**0.5, rel=0.12)


def test_a_network_of_ones_own_is_compiled_and_sees_the_history(backend):
    network = torch.nn.Sequential(torch.nn.Linear(6, 2, bias=False), torch.nn.ReLU(), torch.nn.Linear(2, 1))
    network.requires_grad_(False)
    servo = torch.tensor([KP, 0, 0, -KD, 0, 0])
    network[0].weight.copy_(torch.stack([servo, -servo]))
    network[2].weight.copy_(torch.tensor([[0.1, -0.1]]))
    network[2].bias.zero_()
    seen = Motors(torque=lambda _, x: network(torch.cat([x.error, x.speed], 2))[..., 0], history=3)
    env = Env(swinging(seen), 1, backend)
    weaker = Env(swinging(Motors(torque=lambda _, given: 0.1 * given.torque)), 1, "mujoco", compile=False)
    assert_allclose(angles(env), angles(weaker), atol=1e-4)
    assert not env.compiler.left_to_torch

    late = Motors(torque=lambda _, x: KP * x.error[..., 2] - KD * x.speed[..., 0], history=3)
    env = Env(swinging(late), 1, backend)
    env.step([[0.1]])
    # The error reaches the torque in the third substep of four.
    assert env.sim.qvel.item() == pytest.approx(2 * 0.005 * 0.8 * env.sim.model.dof_invweight0[0], rel=0.12)


def test_a_urdfs_velocity_limit_is_its_top_speed(tmp_path):
    scene = abreast.from_urdf(save(tmp_path / "arm.urdf", arm()), fixed_base=True)
    scene.option.gravity = 0, 0, 0
    fastest = []
    for motors in (None, Motors()):
        env = Env(swinging(motors, scene), 1, "mujoco")
        fastest.append(max(env.step([[1.9, 0]]) and env.sim.qvel[0, 0].item() for _ in range(30)))
    assert fastest[0] > 12 and 7 < fastest[1] < 9.5


def test_all_that_is_random_is_the_same_on_each_engine_and_after_a_restore():
    motors = Motors(
        delay=(0, 5), strength=Uniform(0.5, 1), noise=Normal(0, 0.2), encoder_offset=Normal(0, 0.1)
    )
    actions = torch.randn(6, 8, 1, generator=torch.Generator().manual_seed(0))
    ours, theirs = (Env(lively(motors=motors), 8, backend, seed=3) for backend in ("lanes", "mujoco"))
    torch.testing.assert_close(rollout(ours, actions), rollout(theirs, actions), atol=2e-3, rtol=1e-3)
    saved = ours.snapshot()
    first = rollout(ours, actions)
    ours.restore(saved)
    assert torch.equal(rollout(ours, actions), first)


def test_a_dump_replays_what_the_motors_gave(tmp_path):
    env = Env(swinging(Motors(delay=3, strength=Uniform(0.5, 0.5))), 1, "mujoco", dumps=Dumps(tmp_path))
    angles(env)
    assert env.step([[torch.nan]]).info["diverged"]
    dump = Dump.read(tmp_path / "dump-1")
    model = pendulum()
    data = mujoco.MjData(model)
    data.qpos, data.qvel = dump.steps["qpos"][0], dump.steps["qvel"][0]
    for ctrl in dump.steps["ctrl"][:8]:
        data.ctrl = ctrl
        mujoco.mj_step(model, data, dump.facts["substeps"])
    assert data.qpos[0] == pytest.approx(dump.steps["qpos"][8].item(), abs=1e-5)


@pytest.mark.parametrize(
    ("options", "actuator", "message"),
    [
        ({"delay": (3, 1)}, SERVO, "delay"),
        ({"top_speed": (1, 2)}, SERVO, "one value or 1"),
        ({"top_speed": 0}, SERVO, "above zero"),
        ({"joints": "knee"}, SERVO, "no joint matches"),
        ({"torque": lambda _, given: given.error}, SERVO, "must give shape"),
        ({}, '<general joint="hinge" dyntype="filter" name="slow"/>', "'slow' is no motor or servo"),
    ],
)
def test_a_mistake_is_named(options, actuator, message):
    with pytest.raises(ValueError, match=message):
        Env(swinging(Motors(**options), pendulum(actuator)), 1, "mujoco")
