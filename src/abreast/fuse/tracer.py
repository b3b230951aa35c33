"""Watches torch run a function, and records the same work for one environment's row."""

import contextlib
import inspect
import pickle
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from abreast.fuse import cells
from abreast.fuse.cells import KINDS, OwnRow, UntraceableError
from abreast.fuse.operations import COMPARISONS, OPERATIONS, as_row
from abreast.fuse.regions import Region
from abreast.jit.rows import Rows
from abreast.jit.values import Array

_active: ContextVar["Tracer | None"] = ContextVar("tracer", default=None)
active = _active.get
"""The tracer that is following this code, if any is."""

MOST_COLUMNS = 2000
"""Each element is an instruction. Wider rows compile slowly, and torch is quick with them anyway."""
_UNSEEN_READS = (Tensor.numpy, Tensor.tolist, Tensor.__array__, Tensor.__dlpack__)
_FROM_LISTS = (torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor)


class Tracer:
    def __init__(self, every_row: Tensor, state: Callable[[], Iterable[Tensor]]) -> None:
        """`state` gives the lasting tensors that a function may read and change. Tracing changes none."""
        self.arrays: list[Tensor] = []
        """The kernel's, in order."""
        self.beforehand: list[tuple[int, Callable[[], Tensor]]] = []
        """The arrays that torch must fill before each run, and how."""
        self._count, self._state = len(every_row), state
        self._bound: list[tuple[Tensor, Rows, Region]] = []
        self._made: WeakKeyDictionary[Any, Region | None] = WeakKeyDictionary()
        own = self._bind(every_row)
        own.cells[0] = OwnRow(own.cells[0].name)

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        generators = _global_generators()
        # In inference mode torch would not break its operations down into the few that we know.
        with torch.inference_mode(False), torch.no_grad(), _Reads(), _Operations(), _set(self):
            yield
        if _global_generators() != generators:
            raise UntraceableError("a draw from Python's or NumPy's own generator")

    def take(self, tensor: Tensor) -> tuple[int, Tensor]:
        """An array that is given anew for each run: its number, and a tensor to trace with."""
        if tensor.shape[:1] != (self._count,):
            raise UntraceableError("a tensor that lacks a row for each environment")
        with _set(None), torch.inference_mode(False):
            self._bind(own := tensor.clone(memory_format=torch.contiguous_format))
        return len(self.arrays) - 1, own

    def give(self, tensor: Tensor) -> int:
        """Has the kernel write a result. Gives the number of its array."""
        if tensor.shape[:1] != (self._count,):
            raise UntraceableError("a result that lacks a row for each environment")
        values = as_row(self._lifted(tensor))
        self._store(self._rows(tensor), tensor.dtype, values.ravel())
        return len(self.arrays) - 1

    def finish(self) -> None:
        for tensor, rows, region in self._bound:
            if region.is_changed:
                self._store(rows, tensor.dtype, region.cells)

    def left_to_torch(self, function: Callable[[], Tensor]) -> Tensor:
        """Torch runs it ahead of the kernel, which is right only if the kernel has changed nothing so far."""
        if any(region.is_changed for *_, region in self._bound):
            raise UntraceableError("a term for torch that comes after a change")
        with _set(None):
            number, tensor = self.take(function())
        self.beforehand.append((number, function))
        return tensor

    def on_lanes(self, function: Callable[..., Array], *tensors: Tensor) -> Tensor:
        """Applies a function of lane values to each environment's rows, for a float32 result."""
        with _set(None):
            values = function(*(as_row(self._lifted(tensor))[0] for tensor in tensors))
            self._hold(result := torch.zeros(self._count, *values.shape), values[None])
        return result

    def run(self, operation: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
        """Every operation of torch's comes through here."""
        if operation.is_view or operation is torch.ops.aten._unsafe_view.default:
            return operation(*arguments, **options)
        if torch.Tag.nondeterministic_seeded in operation.tags:
            raise UntraceableError("a draw from torch's own generator")
        name, own_options = operation.overloadpacket.__name__, dict(options)
        in_place = operation._schema.is_mutable
        target = own_options.pop("out", arguments[0]) if in_place else None
        lifted = self._lifted([arguments, list(own_options.values())])
        is_lasting = target is not None and target.numel() > 0 and target.untyped_storage() not in self._made
        if not (is_lasting or _varies(lifted) or _varies(self._lifted(target))):
            result = operation(*arguments, **options)
            if isinstance(result, Tensor) and not in_place:
                self._made[result.untyped_storage()] = None
            return result

        name = name.removesuffix("_") if in_place else name
        if name not in OPERATIONS or not _accepts(OPERATIONS[name], None, *arguments, **own_options):
            raise UntraceableError(str(operation))
        region = None if target is None else self._writable(target)
        operands = self._lifted(arguments) if in_place else lifted[0]
        result = target if is_lasting else operation(*arguments, **options)
        if not isinstance(result, Tensor) or result.shape[:1] != (self._count,) or _varies(lifted[1]):
            raise UntraceableError(f"{operation} across environments")
        self._check_width(result)
        if result.numel():
            dtype = torch.result_type(*arguments) if name in COMPARISONS else result.dtype
            values = OPERATIONS[name](dtype, *operands, **own_options)
            if result.dtype == torch.int32:
                values = np.frompyfunc(cells.wrapped, 1, 1)(values)
            region.write(result, values) if region else self._hold(result, values)
        return result

    def varies(self, value: Any) -> bool:
        if isinstance(value, list | tuple):
            return any(map(self.varies, value))
        return isinstance(value, Tensor) and self._region(value) is not None

    def _lifted(self, value: Any) -> Any:
        """With each tensor that differs between environments as its cells."""
        if isinstance(value, list | tuple):
            return [self._lifted(part) for part in value]
        return region.read(value) if isinstance(value, Tensor) and (region := self._region(value)) else value

    def _region(self, tensor: Tensor) -> Region | None:
        if not tensor.numel():
            return None
        storage = tensor.untyped_storage()
        if region := self._made.get(storage) or next((r for *_, r in self._bound if r.holds(tensor)), None):
            return region
        lasting = [x for x in self._state() if x.untyped_storage() is storage and x.numel()]
        for candidate in lasting:
            if 0 <= tensor.data_ptr() - candidate.data_ptr() < candidate.nbytes:
                self._made.pop(storage, None)
                return self._bind(candidate)
        if lasting:
            raise UntraceableError("a part of the arena that is no output")
        return None

    def _writable(self, target: Tensor) -> Region:
        """A constant that the function has made itself may take values that differ between environments."""
        if region := self._region(target):
            return region
        storage = target.untyped_storage()
        if storage not in self._made or storage.nbytes() % (self._count * target.itemsize):
            raise UntraceableError("a change to a tensor that is no env.buffer")
        whole = target.new_empty(0).set_(storage).view(self._count, -1)
        constants = as_row(whole)[0]
        region = self._made[storage] = Region(whole, lambda: constants)
        return region

    def _hold(self, result: Tensor, values: Array) -> None:
        size = result.numel() // self._count
        region = self._made[result.untyped_storage()] = Region(result, lambda: np.zeros(size))
        region.write(result, values)

    def _check_width(self, tensor: Tensor) -> None:
        if tensor.numel() > MOST_COLUMNS * self._count:
            raise UntraceableError(f"a row of more than {MOST_COLUMNS} values")

    def _rows(self, tensor: Tensor) -> Rows:
        if tensor.dtype not in KINDS:
            raise UntraceableError(str(tensor.dtype))
        self._check_width(tensor)
        self.arrays.append(tensor)
        return Rows(len(self.arrays) - 1, tensor.numel() // self._count, KINDS[tensor.dtype])

    def _bind(self, tensor: Tensor) -> Region:
        rows = self._rows(tensor)
        region = Region(tensor, lambda: np.array([cells.loaded(x) for x in rows.read()], object))
        self._bound.append((tensor, rows, region))
        return region

    def _store(self, rows: Rows, dtype: torch.dtype, values: Array) -> None:
        rows.write(np.array([cells.storable(x, KINDS[dtype]) for x in values], object))


def _varies(value: Any) -> bool:
    return any(map(_varies, value)) if isinstance(value, list) else isinstance(value, np.ndarray)


def _global_generators() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))


def _accepts(function: Callable[..., Any], *arguments: Any, **options: Any) -> bool:
    try:
        inspect.signature(function).bind(*arguments, **options)
    except TypeError:
        return False
    return True


@contextlib.contextmanager
def _set(tracer: Tracer | None) -> Iterator[None]:
    token = _active.set(tracer)
    try:
        yield
    finally:
        _active.reset(token)


class _Operations(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Skipping it means importing it, which takes seconds."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        tracer = active()
        with _set(None):
            return tracer.run(func, args, kwargs or {}) if tracer else func(*args, **kwargs or {})


class _Reads(TorchFunctionMode):
    """Values that leave torch would be taken for constants."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        lists = [x for x in args if isinstance(x, list | tuple)] if func in _FROM_LISTS else []
        if (tracer := active()) and tracer.varies(args[0] if func in _UNSEEN_READS else lists):
            raise UntraceableError(func.__name__)
        return func(*args, **kwargs or {})
