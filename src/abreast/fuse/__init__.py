"""Turns a function of tensors, each with a row for an environment, into one kernel of the lane compiler.

Torch spends microseconds on each operation however small, and a step of a task has hundreds. The function
runs once, while a tracer follows what becomes of one row. What the tracer cannot follow stays with torch.
"""

from abreast.fuse.cells import UntraceableError
from abreast.fuse.fused import Fused
from abreast.fuse.tracer import Tracer, active

__all__ = ["Fused", "Tracer", "UntraceableError", "active"]
