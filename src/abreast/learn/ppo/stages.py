"""Compiles the learner's stages into one kernel, and runs them one after another on all threads."""

import hashlib
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_type_hints

import torch
from torch import Tensor

from abreast.jit.building import compiling
from abreast.jit.cache import cached
from abreast.jit.codegen import Target
from abreast.jit.flow import Index, when
from abreast.jit.kernel import Kernel
from abreast.jit.memory import leaves_of, shaped_like
from abreast.jit.phases import Phases, parameters
from abreast.jit.pointers import Count, Pointer, chunk, holds
from abreast.jit.products import vector_registers
from abreast.jit.values import Scalar
from abreast.learn.ppo.arrays import Arrays, Scope
from abreast.learn.ppo.layout import Layout

Stage = Callable[..., None]
"""`stage(scope, chunk, ...)` traces the work on one chunk. It gets its further arguments at run time, each as
the `Count`, the `Scalar` or the named tuple of those that its annotation asks for.
"""

_SOURCES = ("jit/*.py", "learn/ppo/*.py", "policy/activations.py")
_KINDS = {
    torch.float32: "float",
    torch.float64: "double",
    torch.bool: "i8",
    torch.int32: "i32",
    torch.int64: "i64",
}


class Stages:
    """A kernel for some `stages`, on `arrays`. It is traced only if the cache does not have it."""

    def __init__(
        self, stages: Sequence[Stage], layout: Layout, arrays: Arrays[Tensor], threads: int, target: Target
    ) -> None:
        tensors: list[Any] = leaves_of(arrays)

        def program(argument: Index) -> None:
            number = parameters(argument, "i64").index()
            pointers: Any = (Pointer.array(i, _KINDS[x.dtype]) for i, x in enumerate(tensors))
            scope = Scope(layout, shaped_like(arrays, pointers), vector_registers(target))
            for own, stage in enumerate(stages):
                with when(holds("eq", number, own)):
                    stage(scope, chunk(), *_read_arguments(stage, argument))

        def build() -> bytes:
            with compiling("the learner for these networks"):
                return target.compile(program)

        code = cached(_key(([stage.__name__ for stage in stages], layout, target.signature)), build)
        kernel = Kernel(code, target, [x.data_ptr() for x in tensors], threads)
        self._arrays = arrays  # The kernel has only their addresses.
        self._phases = Phases(kernel, target.width, threads)
        self._numbers = {stage: number for number, stage in enumerate(stages)}
        self._formats = {stage: "q" + "".join(map(_code, _argument_types(stage))) for stage in stages}

    def queue(self, stage: Stage, arguments: tuple, chunks: int) -> None:
        """Has a stage's work on so many chunks done, after all that is queued already.

        `arguments` are the numbers in its further arguments, in order.
        """
        self._phases.add(chunks, struct.pack(self._formats[stage], self._numbers[stage], *arguments))

    def finish(self) -> None:
        """Does all that is queued. Python must call this before it reads or writes any of the arrays."""
        self._phases.finish()


def _argument_types(stage: Stage) -> list[Any]:
    _scope, _chunk, *further, _result = get_type_hints(stage).values()
    return further


def _code(kind: Any) -> str:
    """How `struct` packs an argument, with eight bytes for each number."""
    if kind in (Count, Scalar):
        return "q" if kind == Count else "f4x"
    return "".join(map(_code, get_type_hints(kind).values()))


def _read_arguments(stage: Stage, argument: Index) -> Iterator[Any]:
    """They follow the stage's number."""
    places = itertools.count(1)

    def read(kind: Any) -> Any:
        if kind == Count:
            return (parameters(argument, "i64") + next(places)).index()
        if kind == Scalar:
            return (parameters(argument, "float") + 2 * next(places)).broadcast()
        return kind(*map(read, get_type_hints(kind).values()))

    return map(read, _argument_types(stage))


def _key(settings: object) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    package = Path(__file__).parents[2]
    for source in sorted(path for pattern in _SOURCES for path in package.glob(pattern)):
        digest.update(source.read_bytes())
    return digest.hexdigest()
