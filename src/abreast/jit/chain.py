"""Many calls of kernels as one: a block of rows goes through them all, in its core's cache.

A row's result depends on no other row. So a thread can take a block from the first call to the last, and
meet neither another thread nor Python on the way.
"""

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from abreast.jit.codegen import Job, Target
from abreast.jit.flow import Counter, Index, leave_unless, loop, when
from abreast.jit.kernel import Entry
from abreast.jit.pointers import holds
from abreast.jit.routines import (
    WORD_BYTES,
    Word,
    address_of,
    byte_at,
    call,
    forever,
    native,
    on_stack,
    packed,
    size_of,
    words_at,
)
from abreast.jit.threads import Team

_MOST_ROWS = 64
"""The most in a block. In a large one, the few rows that reset share a vector, and code stays cached."""
_BLOCKS_A_THREAD = 4
"""The least, if there are rows enough, so that a thread which is held up leaves work to the others."""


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


class _Link(NamedTuple):
    """A `Call`, as native code reads it. It begins with the kernel's `Entry`."""

    function: int
    arrays: int
    scratch: int
    argument: int
    mask: int


class _Plan(NamedTuple):
    """What a chain's threads share."""

    links: int
    length: int
    """How many links there are."""
    rows: int
    block: int
    """How many of the rows a thread takes at a time."""
    threads: int = 0
    claimed: int = 0


class Chain:
    """Makes `calls` in order on `count` rows. Their kernels must have been loaded for as many `threads`."""

    def __init__(self, calls: Sequence[Call], count: int, threads: int) -> None:
        self._calls = calls  # The links have only their addresses.
        links = [_Link._make([*x.kernel.entry, x.argument, np.asarray(x.where).ctypes.data]) for x in calls]
        self._links = np.array(links, np.uint64)
        width = Target.host().width
        block = min(_MOST_ROWS, width * max(1, count // (width * threads * _BLOCKS_A_THREAD)))
        self._plan = _Plan(self._links.ctypes.data, len(links), count, block)
        self._threads = min(threads, -(-count // block))
        self._team = Team(threads)

    def __call__(self) -> None:
        """Makes all the calls."""
        self._team.run(native(_run_blocks), self._plan, self._threads)

    def close(self) -> None:
        """Ends the chain's threads."""
        self._team.close()


def _run_blocks(address: Index) -> None:
    """Each thread's routine: claims a block, and runs each kernel on those of its rows that the mask has."""
    plan = words_at(address, _Plan)
    thread = plan.threads.update("add", 1)
    rows = on_stack([0] * _MOST_ROWS)
    with forever():
        first = plan.claimed.update("add", plan.block.value)
        leave_unless(holds("slt", first, plan.rows.value))
        size = (plan.rows.value - first).at_most(plan.block.value)
        with loop(plan.length.value) as number:
            link = words_at(plan.links.value + number * size_of(_Link), _Link)
            mask = link.mask.value
            chosen = Counter()
            with loop(size) as i:
                # Every row is listed, and one that is not wanted is written over, which spares a branch.
                Word(rows + chosen.value * WORD_BYTES).value = first + i
                chosen.value += byte_at(mask + first + i).at_most(1)
            with when(holds("ne", chosen.value, 0)):
                job = Job(
                    link.arrays.value, rows, chosen.value, link.argument.value, link.scratch.value, thread
                )
                call(link.function.value, on_stack(job))


class _CopyArrays(NamedTuple):
    source: int
    target: int
    memmove: int


class _Copier:
    """A kernel that copies rows. Its argument is their length in bytes."""

    def __init__(self, source: np.ndarray, target: np.ndarray) -> None:
        self._arrays = source, target
        self._function = native(_copy_rows)
        self._addresses = packed(
            _CopyArrays(source.ctypes.data, target.ctypes.data, address_of(ctypes.memmove))
        )
        self.entry = Entry(address_of(self._function), ctypes.addressof(self._addresses), 0)


def copy_call(source: np.ndarray, target: np.ndarray, where: Any) -> Call:
    """For a chain: copies the rows of a mask between contiguous arrays of one shape and type."""
    assert source.flags.c_contiguous and target.flags.c_contiguous and source.nbytes == target.nbytes
    return Call(_Copier(source, target), where, source.nbytes // len(source))


def _copy_rows(address: Index) -> None:
    """A `_Copier`'s routine."""
    job = words_at(address, Job)
    arrays = words_at(job.arrays.value, _CopyArrays)
    size = job.argument.value
    with loop(job.length.value) as i:
        start = Word(job.rows.value + i * WORD_BYTES).value * size
        call(arrays.memmove.value, arrays.target.value + start, arrays.source.value + start, size)
