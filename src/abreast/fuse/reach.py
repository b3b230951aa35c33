"""Finds all that a Python function could read, so that it can be watched.

A kernel holds whatever values the function saw as it was traced. So the search starts at the function. It
goes through its closure, its defaults, the globals that its code names, and, on every object that it meets,
the attributes that any of the code names. It errs towards finding too much, which only costs speed.
"""

from __future__ import annotations

import builtins
import dis
import enum
import functools
import inspect
import operator
import os
import re
import sys
import types
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping, MutableMapping
from typing import Any, NamedTuple

import mujoco
import numpy as np
import torch

from abreast.fuse.cells import UntraceableError
from abreast.fuse.stages import Stage
from abreast.fuse.watch import Place, Watch, content_of

MOST_OBJECTS = 5000

_LIBRARIES = (
    *("torch.", "numpy.", "mujoco.", "math.", "builtins.", "operator.", "_operator."),
    *("functools.", "_functools.", "itertools.", "collections.", "dataclasses.", "abc.", "re.", "types."),
)
"""Their functions' results follow from their arguments."""
_EXCEPT = ("numpy.random.", *(f"builtins.{name}" for name in ("print", "open", "input", "breakpoint")))
_EXCEPT += tuple(f"builtins.{name}" for name in ("eval", "exec", "globals"))
_CONSTANTS = (
    *(type(None), bool, int, float, complex, str, bytes, range, slice, types.EllipsisType, enum.Enum),
    *(types.NotImplementedType, types.UnionType, types.GenericAlias, operator.itemgetter, inspect.Signature),
    *(os.PathLike, re.Pattern, np.generic, np.dtype, np.ufunc, torch.dtype, torch.device),
    *(mujoco.MjModel, mujoco.MjSpec),
    torch.Tensor,  # The tracer sees what is done with these.
)
_IMPLICIT = {"quantile", "forward", "training", "_modules", "_parameters", "_buffers"}
"""Attributes that trusted code reads on the objects that it is given."""
_OPERATORS = {
    f"__{name.strip('_')}__" for name in (*operator.__all__, "getattr", "iter", "len", "bool", "float")
}
_OPERATORS |= {"__radd__", "__rsub__", "__rmul__", "__rtruediv__", "__int__"}
_CONSTRUCTORS = {"__new__", "__init__", "__post_init__"}
_BOOKKEEPING = {
    "__builtins__",
    "__loader__",
    "__spec__",
    "__dict__",
    "__weakref__",
    "__dataclass_fields__",
    "_abc_impl",
}
_ABSENT = object()
_HEAP_TYPE = 1 << 9


class Scope(NamedTuple):
    """What holds for all the stages of an environment."""

    arguments: tuple[object, ...] = ()
    """What the user's functions are given."""
    trusted: tuple[str, ...] = ()
    """The beginnings of the full names of further functions that need not be looked into."""


def watch_stage(stage: Stage, scope: Scope) -> Watch:
    """All that the user's part of a stage could read, but for the content of tensors."""
    watch = Watch()
    if stage.uses:
        watch.add(_Search(scope.trusted).places([*stage.uses, *scope.arguments]))
    return watch


