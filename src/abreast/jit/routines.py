"""Native functions that steer kernels and threads, and have no lanes of their own.

A routine is traced as a kernel is, with the loops and branches of `flow.py`. All of its values are whole
numbers of 64 bits, addresses included. A named tuple declares what it shares with Python: Python gives it
the `packed` tuple, and it finds each field again with `words_at`.
"""

import ctypes
import functools
import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any

from abreast.jit.cache import cached
from abreast.jit.codegen import Target, load
from abreast.jit.flow import Index, leave_unless, loop
from abreast.jit.pointers import Count, holds
from abreast.jit.trace import Trace, current, tracing
from abreast.jit.values import Mask

WORD_BYTES = 8

Routine = Callable[..., None]
"""Traces the work of a native function, given an `Index` for each of its arguments."""


class _RoutineTrace(Trace):
    def __init__(self, target: Target) -> None:
        super().__init__(width=1)
        self.target = target


def _target() -> Target:
    trace = current()
    assert isinstance(trace, _RoutineTrace)
    return trace.target


def source_of(routine: Routine, target: Target) -> str:
    """Traces a routine, and gives LLVM's text for it as the function `run`."""
    arguments = [Index(f"%{name}") for name in inspect.signature(routine).parameters]
    with tracing(trace := _RoutineTrace(target)):
        routine(*arguments)
    parameters = ", ".join(f"i64 {x}" for x in arguments)
    header = f"define {target.convention} void @run({parameters}) nounwind {{"
    return "\n".join([*trace.declarations, header, *trace.locals, *trace.lines, "ret void", "}"])


@functools.cache
def native(routine: Routine) -> Any:
    """The routine, compiled for this machine. Python lets go of its lock while it calls the result."""
    target = Target.host()
    source = source_of(routine, target)
    library = load(cached(target.key_of(source), lambda: target.assemble(source)), target)
    arguments = [ctypes.c_void_p for _ in inspect.signature(routine).parameters]
    function: Any = ctypes.CFUNCTYPE(None, *arguments)(library.get_function_address("run"))
    function.library = library  # The code lasts only as long as this does.
    return function


def address_of(function: Any) -> int:
    """Where a function of ctypes' lies, for a routine to `call`."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def packed(numbers: Sequence[int]) -> ctypes.Array:
    """The numbers as consecutive words."""
    return (ctypes.c_int64 * len(numbers))(*numbers)


class Word:
    """A number in memory. While another thread may use it too, use the atomic methods, and not `value`."""

    def __init__(self, address: Count) -> None:
        self._pointer = _pointer(address)

    @property
    def value(self) -> Index:
        """The number at this point of the routine. Assigning to it stores one."""
        return Index(current().value(f"load i64, ptr {self._pointer}"))

    @value.setter
    def value(self, new: Count) -> None:
        current().do(f"store i64 {new}, ptr {self._pointer}")

    def read(self) -> Index:
        """Reads the number atomically."""
        return Index(current().value(f"load atomic i64, ptr {self._pointer} seq_cst, align {WORD_BYTES}"))

    def update(self, opcode: str, operand: Count) -> Index:
        """Atomically applies LLVM's "add", "or" or "xchg" (exchange), and gives the number from before."""
        return Index(current().value(f"atomicrmw {opcode} ptr {self._pointer}, i64 {operand} seq_cst"))

    def replace(self, expected: Count, new: Count) -> Mask:
        """Atomically stores `new` if the number is still as `expected`, and gives whether it was."""
        trace = current()
        outcome = trace.value(f"cmpxchg ptr {self._pointer}, i64 {expected}, i64 {new} seq_cst seq_cst")
        return holds("eq", Index(trace.value(f"extractvalue {{i64, i1}} {outcome}, 0")), expected)

    def spin_until(self, wanted: Count) -> None:
        """Waits until another thread has made it the `wanted` number, but for some 0.2 ms at most."""
        trace = current()
        can_pause = _target().triple.startswith("x86_64")
        with loop(3_000 if can_pause else 300_000):
            leave_unless(holds("ne", self.read(), wanted))
            if can_pause:
                trace.do(trace.intrinsic("void", "x86.sse2.pause"))


def size_of(record: Any) -> int:
    """The bytes that a named tuple of this type takes when it is `packed`."""
    return WORD_BYTES * len(record._fields)


def words_at(address: Index, record: Any) -> SimpleNamespace:
    """A `Word` for each field of the `packed` named tuple at an address, given its type."""
    return SimpleNamespace(**{name: Word(address + WORD_BYTES * i) for i, name in enumerate(record._fields)})


def byte_at(address: Index) -> Index:
    """The byte at an address, from 0 to 255."""
    trace = current()
    byte = trace.value(f"load i8, ptr {_pointer(address)}")
    return Index(trace.value(f"zext i8 {byte} to i64"))


def on_stack(numbers: Sequence[Count]) -> Index:
    """Stores the numbers as consecutive words of the routine's own, and gives their address."""
    trace = current()
    start = Index(trace.value(f"ptrtoint ptr {trace.local(f'[{len(numbers)} x i64]')} to i64"))
    for i, number in enumerate(numbers):
        Word(start + WORD_BYTES * i).value = number
    return start


def call(function: Index, *arguments: Count) -> None:
    """Calls the C function at an address."""
    given = ", ".join(f"i64 {x}" for x in arguments)
    current().do(f"call {_target().convention} void {_pointer(function)}({given})")


def forever() -> AbstractContextManager[Index]:
    """Runs the body until a `leave_unless` ends it. Unlike a kernel's `repeat`, it may go on for months."""
    return loop(2**63 - 1)


def _pointer(address: Count) -> str:
    return current().pure(f"inttoptr i64 {address} to ptr")
