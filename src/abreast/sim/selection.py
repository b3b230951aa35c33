"""The rows that a call is about."""

import numpy as np
import torch
from torch import Tensor

from abreast import fuse
from abreast.sim import checks
from abreast.sim.checks import Ids, Values

_FLOAT32_MAX = torch.finfo(torch.float32).max


def is_mask(ids: Ids) -> bool:
    """Whether `ids` are booleans, and not row numbers."""
    return ids.dtype == torch.bool if isinstance(ids, Tensor) else np.asarray(ids).dtype == bool


class Selection:
    """Rows that the host knows. With a mask, a call's arrays have a row for every environment."""

    def __init__(self, ids: Ids, num_envs: int, device: torch.device) -> None:
        if ids is None:
            ids = np.arange(num_envs)
        given = np.asarray(ids.detach().cpu() if isinstance(ids, Tensor) else ids)
        self.is_mask = given.dtype == bool
        if self.is_mask:
            _check_mask(given.shape, num_envs)
            order = rows = np.flatnonzero(given)
        else:
            order = _ascending_order(given, num_envs)
            rows = given[order].astype(np.int64)
        is_in_order = len(order) == len(given) and (order == np.arange(len(order))).all()
        self._given = len(given)
        self._order = None if is_in_order else torch.from_numpy(order).to(device)
        self.rows = self.ids = torch.from_numpy(rows).to(device)
        """In ascending order."""
        self.refused: Tensor | bool = False

    def take(self, name: str, values: Values, shape: tuple[int, ...], finite: bool = True) -> Tensor:
        """The values for `rows`, in double precision. They may share the memory of those given."""
        given = checks.floats(name, values, (self._given, *shape)).to(self.rows.device)
        taken = (given if self._order is None else given.index_select(0, self._order)).double()
        if finite:
            self.require_within(taken, -_FLOAT32_MAX, f"{name} is not finite")
        return taken

    def require_within(self, values: Tensor, least: float, complaint: str) -> None:
        """Requires that values are finite, and no less than `least`."""
        if values.numel() and not all(least <= end.item() <= _FLOAT32_MAX for end in values.aminmax()):
            self.require((least <= values) & (values <= _FLOAT32_MAX), complaint)

    def unit_quaternions(self, name: str, quats: Tensor) -> Tensor:
        """The quaternions scaled to length one. One of length zero is refused."""
        lengths = quats.norm(dim=-1, keepdim=True)
        self.require(lengths > 0, f"{name} holds a quaternion of length zero")
        return quats / lengths

    def require(self, holds: Tensor, complaint: str) -> None:
        """Raises `complaint`, with the first environment in whose row `holds` is false."""
        if not holds.all():
            raise ValueError(f"{complaint} in environment {int(self.rows[(~holds).nonzero()[0, 0]])}")

    def write(self, target: Tensor, values: Tensor) -> None:
        """Copies `values`, as `take` gives them, into the selected rows of `target`."""
        target.index_copy_(0, self.rows, values.to(target.dtype).expand(len(self.rows), *target.shape[1:]))

    def fill(self, target: Tensor, value: float) -> None:
        """Sets the selected rows of `target` to one value."""
        target.index_fill_(0, self.rows, value)


class DeviceMask(Selection):
    """A mask that stays on its device, so that nothing waits. A row with bad values diverges instead."""

    def __init__(self, mask: Values, num_envs: int, device: torch.device) -> None:
        self._mask = torch.as_tensor(mask, device=device)
        _check_mask(self._mask.shape, num_envs)
        self.is_mask, self._given, self.refused = True, num_envs, torch.zeros_like(self._mask)
        self.rows, self._order = torch.arange(num_envs, device=device), None
        self.ids = torch.where(self._mask, self.rows, -1)

    def require_within(self, values: Tensor, least: float, complaint: str) -> None:
        """Refuses the rows with a value that is not finite, or is less than `least`."""
        self.require((least <= values) & (values <= _FLOAT32_MAX), complaint)

    def require(self, holds: Tensor, complaint: str) -> None:
        """Marks as `refused` the rows in which `holds` is false, and raises nothing."""
        self.refused = self.refused | ~holds.reshape(len(holds), -1).all(1)

    def write(self, target: Tensor, values: Tensor) -> None:
        """Copies `values` into the rows of `target` that are in the mask and not refused."""
        target.copy_(torch.where(_spread(self._mask > self.refused, target), values, target))

    def fill(self, target: Tensor, value: float) -> None:
        """Sets the rows of `target` that are in the mask to one value."""
        target.masked_fill_(_spread(self._mask, target), value)


class TracedRows(Selection):
    """The rows that a stage is given while it is compiled. Bad values raise when its kernel has run."""

    def __init__(self, ids: Tensor) -> None:
        self.is_mask = False
        self._given = len(ids)
        self._order = None
        self.rows = self.ids = ids

    def require_within(self, values: Tensor, least: float, complaint: str) -> None:
        """Requires that values are finite, and no less than `least`."""
        self.require((least <= values) & (values <= _FLOAT32_MAX), complaint)

    def require(self, holds: Tensor, complaint: str) -> None:
        """Has the kernel note the rows in which `holds` is false."""
        fuse.active().require(holds, complaint)


def _spread(rows: Tensor, over: Tensor) -> Tensor:
    return rows.view(-1, *[1] * (over.ndim - 1))


def _check_mask(shape: tuple[int, ...], num_envs: int) -> None:
    if shape != (num_envs,):
        raise ValueError(f"a mask of ids must have shape ({num_envs},), not {tuple(shape)}")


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
