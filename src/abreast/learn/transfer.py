"""Starts a run from the weights of another, whose task may have other observations and actions."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from abreast import storage, terms
from abreast.env import Env, Recipe
from abreast.env.observations import Entry
from abreast.learn import checkpoint
from abreast.learn.ppo.networks import STD_MARGIN
from abreast.policy import Policy, Run

FILE = "start.safetensors"
_BATCHES_SEEN = 10
"""The old statistics of the observations count as so many of the new task's batches."""

Weights = dict[str, Tensor]
"""A network's, under RSL-RL's names. NaN stands for what the old run has nothing for."""


class Start(NamedTuple):
    """What a new run takes over, and a few lines that say so."""

    networks: dict[str, Weights]
    """By "actor", and "critic" if that is kept."""
    account: list[str]


def with_networks_of(source: Run, recipe: Recipe) -> Recipe:
    """A recipe whose networks have the sizes of a run's."""
    shared = ["actor_layers", "activation", "memory"]
    if source.recipe.algo == "ppo":
        shared.append("critic_layers")
    return dataclasses.replace(recipe, **{name: getattr(source.recipe, name) for name in shared})


def start_from(source: Run, env: Env, recipe: Recipe) -> Start:
    """Observations and actions are matched by name. New observations start with no say in the actions."""
    if "sac" in (source.recipe.algo, recipe.algo):
        raise ValueError("--from is for PPO and for students, and SAC's networks are of another kind")
    for name, needed in vars(with_networks_of(source, recipe)).items():
        if needed != getattr(recipe, name):
            raise ValueError(f"to start from {source.folder}, {name} must be {needed} as it is there")
    policy = source.policy()
    if (policy.network is None) != (env.task.network is None):
        raise ValueError(f"of {source.folder} and this task, only one has a network of its own")
    stored = _stored_networks(source)
    with source.make_env(1, backend="mujoco", threads=1, compile=False) as old:
        matching = _Matching(old, env)
    actor = _actor_of(policy)
    if recipe.algo == "ppo" and "distribution.log_std_param" in stored.get("actor_state_dict", {}):
        actor["distribution.log_std_param"] = stored["actor_state_dict"]["distribution.log_std_param"]
    networks = {"actor": matching.with_new_actions(matching.with_new_inputs(actor, "actor"))}
    _check_own_network(source, policy, env)
    account = [f"From {source.name} it keeps the policy, {matching.account('actor')}."]
    if recipe.algo == "ppo" and "critic_state_dict" in stored:
        critic = {name: x for name, x in stored["critic_state_dict"].items() if name != "obs_normalizer._std"}
        networks["critic"] = matching.with_new_inputs(critic, "critic")
        account.append(f"It keeps the critic, {matching.account('critic')}.")
    elif recipe.algo == "ppo":
        account.append("The critic starts anew, since that has none to keep.")
    if matching.new_actions:
        account.append(f"These actions start anew: {', '.join(matching.new_actions)}.")
    if not math.isclose(old.dt, env.dt):
        account.append(f"That run acted every {old.dt:g} s, and this one acts every {env.dt:g} s.")
    return Start(networks, account)


def applied(networks: dict[str, Weights], state: dict[str, Any], steps_a_batch: int) -> dict[str, Any]:
    """A new trainer's `state`, with what a `Start` has put in."""
    algorithm = dict(state["algorithm"])
    for role, given in networks.items():
        key = "student_state_dict" if "student_state_dict" in algorithm else f"{role}_state_dict"
        first = state["buffers"].get(f"obs/{role}", state["buffers"]["obs/actor"])
        own = algorithm[key] | {
            "obs_normalizer._mean": first.mean(0, keepdim=True),
            "obs_normalizer._var": first.var(0, correction=0, keepdim=True),
        }
        for name, values in given.items():
            if name not in own or own[name].shape != values.shape:
                raise ValueError(f"the run to start from has a {name} that does not fit this one's {role}")
            own[name] = torch.where(values.isnan(), own[name].cpu(), values)
        own["obs_normalizer._std"] = own["obs_normalizer._var"].sqrt()
        own["obs_normalizer.count"] = torch.tensor(_BATCHES_SEEN * steps_a_batch)
        algorithm[key] = own
    return state | {"algorithm": algorithm}


def _check_own_network(source: Run, policy: Policy, env: Env) -> None:
    """The new task's `network` must have a place of the same shape for each of the old one's weights."""
    if policy.network is None or env.task.network is None:
        return
    with torch.random.fork_rng([]):
        new = env.task.network(policy.memory_size or len(policy.mean), policy.num_actions).state_dict()
    for name, old in policy.network.state_dict().items():
        if name not in new or new[name].shape != old.shape:
            found = f"one of shape {tuple(new[name].shape)}" if name in new else "none"
            raise ValueError(
                f"the network of {source.folder} has a {name} of shape {tuple(old.shape)}, "
                f"and this task's has {found}"
            )


def _stored_networks(source: Run) -> dict[str, Any]:
    """The critic and the exploration belong to the latest policy, and to none of the earlier ones."""
    path = source.folder / checkpoint.FILE
    if source.checkpoint is not None or not path.is_file():
        return {}
    with storage.parsing(path):
        return checkpoint.read(path)["algorithm"]


