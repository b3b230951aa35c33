"""Turns functions of tensors, each with a row for an environment, into kernels of `jit/`.

Torch spends microseconds on each operation however small, and a step of a task has hundreds. So each
function runs once, while a tracer follows what becomes of one row. That never changes a result, nor hides:

- What the tracer cannot follow runs in torch, and one line in the log says which function and why.
- A kernel reads float tensors and tables as it runs, so they may change. All else that a function could read
  is watched (`reach.py`), and the function goes to torch if any of it changes.
- A kernel's first runs, and ever rarer later ones, are compared with torch's on the same state.
"""

from abreast.fuse.cells import UntraceableError
from abreast.fuse.compiler import Compiler, Phase
from abreast.fuse.fused import Fused
from abreast.fuse.interception import active
from abreast.fuse.reach import Scope
from abreast.fuse.stages import Chosen, Memory, Stage
from abreast.fuse.tracer import Tracer

__all__ = [
    "Chosen",
    "Compiler",
    "Fused",
    "Memory",
    "Phase",
    "Scope",
    "Stage",
    "Tracer",
    "UntraceableError",
    "active",
]
