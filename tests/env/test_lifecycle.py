import pytest
import torch
from tasks import age, counting, flat, idle, lively, one, rollout

import abreast
from abreast import Env
from abreast.conformance.subject import controls
from abreast.env import Action, Curriculum, Observation, Reward


def ends_at(*ages):
    return lambda env: env.age == torch.tensor(ages)


def test_the_time_limit_truncates_and_restarts_in_the_same_step(backend):
    env = Env(counting(), 1, backend)
    steps = [idle(env) for _ in range(4)]
    assert [step.obs["actor"].item() for step in steps] == [1, 2, 0, 1]
    assert [step.final_obs["actor"].item() for step in steps] == [1, 2, 3, 1]
    assert [step.truncated.item() for step in steps] == [False, False, True, False]
    assert not any(step.terminated for step in steps)


def test_a_termination_outranks_a_truncation(backend):
    env = Env(
        counting(terminations={"fell": ends_at(2, 9, 9)}, truncations={"left": ends_at(2, 2, 9)}), 3, backend
    )
    _, step = idle(env), idle(env)
    assert step.terminated.tolist() == [True, False, False] and step.truncated.tolist() == [
        False,
        True,
        False,
    ]
    assert step.info["terminations"] == {"fell": 1, "diverged": 0, "left": 1, "time_limit": 0}


def test_info_sums_each_term_over_the_episode(backend):
    task = counting(
        rewards={"one": Reward(one, 2), "age": Reward(age, -0.5)},
        metrics={"age": age},
        terminations={"fell": ends_at(9, 1)},
        success=lambda env: env.age == 3,
    )
    env = Env(task, 2, backend)
    episodes = [idle(env).info["episodes"] for _ in range(6)][-1]
    assert {name: episodes[name].tolist() for name in ("ids", "return", "length", "success")} == {
        "ids": [0, 1],
        "return": [3, 1.5],
        "length": [3, 1],
        "success": [True, False],
    }
    assert episodes["rewards"]["one"].tolist() == [6, 2] and episodes["metrics"]["age"].tolist() == [2, 1]


def test_what_is_returned_belongs_to_the_caller(backend):
    env, reference = Env(lively(), 4, backend), Env(lively(), 4, backend)
    first = env.step(controls(1, 4)[0])
    kept = flat(first)
    expected = rollout(reference, controls(40, 4))
    assert torch.equal(rollout(env, controls(40, 4)[1:20]), expected[1:20]) and torch.equal(flat(first), kept)
    for values in env.observe().values():
        values.fill_(torch.nan)
    assert torch.equal(rollout(env, controls(40, 4)[20:]), expected[20:])


def test_a_rows_draws_depend_on_the_seed_and_the_row_alone(backend):
    sequence, before = controls(60, 11), torch.get_rng_state()
    many = rollout(Env(lively(), 11, backend, seed=5), sequence)
    assert torch.equal(rollout(Env(lively(), 3, backend, seed=5), sequence[:, :3]), many[:, :3])
    assert not torch.equal(rollout(Env(lively(), 3, backend, seed=6), sequence[:, :3]), many[:, :3])
    assert torch.equal(torch.get_rng_state(), before)


def test_a_reset_with_a_seed_equals_a_new_environment(backend):
    used, sequence = Env(lively(), 4, backend, seed=1), controls(40, 4)
    rollout(used, sequence)
    used.reset(seed=7)
    assert torch.equal(rollout(used, sequence), rollout(Env(lively(), 4, backend, seed=7), sequence))


def test_resetting_one_row_leaves_the_others_bit_identical(backend):
    env, reference, sequence = Env(lively(), 4, backend), Env(lively(), 4, backend), controls(50, 4)
    before = rollout(env, sequence[:7])
    env.reset([1])
    actual, expected = torch.cat([before, rollout(env, sequence[7:])]), rollout(reference, sequence)
    assert torch.equal(actual[:, [0, 2, 3]], expected[:, [0, 2, 3]])
    assert not torch.equal(actual[:, 1], expected[:, 1])


