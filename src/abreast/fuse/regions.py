"""What a lane knows of a tensor's memory. Views share their base's cells, so they need no tracing."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from abreast.fuse import cells
from abreast.fuse.cells import UntraceableError
from abreast.jit.integers import halves_as_floats
from abreast.jit.values import Array, elementwise


class Region:
    """The memory of a contiguous tensor that has a row for each environment."""

    def __init__(self, tensor: Tensor, load: Callable[[], Array]) -> None:
        self.start, self.dtype, self._count, self._load = tensor.data_ptr(), tensor.dtype, len(tensor), load
        self.row_bytes, self.is_changed = tensor.nbytes // len(tensor), False

    @cached_property
    def cells(self) -> Array:
        """Loaded at their first use."""
        return np.array(self._load(), object)

    def holds(self, view: Tensor) -> bool:
        return 0 <= view.data_ptr() - self.start < self.row_bytes * self._count

    def read(self, view: Tensor) -> Array:
        if view.dtype == self.dtype:
            return self.cells[self._places(view)]
        if (self.dtype, view.dtype) != (torch.int64, torch.float32):
            raise UntraceableError(f"{self.dtype} viewed as {view.dtype}")
        return np.array([halves_as_floats(x) for x in self.cells], object).ravel()[self._places(view)]

    def write(self, view: Tensor, values: Array) -> None:
        if view.dtype != self.dtype:
            raise UntraceableError(f"{self.dtype} written as {view.dtype}")
        self.cells[self._places(view)], self.is_changed = elementwise(cells.cast)(values, self.dtype), True

    def _places(self, view: Tensor) -> np.ndarray:
        """Of the first environment's elements, in the view's shape."""
        size, strides = view.itemsize, view.stride()
        is_rows = view.shape[:1] == (self._count,) and (
            self._count == 1 or strides[0] * size == self.row_bytes
        )
        places = np.full((1, *view.shape[1:]), (view.data_ptr() - self.start) // size)
        for steps, stride in zip(np.indices(places.shape), strides, strict=False):
            places += steps * stride
        if not is_rows or places.max() * size >= self.row_bytes:
            raise UntraceableError("a view that mixes environments")
        return places
