"""Functions that lanes call one at a time.

A search takes another path in each lane, and few lanes need it at once. In step with each other they would
all pay for the longest. Alone, a lane's `when` and `loop` are its own, and any of its numbers can be an
`Index`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from abreast.jit.memory import leaves_of, shaped_like
from abreast.jit.trace import current, rounded_up, tracing
from abreast.jit.values import Condition, Mask, Real, operand


class Solo:
    """A traced function whose code is in the kernel once, however many places call it.

    It may use only its arguments and `Constants`. Every call must give arguments of the same shapes.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._name = ""

    def __call__(self, lanes: Condition, otherwise: Any, *arguments: Any) -> Any:
        """The function's result in `lanes`, and `otherwise`, which has its shape, in the others."""
        trace = current()
        if trace.is_solo:
            return self._function(*arguments)
        values = leaves_of([*arguments, otherwise])
        lanes_type = trace.vector(trace.real)
        if not self._name:
            self._define(list(arguments), len(values))
        for place, value in enumerate(values):
            trace.do(f"store {lanes_type} {operand(value, trace.real)}, ptr {self._slot(place)}")
        with _each_lane(lanes) as lane:
            own = trace.value(f"getelementptr {trace.real}, ptr {self._slots}, i32 {lane}")
            trace.do(f"call void {self._name}(ptr {own}, ptr {self._own_scratch()})")
        places = range(len(leaves_of(list(arguments))), len(values))
        loaded = (trace.value(f"load {lanes_type}, ptr {self._slot(place)}") for place in places)
        return shaped_like(otherwise, (Real(name, trace.real) for name in loaded))

    def _define(self, arguments: list[Any], slots: int) -> None:
        """Arguments and results pass through slots on the caller's stack, each with a value for each lane."""
        outer = current()
        self._name = f"@{outer.label()}"
        self._slots = outer.local(f"[{slots} x {outer.vector(outer.real)}]")
        with tracing(inner := outer.solo()):
            kind = inner.real
            count = len(leaves_of(arguments))
            addresses = [
                inner.value(f"getelementptr {kind}, ptr %slots, i64 {place * outer.width}")
                for place in range(slots)
            ]
            loaded = (Real(inner.value(f"load <1 x {kind}>, ptr {at}"), kind) for at in addresses[:count])
            result = self._function(*shaped_like(arguments, loaded))
            for address, value in zip(addresses[count:], leaves_of(result), strict=True):
                inner.do(f"store <1 x {kind}> {operand(value, kind)}, ptr {address}")
        body = "\n".join([*inner.locals, *inner.lines, "ret void"])
        signature = f"void {self._name}(ptr noalias %slots, ptr noalias %scratch)"
        outer.declarations[f"define internal {signature} #0 {{\n{body}\n}}"] = None
        self._scratch_bytes = rounded_up(inner.scratch_bytes, 64)
        self._scratch_start = outer.reserve_scratch(self._scratch_bytes * (outer.group // outer.width), 64)

    def _slot(self, place: int) -> str:
        trace = current()
        return trace.pure(f"getelementptr {trace.vector(trace.real)}, ptr {self._slots}, i64 {place}")

    def _own_scratch(self) -> str:
        """A CPU's lanes take turns with one piece of scratch memory. A GPU's threads have one each."""
        trace = current()
        start = trace.value(f"getelementptr i8, ptr %scratch, i64 {self._scratch_start}")
        return trace.own_part(start, f"[{self._scratch_bytes} x i8]")


@contextmanager
def _each_lane(lanes: Condition) -> Iterator[str]:
    """Loops over the lanes where a condition holds, and names each one's number within its register."""
    trace = current()
    mask = lanes.name if isinstance(lanes, Mask) else f"splat (i1 {str(bool(lanes)).lower()})"
    bits = trace.value(f"bitcast {trace.vector('i1')} {mask} to i{trace.width}")
    left = trace.local("i32")
    start = trace.label()
    end = trace.label()
    trace.do(f"store i32 {trace.value(f'zext i{trace.width} {bits} to i32')}, ptr {left}")
    trace.do(f"br label %{start}\n{start}:")
    with trace.scope():
        now = trace.value(f"load i32, ptr {left}")
        trace.branch(trace.value(f"icmp ne i32 {now}, 0"), end)
        others = trace.value(f"and i32 {now}, {trace.value(f'sub i32 {now}, 1')}")
        trace.do(f"store i32 {others}, ptr {left}")
        yield trace.value(trace.intrinsic("i32", "cttz.i32", ("i32", now), ("i1", "true")))
    trace.do(f"br label %{start}\n{end}:")
