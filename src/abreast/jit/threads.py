"""Calls one native function on several threads at once."""

import ctypes
import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

_FIRST_PROCESS = os.getpid()


class Team:
    """Up to `most` threads: torch's OpenMP threads if it has any, which spin and would starve others."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._openmp = _loaded_openmp()
        self._pool = ThreadPoolExecutor(most, "abreast-lanes")

    def run(self, function: Any, job: ctypes.Array, threads: int) -> None:
        """Calls `function(job)` on each thread. It shares the job out itself, so a late one is not needed."""
        if threads > 1 and self._torch_has_threads():
            self._run_on_openmp(function, job)
            return
        helpers = [self._pool.submit(function, job) for _ in range(threads - 1)]
        try:
            function(job)
        finally:
            if running := [helper for helper in helpers if not helper.cancel()]:
                wait(running)

    def close(self) -> None:
        """Ends the threads that it started itself."""
        self._pool.shutdown()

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
