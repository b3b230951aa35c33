"""Runs an object file on chosen rows of a set of arrays, on several threads, without the GIL."""

import ctypes
import math
import time
from collections.abc import Sequence
from ctypes import c_int64, c_void_p

import numpy as np
from numpy.typing import NDArray

from abreast.jit.codegen import Target, load
from abreast.jit.threads import Team

_ALIGNMENT = 256
_WORTH_A_THREAD = 5e-5
"""Seconds of work. With less, the job is done by the time that the thread has woken."""


class Kernel:
    """Loaded code, with the `addresses` of the C-contiguous arrays that its program numbered."""

    def __init__(self, code: bytes, target: Target, addresses: Sequence[int], threads: int) -> None:
        self._library = load(code, target)
        self._run = ctypes.CFUNCTYPE(None, c_void_p)(self._library.get_function_address("run"))
        scratch_bytes = ctypes.CFUNCTYPE(c_int64)(self._library.get_function_address("scratch_bytes"))()

        self.addresses = (c_void_p * len(addresses))(*addresses)
        self._width, self._threads, self._team = target.width, threads, Team(threads)
        self._scratch = np.zeros(threads * scratch_bytes + _ALIGNMENT, np.uint8)
        self._scratch_address = self._scratch.ctypes.data + -self._scratch.ctypes.data % _ALIGNMENT
        self._seconds_a_group: dict[int, float] = {}

    def __call__(self, rows: NDArray[np.integer], argument: int) -> None:
        """Runs the program for these rows, a group of lanes at a time."""
        if not (groups := -(-len(rows) // self._width)):
            return
        rows, expected = (
            np.ascontiguousarray(rows, np.int64),
            groups * self._seconds_a_group.get(argument, math.inf),
        )
        threads = max(1, int(min(self._threads, groups, expected / _WORTH_A_THREAD)))
        job = (
            ctypes.addressof(self.addresses),
            rows.ctypes.data,
            len(rows),
            argument,
            self._scratch_address,
            0,
            0,
        )
        began = time.perf_counter()
        self._team.run(self._run, (c_int64 * len(job))(*job), threads)
        self._seconds_a_group[argument] = (time.perf_counter() - began) * threads / groups

    def close(self) -> None:
        """Ends the kernel's threads."""
        self._team.close()
