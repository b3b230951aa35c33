"""Compiles the learner's stages into one kernel, and runs them one after another on all threads."""

import hashlib
import struct
from collections.abc import Callable, Sequence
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
                    stage(scope, _read_arguments(stage, argument), chunk())

        def build() -> bytes:
            with compiling("the learner for these networks"):
                return target.compile(program)

        code = cached(_key(([stage.__name__ for stage in stages], layout, target.signature)), build)
        kernel = Kernel(code, target, [x.data_ptr() for x in tensors], threads)
        self._arrays = arrays  # The kernel has only their addresses.
        self._phases = Phases(kernel, target.width, threads)
        self._numbers = {stage: number for number, stage in enumerate(stages)}
        self._formats = {stage: "".join(["q", *_codes(_arguments_type(stage))]) for stage in stages}

    def queue(self, stage: Stage, arguments: tuple, chunks: int) -> None:
        """Has a stage's work on so many chunks done, after all that is queued already."""
        self._phases.add(chunks, struct.pack(self._formats[stage], self._numbers[stage], *arguments))

    def finish(self) -> None:
        """Does all that is queued. Python must call this before it reads or writes any of the arrays."""
        self._phases.finish()


def _arguments_type(stage: Stage) -> Any:
    return list(get_type_hints(stage).values())[1]


def _codes(arguments_type: Any) -> list[str]:
    """How `struct` packs each argument into eight bytes."""
    return ["q" if hint == Count else "f4x" for hint in get_type_hints(arguments_type).values()]


def _read_arguments(stage: Stage, argument: Index) -> Any:
    """They follow the stage's number."""
    arguments_type = _arguments_type(stage)
    counts = parameters(argument, "i64")
    floats = parameters(argument, "float")
    codes = enumerate(_codes(arguments_type), start=1)
    return arguments_type(
        *((counts + i).index() if code == "q" else (floats + 2 * i).broadcast() for i, code in codes)
    )


def _key(settings: object) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    package = Path(__file__).parents[2]
    for source in sorted(path for pattern in _SOURCES for path in package.glob(pattern)):
        digest.update(source.read_bytes())
    return digest.hexdigest()
