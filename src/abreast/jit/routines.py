"""The few functions that are written in LLVM's own language, since they only steer other code."""

import functools
import hashlib
from collections.abc import Callable

import llvmlite.binding as llvm

from abreast.jit.cache import cached
from abreast.jit.codegen import Target, load


def address_of(name: str, source: Callable[[Target], str]) -> int:
    """Where a function of the module that `source` spells lies. It lasts as long as the process."""
    return _library(source).get_function_address(name)


@functools.cache
def _library(source: Callable[[Target], str]) -> llvm.ExecutionEngine:
    target = Target.host()
    text = source(target)
    key = hashlib.sha256(f"{target.signature}{text}".encode()).hexdigest()
    return load(cached(key, lambda: target.assemble(text)), target)
