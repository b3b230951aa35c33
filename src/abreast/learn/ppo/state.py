"""The learner's state, laid out as RSL-RL's PPO saves its own. So a checkpoint suits either."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from abreast.learn.ppo.adam import BETAS, EPSILON
from abreast.learn.ppo.layout import Layers
from abreast.learn.ppo.networks import Normaliser, views
from abreast.learn.ppo.update import PPO


def save(ppo: PPO) -> dict[str, Any]:
    """A copy of the weights, the normalisers and the optimiser's state."""
    actor, critic = _named(ppo, ppo.arrays.parameters)
    moments = list(_moments(ppo))
    steps = ppo.optimiser.steps
    states = {
        i: {"step": torch.tensor(float(steps)), **_copies(own)} for i, own in enumerate(moments) if steps
    }
    # Torch's Adam takes these settings from what it loads, and has defaults for its others.
    group = {
        "lr": ppo.optimiser.learning_rate,
        "betas": BETAS,
        "eps": EPSILON,
        "weight_decay": 0,
        "fused": True,
    }
    return {
        "actor_state_dict": _copies(_normaliser_state(ppo.actor.normaliser) | actor),
        "critic_state_dict": _copies(_normaliser_state(ppo.critic.normaliser) | critic),
        "optimizer_state_dict": {
            "state": states,
            "param_groups": [group | {"params": list(range(len(moments)))}],
        },
    }


def load(ppo: PPO, state: Mapping[str, Any]) -> None:
    """Copies a state into the learner's tensors. Raises `KeyError` or `RuntimeError` if it does not fit."""
    ppo.optimiser.stages.finish()  # An interrupted update may have left steps in the queue.
    stored = state["actor_state_dict"], state["critic_state_dict"]
    for network, own, given in zip(
        (ppo.actor, ppo.critic), _named(ppo, ppo.arrays.parameters), stored, strict=True
    ):
        _copy_into(_normaliser_state(network.normaliser) | own, given)
        network.normaliser.count = int(given["obs_normalizer.count"])
        network.normaliser.refresh()
    ppo.actor.refresh()

    optimiser = state["optimizer_state_dict"]
    ppo.optimiser.learning_rate = float(optimiser["param_groups"][0]["lr"])
    ppo.optimiser.steps = int(optimiser["state"][0]["step"]) if optimiser["state"] else 0
    ppo.arrays.first_moment.zero_()
    ppo.arrays.second_moment.zero_()
    if optimiser["state"]:
        for i, own in enumerate(_moments(ppo)):
            _copy_into(own, {name: optimiser["state"][i][name] for name in own})


def _named(ppo: PPO, vector: Tensor) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Views of the actor's and the critic's parts of a vector, with RSL-RL's names, shapes and order."""

    def of(layers: Layers) -> dict[str, Tensor]:
        named: dict[str, Tensor] = {}
        for i, layer in enumerate(layers):
            weight, bias = views(vector, layer)
            named |= {f"mlp.{2 * i}.weight": weight.t(), f"mlp.{2 * i}.bias": bias}
        return named

    layout = ppo.layout
    return {"distribution.log_std_param": vector[layout.log_std]} | of(layout.actor), of(layout.critic)


def _moments(ppo: PPO) -> Iterator[dict[str, Tensor]]:
    """Views of Adam's two moments, for each parameter in turn."""
    firsts = _named(ppo, ppo.arrays.first_moment)
    seconds = _named(ppo, ppo.arrays.second_moment)
    for first, second in zip(firsts, seconds, strict=True):
        yield from ({"exp_avg": first[name], "exp_avg_sq": second[name]} for name in first)


def _normaliser_state(normaliser: Normaliser) -> dict[str, Tensor]:
    """The mean and the variance are views."""
    return {
        "obs_normalizer._mean": normaliser.mean[None],
        "obs_normalizer._var": normaliser.variance[None],
        "obs_normalizer._std": normaliser.variance.sqrt()[None],
        "obs_normalizer.count": torch.tensor(normaliser.count),
    }


def _copies(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: values.clone(memory_format=torch.contiguous_format) for name, values in tensors.items()}


def _copy_into(own: Mapping[str, Tensor], given: Mapping[str, Tensor]) -> None:
    for name in sorted(own.keys() | given.keys()):
        if name not in own or own[name].shape != given[name].shape:
            raise RuntimeError(f"the networks have no {name} of shape {tuple(given[name].shape)}")
        own[name].copy_(given[name])
