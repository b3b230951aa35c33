"""Tensors that a function finds lying around, such as a weight or a table. Their owner may change them.

Where it can, a kernel reads such a tensor as it runs, so that it is live. Otherwise the tensor is frozen into
the kernel, and watched.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from abreast.fuse import cells
from abreast.fuse.cells import KINDS, UntraceableError
from abreast.fuse.regions import offsets
from abreast.fuse.watch import Place, content_of
from abreast.jit.pointers import Pointer
from abreast.jit.values import Array, elementwise


class _Derived(NamedTuple):
    """A tensor that is the same in every environment, and was computed from live ones."""

    cells: Array
    sources: list[Tensor]


class Outside:
    """The outside tensors of one kernel."""

    def __init__(self, arrays: list[Tensor]) -> None:
        """`arrays` are the kernel's, which this adds to."""
        self._arrays = arrays
        self._positions: dict[tuple[int, torch.dtype], int] = {}
        self._derived: WeakKeyDictionary[Any, _Derived] = WeakKeyDictionary()
        self._places: list[Place] = []

    def is_derived(self, tensor: Tensor) -> bool:
        """Whether it was computed from live tensors."""
        return tensor.untyped_storage() in self._derived

    def read(self, tensor: Tensor) -> Array:
        """Its cells, as they are whenever the kernel runs."""
        places = offsets(tensor.shape, tensor.stride(), tensor.storage_offset())  # type: ignore[arg-type]
        if derived := self._derived.get(tensor.untyped_storage()):
            return np.asarray(derived.cells[places], object)
        return np.asarray(self._load(tensor, places.astype(object)), object)

    def pointer_to(self, tensor: Tensor) -> Pointer:
        """Where its first element lies, for code that reads it in a loop."""
        return Pointer.array(self._position(tensor), KINDS[tensor.dtype]) + int(tensor.storage_offset())

    def look_up(self, table: Tensor, indices: Sequence[Array]) -> Array:
        """`table[indices]`, for indices into its first axes that differ between lanes and are in bounds."""
        if self.is_derived(table):
            self.freeze(table)
        start: Any = table.storage_offset()
        for index, stride in zip(indices, table.stride(), strict=False):
            start = elementwise(cells.add)(start, elementwise(cells.multiply)(index, stride))
        within = offsets(table.shape[len(indices) :], table.stride()[len(indices) :], 0).astype(object)
        return self._load(table, elementwise(cells.add)(start[(..., *[None] * within.ndim)], within))

    def derive(self, result: Tensor, values: Array, operands: Sequence[Tensor]) -> None:
        """Notes that `result` has these cells, which come from those live tensors."""
        flat = np.empty(result.untyped_storage().nbytes() // result.itemsize, object)
        flat[offsets(result.shape, result.stride(), 0)] = values if result.ndim else values.item()
        self._derived[result.untyped_storage()] = _Derived(flat, list(operands))

    def freeze(self, tensor: Tensor) -> None:
        """The kernel is about to take the tensor's present values for constants."""
        if derived := self._derived.pop(tensor.untyped_storage(), None):
            for source in derived.sources:
                self.freeze(source)
        elif tensor.numel():
            self._watch_address(tensor)
            if tensor.is_cpu:
                once = tuple(slice(None if stride else 1) for stride in tensor.stride())  # If it is expanded.
                self._places.append(content_of(tensor.detach()[once].numpy(), _label(tensor)))
            else:  # To look at its values would wait for the device, so torch's count of writes must do.
                self._places.append(Place(("version", id(tensor)), _label(tensor), lambda: tensor._version))

    def take_places(self) -> list[Place]:
        """What has come to need watching since the last call."""
        places = self._places
        self._places = []
        return places

    def _position(self, tensor: Tensor) -> int:
        """Which of the kernel's arrays is the tensor's storage."""
        if tensor.dtype not in KINDS or tensor.device != self._arrays[0].device:
            raise UntraceableError(f"it reads a tensor of {tensor.dtype} on {tensor.device}")
        self._watch_address(tensor)
        storage = tensor.untyped_storage()
        if (key := (storage.data_ptr(), tensor.dtype)) not in self._positions:
            self._positions[key] = len(self._arrays)
            self._arrays.append(tensor.new_empty(0).set_(storage))
        return self._positions[key]

    def _load(self, tensor: Tensor, places: Array) -> Array:
        storage = Pointer.array(self._position(tensor), KINDS[tensor.dtype])
        return elementwise(lambda place: cells.loaded(storage.look_up(place)))(places)

    def _watch_address(self, tensor: Tensor) -> None:
        """Resizing it, or assigning to its `data`, moves it."""
        owner = tensor if tensor._base is None else tensor._base
        self._places.append(Place(id(owner), _label(owner), owner.data_ptr))


def _label(tensor: Tensor) -> str:
    return f"a {str(tensor.dtype).removeprefix('torch.')} tensor of shape {tuple(tensor.shape)} that it uses"
