"""A task of the wrong shape is refused by the name of its part, and with the fix."""

import dataclasses
import functools
import inspect
import re

import pytest
import torch
from tasks import age, counting, idle

from abreast import Env, terms
from abreast.env import Action, Buffer, Command, Curriculum, Mirror, Observation, Recipe, Reward, Task

GAINS = terms.randomise.pd_gains(terms.Uniform(1, 2), terms.Uniform(1, 2))


def scaled(env, std):
    return env.age / std


def earning(*arguments):
    return {"rewards": {"r": Reward(*arguments)}}


def seeing(term=age, **options):
    return {"observations": {"actor": {"o": Observation(term, **options)}}}


def build(**changes):
    return Env(counting(**changes), 4, "mujoco", threads=1, compile=False)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (earning(terms.LowPass), "rewards.r is the class LowPass: give an instance"),
        (earning(1.0, age), "rewards.r has its weight first: write Reward(term, 1.0)"),
        (earning(scaled), "rewards.r is called with only (env) ... functools.partial(scaled, std=...)"),
        (seeing(terms.sensor), "observations.actor.o is called with only (env) ... : sensor(name=...)"),
        (seeing(noise=0.1), "observations.actor.o.noise must be a distribution, such as Uniform"),
        (seeing(bias=(-0.1, 0.1)), "observations.actor.o.bias must be a distribution"),
        (seeing(clip=(-1, 1)), "observations.actor.o.clip must be one number"),
        ({"observations": {"q": age}}, "observations.q must be a group ... {'actor': {'q': term}}"),
        ({"terminations": {"t": True}}, "terminations.t must be a function of (env), not bool"),
        ({"sensors": "gyro"}, "sensors must be a list of names, such as ['gyro']"),
        ({"contacts": {"foot": "touch"}}, "contacts.foot must be a list of names"),
        ({"action": Action(scale={"hip": 1})}, "action.scale must be a number, or a list"),
        ({"commands": {"c": Command(age)}}, "commands.c must be a function of (env, draw), not of (env)"),
        ({"commands": {"c": age}}, "commands.c must be a Command(sample), not function"),
        ({"curricula": {"c": age}}, "curricula.c must be a Curriculum(update)"),
        ({"curricula": {"c": Curriculum(age)}}, "curricula.c must be a function of (env, levels), not of"),
        ({"randomise": {"gains": GAINS}}, "randomise.gains must be a Randomise ... **pd_gains(...)"),
        ({"start": lambda env, draw: env.sim.qpos[draw.ids]}, "start must give a pair, (qpos, qvel)"),
    ],
)
def test_a_mistake_is_named_with_its_fix(changes, message):
    with pytest.raises(TypeError, match=".*".join(map(re.escape, message.split(" ... ")))):
        build(**changes)


def test_a_recipes_layers_may_be_a_list_but_not_a_number():
    assert Recipe(actor_layers=[8, 4]) == Recipe(actor_layers=(8, 4))
    with pytest.raises(ValueError, match="critic_layers needs at least one size"):
        Recipe(critic_layers=64)


def test_the_time_limit_as_a_termination_is_warned_of():
    with pytest.warns(UserWarning, match="terminations.late makes the time limit count as a failure"):
        build(terminations={"late": terms.time_out})


def test_a_decorator_may_supply_a_terms_arguments():
    halved = functools.wraps(scaled)(lambda env: scaled(env, 2))
    assert idle(build(**earning(halved))).reward[0] == 0.5


@pytest.mark.parametrize(
    ("place", "changes"),
    [
        ("commands.c", {"commands": {"c": Command(lambda env, _: torch.ones(env.num_envs, 3))}}),
        ("start", {"start": lambda env, _: (None, torch.zeros(env.num_envs, 7))}),
    ],
)
def test_a_draw_for_every_row_is_warned_of_and_works_while_episodes_keep_in_step(place, changes):
    with pytest.warns(UserWarning, match=rf"{place} must give len\(draw.ids\) rows.*gave 4 rows"):
        env = build(**changes)
    assert [idle(env).truncated.all() for _ in range(4)] == [False, False, True, False]
    with pytest.raises(ValueError, match=rf"{place} .*draw\.ids"):
        env.reset([0, 2])


def test_the_trial_of_a_partial_draw_leaves_no_trace():
    def start(env, draw):
        env.buffer("starts")[draw.ids] += 1
        return None, None

    assert build(start=start).buffer("starts").tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("part", [Task, Observation, Action, Reward, Command, Curriculum, Mirror, Buffer])
def test_help_describes_every_field(part):
    for field in dataclasses.fields(part):
        assert re.search(rf"(?m)^ +{field.name}: |`{field.name}\b", inspect.getdoc(part))


FIVE = terms.Uniform(0, [1, 2, 3, 4, 5])


@pytest.mark.parametrize(
    ("changes", "place"),
    [
        ({"randomise": {"load": terms.randomise.payload(FIVE, "base")}}, "randomise.load"),
        ({"action": Action(noise=FIVE)}, "the noise of action"),
        (seeing(bias=FIVE), "the bias of observations/actor/o"),
    ],
)
def test_a_distribution_with_too_many_bounds_is_named(changes, place):
    with pytest.raises(ValueError, match=f"{place} draws values of shape .* which Uniform.* does not fit"):
        build(**changes)


def test_a_range_of_times_that_is_given_as_a_pair_is_shown_how_to_be_written():
    with pytest.raises(TypeError, match=r"write Every\(1, 2\)"):
        terms.Every((1, 2))
