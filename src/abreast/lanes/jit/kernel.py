"""Runs an object file on chosen rows of a set of arrays, on several threads, without the GIL."""

import ctypes
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from ctypes import c_int64, c_void_p

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from abreast.lanes.jit.codegen import Target

_ALIGNMENT = 256
_RUN = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_int64, c_void_p, c_int64, c_void_p)


class Kernel:
    """Loaded code, bound to the C-contiguous arrays that its program numbered."""

    def __init__(self, code: bytes, target: Target, arrays: Sequence[np.ndarray], threads: int) -> None:
        self._library = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine())
        self._library.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._library.finalize_object()
        self._run = _RUN(self._library.get_function_address("run"))
        scratch_bytes = ctypes.CFUNCTYPE(c_int64)(self._library.get_function_address("scratch_bytes"))()

        self._width = target.width
        self.bind(arrays)
        self._scratch = [np.zeros(scratch_bytes + _ALIGNMENT, np.uint8) for _ in range(threads)]
        self._scratch_addresses = [s.ctypes.data + -s.ctypes.data % _ALIGNMENT for s in self._scratch]
        self._pool = ThreadPoolExecutor(threads, "abreast-lanes")

    def bind(self, arrays: Sequence[np.ndarray]) -> None:
        self._arrays = arrays
        self._addresses = (c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))

    def __call__(self, rows: NDArray[np.integer], argument: int) -> None:
        groups = -(-len(rows) // self._width)
        if not groups:
            return
        # Spare lanes repeat the last row. They write what its own lane writes, so no mask is needed.
        padded = np.full(groups * self._width, rows[-1], np.int32)
        padded[: len(rows)] = rows
        next_group = c_int64(0)

        def work(scratch: int) -> None:
            self._run(
                self._addresses, padded.ctypes.data, groups, ctypes.byref(next_group), argument, scratch
            )

        own, *others = self._scratch_addresses[:groups]
        helpers = [self._pool.submit(work, scratch) for scratch in others]
        try:
            work(own)
        finally:
            wait([helper for helper in helpers if not helper.cancel()])

    def close(self) -> None:
        self._pool.shutdown()