def test_a_snapshot_continues_bit_for_bit_here_or_in_a_twin(backend):
    env, sequence = Env(lively(), 5, backend), controls(60, 5)
    rollout(env, sequence[:13])
    snapshot, expected = env.snapshot(), rollout(env, sequence)
    assert expected[:, :, -2].any() and expected[:, :, -1].any()
    for other in (env, Env(lively(), 5, backend, seed=9)):
        other.restore(snapshot)
        assert torch.equal(rollout(other, sequence), expected)
    with pytest.raises(ValueError, match="another task"):
        Env(counting(), 5, backend).restore(snapshot)


def test_without_autoreset_a_finished_row_waits(backend):
    env = Env(counting(episode_seconds=1, terminations={"fell": ends_at(2, 99)}), 2, backend)
    env.autoreset = False
    idle(env), idle(env)
    fallen, waiting = env.sim.qpos[0].clone(), idle(env)
    assert waiting.obs["actor"].tolist() == [[2], [3]] and torch.equal(env.sim.qpos[0], fallen)
    assert waiting.terminated.tolist() == [True, False] and waiting.reward.tolist() == [0, 1]
    assert not len(waiting.info["episodes"]["ids"])
    assert env.reset([0])["actor"].tolist() == [[0], [3]] and not idle(env).terminated.any()


def test_staggered_episodes_end_apart_and_report_their_true_length():
    env = Env(counting(episode_seconds=0.2), 200)
    env.stagger()
    for step in range(1, 21):
        lengths = idle(env).info["episodes"]["length"]
        assert 0 < len(lengths) < 25 and (lengths == step).all()


def test_a_curriculum_moves_each_row_as_its_episode_ends(backend):
    harder = Curriculum(lambda env, level: level + env.scores.so_far("one"), initial=5)
    env = Env(counting(curricula={"slope": harder}, terminations={"fell": ends_at(1, 9)}), 2, backend)
    for _ in range(4):
        idle(env)
    assert env.levels["slope"].tolist() == [9, 6]


def test_timing_is_given_only_when_asked_for():
    env = Env(counting(), 2)
    assert "timing" not in idle(env).info
    env.timing = True
    timing = idle(env).info["timing"]
    assert set(timing) == {"action", "physics", "engine", "transport", "terms", "reset"}
    assert min(timing.values()) > 0 and timing["engine"] + timing["transport"] == pytest.approx(
        timing["physics"]
    )


def test_an_environment_made_and_stepped_in_inference_mode_works_afterwards():
    with torch.inference_mode():
        env = Env(lively(), 2)
        rollout(env, controls(30, 2))
    assert rollout(env, controls(30, 2)).isfinite().all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"rewards": {"bad": Reward(lambda env: env.sim.qpos)}},
            r"rewards.bad must give shape \(num_envs,\)",
        ),
        ({"terminations": {"bad": lambda env: False}}, "terminations.bad must give a tensor"),
        ({"observations": {"actor": {}}}, "no terms"),
        ({"observations": {"actor": {"age": Observation(age, delay=-1)}}}, "delay"),
        ({"observations": {"actor": {"age": Observation(age, scale=[1, 2])}}}, "scale"),
        ({"action": Action(size=3)}, "to_ctrl"),
        ({"episode_seconds": 0}, "episode_seconds"),
    ],
)
def test_a_mistake_in_a_task_is_named_at_once(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Env(counting(**changes), 2)


def test_an_unknown_task_lists_the_known_ones():
    with pytest.raises(ValueError, match="cartpole, g1-track"):
        abreast.make("go3-walk")


def test_torchs_default_float_type_changes_nothing(backend):
    def last_step():
        env = Env(lively(), 3, backend)
        return [env.step(torch.ones(3, 1)) for _ in range(30)][-1]

    expected = last_step()
    torch.set_default_dtype(torch.float64)
    try:
        step = last_step()
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close((step.obs, step.reward), (expected.obs, expected.reward))
