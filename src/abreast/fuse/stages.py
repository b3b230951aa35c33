"""What is compiled: stages, which work on memory with a row for each environment."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple

from torch import Tensor


class Memory(NamedTuple):
    """The tensors that stages may change. Each is contiguous, with a row for each environment."""

    every_row: Tensor
    """The row numbers."""
    lasting: Callable[[], Iterable[Tensor]]
    """Gives those whose values matter after a kernel has run."""
    temporaries: Sequence[Tensor] = ()
    """Each is written by one stage, and read by one. A kernel that has both never stores it."""


@dataclass(frozen=True, eq=False)
class Stage:
    """A function of ascending row numbers, which does its work by changing those rows of the memory."""

    name: str
    """For messages. Stages of one name are compiled, or left to torch, together."""
    run: Callable[[Tensor], object]
    uses: Sequence[object] = ()
    """The functions and objects of the user's that it calls. What they can read is watched for changes."""
    _: KW_ONLY
    where: Callable[[], Tensor] | None = None
    """Gives a mask that narrows the rows."""
    idle_unless: Tensor | None = None
    """A live mask. While it holds in no row the stage would have no effect, so torch skips it."""
    is_compilable: bool = True

    def only_where(self, mask: Callable[[], Tensor]) -> Stage:
        """The same stage, for the rows of a mask."""
        return replace(self, where=mask)

    def run_in_torch(self, ids: Tensor) -> None:
        """Runs it as it is written, unless no row needs it."""
        if self.where is not None:
            ids = ids[self.where()[ids]]
        if len(ids) and (self.idle_unless is None or self.idle_unless.any()):
            self.run(ids)
