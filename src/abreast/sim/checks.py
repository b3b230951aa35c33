"""Checks on what a caller hands in. Inner code trusts whatever has passed them."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

Values = torch.Tensor | np.ndarray | Sequence[Any]
Ids = Values | None
"""Row numbers in any order, a boolean mask, or None for every row."""

_FLOAT32_MAX = torch.finfo(torch.float32).max


def count(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= operator.index(value) <= most:
        raise ValueError(f"{name} must be from {least} to {most:,}, not {value}")
    return operator.index(value)


def floats(name: str, values: Values, shape: tuple[int, ...]) -> torch.Tensor:
    """`values` as a tensor, which may share their memory."""
    if isinstance(values, torch.Tensor):
        if values.is_complex() or values.dtype == torch.bool:
            raise TypeError(f"{name} must be real numbers, not {values.dtype}")
        tensor = values.detach()
    else:
        array = np.asarray(values)
        if array.dtype.kind not in "fiu":
            raise TypeError(f"{name} must be real numbers, not {array.dtype}")
        # Torch takes no negative strides, other byte orders, long doubles or read-only memory.
        dtype = np.float32 if array.dtype == np.float32 else float
        tensor = torch.from_numpy(np.require(array, dtype, ["C", "W"]))
    if tensor.shape != shape and not (tensor.numel() == 0 == shape[0]):
        raise ValueError(f"{name} must have shape {shape}, not {tuple(tensor.shape)}")
    return tensor.reshape(shape)


class Selection:
    """The rows that a call is about. With a mask, its arrays have a row for every environment."""

    def __init__(self, ids: Ids, num_envs: int) -> None:
        if ids is None:
            ids = np.arange(num_envs)
        given = np.asarray(ids.detach().cpu() if isinstance(ids, torch.Tensor) else ids)
        self.is_mask = given.dtype == bool
        if self.is_mask:
            if given.shape != (num_envs,):
                raise ValueError(f"a mask of ids must have shape ({num_envs},), not {given.shape}")
            order = rows = np.flatnonzero(given)
        else:
            order = _ascending_order(given, num_envs)
            rows = given[order].astype(np.int64)
        self._given, self._order = len(given), torch.from_numpy(order)
        self.rows = torch.from_numpy(rows)
        """In ascending order."""

    def take(self, name: str, values: Values, shape: tuple[int, ...], finite: bool = True) -> torch.Tensor:
        """The values for `rows`, in double precision."""
        taken = floats(name, values, (self._given, *shape)).index_select(0, self._order).double()
        if finite:
            self.require(taken.abs() <= _FLOAT32_MAX, f"{name} is not finite")
        return taken

    def require(self, holds: torch.Tensor, complaint: str) -> None:
        if not holds.all():
            raise ValueError(f"{complaint} in environment {int(self.rows[(~holds).nonzero()[0, 0]])}")


def unit_quaternions(name: str, quats: torch.Tensor) -> torch.Tensor:
    lengths = quats.norm(dim=-1, keepdim=True)
    if not lengths.all():
        raise ValueError(f"{name} holds a quaternion of length zero")
    return quats / lengths


def _ascending_order(ids: np.ndarray, num_envs: int) -> np.ndarray:
    if ids.ndim != 1:
        raise ValueError(f"ids must be a list of row numbers, not an array of shape {ids.shape}")
    if ids.size and ids.dtype.kind not in "iu":
        raise TypeError(f"ids must be integers or a boolean mask, not {ids.dtype}")
    order = np.argsort(ids)
    ascending = ids[order]
    if len(outside := ascending[(ascending < 0) | (ascending >= num_envs)]):
        raise IndexError(f"id {outside[0]} is outside 0 to {num_envs - 1}")
    if len(repeated := ascending[1:][ascending[1:] == ascending[:-1]]):
        raise ValueError(f"id {repeated[0]} is given twice")
    return order
