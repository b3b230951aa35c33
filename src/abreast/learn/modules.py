"""Users' networks and trained policies, in the forms that RSL-RL takes."""

import copy
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from abreast.policy import Policy


class OwnNetwork(nn.Module):
    """A `Task.network`. It is always given rows, even where a recurrent policy learns from sequences."""

    def __init__(self, inputs: int, outputs: int, make: Callable[[int, int], nn.Module]) -> None:
        super().__init__()
        self.make = make
        self.module = make(inputs, outputs)
        if not isinstance(self.module, nn.Module):
            raise TypeError(f"a task's network must give a torch.nn.Module, not {type(self.module).__name__}")
        with torch.no_grad():
            result = copy.deepcopy(self.module)(torch.zeros(2, inputs))
        if (shape := getattr(result, "shape", type(result).__name__)) != (2, outputs):
            raise ValueError(
                f"a task's network must take shape (2, {inputs}) to (2, {outputs}), not to {shape}"
            )

    def forward(self, x: Tensor) -> Tensor:
        """The mean actions."""
        return self.module(x.flatten(0, -2)).unflatten(0, x.shape[:-1])


class Teacher(nn.Module):
    """A policy that sees the group "teacher", with the methods of RSL-RL's models that a student needs."""

    def __init__(self, *_: object, policy: Policy) -> None:
        super().__init__()
        self.policy = policy
        self._memory: Tensor | None = None

    def forward(self, obs: Mapping[str, Tensor]) -> Tensor:
        """What it would do."""
        actions, self._memory = self.policy.act(obs["teacher"], self._memory)
        return actions

    def get_hidden_state(self) -> Tensor | None:
        """Its memory, if it has one."""
        return self._memory

    def reset(self, dones: Tensor | None = None, hidden_state: Tensor | None = None) -> None:
        """Forgets the episodes that are done, or without those, takes a memory."""
        if dones is None:
            self._memory = hidden_state
        elif self._memory is not None:
            self._memory = self._memory * ~dones.bool()[:, None]
