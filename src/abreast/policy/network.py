"""A trained policy as a plain torch module, which needs no training library."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from abreast.policy.activations import ACTIVATIONS


def activation_entry(name: str) -> dict[str, Tensor]:
    """What a policy's `state_dict` holds to name its activation: the name's bytes, or nothing for ReLU.

    It is a tensor, since a version that knows only ReLU refuses an unknown tensor, but would ignore metadata.
    """
    return {} if name == "relu" else {"activation_name": torch.tensor(list(name.encode()), dtype=torch.uint8)}


def needs_network(tensors: Mapping[str, Tensor]) -> bool:
    """Whether a `state_dict` is that of a policy with a task's own `network`."""
    return "network_actions" in tensors


class Policy(nn.Module):
    """Normalises the "actor" observation, and takes it through linear layers with `activation` between.

    A recurrent policy has a GRU before those, and remembers from call to call. Tell it where episodes end:

        step = env.step(policy(obs))
        policy.reset(step.terminated | step.truncated)
    """

    mean: Tensor
    std: Tensor
    squash: Tensor

    def __init__(
        self, tensors: Mapping[str, Tensor], network: Callable[[int, int], nn.Module] | None = None
    ) -> None:
        """From a `state_dict`, and the `Task.network` that it was trained with, if any.

        If `squash` is above zero, actions are that times a tanh.
        """
        super().__init__()
        for name in ("mean", "std", "squash", *tensors.keys() & {"activation_name", "network_actions"}):
            self.register_buffer(name, tensors[name].to("cpu", copy=True))
        self.activation = "relu"
        if (stored := tensors.get("activation_name")) is not None:
            self.activation = bytes(stored.byte().flatten().tolist()).decode(errors="replace")
        if self.activation not in ACTIVATIONS:
            raise ValueError(f"the policy's activation {self.activation!r} is unknown: upgrade Abreast")
        self.memory_size = tensors["gru.weight_hh"].shape[1] if "gru.weight_hh" in tensors else 0
        """How many numbers it remembers for each row."""
        self._memory: Tensor | None = None

        count = sum(name.startswith("layers.") and name.endswith(".weight") for name in tensors)
        shapes = [tensors[f"layers.{i}.weight"].shape for i in range(count)]
        self.num_actions = int(tensors["network_actions"]) if needs_network(tensors) else shapes[-1][0]
        """How many actions it gives for each row."""
        # The random start must leave the caller's generator as it was. To skip it would import SymPy.
        with torch.random.fork_rng([]), torch.device("cpu"):
            self.gru = nn.GRUCell(len(self.mean), self.memory_size) if self.memory_size else None
            self.layers = nn.ModuleList(nn.Linear(inputs, outputs) for outputs, inputs in shapes)
            self.network = None
            if network is not None and needs_network(tensors):
                self.network = network(self.memory_size or len(self.mean), self.num_actions)
            elif needs_network(tensors):
                raise ValueError("this policy was trained with a network of its task's own, and needs that")
        self.load_state_dict(tensors)
        self.requires_grad_(False).eval()

    def forward(self, obs: Mapping[str, Tensor] | Tensor) -> Tensor:
        """Takes what an `Env` gives, or just its "actor" group, and answers on the same device."""
        given = torch.as_tensor(obs["actor"] if isinstance(obs, Mapping) else obs)
        x = given.to(self.mean)
        if x.shape[-1:] != self.mean.shape:
            raise ValueError(f"this policy takes {len(self.mean)} observations, not shape {tuple(x.shape)}")
        if self._memory is not None and self._memory.shape[:-1] != x.shape[:-1]:
            raise ValueError("this policy remembers another number of rows: reset() it first")
        actions, self._memory = self.act(x, self._memory)
        return actions.to(given.device)

    def act(self, obs: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The actions and the next memory, for callers that keep that themselves. It starts as None."""
        x = (obs - self.mean) / self.std
        if self.gru is not None:
            x = memory = self.gru(x, memory)
        if self.network is not None:
            return self.network(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], -1), memory
        *hidden, last = self.layers
        for layer in hidden:
            x = ACTIVATIONS[self.activation].in_torch(layer(x))
        x = last(x)
        return torch.where(self.squash > 0, self.squash * x.tanh(), x), memory

    def reset(self, rows: Tensor | None = None) -> None:
        """Forgets the episodes of some rows, by a mask or by their numbers, or of all."""
        if rows is None or self._memory is None:
            self._memory = None
        else:
            self._memory = self._memory.clone()
            self._memory[torch.as_tensor(rows, device=self._memory.device)] = 0


def forget(policy: object, rows: Tensor | None = None) -> None:
    """`Policy.reset`, for code that takes any function as a policy."""
    if isinstance(policy, Policy):
        policy.reset(rows)
