"""Many calls of kernels as one: a block of rows goes through them all, in its core's cache.

A row's result depends on no other row. So a thread can take a block from the first call to the last, and
meet neither another thread nor Python on the way.
"""

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from abreast.jit.codegen import Target
from abreast.jit.kernel import NATIVE, Entry
from abreast.jit.routines import address_of
from abreast.jit.threads import Team

_MOST_ROWS = 64
"""In a block. In a large one the few rows that reset share a vector, and code is used again while cached."""
_BLOCKS_A_THREAD = 4
"""At least, if there are rows enough, so that a thread which is held up leaves work to the others."""


class Call(NamedTuple):
    """A kernel's run on the rows of a live mask. Calling this runs it now."""

    kernel: Any
    """Has `run_where(mask, argument)` and, to be in a chain, an `entry`."""
    where: Any
    """A contiguous array or tensor of booleans."""
    argument: int = 0

    def __call__(self) -> None:
        """Runs the kernel."""
        self.kernel.run_where(self.where, self.argument)


class _Copier:
    """A kernel that copies rows. Its argument is their length in bytes."""

    def __init__(self, source: np.ndarray, target: np.ndarray) -> None:
        self._arrays = source, target
        self._addresses = (ctypes.c_void_p * 2)(source.ctypes.data, target.ctypes.data)
        self.entry = Entry(address_of("copy", _source), ctypes.addressof(self._addresses), 0)


