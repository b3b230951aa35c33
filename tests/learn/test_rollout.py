"""A rollout as one kernel gives what `Env.step` gives, to the bit."""

import mujoco
import pytest
import torch
from tasks import counting, lively

from abreast import Env, fuse
from abreast.env import Event, Every, Motors, Reward, Uniform, randomise
from abreast.learn.rollout import Record, Rollout

STEPS = 30


def act(obs):
    return 0.5 * obs["actor"][:, :1].clamp(-1, 1)


class Recorded:
    def __init__(self, env, steps=STEPS):
        given, endings = env.parts.controls.given, env.parts.endings
        latest = env.observer.latest
        live = {"obs": latest["actor"], "reward": env.scores.reward, "truncated": endings.truncated}
        live["final_obs"] = latest["actor"]
        self.kept = {name: x.new_zeros(steps, *x.shape) for name, x in live.items()}
        before, *after = (Record(live[name], self.kept[name]) for name in live)
        policy = fuse.Stage("the policy", lambda _: given.copy_(act(latest)))
        self.rollout = Rollout(env, steps, policy, [before], after)


def assert_as_by_steps(task, count, threads=1, backend="lanes", is_one_kernel=True):
    ours, theirs = Env(task, count, backend, threads=threads), Env(task, count, backend, threads=1)
    recorded = Recorded(ours)
    obs = theirs.observe()
    for _ in range(3):
        info = recorded.rollout()
        assert recorded.rollout.is_one_kernel == is_one_kernel
        returns = []
        for t in range(STEPS):
            step = theirs.step(act(obs))
            expected = [obs["actor"], step.reward, step.truncated, step.final_obs["actor"]]
            torch.testing.assert_close([x[t] for x in recorded.kept.values()], expected, rtol=0, atol=0)
            returns.append(step.info["episodes"]["return"])
            obs = step.obs
        assert len(torch.cat(returns)) and torch.equal(info["episodes"]["return"], torch.cat(returns))
    torch.testing.assert_close(ours.snapshot().buffers, theirs.snapshot().buffers, rtol=0, atol=0)
    torch.testing.assert_close(ours.snapshot().sim[3:], theirs.snapshot().sim[3:], rtol=0, atol=0)


@pytest.mark.parametrize(("count", "threads"), [(1, 1), (37, 3), (530, 2)])
def test_events_delays_and_resets_all_run_within_it(count, threads):
    torch.set_num_threads(1)
    assert_as_by_steps(lively(), count, threads)


def test_motors_run_within_it_at_each_substep():
    assert_as_by_steps(lively(motors=Motors(delay=(0, 3), noise=Uniform(-1, 1))), 20)


def test_with_a_term_in_torch_or_on_another_engine_it_goes_step_by_step():
    crowd = {"crowd": Reward(lambda env: env.age.sum().expand(env.num_envs))}
    assert_as_by_steps(counting(rewards=crowd), 5, is_one_kernel=False)
    assert_as_by_steps(counting(), 5, backend="mujoco", is_one_kernel=False)


def test_a_value_that_changes_between_rollouts_is_not_missed():
    weight = [1.0]
    recorded = Recorded(Env(counting(rewards={"it": Reward(lambda env: weight[0] + 0 * env.age)}), 3))
    for weight[0] in (1, 1, 2):
        recorded.rollout()
        assert (recorded.kept["reward"] == weight[0]).all()


def test_a_kernel_that_differs_from_torch_is_found_before_it_counts(monkeypatch):
    monkeypatch.setitem(fuse.pointwise.POINTWISE, "sin", fuse.pointwise.POINTWISE["cos"])
    env = Env(counting(rewards={"it": Reward(lambda env: env.age.float().sin())}), 3)
    (recorded := Recorded(env)).rollout()
    assert recorded.kept["reward"][0].tolist() == pytest.approx([0.84147] * 3, abs=1e-4)
    assert list(env.compiler.left_to_torch) == ["rewards.it"]


def test_a_bad_value_for_the_engine_raises_as_it_does_in_torch():
    def spoil(env, draw):
        late = env.total_steps[draw.ids, None] * (draw.ids[:, None] == 2) > 20
        env.sim.set_state(draw.ids, qvel=torch.where(late, torch.nan, env.sim.qvel[draw.ids]))

    recorded = Recorded(Env(counting(randomise={"spoil": Event(spoil, Every(0.02))}), 4))
    assert recorded.rollout.is_one_kernel
    with pytest.raises(ValueError, match="qvel is not finite in environment 2"):
        recorded.rollout()


def test_an_event_that_reads_the_state_after_changing_it_stays_in_torch():
    def lift(env, draw):
        env.sim.set_state(draw.ids, qpos=env.sim.qpos[draw.ids] + env.constant((0, 0, 1, 0, 0, 0, 0, 0)))
        env.buffer("height")[draw.ids] = env.sim.qpos[draw.ids, 2]

    env = Env(counting(randomise={"lift": Event(lift, Every(0.01))}), 2)
    env.step(torch.zeros(2, 1))
    assert (env.buffer("height") > 1).all()
    assert "after changing it" in env.compiler.left_to_torch["randomise.lift"]


def test_a_row_that_first_needs_double_precision_in_mid_rollout_gets_it(caplog):
    links = 6 * '<body pos="0 0 -.1"><joint axis="0 1 0"/><geom size=".01" mass=".035" contype="0"/>'
    scene = mujoco.MjSpec.from_string(f"""
        <mujoco><worldbody>{links}{6 * "</body>"}</worldbody></mujoco>""")
    scene.bodies[-1].name = "end"
    scene.joints[0].name = "top"
    scene.add_actuator(target="top", trntype=mujoco.mjtTrn.mjTRN_JOINT)

    def load(env, draw):
        masses = env.sim.param("body_mass")[draw.ids]
        masses[:, -1] = draw.uniform(0.03, 60)
        env.sim.set_params(draw.ids, {"body_mass": masses})

    changes = {"light": randomise.payload(Uniform(0, 0.01), "end"), "load": Event(load, Every(0.004))}
    observations = {"actor": {"speed": lambda env: env.sim.qvel + 0.01}}
    task = counting(scene=scene, sensors=[], observations=observations, randomise=changes)
    env = Env(task, 40, threads=2)
    assert "too far apart" not in caplog.text
    Recorded(env).rollout()
    assert caplog.text.count("too far apart for float32") == 1
    assert_as_by_steps(task, 40, threads=2)
