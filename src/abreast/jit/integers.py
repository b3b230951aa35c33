"""Whole numbers of 64 bits that differ from lane to lane. Sums and products wrap around."""

from __future__ import annotations

import operator
from dataclasses import dataclass

from abreast.jit.trace import current
from abreast.jit.values import Condition, Mask, Real, Scalar, Traced, operand


@dataclass(frozen=True, eq=False)
class Whole(Traced):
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
    return x.name if isinstance(x, Whole) else f"splat (i64 {(x + 2**63) % 2**64 - 2**63})"


def combine(opcode: str, x: Integer, y: Integer) -> Integer:
    """By LLVM's name for the operation."""
    if isinstance(x, int) and isinstance(y, int) and opcode in _FOLDS:
        return _FOLDS[opcode](x, y)
    trace = current()
    return Whole(trace.pure(f"{opcode} {trace.vector('i64')} {spelled(x)}, {spelled(y)}"))


def compare(predicate: str, x: Integer, y: Integer) -> Mask:
    trace = current()
    return Mask(trace.pure(f"icmp {predicate} {trace.vector('i64')} {spelled(x)}, {spelled(y)}"))


def choose(condition: Condition, x: Integer, y: Integer) -> Integer:
    if not isinstance(condition, Mask):
        return x if condition else y
    trace = current()
    choices = ", ".join(f"{trace.vector('i64')} {spelled(choice)}" for choice in (x, y))
    return Whole(trace.pure(f"select {trace.vector('i1')} {condition.name}, {choices}"))


def converted(opcode: str, name: str, source: str, target: str) -> str:
    trace = current()
    return trace.pure(f"{opcode} {trace.vector(source)} {name} to {trace.vector(target)}")


def truncated(x: Scalar) -> Integer:
    """Towards zero. What does not fit gives some number or other."""
    if not isinstance(x, Real):
        return int(x)
    whole = converted("fptosi", operand(x, x.kind), x.kind, "i64")
    return Whole(current().pure(f"freeze {current().vector('i64')} {whole}"))


def halves_as_floats(x: Integer) -> list[Real]:
    """The bits of its low half and of its high half."""
    halves = (converted("trunc", spelled(half), "i64", "i32") for half in (x, combine("ashr", x, 32)))
    return [Real(converted("bitcast", half, "i32", "float")) for half in halves]