def copy_call(source: np.ndarray, target: np.ndarray, where: Any) -> Call:
    """For a chain: copies the rows of a mask between contiguous arrays of one shape and type."""
    assert source.flags.c_contiguous and target.flags.c_contiguous and source.nbytes == target.nbytes
    return Call(_Copier(source, target), where, source.nbytes // len(source))


class Chain:
    """Makes `calls` in order on `count` rows. Their kernels must have been loaded for as many `threads`."""

    def __init__(self, calls: Sequence[Call], count: int, threads: int) -> None:
        self._calls = calls
        self._table = np.array(
            [(*call.kernel.entry, call.argument, np.asarray(call.where).ctypes.data) for call in calls],
            np.uint64,
        )
        width = Target.host().width
        self._count = count
        self._block = min(_MOST_ROWS, width * max(1, count // (width * threads * _BLOCKS_A_THREAD)))
        self._threads = min(threads, -(-count // self._block))
        self._team = Team(threads)
        self._run = NATIVE(address_of("run", _source))

    def __call__(self) -> None:
        """Makes all the calls."""
        job = self._table.ctypes.data, len(self._table), self._count, self._block, 0, 0
        self._team.run(self._run, (ctypes.c_int64 * len(job))(*job), self._threads)

    def close(self) -> None:
        """Ends the chain's threads."""
        self._team.close()


def _source(target: Target) -> str:
    """`run` claims a block, and gives each kernel a job for the block's rows that its mask has."""
    return f"""
%Job = type {{ptr, ptr, i64, i64, ptr, i64, i64}} ; A kernel's: see codegen.py.
%Call = type {{ptr, ptr, ptr, i64, ptr}}          ; Function, arrays, scratch memory, argument, mask.
%Chain = type {{ptr, i64, i64, i64, i64, i64}}    ; Calls, their count, rows, block, and two counters.

define {target.convention} void @run(ptr %chain) nounwind {{
entry:
  %rows = alloca [{_MOST_ROWS} x i64]
  %job = alloca %Job
  %given = load {{ptr, i64, i64, i64}}, ptr %chain
  %calls = extractvalue {{ptr, i64, i64, i64}} %given, 0
  %length = extractvalue {{ptr, i64, i64, i64}} %given, 1
  %count = extractvalue {{ptr, i64, i64, i64}} %given, 2
  %block = extractvalue {{ptr, i64, i64, i64}} %given, 3
  %threads = getelementptr %Chain, ptr %chain, i64 0, i32 4
  %claimed = getelementptr %Chain, ptr %chain, i64 0, i32 5
  %thread = atomicrmw add ptr %threads, i64 1 monotonic
  br label %claim
claim:
  %first = atomicrmw add ptr %claimed, i64 %block monotonic
  %beyond = add i64 %first, %block
  %end = call i64 @llvm.smin.i64(i64 %beyond, i64 %count)
  %is_left = icmp slt i64 %first, %count
  br i1 %is_left, label %look_up, label %done
look_up:
  %number = phi i64 [0, %claim], [%next_number, %called]
  %call_at = getelementptr %Call, ptr %calls, i64 %number
  %call = load %Call, ptr %call_at
  %mask = extractvalue %Call %call, 4
  br label %choose
choose:
  %row = phi i64 [%first, %look_up], [%next_row, %choose]
  %so_far = phi i64 [0, %look_up], [%chosen, %choose]
  %slot = getelementptr i64, ptr %rows, i64 %so_far
  store i64 %row, ptr %slot
  %flag_at = getelementptr i8, ptr %mask, i64 %row
  %flag = load i8, ptr %flag_at
  %is_wanted = icmp ne i8 %flag, 0
  %one = zext i1 %is_wanted to i64
  %chosen = add i64 %so_far, %one
  %next_row = add i64 %row, 1
  %more_rows = icmp slt i64 %next_row, %end
  br i1 %more_rows, label %choose, label %decide
decide:
  %is_any = icmp ne i64 %chosen, 0
  br i1 %is_any, label %work, label %called
work:
  %function = extractvalue %Call %call, 0
  %arrays = extractvalue %Call %call, 1
  %scratch = extractvalue %Call %call, 2
  %argument = extractvalue %Call %call, 3
  %job0 = insertvalue %Job zeroinitializer, ptr %arrays, 0
  %job1 = insertvalue %Job %job0, ptr %rows, 1
  %job2 = insertvalue %Job %job1, i64 %chosen, 2
  %job3 = insertvalue %Job %job2, i64 %argument, 3
  %job4 = insertvalue %Job %job3, ptr %scratch, 4
  %job5 = insertvalue %Job %job4, i64 %thread, 5
  store %Job %job5, ptr %job
  call {target.convention} void %function(ptr %job)
  br label %called
called:
  %next_number = add i64 %number, 1
  %more_calls = icmp slt i64 %next_number, %length
  br i1 %more_calls, label %look_up, label %claim
done:
  ret void
}}

define {target.convention} void @copy(ptr %job) nounwind {{
entry:
  %given = load %Job, ptr %job
  %arrays = extractvalue %Job %given, 0
  %rows = extractvalue %Job %given, 1
  %count = extractvalue %Job %given, 2
  %bytes = extractvalue %Job %given, 3
  %pair = load [2 x ptr], ptr %arrays
  %source = extractvalue [2 x ptr] %pair, 0
  %target = extractvalue [2 x ptr] %pair, 1
  br label %row
row:
  %number = phi i64 [0, %entry], [%next_number, %copied]
  %slot = getelementptr i64, ptr %rows, i64 %number
  %id = load i64, ptr %slot
  %start = mul i64 %id, %bytes
  %end = add i64 %start, %bytes
  br label %by32
{_copying_by(32, "%start", "%row", "%by4")}
{_copying_by(4, "%at32", "%by32", "%by1")}
{_copying_by(1, "%at4", "%by4", "%copied")}
copied:
  %next_number = add i64 %number, 1
  %more = icmp slt i64 %next_number, %count
  br i1 %more, label %row, label %done
done:
  ret void
}}

declare i64 @llvm.smin.i64(i64, i64)
"""


def _copying_by(size: int, start: str, before: str, after: str) -> str:
    """A loop that copies `size` bytes at a time, for as long as so many are left."""
    return f"""
by{size}:
  %at{size} = phi i64 [{start}, {before}], [%after{size}, %move{size}]
  %after{size} = add i64 %at{size}, {size}
  %fits{size} = icmp sle i64 %after{size}, %end
  br i1 %fits{size}, label %move{size}, label {after}
move{size}:
  %from{size} = getelementptr i8, ptr %source, i64 %at{size}
  %to{size} = getelementptr i8, ptr %target, i64 %at{size}
  %bytes{size} = load <{size} x i8>, ptr %from{size}, align 1
  store <{size} x i8> %bytes{size}, ptr %to{size}, align 1
  br label %by{size}"""
