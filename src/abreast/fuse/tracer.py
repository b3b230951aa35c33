"""Watches torch run a function, and records the same work for one environment's row.

A tensor is one of three kinds. One that differs between environments has a `Region`. One that the function
has made from plain numbers is a constant. Any other is from `Outside`.

Torch still does each operation that makes a tensor, so that shapes and types are right. The tracer works out
the same result as cells (`cells.py`), for one row. Writes to the stages' memory change only the cells.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from abreast.fuse import cells
from abreast.fuse.cells import KINDS, Cell, OwnRow, UntraceableError
from abreast.fuse.interception import FACTORIES, TAKES_VALUES_OUT, accepts, following, tensors_in, unfollowed
from abreast.fuse.operations import OPERATIONS, is_own_row, pick_from_rows, put_in_rows
from abreast.fuse.outside import Outside
from abreast.fuse.pointwise import COMPARISONS, POINTWISE, as_row, cast
from abreast.fuse.regions import Region
from abreast.fuse.stages import Memory, Stage
from abreast.jit.rows import Rows
from abreast.jit.trace import current
from abreast.jit.values import Array, elementwise, negation

MOST_COLUMNS = 2000
"""Each element is an instruction. Wider rows compile slowly, and torch is quick with them anyway."""
MOST_ENGINE_COLUMNS = 10_000
"""The limit if a stage acts on the engine. A parameter has a value for each box of a terrain; few vary."""
MOST_INSTRUCTIONS = 100_000
"""The limit for one stage. That many take LLVM some ten seconds."""

_INDEXED_WRITES = ("index_put", "index_copy", "index_fill")


class _Bound(NamedTuple):
    """A tensor of the stages' memory, the kernel's array for it, and its cells."""

    tensor: Tensor
    rows: Rows
    region: Region


class Tracer:
    """Follows stages into one kernel. Tracing changes none of their memory."""

    def __init__(self, memory: Memory) -> None:
        self.arrays: list[Tensor] = []
        """The kernel's arrays, in order."""
        self.outside = Outside(self.arrays)
        self.faults: Tensor | None = None
        """If the kernel can meet `errors`: the first that each row met, counted from one."""
        self.errors: list[tuple[type[Exception], str]] = []
        """What torch would raise, and its message."""
        self.own_rows = memory.every_row
        """The row numbers that stages are given."""
        self._memory = memory
        self._count = len(memory.every_row)
        self._most_columns = MOST_COLUMNS
        self._bound: list[_Bound] = []
        self._made: WeakKeyDictionary[Any, Region | None] = WeakKeyDictionary()
        """By storage, each tensor that a stage has made: its region, or None while it is a constant."""
        ids = self._bind(memory.every_row)
        self._own_row = np.array([OwnRow(ids.cells()[0].name)], object)
        ids.write(memory.every_row, self._own_row)
        ids.is_changed = False
        self._fault: Cell = 0
        self._mask: Cell = True
        self._is_partial = False
        self._last_line = 0

    def follow(self, stage: Stage, is_masked: bool) -> None:
        """Adds a stage's work. If `is_masked`, the kernel will run on only some of the rows."""
        self._stage = stage
        self._most_columns = MOST_ENGINE_COLUMNS if stage.then else MOST_COLUMNS
        self._last_line = len(current().lines) + MOST_INSTRUCTIONS
        self._is_partial = is_masked or stage.where is not None
        with following(self):
            mask = None if stage.where is None else stage.where()
        self._mask = True if mask is None else self._as_cells(mask)[0]
        with following(self):
            stage.run(self._memory.every_row)

    def finish(self) -> tuple[list[Tensor], list[Tensor]]:
        """Has the kernel store its changes. Gives the tensors that change, and those that it stores."""
        changed, stored = [], []
        for tensor, rows, region in self._bound:
            if not region.is_changed:
                continue
            changed.append(tensor)
            if not (region.is_read_since and self._is_temporary(region)):
                self._store(rows, tensor.dtype, region.cells())
                stored.append(tensor)
        if not isinstance(self._fault, int) or self._fault:
            self.faults = torch.zeros_like(self.own_rows, dtype=torch.int32)
            rows = self._add_array(self.faults)
            earlier = cells.loaded(rows.column(0))
            first = cells.choose(cells.equal(earlier, 0), self._fault, earlier)
            self._store(rows, torch.int32, np.array([first], object))
        return changed, stored

    def on_lanes(self, function: Callable[..., Array], *tensors: Tensor) -> Tensor:
        """Applies a function of lane values to each environment's rows, for a float32 result."""
        with unfollowed():
            values = function(*(as_row(self._as_cells(tensor))[0] for tensor in tensors))
            self._hold(result := torch.zeros(self._count, *values.shape, dtype=torch.float32), values[None])
        return result

    def is_own_rows(self, ids: object) -> bool:
        """Whether these are the row numbers that the stage was given."""
        with unfollowed():
            return isinstance(ids, Tensor) and is_own_row(self._as_cells(ids))

    def require(self, holds: Tensor, complaint: str) -> None:
        """Has a `ValueError` raised after the kernel's run, if `holds` was false anywhere in a row."""
        with unfollowed():
            found = self._as_cells(holds)
            each = found.ravel() if isinstance(found, np.ndarray) else [bool(found.all())]
            self._note_fault(functools.reduce(operator.and_, each, True), ValueError, complaint)

    def leave_to_calls(self, outputs: Sequence[Tensor]) -> None:
        """The stage has acted on the engine, whose kernels will write `outputs` only after this one."""
        if not self._stage.then:
            raise UntraceableError("it acts on the engine, as only an Event should")
        with unfollowed():
            for region in filter(None, map(self._region, outputs)):
                region.is_stale = True

    def let_out(self, tensor: Tensor) -> None:
        """A tensor's values are about to become Python's, and so constants of the kernel."""
        if isinstance(self._as_cells(tensor), np.ndarray):
            raise UntraceableError(TAKES_VALUES_OUT)

    def run(self, operation: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
        """Every operation of torch's comes through here."""
        name = operation.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in operation.tags:
            raise UntraceableError("it draws from torch's own generator, not from env.draw")
        if len(current().lines) > self._last_line:
            raise UntraceableError("it is too much work for one kernel")
        if name == "lift_fresh" and not arguments[0].untyped_storage().resizable():
            return arguments[0]  # It shares a NumPy array's memory.
        if name in FACTORIES or name == "lift_fresh":
            return self._constant(name, operation(*arguments, **options))
        if operation.is_view or name == "_unsafe_view":
            return self._view(arguments[0], operation(*arguments, **options))

        own_options = dict(options)
        target = own_options.pop("out", arguments[0]) if operation._schema.is_mutable else None
        tensors = tensors_in([arguments, list(options.values())])
        if target is not None and not target.numel():
            return target
        varies = any(map(self._region, tensors))
        if target is not None and (varies or target.untyped_storage() not in self._made):
            self._write(name.removesuffix("_"), target, arguments, own_options, is_out="out" in options)
            return target
        if varies:
            return self._per_row(name, operation, arguments, options)
        return self._for_all_rows(name, operation, arguments, options, target)

    def _view(self, base: Tensor, views: Any) -> Any:
        if (region := self._region(base)) and not all(
            region.spans_rows(x) for x in tensors_in(views) if x.numel()
        ):
            raise UntraceableError("it picks out some of the environments")
        return views

    def _constant(self, name: str, result: Any) -> Any:
        for tensor in tensors_in(result):
            self._made[tensor.untyped_storage()] = None
            if "empty" in name:
                tensor.zero_()
        return result

    def _for_all_rows(
        self,
        name: str,
        operation: Any,
        arguments: Sequence[Any],
        options: dict[str, Any],
        target: Tensor | None,
    ) -> Any:
        """An operation on tensors that are the same for all environments. Torch does it now."""
        live = [x for x in tensors_in(arguments) if self._is_live(x)]
        if live and target is None and _takes(POINTWISE, name, arguments, options):
            result = operation(*arguments, **options)
            if 0 < result.numel() <= MOST_COLUMNS:
                # Its first axis may or may not be the environments', so the cells get one more.
                operands = [self._operand(name, x, result.ndim + 1) for x in arguments]
                values = cast(
                    POINTWISE[name](_working_type(name, arguments, result), *operands, **options),
                    result.dtype,
                )
                self.outside.derive(
                    result, np.broadcast_to(values, (1, *result.shape)).reshape(result.shape), live
                )
                return self._constant(name, result)
        self._as_cells([arguments, list(options.values())])
        result = operation(*arguments, **options)
        return result if target is not None else self._constant(name, result)

    def _per_row(self, name: str, operation: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
        """An operation with a new result that differs between environments."""
        _require_known(name, arguments, options)
        if name == "index" and any(
            x.dtype == torch.bool and self._region(x) for x in tensors_in(arguments[1])
        ):
            raise UntraceableError("it picks values by a mask: use torch.where")
        # State that is yet to be written could hold any index, so torch is given harmless ones.
        result = operation(
            *(self._zero_indices(x) if "index" in name or name == "gather" else x for x in arguments),
            **options,
        )
        results = tensors_in(result)
        if any(x.shape[:1] != (self._count,) for x in results):
            raise UntraceableError(f"its {name} works across environments")
        if results[0].numel():
            values = self._values(name, arguments, options, results[0])
            for tensor, own in zip(results, values if isinstance(values, tuple) else [values], strict=True):
                self._hold(tensor, own)
        return result

    def _write(
        self, name: str, target: Tensor, arguments: Sequence[Any], options: dict[str, Any], is_out: bool
    ) -> None:
        """An operation in place, or with an `out` argument."""
        operands = list(arguments)
        if not is_out and (name in ("copy", "fill", "zero") or self._is_at_own_rows(name, arguments)):
            operands[0] = np.zeros((1, *target.shape[1:]), object)  # It is written over, so it is not loaded.
        _require_known(name, operands, options)
        region = self._writable(target)
        values = self._values(name, operands, options, target)
        if self._is_lasting(region) and self._is_partial:
            if is_out or not self._is_at_own_rows(name, operands):
                raise UntraceableError("it changes rows other than those of draw.ids")
            if self._mask is not True:
                values = elementwise(cells.choose)(
                    self._mask, cast(values, target.dtype), region.read(target)
                )
        region.write(target, _wrapped(values, target))

    def _is_at_own_rows(self, name: str, arguments: Sequence[Any]) -> bool:
        """Whether this is a write such as `x[draw.ids] = values`."""
        if name not in _INDEXED_WRITES:
            return False
        indices = arguments[1] if name == "index_put" else [None] * arguments[1] + [arguments[2]]
        return len(indices) == 1 and is_own_row(self._as_cells(indices[0]))

    def _values(self, name: str, arguments: Sequence[Any], options: dict[str, Any], result: Tensor) -> Any:
        """The cells of one row of an operation's result."""
        self._check_width(result)
        if any(isinstance(x, np.ndarray) for x in self._as_cells(list(options.values()))):
            raise UntraceableError(f"it gives {name} a tensor as an option")
        if name in POINTWISE:
            operands = [self._operand(name, x, result.ndim) for x in arguments]
            return POINTWISE[name](_working_type(name, arguments, result), *operands, **options)
        if name in ("index", "index_select") and not self._region(arguments[0]):
            return self._look_up(name, *arguments)
        operands = self._as_cells(arguments)
        if name == "index_put" and self._count == 1 and isinstance(operands[2], np.ndarray):
            operands[2] = operands[2].tolist()  # Torch has dropped its leading axes, and one row cannot mix.
        if name == "gather":
            operands[2] = self._in_bounds(as_row(operands[2]), 0, arguments[0].shape[arguments[1]])
        if name in ("index", "index_put") and self._is_a_column_of_each_row(arguments[1]):
            x, [_, column], *new = operands
            column = self._in_bounds(column, -x.shape[1], x.shape[1])
            return (put_in_rows if new else pick_from_rows)(result.dtype, x, column, *new)
        return OPERATIONS[name](_working_type(name, arguments, result), *operands, **options)

    def _is_a_column_of_each_row(self, indices: Sequence[Tensor | None]) -> bool:
        """Whether these index as in `x[arange(len(x)), column]`."""
        given = [x for x in indices if x is not None and x.ndim == 1 and x.dtype != torch.bool]
        if not len(given) == len(indices) == 2:
            return False
        rows, column = self._as_cells(given)
        is_each_row = torch.equal(rows, self.own_rows) if isinstance(rows, Tensor) else is_own_row(rows)
        return is_each_row and isinstance(column, np.ndarray)

    def _look_up(self, name: str, table: Tensor, *rest: Any) -> Array:
        """Indexes a tensor that all environments share by indices that differ between them."""
        given = rest[0] if name == "index" else [None] * rest[0] + [rest[1]]
        if not all(x is not None and self._region(x) and x.dtype != torch.bool for x in given):
            raise UntraceableError("it indexes a table by a mask, or not by its first axes")
        indices = [
            self._in_bounds(self._as_cells(index), -size if name == "index" else 0, size)
            for index, size in zip(given, table.shape, strict=False)
        ]
        if len({index.ndim for index in indices}) > 1:
            raise UntraceableError("its broadcasting mixes environments")
        return self.outside.look_up(table, indices)

    def _in_bounds(self, indices: Array, least: int, size: int) -> Array:
        """The indices, counted from the start. One out of bounds is noted as a fault, and becomes zero."""

        def checked(index: Cell) -> Cell:
            fits = cells.at_most(least, index) & cells.less(index, size)
            self._note_fault(fits, IndexError, f"{self._stage.name}: an index is out of bounds")
            return cells.choose(fits, cells.choose(cells.less(index, 0), cells.add(index, size), index), 0)

        if not size:
            raise UntraceableError("it indexes an empty tensor")
        return elementwise(checked)(indices)

    def _note_fault(self, holds: Cell, kind: type[Exception], message: str) -> None:
        if (kind, message) not in self.errors:
            self.errors.append((kind, message))
        is_first = self._mask & negation(holds) & cells.equal(self._fault, 0)
        self._fault = cells.choose(is_first, self.errors.index((kind, message)) + 1, self._fault)

    def _zero_indices(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._zero_indices(part) for part in value]
        is_index = isinstance(value, Tensor) and value.dtype in (torch.int64, torch.int32)
        return torch.zeros_like(value) if is_index and self._region(value) else value

    def _operand(self, name: str, value: Any, ndim: int) -> Any:
        """As `_as_cells`, for a pointwise result of `ndim` axes. Here live tensors need not be frozen."""
        if not (isinstance(value, Tensor) and self._is_live(value)) or name == "remainder":
            return self._as_cells(value)
        if value.ndim == ndim and len(value) > 1:  # It has a row for each environment.
            return self.outside.look_up(value, [self._own_row])
        return self.outside.read(value).reshape([1] * (ndim - value.ndim) + list(value.shape))

    def _is_live(self, tensor: Tensor) -> bool:
        """Whether the kernel can read it as it runs: a float tensor from outside, or one made from such."""
        # Torch lets a single number on the CPU meet a GPU's tensors, but a kernel there cannot read it.
        if self._region(tensor) or not tensor.numel() or tensor.device != self.own_rows.device:
            return False
        is_outside = tensor.untyped_storage() not in self._made
        return self.outside.is_derived(tensor) or (is_outside and tensor.is_floating_point())

    def _as_cells(self, value: Any) -> Any:
        """Turns each tensor that differs between environments into its cells. Others stay, as constants."""
        if isinstance(value, list | tuple):
            return [self._as_cells(part) for part in value]
        if not isinstance(value, Tensor):
            return value
        if region := self._region(value):
            return region.read(value)
        if value.untyped_storage() not in self._made or self.outside.is_derived(value):
            self.outside.freeze(value)
        return value

    def _region(self, tensor: Tensor) -> Region | None:
        """Where its cells are, or None if it is alike in all environments. Memory is bound on first use."""
        if not tensor.numel():
            return None
        storage = tensor.untyped_storage()
        if storage in self._made:
            return self._made[storage]
        if region := next((x.region for x in self._bound if x.region.holds(tensor)), None):
            return region
        memory = [*self._memory.lasting(), *self._memory.temporaries]
        sharing = [x for x in memory if x.untyped_storage() is storage and x.numel()]
        for candidate in sharing:
            if 0 <= tensor.data_ptr() - candidate.data_ptr() < candidate.nbytes:
                return self._bind(candidate)
        if sharing:
            raise UntraceableError("it uses the Sim's inputs, and not only its outputs")
        return None

    def _writable(self, target: Tensor) -> Region:
        """A constant that the function has made itself may take values that differ between environments."""
        if region := self._region(target):
            return region
        storage = target.untyped_storage()
        if storage not in self._made or storage.nbytes() % (self._count * target.itemsize):
            raise UntraceableError("it changes a tensor that is no buffer; use env.buffer or a Stateful term")
        whole = self._as_cells(target.new_empty(0).set_(storage).view(self._count, -1))
        constants = as_row(whole)[0]
        region = self._made[storage] = Region(whole, lambda: cast(constants, target.dtype))
        return region

    def _is_temporary(self, region: Region) -> bool:
        return any(x.numel() and region.holds(x) for x in self._memory.temporaries)

    def _is_lasting(self, region: Region) -> bool:
        return any(region is x.region for x in self._bound) and not self._is_temporary(region)

    def _hold(self, result: Tensor, values: Array) -> None:
        """Takes a new tensor to have these cells in each row. All are written, so none is ever loaded."""
        region = self._made[result.untyped_storage()] = Region(result, list)  # type: ignore[arg-type]
        region.write(result, _wrapped(values, result))

    def _check_width(self, tensor: Tensor) -> None:
        if tensor.numel() > self._most_columns * self._count:
            raise UntraceableError(f"torch is quicker with its rows of more than {self._most_columns} values")

    def _add_array(self, tensor: Tensor) -> Rows:
        """Adds a tensor to the kernel's arrays."""
        if tensor.dtype not in KINDS:
            raise UntraceableError(f"it computes with {tensor.dtype}")
        self._check_width(tensor)
        self.arrays.append(real := self._memory.stand_ins.get(tensor, tensor))
        columns = tensor.numel() // self._count
        return Rows(len(self.arrays) - 1, columns, KINDS[tensor.dtype], private=real is not tensor)

    def _bind(self, tensor: Tensor) -> Region:
        rows = self._add_array(tensor)
        region = Region(tensor, lambda: np.array([cells.loaded(x) for x in rows.read()], object))
        self._bound.append(_Bound(tensor, rows, region))
        return region

    def _store(self, rows: Rows, dtype: torch.dtype, values: Array) -> None:
        rows.write(np.array([cells.storable(x, KINDS[dtype]) for x in values], object))


def _wrapped(values: Array, result: Tensor) -> Array:
    """Whole numbers have 64 bits in a kernel, so an int32 must be made to overflow."""
    return elementwise(cells.wrapped)(values) if result.dtype == torch.int32 else values


def _working_type(name: str, arguments: Sequence[Any], result: Tensor) -> torch.dtype:
    """The type that torch computes in, which for a comparison or a write is not the result's."""
    if name in COMPARISONS or name == "bucketize":
        return torch.result_type(arguments[0], arguments[-1])
    if name in ("add", "sub", "mul", "div") and all(isinstance(x, Tensor) for x in arguments):
        return torch.promote_types(torch.result_type(*arguments), result.dtype)
    return result.dtype


def _takes(
    operations: dict[str, Callable[..., Any]], name: str, arguments: Sequence[Any], options: dict[str, Any]
) -> bool:
    """Whether a table has the operation in this form. Each of its functions takes a type first."""
    return name in operations and accepts(operations[name], [None, *arguments], options)


def _require_known(name: str, arguments: Sequence[Any], options: dict[str, Any]) -> None:
    if name == "_local_scalar_dense":
        raise UntraceableError(TAKES_VALUES_OUT)
    if not _takes(OPERATIONS, name, arguments, options):
        how = f" with {', '.join(options)}" if options else " in that form" if name in OPERATIONS else ""
        raise UntraceableError(f"the compiler does not know torch's {name}{how}")
