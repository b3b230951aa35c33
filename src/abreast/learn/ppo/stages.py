"""Compiles the learner's stages into one kernel, and runs one of them at a time on all threads."""

import hashlib
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
import torch
from torch import Tensor

from abreast.jit.building import compiling
from abreast.jit.cache import cached
from abreast.jit.codegen import Target
from abreast.jit.flow import Index, when
from abreast.jit.kernel import Kernel
from abreast.jit.memory import leaves_of, shaped_like
from abreast.jit.pointers import Count, Pointer, chunk, chunk_rows, holds
from abreast.jit.products import vector_registers
from abreast.learn.ppo.arrays import Arrays, Scope
from abreast.learn.ppo.layout import Layout

Stage = Callable[[Scope, Any, Index], None]
"""Traces the work on one chunk. Its second parameter is a named tuple of `Count`s and `Scalar`s, which it
gets at run time, and its third the chunk's number.
"""

_SOURCES = ("jit/*.py", "learn/ppo/*.py", "policy/activations.py")
_KINDS = {
    torch.float32: "float",
    torch.float64: "double",
    torch.bool: "i8",
    torch.int32: "i32",
    torch.int64: "i64",
}
_MAX_ARGUMENTS = 16


class Stages:
    """A kernel for some `stages`, on `arrays`. It is traced only if the cache does not have it."""

    def __init__(
        self, stages: Sequence[Stage], layout: Layout, arrays: Arrays[Tensor], threads: int, target: Target
    ) -> None:
        tensors: list[Any] = leaves_of(arrays)

        def program(number: Index) -> None:
            pointers: Any = (Pointer.array(i, _KINDS[x.dtype]) for i, x in enumerate(tensors))
            scope = Scope(layout, shaped_like(arrays, pointers), vector_registers(target))
            for own, stage in enumerate(stages):
                with when(holds("eq", number, own)):
                    stage(scope, _read_arguments(stage, len(tensors)), chunk())

        def build() -> bytes:
            with compiling("the learner for these networks"):
                return target.compile(program)

        self._stages = list(stages)
        self._formats = [struct.Struct("".join(_codes(_arguments_type(stage)))) for stage in stages]
        self._arguments = np.zeros(_MAX_ARGUMENTS, np.int64)
        self._tensors = tensors
        self._width = target.width
        self._rows = chunk_rows(0, target.width)
        code = cached(_key(([stage.__name__ for stage in stages], layout, target.signature)), build)
        addresses = [*(x.data_ptr() for x in tensors), self._arguments.ctypes.data]
        self._kernel = Kernel(code, target, addresses, threads)

    def run(self, stage: Stage, arguments: tuple, chunks: int) -> None:
        """Does a stage's work on so many chunks, and returns when all are done."""
        number = self._stages.index(stage)
        self._formats[number].pack_into(self._arguments.data, 0, *arguments)
        if len(self._rows) < chunks * self._width:
            self._rows = chunk_rows(chunks, self._width)
        self._kernel(self._rows[: chunks * self._width], number)


def _arguments_type(stage: Stage) -> Any:
    return list(get_type_hints(stage).values())[1]


def _codes(arguments_type: Any) -> list[str]:
    """How `struct` packs each argument into eight bytes."""
    return ["q" if hint == Count else "f4x" for hint in get_type_hints(arguments_type).values()]


def _read_arguments(stage: Stage, array: int) -> Any:
    arguments_type = _arguments_type(stage)
    counts = Pointer.array(array, "i64")
    floats = Pointer.array(array, "float")
    codes = enumerate(_codes(arguments_type))
    return arguments_type(
        *((counts + i).index() if code == "q" else (floats + 2 * i).broadcast() for i, code in codes)
    )


def _key(settings: object) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    package = Path(__file__).parents[2]
    for source in sorted(path for pattern in _SOURCES for path in package.glob(pattern)):
        digest.update(source.read_bytes())
    return digest.hexdigest()
