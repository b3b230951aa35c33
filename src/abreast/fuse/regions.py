"""What a lane knows of a tensor's memory. Views share their base's cells, so they need no tracing."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from abreast.fuse.cells import UntraceableError
from abreast.fuse.pointwise import cast
from abreast.jit.integers import halves_as_floats
from abreast.jit.values import Array


def offsets(shape: tuple[int, ...], strides: tuple[int, ...], start: int) -> np.ndarray:
    """Where each element of a view lies, in elements."""
    places = np.full(shape, start)
    for steps, stride in zip(np.indices(shape), strides, strict=True):
        places += steps * stride
    return places


class Region:
    """The memory of a contiguous tensor that has a row for each environment."""

    def __init__(self, tensor: Tensor, load: Callable[[], Array]) -> None:
        """`load` gives a row's cells as they are at first. It is called only if one of those is needed."""
        self.dtype = tensor.dtype
        self._start = tensor.data_ptr()
        self._count = len(tensor)
        self._row_bytes = tensor.nbytes // len(tensor)
        self._load = load
        self._cells = np.empty(tensor.numel() // len(tensor), object)
        self._is_known = np.zeros(len(self._cells), bool)
        self.is_changed = False
        self.is_read_since = False
        """Whether it was read after its last change."""
        self.is_stale = False
        """Whether a later kernel has yet to write it."""

    def holds(self, view: Tensor) -> bool:
        """Whether a tensor lies in this memory."""
        return 0 <= view.data_ptr() - self._start < self._row_bytes * self._count

    def cells(self, places: np.ndarray | slice = slice(None)) -> Array:
        """Some of a row's cells, or all."""
        if not self._is_known[places].all():
            self._cells = np.where(self._is_known, self._cells, np.array(self._load(), object))
            self._is_known[:] = True
        return self._cells[places]

    def read(self, view: Tensor) -> Array:
        """One environment's cells, in the view's shape."""
        if self.is_stale:
            raise UntraceableError("it reads the Sim's state after changing it")
        self.is_read_since = True
        if view.dtype == self.dtype:
            return self.cells(self._places(view))
        if (self.dtype, view.dtype) != (torch.int64, torch.float32):
            raise UntraceableError(f"it views {self.dtype} as {view.dtype}")
        return np.array([halves_as_floats(x) for x in self.cells()], object).ravel()[self._places(view)]

    def write(self, view: Tensor, values: Array) -> None:
        """Changes those cells."""
        if view.dtype != self.dtype:
            raise UntraceableError(f"it writes {self.dtype} as {view.dtype}")
        places = self._places(view)
        self._cells[places] = cast(values, self.dtype)
        self._is_known[places] = True
        self.is_changed = True
        self.is_read_since = False

    def spans_rows(self, view: Tensor) -> bool:
        """Whether a view reaches from the first environment to the last, on whichever axis."""
        last = sum((size - 1) * stride for size, stride in zip(view.shape, view.stride(), strict=True))
        offset = view.data_ptr() - self._start
        last_row = self._row_bytes * (self._count - 1)
        return offset < self._row_bytes and offset + last * view.itemsize >= last_row

    def _places(self, view: Tensor) -> np.ndarray:
        """Where the first environment's elements lie in its row, in the view's shape."""
        size = view.itemsize
        shape, strides = tuple(view.shape), view.stride()
        # Torch drops a first axis of length one from the value in `x[ids] = value`.
        if self._count == 1 and shape[:1] != (1,):
            shape, strides = (1, *shape), (0, *strides)
        if shape[:1] == (self._count,) and (self._count == 1 or strides[0] * size == self._row_bytes):
            places = offsets((1, *shape[1:]), strides, (view.data_ptr() - self._start) // size)
            if places.max() * size < self._row_bytes:
                return places
        raise UntraceableError("it takes a view that mixes environments")
