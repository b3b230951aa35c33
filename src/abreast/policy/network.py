"""A trained policy as a plain torch module, which needs no training library."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from abreast.policy.activations import ACTIVATIONS


def activation_entry(name: str) -> dict[str, Tensor]:
    """What a policy's `state_dict` holds to name its activation: the name's bytes, or nothing for ReLU.

    It is a tensor, since a version that knows only ReLU refuses an unknown tensor, but would ignore metadata.
    """
    return {} if name == "relu" else {"activation_name": torch.tensor(list(name.encode()), dtype=torch.uint8)}


class Policy(nn.Module):
    """Normalises the "actor" observation, and takes it through linear layers with `activation` between."""

    mean: Tensor
    std: Tensor
    squash: Tensor

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        """From a `state_dict`. If `squash` is above zero, actions are that times a tanh."""
        super().__init__()
        for name in ("mean", "std", "squash"):
            self.register_buffer(name, tensors[name].to("cpu", copy=True))
        self.activation = "relu"
        if (stored := tensors.get("activation_name")) is not None:
            self.register_buffer("activation_name", stored.to("cpu", copy=True))
            self.activation = bytes(stored.byte().flatten().tolist()).decode(errors="replace")
        if self.activation not in ACTIVATIONS:
            raise ValueError(f"the policy's activation {self.activation!r} is unknown: upgrade Abreast")
        count = sum(name.endswith(".weight") for name in tensors)
        shapes = [tensors[f"layers.{i}.weight"].shape for i in range(count)]
        # The random start must leave the caller's generator as it was. To skip it would import SymPy.
        with torch.random.fork_rng([]):
            self.layers = nn.ModuleList(
                nn.Linear(inputs, outputs, device="cpu") for outputs, inputs in shapes
            )
        self.load_state_dict(tensors)
        self.requires_grad_(False)

    @property
    def num_actions(self) -> int:
        """How many actions it gives for each row."""
        return len(self.state_dict()[f"layers.{len(self.layers) - 1}.bias"])

    def forward(self, obs: Mapping[str, Tensor] | Tensor) -> Tensor:
        """Takes what an `Env` gives, or just its "actor" group, and answers on the same device."""
        given = torch.as_tensor(obs["actor"] if isinstance(obs, Mapping) else obs)
        x = given.to(self.mean)
        if x.shape[-1:] != self.mean.shape:
            raise ValueError(f"this policy takes {len(self.mean)} observations, not shape {tuple(x.shape)}")
        x = (x - self.mean) / self.std
        *hidden, last = self.layers
        for layer in hidden:
            x = ACTIVATIONS[self.activation].in_torch(layer(x))
        x = last(x)
        return torch.where(self.squash > 0, self.squash * x.tanh(), x).to(given.device)
