"""Checks on what a caller hands in. Inner code trusts whatever has passed them."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

Values = torch.Tensor | np.ndarray | Sequence[Any]
Ids = Values | None
"""Row numbers in any order, a boolean mask, or None for every row."""


def count(name: str, value: Any, least: int, most: int) -> int:
    """`value` as an int, if it is a whole number from `least` to `most`. `name` is for the error."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= operator.index(value) <= most:
        raise ValueError(f"{name} must be from {least} to {most:,}, not {value}")
    return operator.index(value)


def total_memory() -> int:
    """This machine's, in bytes."""
    import psutil  # Only now, since it loads modules that are particular to each system.

    return psutil.virtual_memory().total


def room(num_envs: int, arena_bytes: int) -> None:
    """Refuses a batch that cannot fit in memory. Engine and task take about as much again as the arena."""
    if (needed := 2 * arena_bytes) > (total := total_memory()):
        raise MemoryError(
            f"{num_envs:,} environments need about {needed / 1e9:,.0f} GB, "
            f"and this machine has {total / 1e9:,.0f} GB: use fewer"
        )


def floats(name: str, values: Values, shape: tuple[int, ...]) -> torch.Tensor:
    """`values` as a tensor, which may share their memory."""
    if isinstance(values, torch.Tensor):
        if values.is_complex() or values.dtype == torch.bool:
            raise TypeError(f"{name} must be real numbers, not {values.dtype}")
        tensor = values.detach() if values.requires_grad else values
    else:
        array = np.asarray(values)
        if array.dtype.kind not in "fiu":
            raise TypeError(f"{name} must be real numbers, not {array.dtype}")
        # Torch takes no negative strides, other byte orders, long doubles or read-only memory.
        dtype = np.float32 if array.dtype == np.float32 else float
        tensor = torch.from_numpy(np.require(array, dtype, ["C", "W"]))
    if tensor.shape != shape and not (tensor.numel() == 0 == shape[0]):
        raise ValueError(f"{name} must have shape {shape}, not {tuple(tensor.shape)}")
    return tensor if tensor.shape == shape else tensor.reshape(shape)


def device(name: str | torch.device) -> torch.device:
    """The torch device of this name, with its number if it is not the CPU."""
    if str(name).partition(":")[0] == "mps":
        raise ValueError("the device 'mps' has no float64, which positions and resets need: use 'cpu'")
    if str(name).partition(":")[0] == "meta":
        raise ValueError("torch's device 'meta' holds no values: use cpu or cuda")
    try:
        return torch.zeros((), device=name).device
    except (RuntimeError, AssertionError, ImportError):
        raise ValueError(
            f"torch finds no device {str(name)!r} here; use 'cpu', or a CUDA build of torch"
        ) from None
