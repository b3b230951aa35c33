"""The one buffer that engines read and write. It needs only Python 3.8 and NumPy."""

from abreast.arena.contents import (
    BODY_COLUMNS,
    MAX_VALUE,
    REDUCTIONS,
    Arena,
    Reading,
    Request,
    initial_activation,
    initial_state,
    nominal,
    plan,
)
from abreast.arena.layout import Layout
from abreast.arena.model import PlainModel

__all__ = [
    "BODY_COLUMNS",
    "MAX_VALUE",
    "REDUCTIONS",
    "Arena",
    "Layout",
    "PlainModel",
    "Reading",
    "Request",
    "initial_activation",
    "initial_state",
    "nominal",
    "plan",
]
