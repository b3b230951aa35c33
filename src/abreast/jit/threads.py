"""Calls one native function on several threads at once."""

import ctypes
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

_FIRST_PROCESS = os.getpid()


class Team:
    """Where torch has OpenMP threads, it uses those: they spin when idle, and would starve any others."""

    def __init__(self, most: int) -> None:
        self._symbols: Any = ctypes.CDLL(None) if os.name == "posix" else None
        self._has_openmp = hasattr(self._symbols, "GOMP_parallel")
        self._most, self._pool = most, ThreadPoolExecutor(most, "abreast-lanes")

    def run(self, function: Any, job: ctypes.Array, threads: int) -> None:
        """The function shares the job out by itself, so a thread that comes late is not needed."""
        if threads > 1 and self._torch_has_threads():
            # OpenMP ends the threads that a smaller team leaves out, and must then start them again.
            self._symbols.GOMP_parallel(function, job, self._most, 0)
            return
        helpers = [self._pool.submit(function, job) for _ in range(threads - 1)]
        try:
            function(job)
        finally:
            if running := [helper for helper in helpers if not helper.cancel()]:
                wait(running)

    def close(self) -> None:
        self._pool.shutdown()

    def _torch_has_threads(self) -> bool:
        """A forked process has lost its parent's, and OpenMP would wait for them for ever."""
        may_be_fork = os.getpid() != _FIRST_PROCESS or multiprocessing.parent_process() is not None
        return self._has_openmp and not may_be_fork and self._symbols.omp_get_max_threads() > 1
