"""Things that happen to an environment at given moments."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor

from abreast.terms.random import Draw


@dataclass(frozen=True)
class Every:
    """Comes round after `seconds`, or after a time drawn anew between that and `up_to`."""

    seconds: float
    up_to: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.seconds, tuple | list):
            raise TypeError(f"Every takes a range as two numbers: write Every{tuple(self.seconds)}")
        if not 0 < self.seconds <= (self.up_to or self.seconds):
            raise ValueError(f"{self} needs a time above zero, and an up_to that is no less")


Moment = Literal["start", "reset"] | Every
"""Once for each seed, as each episode begins, or at intervals within an episode."""


@dataclass(frozen=True)
class Event:
    """`apply(env, draw)` does something to the environments in `draw.ids`, such as a push.

    `undo(env, ids)` takes it back after `lasts` seconds, or as the episode ends if that comes first.
    """

    apply: Callable[[Any, Draw], None]
    when: Moment
    undo: Callable[[Any, Tensor], None] | None = None
    lasts: float = 0.0
