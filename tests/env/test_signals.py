import pytest
import torch
from oracle import scene
from tasks import age, counting, idle

from abreast import Env
from abreast.env import Action, Command, Every, LogUniform, Normal, Observation, Uniform, terms


def watching(observation, count=1, backend="auto", **changes):
    task = counting(**{"episode_seconds": 1, "observations": {"actor": {"x": observation}}, **changes})
    return Env(task, count, backend)


def seen(env, steps):
    return torch.stack([idle(env).obs["actor"] for _ in range(steps)])


def test_extra_reads_do_not_shorten_a_delay(backend):
    env = watching(Observation(age, delay=2), backend=backend)
    for _ in range(10):
        idle(env)
        reads = [env.observe()["actor"].item() for _ in range(3)]
    assert reads == [8, 8, 8]


def test_a_delay_is_drawn_for_each_episode():
    assert set(seen(watching(Observation(age, delay=(1, 3)), 50), 10)[-1, :, 0].tolist()) == {7, 8, 9}


def test_history_runs_oldest_first_and_never_reaches_the_last_episode():
    env = watching(Observation(age, history=3), episode_seconds=0.04)
    assert seen(env, 5)[:, 0].tolist() == [[0, 0, 1], [0, 1, 2], [1, 2, 3], [0, 0, 0], [0, 0, 1]]


def test_a_value_is_clipped_and_then_scaled():
    assert seen(watching(Observation(age, clip=2, scale=10)), 3).flatten().tolist() == [10, 20, 20]


def test_noise_is_new_at_each_step_and_a_bias_lasts_the_episode():
    noise = seen(watching(Observation(age, noise=Normal(0, 0.5)), 2000), 2).squeeze(2) - torch.tensor(
        [[1], [2]]
    )
    assert noise.std().item() == pytest.approx(0.5, rel=0.05) and noise.corrcoef()[0, 1].abs() < 0.1
    env = watching(Observation(lambda env: 0 * age(env), bias=Uniform(1, 2)), 9, episode_seconds=0.03)
    first, second, next_episode = seen(env, 3)
    assert torch.equal(first, second) and (first != next_episode).all() and len(first.unique()) == 9


def test_an_action_is_clipped_scaled_and_delayed(backend):
    env, applied = watching(age, backend=backend, action=Action(clip=3, scale=0.5, delay=2)), []
    for action in (1, 5, 2, 0, 0):
        env.step([[action]])
        applied.append(env.sim.inputs()["ctrl"].item())
    assert applied == [0, 0, 0.5, 1.5, 1]


def test_an_action_gets_its_bias_before_its_clip():
    env = watching(age, 2, "mujoco", action=Action(bias=Uniform(-0.25, -0.25), clip=1, scale=2))
    env.step(torch.tensor([[1.5], [-0.9]]))
    assert (env.sim.inputs()["ctrl"] - env.default_ctrl)[:, 0].tolist() == pytest.approx([2, -2])


def test_a_command_is_drawn_anew_and_seen_at_once():
    goal = Command(lambda _, draw: draw.uniform(0, 1, 1), Every(0.04))
    values = seen(watching(terms.command("goal"), commands={"goal": goal}), 12).flatten()
    assert values.unique_consecutive(return_counts=True)[1].tolist() == [3, 4, 4, 1]


@pytest.mark.parametrize(
    ("distribution", "quartiles"),
    [(Uniform(2, 6), [3, 4, 5]), (LogUniform(1, 16), [2, 4, 8]), (Normal(1, 2), [-0.349, 1, 2.349])],
)
def test_distributions(distribution, quartiles):
    draws = watching(age, 200).draw(torch.arange(200))(distribution, 5000)
    assert draws.quantile(torch.tensor([0.25, 0.5, 0.75])).tolist() == pytest.approx(quartiles, abs=0.05)
    assert (draws.corrcoef() - torch.eye(200)).abs().max() < 0.08


@pytest.mark.parametrize("earlier_seconds", [0, 10_000])
def test_air_time_sees_a_touch_in_one_substep(backend, earlier_seconds):
    ball = '<body pos="0 0 .1"><freejoint/><geom size=".1"/><site name="skin" size=".2"/></body>'
    model = scene(
        ball,
        floor='priority="1" solref="-2e6 0"',
        option='gravity="0 0 0"',
        rest='<sensor><touch name="touch" site="skin"/></sensor>',
    )
    parts = {"scene": model, "substeps": 4, "sensors": ["touch"], "contacts": {"foot": ["touch"]}}
    env = watching(age, backend=backend, episode_seconds=1e5, **parts)
    env.age += round(earlier_seconds / env.dt)
    env.buffer("contacts/foot")[:, 1] = env.age
    # It reaches the floor half-way through the first substep of the third step.
    env.sim.set_state(None, [[0, 0, 0.1 + 8.5 * 0.002, 1, 0, 0, 0]], [[0, 0, -1, 0, 0, 0]])
    foot, landings = env.contacts["foot"], []
    for _ in range(5):
        idle(env)
        landings.append(foot.landed.item())
        assert env.sim.sensor("touch") == 0
    assert landings == [False, False, True, False, False]
    assert foot.air_time.item() == pytest.approx(2 * env.dt)
    assert foot.last_air_time.item() == pytest.approx(earlier_seconds + 2 * env.dt, abs=1e-3)
