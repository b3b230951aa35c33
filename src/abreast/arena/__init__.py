"""The one buffer that engines read and write. This package keeps to Python 3.8, NumPy and the standard library."""

from abreast.arena.contents import BODY_COLUMNS, MAX_VALUE, REDUCTIONS, Arena, Reading, Request, nominal, plan
from abreast.arena.layout import Layout

__all__ = [
    "BODY_COLUMNS",
    "MAX_VALUE",
    "REDUCTIONS",
    "Arena",
    "Layout",
    "Reading",
    "Request",
    "nominal",
    "plan",
]