class _Search:
    def __init__(self, trusted: tuple[str, ...]) -> None:
        self._trusted = _LIBRARIES + trusted
        self._queue: deque[tuple[object, str]] = deque()
        self._seen: dict[int, object] = {}
        self._names = set(_IMPLICIT)
        self._strings: set[str] = set()
        self._owners: list[tuple[object, set[tuple[int, str]]]] = []
        """Each object with attributes, and the names that have been looked up on it."""
        self._found: list[Place] = []

    def places(self, roots: Iterable[object]) -> list[Place]:
        self._queue.extend((root, f"its {type(root).__name__}") for root in roots)
        while self._queue:
            while self._queue:
                self._visit(*self._queue.popleft())
            # Code that turned up late may name attributes of objects that turned up early.
            for owner, done in self._owners:
                self._visit_attributes(owner, done)
        return self._found

    def _visit(self, value: Any, label: str) -> None:
        if isinstance(value, _CONSTANTS) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if len(self._seen) + len(self._found) > MOST_OBJECTS:
            raise UntraceableError("it can reach too many Python objects to watch them for changes")
        if isinstance(value, np.ndarray):
            self._found.append(content_of(value, label))
        elif isinstance(value, tuple | frozenset | list | set | deque | dict | types.MappingProxyType):
            self._visit_items(value, label)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif (parts := _parts_of_wrapper(value)) is not None:
            self._queue.extend((part, label) for part in parts)
        elif isinstance(
            value, types.BuiltinFunctionType | types.MethodDescriptorType
        ) or _is_foreign_function(value):
            self._visit_native(value, label)
        elif isinstance(value, types.ModuleType | type) or _is_transparent(value):
            if not self._is_library(value):
                self._owners.append((value, set()))
        elif not type(value).__module__.startswith(("mujoco._enums", "typing")):
            raise UntraceableError(f"{label} is a {type(value).__name__}, which could change unseen")

    def _visit_items(self, container: Any, label: str) -> None:
        is_mapping = isinstance(container, Mapping)
        if len(container) > MOST_OBJECTS:
            raise UntraceableError(f"{label} is too long to watch for changes; a tensor of any size is fine")
        self._queue.extend((item, label) for item in (container.values() if is_mapping else container))
        if isinstance(container, tuple | frozenset | types.MappingProxyType):
            if hasattr(container, "_fields"):
                self._owners.append((type(container), set()))
            return
        then = container.copy()
        refill = container.update if isinstance(container, dict | set) else container.extend
        values = container.values if is_mapping else tuple
        self._found.append(
            Place(
                id(container),
                label,
                lambda: (*map(id, container), *map(id, values())),
                lambda: (container.clear(), refill(then)),
            )
        )

    def _visit_function(self, function: types.FunctionType) -> None:
        name = f"{function.__module__}.{function.__qualname__}"
        if name.startswith(self._trusted):
            return
        module = function.__globals__.get("__name__")
        if f"{module}.".startswith(_LIBRARIES):  # A library's decorator, such as torch.no_grad.
            self._queue.append((getattr(function, "__wrapped__", None), name))
            return
        is_fixed = _is_ours(module)
        global_names, attributes, strings, imports = _names_in(function.__code__)
        self._names |= attributes | strings
        if global_names & {"getattr", "hasattr"}:
            self._strings |= strings
        defaults = function.__defaults__, tuple((function.__kwdefaults__ or {}).values())
        self._queue.append((defaults, f"a default argument of {function.__name__}"))
        self._queue.extend((sys.modules.get(name), f"the module {name}") for name in imports)
        for variable in global_names:
            if variable in function.__globals__ or not hasattr(builtins, variable):
                self._visit_entry(function.__globals__, variable, f"the variable {variable!r}", is_fixed)
            else:
                self._queue.append((getattr(builtins, variable), variable))
        for variable, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self._visit_cell(cell, f"the variable {variable!r}", is_fixed)

    def _visit_native(self, function: Any, label: str) -> None:
        """A function that is written in C, perhaps as a method of some object."""
        owner = getattr(function, "__self__", None)
        is_binding = re.match("PyCapsule|pybind11", type(owner).__name__)
        if not (isinstance(owner, types.ModuleType | type | None) or is_binding):
            self._queue.append((owner, label))
            return
        module = getattr(function, "__module__", None) or getattr(function, "__objclass__", owner).__module__
        name = f"{module}.{function.__name__}"
        if not name.startswith(self._trusted) or name.startswith(_EXCEPT):
            raise UntraceableError(f"it calls {name.removeprefix('builtins.')}, which a kernel cannot")

    def _visit_attributes(self, owner: Any, done: set[tuple[int, str]]) -> None:
        """Those that any code names, and the methods behind operators."""
        kind = owner if isinstance(owner, type) else type(owner)
        title = owner.__name__ if isinstance(owner, types.ModuleType) else kind.__name__
        classes = [x for x in kind.__mro__ if not self._is_library(x)]
        for holder in classes if owner is kind else [owner, *classes]:
            members = getattr(holder, "__dict__", {})
            # With `getattr` or `vars`, code may read any attribute of a user's own object.
            home = owner.__name__ if isinstance(owner, types.ModuleType) else kind.__module__
            is_all_read = "__dict__" in self._names and holder is owner and not _is_ours(home)
            names = set(members) if is_all_read else members.keys() & self._names
            if isinstance(holder, type):
                names |= members.keys() & (_OPERATORS | _CONSTRUCTORS if owner is kind else _OPERATORS)
            else:
                # What is absent now may be set later: over a class's plain value, or for `getattr` to find.
                inherited = {x: vars(c)[x] for c in classes for x in vars(c).keys() & self._names}
                names |= {x for x, value in inherited.items() if not hasattr(value, "__get__")}
                names |= self._strings - inherited.keys()
            for name in sorted(names - _BOOKKEEPING):
                if (id(holder), name) not in done:
                    done.add((id(holder), name))
                    self._visit_member(owner, holder, name, f"{title}.{name}")

    def _visit_member(self, owner: Any, holder: Any, name: str, label: str) -> None:
        members = getattr(holder, "__dict__", {})
        if isinstance(members.get(name), types.MemberDescriptorType) and not isinstance(owner, type):
            read = functools.partial(getattr, owner, name, _ABSENT)  # From __slots__.
            self._visit_value((id(owner), name), label, read, functools.partial(_assign, owner, name))
        elif isinstance(holder, type):
            write = functools.partial(_assign, holder, name)
            read = functools.partial(members.get, name, _ABSENT)
            self._visit_value((id(holder), name), label, read, None if _is_ours(holder.__module__) else write)
        elif hasattr(holder, "__dict__"):
            is_frozen = getattr(getattr(type(holder), "__dataclass_params__", None), "frozen", False)
            is_ours = isinstance(holder, types.ModuleType) and _is_ours(holder.__name__)
            self._visit_entry(members, name, label, is_frozen or is_ours)

    def _visit_entry(self, entries: MutableMapping[str, Any], name: str, label: str, is_fixed: bool) -> None:
        def write(value: object) -> object:
            return entries.pop(name) if value is _ABSENT else entries.update({name: value})

        read = functools.partial(entries.get, name, _ABSENT)
        self._visit_value((id(entries), name), label, read, None if is_fixed else write)

    def _visit_cell(self, cell: types.CellType, label: str, is_fixed: bool) -> None:
        def read() -> object:
            try:
                return cell.cell_contents
            except ValueError:
                return _ABSENT

        write = functools.partial(_assign, cell, "cell_contents")
        self._visit_value(id(cell), label, read, None if is_fixed else write)

    def _visit_value(
        self, key: Hashable, label: str, read: Callable[[], object], write: Callable[[object], object] | None
    ) -> None:
        """Without `write`, nothing ever puts another value there."""
        if (value := read()) is not _ABSENT:
            self._queue.append((value, label))
        if write is not None:
            self._found.append(Place(key, label, lambda: id(read()), lambda: write(value)))

    def _is_library(self, value: object) -> bool:
        """For a module or a class."""
        if isinstance(value, types.ModuleType):
            name = f"{value.__name__}."
        else:
            name = f"{value.__module__}." if isinstance(value, type) else ""
        return name.startswith(_LIBRARIES) and not name.startswith(_EXCEPT)


