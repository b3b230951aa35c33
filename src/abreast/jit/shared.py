"""A kernel's arrays that all lanes read alike, such as a weight or a table."""

from abreast.jit.flow import splat
from abreast.jit.integers import Integer, spelled
from abreast.jit.memory import gather
from abreast.jit.trace import current
from abreast.jit.values import Real


class Shared:
    """The kernel's array number `position`, as a flat list. It may change between runs, but not in one."""

    def __init__(self, position: int, kind: str) -> None:
        self._position = position
        self._kind = kind

    def __getitem__(self, place: Integer) -> Real:
        """One element, which is the same for all lanes if `place` is a plain number."""
        trace, kind = current(), self._kind
        start = f"getelementptr {kind}, ptr {trace.array(self._position)}"
        if not isinstance(place, int):
            return gather(trace.pure(f"{start}, {trace.vector('i64')} {spelled(place)}"), kind, trace.pure)
        element = trace.pure(f"load {kind}, ptr {trace.pure(f'{start}, i64 {place}')}")
        return splat(element, kind)
