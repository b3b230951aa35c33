"""Terms with a memory get resets, seeds, snapshots and compiling with no code of their own."""

import pytest
import torch
from tasks import age, counting, idle

from abreast import Env, terms
from abreast.env import Buffer, Event, Every, Reward, Stateful, Uniform


class Total(Stateful):
    """The sum of the ages so far, on top of a drawn start."""

    def __init__(self, **options):
        self.options = options

    def buffers(self, env):
        return {"total": Buffer(**self.options)}

    def update(self, env, state):
        state.total += env.age

    def value(self, env, state):
        return state.total


@pytest.fixture(params=[True, False], ids=["compiled", "in torch"])
def make(request):
    def make(term, count=2, **changes):
        parts = {"observations": {"actor": {"it": term}}, "rewards": {"it": Reward(terms.l1(term))}}
        made.append(Env(counting(**parts, **changes), count, "mujoco", compile=request.param))
        return made[-1]

    yield (made := []) or make
    assert not any(
        name.startswith(("the ", "rewards")) for env in made for name in env.compiler.left_to_torch
    )


def seen(env, steps):
    return [idle(env).obs["actor"][0, 0].item() for _ in range(steps)]


def test_it_updates_once_a_step_however_often_it_is_read_and_starts_over_with_each_episode(make):
    env = make(Total(reset=10))
    steps = [idle(env) for _ in range(4)]
    assert [step.reward[0].item() for step in steps] == [11, 13, 16, 11]
    assert [step.obs["actor"][0, 0].item() for step in steps] == [11, 13, 10, 11]


def test_state_that_outlasts_episodes_starts_over_with_a_seed(make):
    env = make(Total(when="start"))
    assert seen(env, 4) == [1, 3, 6, 7]
    assert env.reset([0], seed=0)["actor"][:, 0].tolist() == [0, 7]


def test_a_drawn_start_follows_the_seed_and_a_snapshot_carries_it_to_a_twin(make):
    term = Total(reset=Uniform(0, 1))
    env, twin = make(term), make(term)
    first = env.observe()["actor"]
    assert torch.equal(first, twin.observe()["actor"]) and first[0] != first[1]
    seen(env, 2)
    twin.restore(env.snapshot())
    assert seen(twin, 5) == seen(env, 5)


def square(env):
    return age(env).square()


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        (terms.History(square, delay=2), [0, 0, 1, 4]),
        (terms.Rate(square), [100, 300, 500, 700]),
        (terms.Rate(terms.Rate(square)), [1e4, 2e4, 2e4, 2e4]),
        (terms.LowPass(square, 0.01), [0.5, 2.25, 5.625, 10.8125]),
        (terms.Duration(lambda env: env.age != 3), [0.01, 0.02, 0, 0.01]),
    ],
)
def test_the_ready_ones(make, term, expected):
    assert seen(make(term, episode_seconds=1), 4) == pytest.approx(expected)


def test_one_that_is_made_anew_at_each_call_is_refused():
    with pytest.raises(ValueError, match="make it once"):
        Env(counting(observations={"actor": {"it": lambda env: Total()(env)}}), 1, "mujoco")


def test_a_wrong_name_in_update_is_refused():
    class Typo(Total):
        def update(self, env, state):
            state.totl = 1

    with pytest.raises(AttributeError, match="'totl' is not one of the term's buffers: total"):
        Env(counting(rewards={"it": Reward(Typo())}), 1, "mujoco")


def test_values_that_do_not_fit_a_buffer_are_refused_with_both_shapes():
    class Wide(Total):
        def update(self, env, state):
            state.total = torch.zeros(env.num_envs, 3)

    with pytest.raises(ValueError, match=r"state.total has shape \(2,\), and cannot take \(2, 3\)"):
        Env(counting(rewards={"it": Reward(Wide())}), 2, "mujoco")


def test_an_event_that_still_lasts_is_undone_as_its_episode_ends(make):
    def switch(env, ids, value):
        env.buffer("broken")[ids] = value

    event = Event(
        lambda env, x: switch(env, x.ids, 1), Every(0.02), lambda env, ids: switch(env, ids, 0), 0.5
    )
    assert seen(make(lambda env: env.buffer("broken"), randomise={"x": event}), 4) == [0, 1, 0, 0]


def test_a_buffer_of_ones_own_is_zero_after_a_seed_and_may_appear_after_a_snapshot():
    env = Env(counting(), 2, "mujoco", compile=False)
    early = env.snapshot()
    env.buffer("late")[:] = 5
    twin = Env(counting(), 2, "mujoco", compile=False)
    twin.restore(env.snapshot())
    env.restore(early)
    twin.reset([1], seed=0)
    assert env.buffer("late").tolist() == [0, 0] and twin.buffer("late").tolist() == [5, 0]