@functools.lru_cache(4096)
def _names_in(code: types.CodeType) -> tuple[frozenset[str], ...]:
    """The globals, attributes, strings and imports that some code names, with the functions inside it."""
    global_names, attributes, imports = set[str](), set[str](), set[str]()
    for instruction in dis.get_instructions(code):
        if instruction.opcode in dis.hasname:
            is_global = instruction.opname.endswith(("_GLOBAL", "_NAME"))
            names = (
                imports if instruction.opname == "IMPORT_NAME" else global_names if is_global else attributes
            )
            names.add(instruction.argval)
    if global_names & {"vars", "getattr", "setattr", "asdict", "astuple", "attrgetter"}:
        attributes.add("__dict__")
    strings = {x for x in code.co_consts if isinstance(x, str) and x.isidentifier()}
    inner = [_names_in(x) for x in code.co_consts if isinstance(x, types.CodeType)]
    return tuple(
        frozenset().union(*kind)
        for kind in zip((global_names, attributes, strings, imports), *inner, strict=True)
    )


def _parts_of_wrapper(value: Any) -> list[object] | None:
    """What a bound method, a partial function, a property and the like pass their work on to."""
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, tuple(value.keywords.values())]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, staticmethod | classmethod | functools._lru_cache_wrapper):
        return [value.__wrapped__]
    is_field = isinstance(value, types.MemberDescriptorType | types.GetSetDescriptorType)
    return [] if is_field or type(value).__name__ == "_tuplegetter" else None


def _is_transparent(value: object) -> bool:
    """Whether all of an object's state is in its attributes, and none inside a class written in C."""
    return all(
        kind in (object, types.SimpleNamespace)
        or vars(kind).keys() & {"__dict__", "__slots__", "__weakref__"}
        or (kind.__flags__ & _HEAP_TYPE and kind.__basicsize__ == kind.__base__.__basicsize__)  # type: ignore[union-attr]
        for kind in type(value).__mro__
    )


def _is_foreign_function(value: object) -> bool:
    """Cython, NumPy and torch each have a type of their own for their functions."""
    kinds = "cython_function_or_method", "_ArrayFunctionDispatcher", "OpOverloadPacket"
    return type(value).__name__ in kinds


def _is_ours(module: str | None) -> bool:
    return f"{module}.".startswith("abreast.")


def _assign(owner: object, name: str, value: object) -> None:
    if value is _ABSENT:
        delattr(owner, name)
    else:
        setattr(owner, name, value)
