"""Fills a `Batch` with a `Rollout`, in whose kernel the actor runs too."""

import functools

import numpy as np
import torch
from torch import Tensor

from abreast import fuse
from abreast.adapters.logs import episode_log
from abreast.env import Env
from abreast.jit.codegen import Target
from abreast.jit.flow import loop
from abreast.jit.pointers import Pointer
from abreast.jit.products import Matrix, multiply, vector_registers
from abreast.jit.trace import current
from abreast.jit.values import Array
from abreast.learn.ppo import Actor, Batch
from abreast.learn.rollout import Record, Rollout
from abreast.policy.activations import ACTIVATIONS
from abreast.terms.random import Draw, Normal, Streams


class Collector:
    """Each call takes the batch's steps in `env`, acting with `actor` and its noise."""

    def __init__(self, env: Env, actor: Actor, batch: Batch) -> None:
        self._env = env
        self._batch = batch
        self._streams = Streams(env.buffers.result(dtype=torch.long))
        self.levels = {
            name: now.new_zeros(len(batch.rewards), *now.shape) for name, now in env.levels.items()
        }
        """Each curriculum's levels after each step."""
        obs = env.observer.latest
        actions = env.parts.controls.given
        means = env.buffers.result(env.num_actions)
        endings = env.parts.endings

        def act(ids: Tensor) -> None:
            means.copy_(_means(actor, obs["actor"]))
            actions.copy_(means + actor.std * Draw(ids, self._streams)(Normal(0, 1), env.num_actions))

        before = [Record(obs[group], stored) for group, stored in batch.obs.items()]
        after = [
            Record(actions, batch.actions),
            Record(means, batch.means),
            Record(env.parts.scores.reward, batch.rewards),
            Record(endings.terminated, batch.terminated),
            Record(endings.truncated, batch.truncated),
            Record(obs[batch.critic_group], batch.final_obs, where=endings.truncated),
            *(Record(env.levels[name], stored) for name, stored in self.levels.items()),
        ]
        self.rollout = Rollout(env, len(batch.rewards), fuse.Stage("the policy", act), before, after)

    def __call__(self) -> dict[str, float]:
        """Gives a point on each curve; those about episodes only if some ended.

        The noise is seeded from torch's global generator.
        """
        env = self._env
        self._streams.seed(int(torch.randint(2**62, ())), env.every_row)
        info = self.rollout()
        for group, stored in self._batch.obs.items():
            stored[-1] = env.observer.latest[group]
        logged = episode_log(info) if len(info["episodes"]["ids"]) else {}
        return {name: x.mean().item() for name, x in {"step/reward": self._batch.rewards, **logged}.items()}


def _means(actor: Actor, obs: Tensor) -> Tensor:
    if (tracer := fuse.active()) is None:
        return actor(obs)
    normalised = (obs - actor.normaliser.mean) / actor.normaliser.divisor
    return tracer.on_lanes(functools.partial(_layers_in_lanes, actor, tracer), normalised)


def _layers_in_lanes(actor: Actor, tracer: fuse.Tracer, inputs: Array) -> Array:
    """A layer's values are a matrix with a row for each unit, and a column for each lane's environment."""
    width = current().width
    registers = vector_registers(Target.host())
    values = Matrix(Pointer.scratch(len(inputs) * width), width)
    for unit, value in enumerate(inputs):
        values.at(unit).store(value)

    for layer in actor.layers:
        depth, units = layer.weight.shape
        weights = Matrix(tracer.outside.pointer_to(layer.weight), *layer.weight.stride())
        biases = tracer.outside.pointer_to(layer.bias)
        sums = Matrix(Pointer.scratch(units * width), width)
        with loop(units) as number:
            sums.at(number).store((biases + number).broadcast())
        multiply(sums, weights.transposed(), values, sums, (units, depth, width), registers)
        if layer is not actor.layers[-1]:
            with loop(units) as number:
                sums.at(number).store(ACTIVATIONS[actor.activation].in_lanes(sums.at(number).load()))
        values = sums
    return np.array([values.at(unit).load() for unit in range(units)], object)
