import warnings

import pytest
import torch
from oracle import scene
from scenes import box
from tasks import counting, idle

import abreast
from abreast import Env
from abreast.env import Every, Normal, Randomise, Uniform, Variants, randomise


def exactly(value):
    return Uniform(value, value)


def varying(terms, count=1, backend="auto", **changes):
    return Env(counting(randomise=terms, **changes), count, backend)


def test_scaling_starts_from_the_nominal_value_each_time(backend):
    env = varying({"m": Randomise("body_mass", "scale", exactly(1.1))}, 1, backend, scene=box(), sensors=[])
    for _ in range(100):
        env.reset()
    assert env.sim.param("body_mass")[0, 1].item() == pytest.approx(1.1)


def test_terms_apply_in_order_to_the_elements_that_match():
    terms = {
        "set": Randomise("body_mass", "set", exactly(3), "b.*|leg"),
        "add": Randomise("body_mass", "add", exactly(1), "base"),
        "scale": Randomise("body_mass", "scale", exactly(2), "base"),
    }
    assert varying(terms).sim.param("body_mass").tolist() == [[0, 8, 3]]


@pytest.mark.parametrize(("when", "distinct"), [("start", 1), ("reset", 3), (Every(0.02), 6)])
def test_the_three_moments(backend, when, distinct):
    env, masses = (
        varying({"m": randomise.payload(Uniform(0, 1), "base", when)}, 2, backend, episode_seconds=0.04),
        [],
    )
    for _ in range(11):
        idle(env)
        masses.append(env.sim.param("body_mass")[:, 1].clone())
    assert len(torch.stack(masses).unique()) == 2 * distinct


@pytest.mark.parametrize(
    ("pattern", "message"), [("bas", "no body matches 'bas'"), ("*", "regular expression")]
)
def test_a_pattern_that_matches_nothing_is_an_error(pattern, message):
    with pytest.raises(ValueError, match=message):
        varying({"m": randomise.payload(Uniform(0, 1), pattern)})


def test_pd_gains_keep_a_servo_on_its_target():
    sim = varying(randomise.pd_gains(kp=Uniform(1, 2), kd=exactly(3)), 9).sim
    gain, bias = sim.param("actuator_gainprm")[:, 0], sim.param("actuator_biasprm")[:, 0]
    assert torch.equal(gain[:, 0], -bias[:, 1]) and len(gain[:, 0].unique()) == 9
    assert bias[:, 2].tolist() == pytest.approx([-0.6] * 9)


def test_the_tail_of_a_normal_distribution_gives_no_negative_mass():
    assert varying({"m": randomise.payload(Normal(0, 9), "base")}, 99).sim.param("body_mass")[:, 1].min() > 0


def test_friction_that_the_floor_masks_is_warned_of():
    model = box()
    model.geom_priority[1] = 0
    with pytest.warns(UserWarning, match="geom 'floor' masks it"):
        varying({"ice": randomise.friction(exactly(0.1), "box")}, scene=model, sensors=[])


def test_a_foot_with_priority_slides(backend):
    with warnings.catch_warnings(action="error"):
        env = varying({"ice": randomise.friction(exactly(0.1), "box")}, 1, backend, scene=box(), sensors=[])
    env.sim.set_state(None, qvel=[[1, 0, 0, 0, 0, 0]])
    env.sim.step(substeps=250)
    assert env.sim.qvel[0, 0].item() == pytest.approx(1 - 0.1 * 9.81 * 0.5, abs=0.02)


def speeds(backend, event):
    parts = {"scene": box('gravity="0 0 0"', height=1), "sensors": [], "substeps": 5, "episode_seconds": 0.09}
    env = varying({"event": event}, 1, backend, **parts)
    return [idle(env) and env.sim.qvel[0, 0].item() for _ in range(12)]


def test_a_push_lasts_as_long_as_asked_and_ends_with_the_episode(backend):
    push = randomise.push(exactly((100, 0, 0)), "box", Every(0.04), lasts=0.02)
    assert speeds(backend, push) == pytest.approx([0, 0, 0, 0, 1, 2, 2, 2, 0, 0, 0, 0], abs=1e-5)


def test_a_kick_adds_to_the_velocity(backend):
    kick = randomise.kick(exactly((1, 0, 0)), "box", Every(0.03))
    assert speeds(backend, kick) == pytest.approx([0, 0, 1, 1, 1, 2, 2, 2, 0, 0, 0, 1])


def test_each_environment_keeps_one_of_the_variants(backend):
    balls = [scene(f'<body pos="0 0 .3"><freejoint/><geom size="{size}"/></body>') for size in (0.1, 0.2)]
    env = varying({"size": Variants(balls)}, 16, backend, scene=balls[0], sensors=[])
    radii = env.sim.param("geom_size")[:, 1, 0].clone()
    env.reset()
    env.sim.step(substeps=500)
    assert len(radii.unique()) == 2
    torch.testing.assert_close(env.sim.qpos[:, 2], radii, atol=1e-3, rtol=0)


def test_the_go2_is_varied_and_noisy_and_its_actor_is_not_told_its_speed():
    env = abreast.make("go2-walk", 8)
    for name in ("geom_friction", "body_mass", "actuator_gainprm"):
        assert len(env.sim.param(name).unique(dim=0)) == 8
    assert (env.dt, env.max_episode_steps) == (0.02, 1000)
    assert "velocity" not in env.observer.layout()["actor"]
    obs = env.reset()
    assert 0 < (obs["actor"] - obs["critic"][:, : obs["actor"].shape[1]]).abs().max() <= 0.5


def test_the_robust_go2_is_pushed():
    env, pushed = abreast.make("go2-walk-robust", 8), False
    for _ in range(250):
        pushed |= idle(env) and env.sim.inputs()["wrench"].any()
    assert pushed


@pytest.mark.parametrize(
    "make",
    [
        lambda pair: randomise.payload(pair, "torso"),
        lambda pair: randomise.push(pair, "torso", Every(1), 0.1),
        lambda pair: randomise.kick(pair, "torso", Every(1)),
    ],
)
def test_a_pair_in_place_of_a_distribution_is_refused_at_once(make):
    with pytest.raises(TypeError, match=r"such as Uniform\(low, high\), not \(0, 1\)"):
        make((0, 1))
