"""Fills a `Batch`: with a `Rollout`, in whose kernel the actor runs too, or else through `Env.step`."""

import functools
import logging
from collections import defaultdict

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
from abreast.learn.levels import NoteLevels
from abreast.learn.ppo import Actor, Batch
from abreast.learn.rollout import Record, Rollout
from abreast.policy.activations import ACTIVATIONS
from abreast.terms.random import Draw, Normal, Streams

log = logging.getLogger(__name__)


class Collector:
    """Each call takes the batch's steps in `env`, acting with `actor` and its noise."""

    def __init__(self, env: Env, actor: Actor, batch: Batch) -> None:
        self._env = env
        self._actor = actor
        self._batch = batch
        self._has_told_why_slow = False
        self._streams = Streams(env.buffers.result(dtype=torch.long))
        self._levels = {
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
            *(Record(env.levels[name], stored) for name, stored in self._levels.items()),
        ]
        self.rollout = Rollout(env, len(batch.rewards), fuse.Stage("the policy", act), before, after)

    def __call__(self, note_levels: NoteLevels) -> dict[str, float]:
        """Gives a point on each curve; those about episodes only if some ended.

        The noise follows from torch's global generator.
        """
        reason = _why_no_rollout(self._env)
        if reason and not self._has_told_why_slow:
            log.info("Training goes through Env.step, which is slower, since %s.", reason)
            self._has_told_why_slow = True
        logged = self._through_env_step(note_levels) if reason else self._as_rollout(note_levels)
        return {name: x.mean().item() for name, x in {"step/reward": self._batch.rewards, **logged}.items()}

    def _as_rollout(self, note_levels: NoteLevels) -> dict[str, Tensor]:
        env = self._env
        self._streams.seed(int(torch.randint(2**62, ())), env.every_row)
        info = self.rollout()
        for group, stored in self._batch.obs.items():
            stored[-1] = env.observer.latest[group]
        note_levels(self._levels)
        return episode_log(info) if len(info["episodes"]["ids"]) else {}

    @torch.no_grad()
    def _through_env_step(self, note_levels: NoteLevels) -> dict[str, Tensor]:
        env = self._env
        batch = self._batch
        logged = defaultdict(list)
        first = env.observe()
        for group, stored in batch.obs.items():
            stored[0] = first[group]

        for t in range(len(batch.actions)):
            means = self._actor(batch.obs["actor"][t])
            actions = torch.randn_like(means).mul_(self._actor.std).add_(means)
            batch.means[t] = means
            batch.actions[t] = actions
            step = env.step(actions)
            for group, stored in batch.obs.items():
                stored[t + 1] = step.obs[group]
            batch.final_obs[t] = step.final_obs[batch.critic_group]
            batch.rewards[t] = step.reward
            batch.terminated[t] = step.terminated
            batch.truncated[t] = step.truncated
            if len(step.info["episodes"]["ids"]):
                for name, values in episode_log(step.info).items():
                    logged[name].append(values)
                note_levels(env.levels)
        return {name: torch.cat(values) for name, values in logged.items()}


def _why_no_rollout(env: Env) -> str | None:
    if getattr(env.step, "__func__", None) is not Env.step:
        return "this environment has a step of its own"
    if env.guard.recorder is not None:
        return "it keeps dumps"
    return None if env.autoreset else "it does not restart its episodes"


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
