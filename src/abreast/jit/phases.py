"""Several calls of one kernel as one, where each call needs all of the one before it.

Such a call is a phase. Its work is in chunks, which threads take from a counter. A thread that finds none
left waits for the phase to end, but only for about as long as a chunk takes. Then it goes to sleep, since the
thread that it waits for has probably lost its core, and could have this one.
"""

import ctypes
import struct

import numpy as np

from abreast.jit.codegen import Target
from abreast.jit.flow import Index
from abreast.jit.kernel import NATIVE, Kernel
from abreast.jit.pointers import Pointer, chunk_rows
from abreast.jit.routines import address_of
from abreast.jit.threads import Team
from abreast.jit.trace import current

MAX_CHUNKS = 256
"""In a phase."""
_CAPACITY = 256
"""How many phases may wait to be run."""
_COUNTERS = struct.Struct("3q104x")
"""A phase's chunks, and how many are taken and done. They have their cache lines to themselves."""
_PARAMETER_BYTES = 128
_RECORD_BYTES = _COUNTERS.size + _PARAMETER_BYTES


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
        self._run = NATIVE(address_of("run", _source))
        self._rows = chunk_rows(MAX_CHUNKS, width)
        self._records = np.zeros(_CAPACITY * _RECORD_BYTES, np.uint8)
        self._addresses = (*kernel.entry, self._rows.ctypes.data, self._records.ctypes.data)
        self._chunks: list[int] = []

    def add(self, chunks: int, given: bytes) -> None:
        """Queues a phase. Its `parameters` will be the `given` bytes."""
        assert 0 < chunks <= MAX_CHUNKS and len(given) <= _PARAMETER_BYTES
        if len(self._chunks) == _CAPACITY:
            self.finish()
        start = len(self._chunks) * _RECORD_BYTES
        record = _COUNTERS.pack(chunks, 0, 0) + given
        self._records.data[start : start + len(record)] = record
        self._chunks.append(chunks)

    def finish(self) -> None:
        """Runs all that is queued, in order."""
        chunks = self._chunks
        self._chunks = []
        last = (len(chunks) - 1) * _RECORD_BYTES
        # Once a thread has gone to sleep, the others stop at the end of the phase, and all start again.
        while chunks and _COUNTERS.unpack_from(self._records.data, last)[2] < chunks[-1]:
            job = (*self._addresses, len(chunks), self._width, 0, 0)
            self._team.run(self._run, (ctypes.c_int64 * len(job))(*job), min(self._threads, max(chunks)))


def _source(target: Target) -> str:
    # Either way, the wait lasts some 0.2 ms at most.
    if target.triple.startswith("x86_64"):
        declaration = "declare void @llvm.x86.sse2.pause()"
        pause = "call void @llvm.x86.sse2.pause()"
        patience = 3_000
    else:
        declaration = pause = ""
        patience = 300_000
    return f"""
%Job = type {{ptr, ptr, i64, i64, ptr, i64, i64}} ; A kernel's: see codegen.py.
%Given = type {{ptr, ptr, ptr, ptr, ptr, i64, i64}} ; Followed by a count of threads, and a flag.
{declaration}

define {target.convention} void @run(ptr %queue) nounwind {{
entry:
  %job = alloca %Job
  %given = load %Given, ptr %queue
  %function = extractvalue %Given %given, 0
  %arrays = extractvalue %Given %given, 1
  %scratch = extractvalue %Given %given, 2
  %all_rows = extractvalue %Given %given, 3
  %records = extractvalue %Given %given, 4
  %phases = extractvalue %Given %given, 5
  %width = extractvalue %Given %given, 6
  %threads = getelementptr i64, ptr %queue, i64 7
  %any_left = getelementptr i64, ptr %queue, i64 8
  %thread = atomicrmw add ptr %threads, i64 1 monotonic
  br label %begin
begin:
  %phase = phi i64 [0, %entry], [%next_phase, %ended]
  %record = getelementptr [{_RECORD_BYTES} x i8], ptr %records, i64 %phase
  %chunks = load i64, ptr %record
  %taken = getelementptr i64, ptr %record, i64 1
  %finished = getelementptr i64, ptr %record, i64 2
  %parameters = getelementptr i8, ptr %record, i64 {_COUNTERS.size}
  %argument = ptrtoint ptr %parameters to i64
  br label %take
take:
  %chunk = atomicrmw add ptr %taken, i64 1 monotonic
  %is_chunk = icmp slt i64 %chunk, %chunks
  br i1 %is_chunk, label %work, label %look
work:
  %first_row = mul i64 %chunk, %width
  %rows = getelementptr i64, ptr %all_rows, i64 %first_row
  %job0 = insertvalue %Job zeroinitializer, ptr %arrays, 0
  %job1 = insertvalue %Job %job0, ptr %rows, 1
  %job2 = insertvalue %Job %job1, i64 %width, 2
  %job3 = insertvalue %Job %job2, i64 %argument, 3
  %job4 = insertvalue %Job %job3, ptr %scratch, 4
  %job5 = insertvalue %Job %job4, i64 %thread, 5
  store %Job %job5, ptr %job
  call {target.convention} void %function(ptr %job)
  atomicrmw add ptr %finished, i64 1 release
  br label %take
look:
  %looks = phi i64 [0, %take], [%more_looks, %wait]
  %done = load atomic i64, ptr %finished acquire, align 8
  %has_ended = icmp eq i64 %done, %chunks
  br i1 %has_ended, label %ended, label %wait
wait:
  {pause}
  %more_looks = add i64 %looks, 1
  %is_patient = icmp slt i64 %more_looks, {patience}
  br i1 %is_patient, label %look, label %give_up
give_up:
  store atomic i64 1, ptr %any_left monotonic, align 8
  ret void
ended:
  %next_phase = add i64 %phase, 1
  %more_phases = icmp slt i64 %next_phase, %phases
  %flag = load atomic i64, ptr %any_left monotonic, align 8
  %all_here = icmp eq i64 %flag, 0
  %go_on = and i1 %more_phases, %all_here
  br i1 %go_on, label %begin, label %leave
leave:
  ret void
}}
"""
