"""Threads that sleep until there is a job, and that wake and finish without Python's lock.

They sleep on the interpreter's own locks, which every system has. Each one that wakes wakes two more.
"""

import ctypes
import threading
import weakref
from ctypes import c_int, c_int64, c_void_p
from typing import Any

from abreast.jit.codegen import Target
from abreast.jit.routines import address_of

_TICKET = 1 << 32
_CLOSED = 1 << 31


def _of_python(name: str, returns: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(returns, *arguments)((name, ctypes.pythonapi))


_new_lock = _of_python("PyThread_allocate_lock", c_void_p)
_free_lock = _of_python("PyThread_free_lock", None, c_void_p)
_acquire = _of_python("PyThread_acquire_lock", c_int, c_void_p, c_int)
_release = _of_python("PyThread_release_lock", None, c_void_p)


class _Board(ctypes.Structure):
    """What the threads share. Number 0 is the caller, who sleeps until the others have finished."""

    _fields_ = (
        ("acquire", c_void_p),
        ("release", c_void_p),
        ("beds", c_void_p),  # For each thread a lock, and whether it has been released.
        ("function", c_void_p),
        ("job", c_void_p),
        ("threads", c_int64),
        ("state", c_int64),  # Tickets left, whether the job is closed, and how many are in it.
    )


class Sleepers:
    """`count` threads that help their caller."""

    def __init__(self, count: int) -> None:
        beds = (c_void_p * (2 * count + 2))()
        for number in range(count + 1):
            beds[2 * number] = _new_lock()
            _acquire(beds[2 * number], 1)
        addresses = (ctypes.cast(pointer, c_void_p) for pointer in (_acquire, _release, beds))
        self._board = board = _Board(*addresses, state=_CLOSED)
        self._lead = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_void_p, c_int64)(
            address_of("lead", _source)
        )
        serve = ctypes.CFUNCTYPE(None, c_void_p, c_int64)(address_of("serve", _source))
        threads = [
            threading.Thread(None, serve, "abreast-lanes", (ctypes.byref(board), number), daemon=True)
            for number in range(1, count + 1)
        ]
        for thread in threads:
            thread.start()
        self.close = weakref.finalize(self, _dismiss, board, beds, threads)
        """Ends the threads."""

    def run(self, function: Any, job: ctypes.Array, threads: int) -> None:
        """Calls `function(job)` here, and on as many of `threads - 1` others as wake before it returns."""
        self._lead(ctypes.byref(self._board), function, job, threads)


def _dismiss(board: _Board, beds: ctypes.Array, threads: list[threading.Thread]) -> None:
    wake = ctypes.CFUNCTYPE(None, c_void_p, c_int64)(address_of("wake", _source))
    board.threads = -1
    for number in range(1, len(threads) + 1):
        wake(ctypes.byref(board), number)
    if threading.current_thread() not in threads:
        for thread in threads:
            thread.join()
        for lock in beds[::2]:
            _free_lock(lock)


def _source(target: Target) -> str:
    cc = target.convention
    places = "\n  ".join(
        f"%{name} = getelementptr i64, ptr %board, i64 {i}" for i, (name, *_) in enumerate(_Board._fields_)
    )
    bed = f"""{places}
  %first_bed = load ptr, ptr %beds
  %bed = getelementptr [2 x i64], ptr %first_bed, i64 %number
  %is_woken = getelementptr i64, ptr %bed, i64 1
  %lock = load ptr, ptr %bed"""
    return f"""
define {cc} void @wake(ptr %board, i64 %number) nounwind {{
  {bed}
  %was = atomicrmw xchg ptr %is_woken, i64 1 seq_cst
  %sleeps = icmp eq i64 %was, 0
  br i1 %sleeps, label %ring, label %done
ring:
  %unlock = load ptr, ptr %release
  call {cc} void %unlock(ptr %lock)
  br label %done
done:
  ret void
}}

define internal void @sleep(ptr %board, i64 %number) nounwind {{
  {bed}
  %wait = load ptr, ptr %acquire
  call {cc} i32 %wait(ptr %lock, i32 1)
  atomicrmw xchg ptr %is_woken, i64 0 seq_cst
  ret void
}}

define internal void @take_part(ptr %board, i64 %number) nounwind {{
  {places}
  %wanted = load i64, ptr %threads
  %twice = shl i64 %number, 1
  %left = add i64 %twice, 1
  %right = add i64 %twice, 2
  %has_left = icmp slt i64 %left, %wanted
  %has_right = icmp slt i64 %right, %wanted
  br i1 %has_left, label %wake_left, label %work
wake_left:
  call {cc} void @wake(ptr %board, i64 %left)
  br i1 %has_right, label %wake_right, label %work
wake_right:
  call {cc} void @wake(ptr %board, i64 %right)
  br label %work
work:
  %callee = load ptr, ptr %function
  %argument = load ptr, ptr %job
  call {cc} void %callee(ptr %argument)
  ret void
}}

define {cc} void @lead(ptr %board, ptr %callee, ptr %argument, i64 %wanted) nounwind {{
  {places}
  store ptr %callee, ptr %function
  store ptr %argument, ptr %job
  store atomic i64 %wanted, ptr %threads seq_cst, align 8
  %helpers = sub i64 %wanted, 1
  %tickets = mul i64 %helpers, {_TICKET}
  store atomic i64 %tickets, ptr %state seq_cst, align 8
  call void @take_part(ptr %board, i64 0)
  %last = atomicrmw or ptr %state, i64 {_CLOSED} seq_cst
  %inside = and i64 %last, {_CLOSED - 1}
  %is_any = icmp ne i64 %inside, 0
  br i1 %is_any, label %wait, label %done
wait:
  call void @sleep(ptr %board, i64 0)
  br label %done
done:
  ret void
}}

define {cc} void @serve(ptr %board, i64 %number) nounwind {{
  {places}
  br label %rest
rest:
  call void @sleep(ptr %board, i64 %number)
  %wanted = load atomic i64, ptr %threads seq_cst, align 8
  %is_dismissed = icmp slt i64 %wanted, 0
  br i1 %is_dismissed, label %done, label %look
look:
  %now = load atomic i64, ptr %state seq_cst, align 8
  %closed = and i64 %now, {_CLOSED}
  %is_open = icmp eq i64 %closed, 0
  %has_ticket = icmp uge i64 %now, {_TICKET}
  %may_enter = and i1 %is_open, %has_ticket
  br i1 %may_enter, label %enter, label %rest
enter:
  %entered = add i64 %now, {1 - _TICKET}
  %swap = cmpxchg ptr %state, i64 %now, i64 %entered seq_cst seq_cst
  %is_in = extractvalue {{i64, i1}} %swap, 1
  br i1 %is_in, label %work, label %look
work:
  call void @take_part(ptr %board, i64 %number)
  %before = atomicrmw sub ptr %state, i64 1 seq_cst
  %without_tickets = and i64 %before, {_TICKET - 1}
  %is_last = icmp eq i64 %without_tickets, {_CLOSED + 1}
  br i1 %is_last, label %tell, label %rest
tell:
  call {cc} void @wake(ptr %board, i64 0)
  br label %rest
done:
  ret void
}}
"""
