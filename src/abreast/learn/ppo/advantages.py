"""The stages that go over the whole batch once, before any gradient step.

The advantages are generalised advantage estimates, from the last step backwards:

    A[t] = reward[t] + gamma V' - V(obs[t]) + gamma lambda A[t + 1]

V' is V(obs[t + 1]) while an episode goes on, V(final_obs[t]) where its time ran out, and zero where it
terminated. Where it ended in either way, A[t + 1] counts as zero. The critic's target is A[t] + V(obs[t]).
"""

from typing import NamedTuple

from abreast.jit.flow import Index, loop
from abreast.jit.memory import Variable
from abreast.jit.pointers import Count, Pointer, for_each_vector, share
from abreast.jit.trace import current
from abreast.jit.values import Scalar, double, where
from abreast.learn.ppo.arrays import SURVEY_CHUNKS, Arrays, Inputs, Scope
from abreast.learn.ppo.layout import pitch
from abreast.learn.ppo.passes import Tile


class Discounting(NamedTuple):
    """How the work is cut, the batch's shape, and the numbers in an advantage."""

    chunks: Count
    steps: Count
    envs: Count
    reward_scale: Scalar
    gamma: Scalar
    gae_lambda: Scalar


def survey(scope: Scope, chunk: Index, samples: Count, valued_rows: Count) -> None:
    """The critic's values for one chunk of the batch, and the sums from which the normalisers learn.

    The batch has so many `samples`, and so many of the critic's rows need a value.
    """
    layout, arrays, _ = scope
    tile = Tile(scope, layout.critic, arrays.critic, is_mirrored=False)
    first_tile, tiles = share((valued_rows + tile.rows - 1) // tile.rows, chunk, SURVEY_CHUNKS)
    with loop(tiles) as number:
        first = (first_tile + number) * tile.rows

        def sample_in(row: Index) -> Index:
            return (arrays.valued_rows + (first + row).at_most(valued_rows - 1)).index()

        tile.read(sample_in)
        tile.forward()
        with loop(tile.rows) as row:
            (arrays.values + sample_in(row)).store_first(tile.outputs.at(row).broadcast())

    _sum_moments(arrays.critic, layout.critic[0].inputs, samples, chunk)
    _sum_moments(arrays.actor, layout.actor[0].inputs, samples, chunk)


def estimate_advantages(scope: Scope, chunk: Index, discounting: Discounting) -> None:
    """The advantages of one chunk of the environments, and the sums by which they will be normalised."""
    width = current().width
    first, count = share((discounting.envs + width - 1) // width, chunk, discounting.chunks)
    with loop(count) as vector:
        _estimate_in_lanes(scope.arrays, discounting, (first + vector) * width)


def _estimate_in_lanes(arrays: Arrays[Pointer], discounting: Discounting, first: Index) -> None:
    """For as many environments as there are lanes."""
    _, steps, envs, reward_scale, gamma, gae_lambda = discounting
    count = envs - first
    final_values = arrays.values + (steps + 1) * envs
    following = Variable(0.0)
    moments = Variable([0.0, 0.0], "double")
    with loop(steps) as back:
        sample = (steps - 1 - back) * envs + first
        truncated = (arrays.truncated + sample).flags(count)
        has_ended = (arrays.terminated + sample).flags(count) | truncated
        at_end = where(truncated, (final_values + sample).load(count), 0.0)
        onward = (arrays.values + sample + envs).load(count) + gae_lambda * following.value
        reward = reward_scale * (arrays.rewards + sample).load(count)
        advantage = reward + gamma * where(has_ended, at_end, onward) - (arrays.values + sample).load(count)
        (arrays.advantages + sample).store(advantage, count)
        following.value = advantage
        _add_moments(moments, advantage)
    for power, total in enumerate(moments.value):
        (arrays.advantage_moments + power * envs + first).store(total, count)


def _sum_moments(inputs: Inputs[Pointer], size: int, samples: Count, chunk: Index) -> None:
    first, rows = share(samples, chunk, SURVEY_CHUNKS)

    def sum_columns(column: Count, count: int | None) -> None:
        moments = Variable([0.0, 0.0], "double")
        with loop(rows) as row:
            _add_moments(moments, (inputs.obs + (first + row) * size + column).load(count))
        for power, total in enumerate(moments.value):
            (inputs.moments + (chunk * 2 + power) * pitch(size) + column).store(total)

    for_each_vector(size, sum_columns)


def _add_moments(moments: Variable, x: Scalar) -> None:
    """In double precision, since a variance is a small difference between these."""
    total, squares = moments.value
    moments.value = [total + double(x), squares + double(x) * double(x)]
