"""Several calls of one kernel as one, where each call needs all of the one before it.

Such a call is a phase. Its work is in chunks, which threads take from a counter. A thread that finds none
left waits for the phase to end, but only for about as long as a chunk takes. Then it goes to sleep, since the
thread that it waits for has probably lost its core, and could have this one.
"""

import struct
from typing import NamedTuple

import numpy as np

from abreast.jit.codegen import Job
from abreast.jit.flow import Index, leave_unless, loop, when
from abreast.jit.kernel import Kernel
from abreast.jit.pointers import Pointer, chunk_rows, holds
from abreast.jit.routines import WORD_BYTES, call, forever, native, on_stack, words_at
from abreast.jit.threads import Team
from abreast.jit.trace import current

MAX_CHUNKS = 256
"""How many chunks a phase may have."""
_CAPACITY = 256
"""How many phases may wait to be run."""
_COUNTERS = struct.Struct("3q104x")
"""A phase's `_Progress`, with its cache lines to itself. The phase's parameters follow it."""
_PARAMETER_BYTES = 128
_RECORD_BYTES = _COUNTERS.size + _PARAMETER_BYTES


class _Progress(NamedTuple):
    """How many chunks a phase has, and how many of them are taken and done."""

    chunks: int
    taken: int = 0
    done: int = 0


class _Queue(NamedTuple):
    """What the threads share. It begins with the kernel's `Entry`."""

    function: int
    arrays: int
    scratch: int
    rows: int
    width: int
    records: int
    phases: int
    threads: int = 0
    has_any_left: int = 0


def parameters(argument: Index, kind: str) -> Pointer:
    """In the kernel's program, given its argument: the bytes that its phase was queued with."""
    return Pointer(current().pure(f"inttoptr i64 {argument} to ptr"), kind)


class Phases:
    """A queue of phases for a kernel that works on chunks, and that was loaded for as many `threads`."""

    def __init__(self, kernel: Kernel, width: int, threads: int) -> None:
        self._kernel = kernel
        self._width = width
        self._threads = threads
        self._team = Team(threads)
        self._rows = chunk_rows(MAX_CHUNKS, width)
        self._records = np.zeros(_CAPACITY * _RECORD_BYTES, np.uint8)
        self._chunks: list[int] = []

    def add(self, chunks: int, given: bytes) -> None:
        """Queues a phase. Its `parameters` will be the `given` bytes."""
        assert 0 < chunks <= MAX_CHUNKS and len(given) <= _PARAMETER_BYTES
        if len(self._chunks) == _CAPACITY:
            self.finish()
        start = len(self._chunks) * _RECORD_BYTES
        record = _COUNTERS.pack(*_Progress(chunks)) + given
        self._records.data[start : start + len(record)] = record
        self._chunks.append(chunks)

    def finish(self) -> None:
        """Runs all that is queued, in order."""
        chunks = self._chunks
        self._chunks = []
        queue = _Queue(
            *self._kernel.entry, self._rows.ctypes.data, self._width, self._records.ctypes.data, len(chunks)
        )
        # Once a thread has gone to sleep, the others stop at the end of the phase, and all start again.
        while chunks and not self._has_ended(len(chunks) - 1):
            self._team.run(native(_run_phases), queue, min(self._threads, max(chunks)))

    def _has_ended(self, phase: int) -> bool:
        progress = _Progress(*_COUNTERS.unpack_from(self._records.data, phase * _RECORD_BYTES))
        return progress.done == progress.chunks


def _run_phases(address: Index) -> None:
    """Each thread's routine. It passes straight through the phases that have ended already."""
    queue = words_at(address, _Queue)
    thread = queue.threads.update("add", 1)
    width = queue.width.value
    with loop(queue.phases.value) as phase:
        record = queue.records.value + phase * _RECORD_BYTES
        progress = words_at(record, _Progress)
        chunks = progress.chunks.value
        with forever():
            chunk = progress.taken.update("add", 1)
            leave_unless(holds("slt", chunk, chunks))
            rows = queue.rows.value + chunk * width * WORD_BYTES
            job = Job(queue.arrays.value, rows, width, record + _COUNTERS.size, queue.scratch.value, thread)
            call(queue.function.value, on_stack(job))
            progress.done.update("add", 1)
        progress.done.spin_until(chunks)
        with when(holds("ne", progress.done.read(), chunks)):
            queue.has_any_left.update("xchg", 1)
        leave_unless(holds("eq", queue.has_any_left.read(), 0))
