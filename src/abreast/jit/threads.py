"""Calls one native function on several threads at once."""

import ctypes
import multiprocessing
import os
import sys
from collections.abc import Sequence
from typing import Any

from abreast.jit.routines import packed
from abreast.jit.sleepers import Sleepers

_FIRST_PROCESS = os.getpid()


class Team:
    """Up to `most` threads. They sleep between jobs, unless torch has several threads in this process.

    Torch's spin for a while after each operation, and would starve others. So then they do the work.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._openmp = _loaded_openmp()
        self._sleepers: dict[int, Sleepers] = {}
        """By process, since a fork has lost its parent's."""

    def run(self, function: Any, job: Sequence[Any], threads: int) -> None:
        """Calls `function` on each thread, with the address of the `job`'s numbers.

        The function shares the work out itself, so it is not waited for on a thread that wakes late.
        """
        words = packed(job)
        if threads == 1:
            function(words)
        elif self._torch_has_threads():
            self._run_on_openmp(function, words)
        else:
            if (process := os.getpid()) not in self._sleepers:
                self._sleepers[process] = Sleepers(self._most - 1)
            self._sleepers[process].run(function, words, threads)

    def close(self) -> None:
        """Ends the threads that it started itself."""
        while self._sleepers:
            self._sleepers.popitem()[1].close()

    def _run_on_openmp(self, function: Any, job: ctypes.Array) -> None:
        """On the whole team: OpenMP ends the threads that a smaller one leaves out, and must restart them."""
        if sys.platform == "win32":
            self._openmp._vcomp_set_num_threads(self._most)
            self._openmp._vcomp_fork(True, 1, function, job)
        else:
            self._openmp.GOMP_parallel(function, job, self._most, 0)

    def _torch_has_threads(self) -> bool:
        """A forked process has lost its parent's, and OpenMP would wait for them for ever."""
        may_be_fork = os.getpid() != _FIRST_PROCESS or multiprocessing.parent_process() is not None
        return self._openmp is not None and not may_be_fork and self._openmp.omp_get_max_threads() > 1


def _loaded_openmp() -> Any:
    """The OpenMP library that torch has brought into this process, or None."""
    if sys.platform != "win32":
        process = ctypes.CDLL(None)
        return process if hasattr(process, "GOMP_parallel") else None
    find_loaded = ctypes.WinDLL("kernel32").GetModuleHandleW
    find_loaded.restype = ctypes.c_void_p
    handle = find_loaded("libiomp5md.dll")
    return ctypes.CDLL("libiomp5md.dll", handle=handle) if handle else None
