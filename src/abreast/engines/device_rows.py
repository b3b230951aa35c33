"""Reset rows for an engine on a device. Which rows they are stays there, so nothing waits."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from abreast.arena import MAX_VALUE


class DeviceRows:
    """What `set_rows` is given, spread out to a row for every environment."""

    def __init__(self, arena: Any, count: int, fields: Sequence[str], initial: Mapping[str, Tensor]) -> None:
        device = arena["qpos"].device
        # Which reset row each environment takes. An id of -1 lands in the spare place at the end.
        source = torch.full((arena.num_envs + 1,), -1, device=device)
        source[arena["reset_ids"][:count].long()] = torch.arange(count, device=device)
        self.chosen, taken = source[:-1] >= 0, source[:-1].clamp(min=0)
        self.params = {name: arena[f"reset_{name}"][taken] for name in fields}
        state = {name: self.params.pop(name) for name in ("qpos", "qvel") if name in fields}
        is_out_of_bounds = out_of_bounds(arena["qpos"][:, :0], *state.values())
        self.bad = self.chosen & (is_out_of_bounds | (arena["reset_refused"][taken] > 0))
        """These diverge. They take no parameters, and the initial state in place of theirs."""
        self.state = {name: where_rows(self.bad, initial[name], values) for name, values in state.items()}


def where_rows(rows: Tensor, chosen: Any, others: Tensor) -> Tensor:
    """`chosen` in the rows that a mask picks, and `others` in the rest."""
    return torch.where(rows.view(-1, *[1] * (others.ndim - 1)), chosen, others)


def set_rows(target: Tensor, rows: Tensor, values: Any) -> None:
    """Writes `values` into the rows of `target` that a mask picks."""
    target.copy_(where_rows(rows, values, target))


def out_of_bounds(*arrays: Tensor) -> Tensor:
    """Which rows hold a value that is not finite, or is beyond `MAX_VALUE`."""
    return ~(torch.cat([array.double() for array in arrays], 1).abs() <= MAX_VALUE).all(1)
