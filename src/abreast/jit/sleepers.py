"""Threads that sleep until there is a job, and that wake and finish without Python's lock.

They sleep on the interpreter's own locks, which every system has. Each one that wakes wakes two more.
The caller is thread 0. It works on the job too, and then sleeps until the others have left it.
"""

import ctypes
import threading
import weakref
from ctypes import c_int, c_void_p
from types import SimpleNamespace
from typing import Any, NamedTuple

from abreast.jit.flow import Index, leave_unless, loop, when
from abreast.jit.pointers import Count, holds
from abreast.jit.routines import address_of, call, forever, native, packed, size_of, words_at

# A job's state is one word, so that a thread can take a ticket and enter in one atomic step. From the
# highest bits down: the tickets that are left, whether the job is closed, and how many threads are in it.
_TICKET = 1 << 32
_CLOSED = 1 << 31


def _of_python(name: str, returns: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(returns, *arguments)((name, ctypes.pythonapi))


_new_lock = _of_python("PyThread_allocate_lock", c_void_p)
_free_lock = _of_python("PyThread_free_lock", None, c_void_p)
_acquire = _of_python("PyThread_acquire_lock", c_int, c_void_p, c_int)
_release = _of_python("PyThread_release_lock", None, c_void_p)


class _Board(NamedTuple):
    """What the threads share. A `_Bed` for each follows it."""

    acquire: int
    release: int
    function: int = 0
    job: int = 0
    threads: int = 0
    """How many the job is for. It is negative once they are dismissed."""
    state: int = _CLOSED


class _Bed(NamedTuple):
    lock: int
    is_released: int = 0


class Sleepers:
    """`count` threads that help their caller."""

    def __init__(self, count: int) -> None:
        locks = [_new_lock() for _ in range(count + 1)]
        words = list(_Board(address_of(_acquire), address_of(_release)))
        for lock in locks:
            _acquire(lock, 1)
            words += _Bed(lock)
        self._board = packed(words)
        self._lead = native(_lead)
        self._threads = [
            threading.Thread(None, native(_serve), "abreast-lanes", (self._board, number), daemon=True)
            for number in range(1, count + 1)
        ]
        # The garbage collector may run this while it holds a lock that an ending thread needs, so it must
        # not wait for them. Each thread keeps the board alive, and with it the locks, until it has ended.
        self._dismiss = weakref.finalize(self, native(_dismiss), self._board, count)
        self._dismiss.atexit = False
        weakref.finalize(self._board, _free, locks).atexit = False
        for thread in self._threads:
            thread.start()

    def run(self, function: Any, job: ctypes.Array, threads: int) -> None:
        """Calls `function(job)` here, and on as many of `threads - 1` others as wake before it returns."""
        self._lead(self._board, function, job, threads)

    def close(self) -> None:
        """Ends the threads, and waits for that."""
        self._dismiss()
        for thread in self._threads:
            if thread is not threading.current_thread():  # A finalizer may close this on any thread.
                thread.join()


def _free(locks: list[int]) -> None:
    for lock in locks:
        _free_lock(lock)


def _lead(address: Index, function: Index, job: Index, threads: Index) -> None:
    """The caller's routine: opens the job, works on it, closes it, and waits for those who are in it."""
    board = words_at(address, _Board)
    board.function.value = function
    board.job.value = job
    board.threads.update("xchg", threads)
    board.state.update("xchg", (threads - 1) * _TICKET)
    _work(address, 0)
    inside = board.state.update("or", _CLOSED) % _CLOSED
    with when(holds("ne", inside, 0)):
        _sleep(address, 0)


def _serve(address: Index, number: Index) -> None:
    """The routine of each other thread. One that wakes too late for a job goes back to sleep."""
    board = words_at(address, _Board)
    with forever():
        _sleep(address, number)
        leave_unless(holds("sge", board.threads.read(), 0))
        with forever():
            state = board.state.read()
            is_open = holds("ult", state % _TICKET, _CLOSED)
            leave_unless(is_open & holds("uge", state, _TICKET))
            with when(board.state.replace(state, state - _TICKET + 1)):
                _work(address, number)
                is_last_out = holds("eq", board.state.update("add", -1) % _TICKET, _CLOSED + 1)
                with when(is_last_out):
                    _wake(address, 0)
                leave_unless(False)


def _dismiss(address: Index, count: Index) -> None:
    """The routine that has each `_serve` return."""
    words_at(address, _Board).threads.update("xchg", -1)
    with loop(count) as i:
        _wake(address, i + 1)


def _work(address: Index, number: Count) -> None:
    board = words_at(address, _Board)
    threads = board.threads.read()
    for other in (2 * number + 1, 2 * number + 2):
        with when(holds("slt", other, threads)):
            _wake(address, other)
    call(board.function.value, board.job.value)


def _sleep(address: Index, number: Count) -> None:
    bed = _bed(address, number)
    call(words_at(address, _Board).acquire.value, bed.lock.value, 1)
    bed.is_released.update("xchg", 0)


def _wake(address: Index, number: Count) -> None:
    bed = _bed(address, number)
    with when(holds("eq", bed.is_released.update("xchg", 1), 0)):
        call(words_at(address, _Board).release.value, bed.lock.value)


def _bed(address: Index, number: Count) -> SimpleNamespace:
    return words_at(address + size_of(_Board) + number * size_of(_Bed), _Bed)
