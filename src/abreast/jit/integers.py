"""Whole numbers of 64 bits that differ from lane to lane. Sums and products wrap around."""

from __future__ import annotations

import operator
from dataclasses import dataclass

from abreast.jit.trace import current
from abreast.jit.values import Condition, Mask, Real, Scalar, Traced, operand


@dataclass(frozen=True, eq=False)
class Whole(Traced):
    """A whole number of 64 bits in each lane."""

    name: str


Integer = Whole | int

_FOLDS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "ashr": operator.rshift,
}


def spelled(x: Integer) -> str:
    """`x` as LLVM spells a vector of 64-bit integers."""
    return x.name if isinstance(x, Whole) else f"splat (i64 {(x + 2**63) % 2**64 - 2**63})"


def combine(opcode: str, x: Integer, y: Integer) -> Integer:
    """Applies to `x` and `y` the integer operation that LLVM calls `opcode`, such as "add" or "xor"."""
    if isinstance(x, int) and isinstance(y, int) and opcode in _FOLDS:
        return _FOLDS[opcode](x, y)
    trace = current()
    return Whole(trace.pure(f"{opcode} {trace.vector('i64')} {spelled(x)}, {spelled(y)}"))


def compare(predicate: str, x: Integer, y: Integer) -> Mask:
    """Compares whole numbers by one of LLVM's predicates, such as "slt" or "eq"."""
    trace = current()
    return Mask(trace.pure(f"icmp {predicate} {trace.vector('i64')} {spelled(x)}, {spelled(y)}"))


def choose(condition: Condition, x: Integer, y: Integer) -> Integer:
    """`x` in the lanes where the condition holds, and `y` in the others."""
    if not isinstance(condition, Mask):
        return x if condition else y
    trace = current()
    choices = ", ".join(f"{trace.vector('i64')} {spelled(choice)}" for choice in (x, y))
    return Whole(trace.pure(f"select {trace.vector('i1')} {condition.name}, {choices}"))


def converted(opcode: str, name: str, source: str, target: str) -> str:
    """Converts the vector `name` from one element type to another by LLVM's `opcode`, and names
    the result.
    """
    trace = current()
    return trace.pure(f"{opcode} {trace.vector(source)} {name} to {trace.vector(target)}")


def truncated(x: Scalar) -> Integer:
    """`x` rounded towards zero, as a whole number. What does not fit gives some number or other."""
    if not isinstance(x, Real):
        return int(x)
    whole = converted("fptosi", operand(x, x.kind), x.kind, "i64")
    return Whole(current().pure(f"freeze {current().vector('i64')} {whole}"))


def halves_as_floats(x: Integer) -> list[Real]:
    """Two floats with the same bits as the low half and the high half of `x`."""
    halves = (converted("trunc", spelled(half), "i64", "i32") for half in (x, combine("ashr", x, 32)))
    return [Real(converted("bitcast", half, "i32", "float")) for half in halves]