def _actor_of(policy: Policy) -> Weights:
    weights = {
        "obs_normalizer._mean": policy.mean[None],
        "obs_normalizer._var": (policy.std[None] - STD_MARGIN).square(),
    }
    for i, layer in enumerate(policy.layers):
        weights |= {f"mlp.{2 * i}.{name}": values for name, values in layer.state_dict().items()}
    if policy.network is not None:
        weights |= {f"mlp.module.{name}": values for name, values in policy.network.state_dict().items()}
    if policy.gru is not None:
        weights |= {f"rnn.rnn.{name}_l0": values for name, values in policy.gru.state_dict().items()}
    return weights


class _Matching:
    """Which of an old environment's observations and actions a new one has too."""

    def __init__(self, old: Env, new: Env) -> None:
        self._old = old
        self._new = new
        self._actions = torch.tensor([_place(name, old.action_names) for name in new.action_names])
        self.new_actions = [name for name in new.action_names if name not in old.action_names]
        if len(self.new_actions) == new.num_actions:
            raise ValueError(
                f"the run to start from has none of this task's actions: it has {old.action_names}"
            )
        scales = (np.broadcast_to(env.task.action.scale, env.num_actions) for env in (old, new))
        before, now = (torch.tensor(x, dtype=torch.float32) for x in scales)
        self._growth = (before[self._actions] / now).nan_to_num(1, 1, 1)
        """So much larger must an action be, to give the same control."""

    def with_new_inputs(self, weights: Weights, role: str) -> Weights:
        columns, growth = self._columns(role)
        if columns.tolist() == list(range(weights["obs_normalizer._mean"].shape[1])) and (growth == 1).all():
            return weights
        first = next((name for name in ("rnn.rnn.weight_ih_l0", "mlp.0.weight") if name in weights), None)
        if first is None:
            raise ValueError("a task's own network can be taken over only with the very same observations")
        is_kept = (columns >= 0) & growth.isfinite() & (growth != 0)
        mean = weights["obs_normalizer._mean"][:, columns] * growth
        old_variance = weights["obs_normalizer._var"][:, columns]
        variance = old_variance * growth**2
        # The statistics cannot make up for all of a scale: the margin does not grow, and a std has no sign.
        rest = (variance.sqrt() + STD_MARGIN) / (growth * (old_variance.sqrt() + STD_MARGIN))
        return weights | {
            first: weights[first][:, columns] * rest.where(is_kept, 0),
            "obs_normalizer._mean": mean.where(is_kept, math.nan),
            "obs_normalizer._var": variance.where(is_kept, math.nan),
        }

    def with_new_actions(self, weights: Weights) -> Weights:
        if self._actions.tolist() == list(range(self._old.num_actions)) and (self._growth == 1).all():
            return weights
        if any(name.startswith("mlp.module.") for name in weights):
            raise ValueError("a task's own network can be taken over only with the very same actions")
        last = max(int(name.split(".")[1]) for name in weights if name.startswith("mlp."))
        growth = self._growth.where(self._actions >= 0, math.nan)
        changed = {
            f"mlp.{last}.weight": weights[f"mlp.{last}.weight"][self._actions] * growth[:, None],
            f"mlp.{last}.bias": weights[f"mlp.{last}.bias"][self._actions] * growth,
        }
        for name in weights.keys() & {"distribution.log_std_param"}:
            changed[name] = weights[name][self._actions] + growth.abs().log()
        return weights | changed

    def account(self, role: str) -> str:
        """Completes "It keeps the network, ..."."""
        before, now = (_entries(env, role) for env in (self._old, self._new))
        kept = [name for name in now if name in before and before[name].size == now[name].size]
        added_steps = {name: now[name].spec.history - before[name].spec.history for name in kept}
        longer = [f"earlier steps of {name}" for name, steps in added_steps.items() if steps > 0]
        shorter = [f"earlier steps of {name}" for name, steps in added_steps.items() if steps < 0]
        lists = {
            "with its weights for": kept,
            "new weights of zero for": [name for name in now if name not in kept] + longer,
            "and nothing of": [name for name in before if name not in now] + shorter,
        }
        return "; ".join(f"{words} {', '.join(names)}" for words, names in lists.items() if names)

    def _columns(self, role: str) -> tuple[Tensor, Tensor]:
        """For each new column, the old one or -1, and by how much its values have grown."""
        old_entries = {}
        start = 0
        for entry in _entries(self._old, role).values():
            end = start + entry.size * entry.spec.history
            old_entries[entry.name, entry.size] = entry, list(range(start, end))
            start = end
        columns = []
        growths = []
        for entry in _entries(self._new, role).values():
            old, old_columns = old_entries.get((entry.name, entry.size), (entry, []))
            growth = np.broadcast_to(np.divide(entry.spec.scale, old.spec.scale), entry.size)
            if entry.spec.term is terms.last_action:
                growth = growth * self._growth.numpy()
            growths += growth.tolist() * entry.spec.history
            # Histories of different lengths have their newest steps in common, and those come last.
            width = entry.size * entry.spec.history
            columns += ([-1] * width + old_columns)[-width:]
        return torch.tensor(columns), torch.tensor(growths)


def _entries(env: Env, role: str) -> dict[str, Entry]:
    """What the actor or the critic sees, by name."""
    group = role if role in env.task.observations else "actor"
    return {entry.name: entry for entry in env.observer.entries if entry.group == group}


def _place(name: str, names: list[str]) -> int:
    return names.index(name) if name in names else -1
