"""The LLVM instructions that a running program has recorded so far."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count

BYTES = {"float": 4, "double": 8, "i8": 1, "i32": 4, "i64": 8}


def rounded_up(size: int, unit: int) -> int:
    """The least multiple of `unit` that is at least `size`."""
    return -(-size // unit) * unit


class Trace:
    """The body of one function, which works on `width` lanes at once."""

    def __init__(self, width: int, can_round: bool = True, real: str = "float") -> None:
        self.width = width
        self.real = real
        """The working precision. With "double", nothing is rounded to float32."""
        self.is_solo = False
        """Whether this is the body of a `Solo`."""
        self.can_round = can_round
        """Whether the target has an instruction that rounds to whole numbers."""
        self.group = width
        """How many lanes branch together. On a GPU that is more than a register holds."""
        self.lines: list[str] = []
        self.locals: list[str] = []
        self.declarations: dict[str, None] = {}
        self.scratch_bytes = 0
        self.loop_exits: list[str] = []
        self._numbers = count()
        self._defined: set[str] = set()
        self._known: list[dict[str, str]] = [{}]

    def vector(self, element: str) -> str:
        """LLVM's type for one `element` in each lane."""
        return f"<{self.width} x {element}>"

    def suffix(self, element: str) -> str:
        """How the names of LLVM's own functions spell that type, such as "v8f32"."""
        return f"v{self.width}" + (element if element.startswith("i") else f"f{8 * BYTES[element]}")

    def label(self) -> str:
        """A new name for a block of code."""
        return f"block{next(self._numbers)}"

    def do(self, instruction: str) -> None:
        """Records an instruction that has no result."""
        self.lines.append(instruction)

    def value(self, instruction: str) -> str:
        """Records an instruction whose result depends on when it runs, such as a load."""
        name = f"%v{next(self._numbers)}"
        self.do(f"{name} = {instruction}")
        return name

    def pure(self, instruction: str) -> str:
        """Records an instruction, unless its result is at hand already."""
        for known in self._known:
            if instruction in known:
                return known[instruction]
        name = self._known[-1][instruction] = self.value(instruction)
        return name

    def local(self, type_: str) -> str:
        """Makes room on the stack for a value of `type_`, and gives its address."""
        name = f"%local{next(self._numbers)}"
        self.locals.append(f"{name} = alloca {type_}")
        return name

    def reserve_scratch(self, size: int, alignment: int) -> int:
        """Sets so many bytes of the thread's scratch memory aside, and gives where they start."""
        start = rounded_up(self.scratch_bytes, alignment)
        self.scratch_bytes = start + size
        return start

    def prefetch(self, address: str) -> None:
        """Asks for the cache line at an address, and does not wait for it."""
        for_reading_data = ("i32", "0"), ("i32", "3"), ("i32", "1")
        self.do(self.intrinsic("void", "prefetch.p0", ("ptr", address), *for_reading_data))

    def intrinsic(self, returns: str, name: str, *arguments: tuple[str, str]) -> str:
        """The text of a call to one of LLVM's own functions, given each argument's type and value."""
        self.declarations[f"declare {returns} @llvm.{name}({', '.join(t for t, _ in arguments)})"] = None
        return f"call {returns} @llvm.{name}({', '.join(map(' '.join, arguments))})"

    def define(self, signature: str, body: Callable[[], str]) -> None:
        """Adds a function to the module, unless it has it. `body` traces it, and gives its typed result."""
        if signature in self._defined:
            return
        self._defined.add(signature)
        inner = copy.copy(self)
        inner.lines = []
        inner.locals = []
        inner._known = [{}]
        with tracing(inner):
            result = body()
        lines = "\n".join([*inner.locals, *inner.lines, f"ret {result}"])
        self.declarations[f"define internal {signature} memory(none) willreturn #0 {{\n{lines}\n}}"] = None

    def solo(self) -> "Trace":
        """The trace of another function in the same module, for one lane, with its own scratch memory."""
        inner = Trace(1, self.can_round, self.real)
        inner.is_solo = True
        inner.declarations = self.declarations
        inner._numbers = self._numbers
        return inner

    def branch(self, condition: str, otherwise: str) -> None:
        """Carries on if `condition` holds, and jumps to `otherwise` if not."""
        then = self.label()
        self.do(f"br i1 {condition}, label %{then}, label %{otherwise}\n{then}:")

    def in_any_lane(self, mask: str) -> str:
        """Records a test of whether `mask` holds in any lane, and names the result."""
        bits = self.pure(f"bitcast {self.vector('i1')} {mask} to i{self.width}")
        return self.pure(f"icmp ne i{self.width} {bits}, 0")

    def first_lane(self, values: str, kind: str = "float") -> str:
        """Records taking the first lane's value out of `values`, and names the result."""
        return self.pure(f"extractelement {self.vector(kind)} {values}, i64 0")

    def own_part(self, cell: str, kind: str) -> str:
        """The address of this register's part of a cell in scratch memory, which has a value for each lane of
        the group.
        """
        return cell

    def lane_numbers(self) -> str:
        """Each lane's number within its group, as LLVM spells a vector."""
        return f"<{', '.join(f'i32 {lane}' for lane in range(self.width))}>"

    def array(self, number: int) -> str:
        """The address of one of the kernel's arrays."""
        return self._entry("ptr", "%arrays", number)

    def element(self, array: int, columns: int, kind: str, lane: int, column: str, private: bool) -> str:
        """The address of a value in a lane's row of one of the kernel's arrays."""
        first = self.array(array)
        start = self.pure(f"getelementptr [{columns} x {kind}], ptr {first}, i32 {self.row(lane)}")
        return self.pure(f"getelementptr {kind}, ptr {start}, i64 {column}")

    def row(self, lane: int) -> str:
        """The number of a lane's row, as an i32."""
        return self._entry("i32", "%ids", lane)

    def _entry(self, type_: str, table: str, number: int) -> str:
        slot = self.pure(f"getelementptr {type_}, ptr {table}, i64 {number}")
        return self.pure(f"load {type_}, ptr {slot}, !invariant.load !{{}}")

    @contextmanager
    def widened(self, width: int) -> Iterator[None]:
        """Within the block, numbers have this many lanes. No number may cross its border."""
        own = self.width
        self.width = width
        yield
        self.width = own

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Marks code that may be skipped, so that what it computes is not reused after it."""
        self._known.append({})
        yield
        self._known.pop()


_current: ContextVar[Trace] = ContextVar("trace")
current = _current.get


@contextmanager
def tracing(trace: Trace) -> Iterator[None]:
    """Makes `trace` the one that operations on lane values record to, within the block."""
    token = _current.set(trace)
    try:
        yield
    finally:
        _current.reset(token)
