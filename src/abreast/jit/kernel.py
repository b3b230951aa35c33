"""Runs an object file on chosen rows of a set of arrays, on several threads, without the GIL."""

import ctypes
import math
import threading
import time
from collections.abc import Callable, Sequence
from ctypes import c_int64, c_void_p
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from abreast.jit.codegen import Job, Target, load
from abreast.jit.routines import address_of, packed
from abreast.jit.threads import Team

_ALIGNMENT = 256
_WORTH_A_THREAD = 5e-5
"""Seconds of work. With less, the job is done by the time that the thread has woken."""

_TakesJob = ctypes.CFUNCTYPE(None, c_void_p)


class Entry(NamedTuple):
    """The addresses that native code needs to call a kernel."""

    function: int
    arrays: int
    scratch: int


class Kernel:
    """Loaded code, with the `addresses` of the C-contiguous arrays that its program numbered."""

    def __init__(self, code: bytes, target: Target, addresses: Sequence[int], threads: int) -> None:
        self._library = load(code, target)
        function = self._library.get_function_address("run")
        self._run = _TakesJob(function)
        scratch_bytes = ctypes.CFUNCTYPE(c_int64)(self._library.get_function_address("scratch_bytes"))()

        self.addresses = (c_void_p * len(addresses))(*addresses)
        self._width = target.width
        self._threads = threads
        self._team = Team(threads)
        self._scratch = np.zeros(threads * scratch_bytes + _ALIGNMENT, np.uint8)
        aligned = self._scratch.ctypes.data + -self._scratch.ctypes.data % _ALIGNMENT
        self.entry = Entry(function, ctypes.addressof(self.addresses), aligned)
        self._seconds_a_group: dict[int, float] = {}

    def __call__(self, rows: NDArray[np.integer], argument: int) -> None:
        """Runs the program for these rows, a group of lanes at a time."""
        if not (groups := -(-len(rows) // self._width)):
            return
        rows = np.ascontiguousarray(rows, np.int64)
        expected = groups * self._seconds_a_group.get(argument, math.inf)
        threads = max(1, int(min(self._threads, groups, expected / _WORTH_A_THREAD)))
        job = Job(self.entry.arrays, rows.ctypes.data, len(rows), argument, self.entry.scratch)
        began = time.perf_counter()
        self._team.run(self._run, job, threads)
        self._seconds_a_group[argument] = (time.perf_counter() - began) * threads / groups

    def run_where(self, mask: Any, argument: int) -> None:
        """Runs the program for the rows of a mask, which is an array or a tensor."""
        self(np.flatnonzero(np.asarray(mask)), argument)

    def close(self) -> None:
        """Ends the kernel's threads."""
        self._team.close()


class LazyKernel:
    """A kernel that few runs need. `load` makes it when it first has a row, and is told that row."""

    def __init__(self, load: Callable[[int], Kernel]) -> None:
        self._load = load
        self._kernel: Kernel | None = None
        self._lock = threading.Lock()
        self._failure: BaseException | None = None
        self._callback = _TakesJob(self._called_natively)
        self.entry = Entry(address_of(self._callback), 0, 0)

    def run_where(self, mask: Any, argument: int) -> None:
        """Runs the program for the rows of a mask, if it has any."""
        if len(rows := np.flatnonzero(np.asarray(mask))):
            self._loaded(rows[0])(rows, argument)

    def raise_failure(self) -> None:
        """Raises what kept it from loading while native code called it, if anything did."""
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure

    def close(self) -> None:
        """Ends the kernel's threads."""
        if self._kernel is not None:
            self._kernel.close()

    def _loaded(self, row: int) -> Kernel:
        with self._lock:
            self._kernel = self._kernel or self._load(row)
        return self._kernel

    def _called_natively(self, address: int) -> None:
        """By a `Chain`, which gives each thread a job of its own."""
        job: Any = Job(*(c_int64 * len(Job._fields)).from_address(address))
        try:
            if self._failure is None:
                entry = self._loaded(c_int64.from_address(job.rows).value).entry
                _TakesJob(entry.function)(packed(job._replace(arrays=entry.arrays, scratch=entry.scratch)))
        except BaseException as error:
            self._failure = error
