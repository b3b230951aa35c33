"""Calls one native function on several threads at once."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

_FIRST_PROCESS = os.getpid()


class Team:
    """Where torch has loaded OpenMP, these are its threads: they spin when idle, and would starve others."""

    def __init__(self, most: int) -> None:
        self._parallel = getattr(ctypes.CDLL(None), "GOMP_parallel", None) if os.name == "posix" else None
        self._pool = ThreadPoolExecutor(most, "abreast-lanes")

    def run(self, function: Any, job: ctypes.Array, threads: int) -> None:
        """The function shares the job out by itself, so a thread that comes late is not needed."""
        # A forked process has lost its parent's threads, and OpenMP would wait for them for ever.
        if threads > 1 and self._parallel and os.getpid() == _FIRST_PROCESS:
            self._parallel(function, job, threads, 0)
            return
        helpers = [self._pool.submit(function, job) for _ in range(threads - 1)]
        try:
            function(job)
        finally:
            if running := [helper for helper in helpers if not helper.cancel()]:
                wait(running)

    def close(self) -> None:
        self._pool.shutdown()
