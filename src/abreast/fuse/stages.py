"""What is compiled: stages, which work on memory with a row for each environment."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from abreast.jit.chain import Call


class Memory(NamedTuple):
    """The tensors that stages may change. Each is contiguous, with a row for each environment."""

    every_row: Tensor
    """The row numbers."""
    lasting: Callable[[], Iterable[Tensor]]
    """Gives those whose values matter after a kernel has run."""
    temporaries: Sequence[Tensor] = ()
    """Each is written by one stage, and read by one. A kernel that has both never stores it."""
    stand_ins: Mapping[Tensor, Tensor] = {}
    """Stages see these in the place of tensors that lie column by column, and kernels use the others."""

    @contextlib.contextmanager
    def kept(self, tensors: Iterable[Tensor] | None = None) -> Iterator[None]:
        """Undoes what the block does to some of its tensors, or to any."""
        chosen = [*self.lasting(), *self.temporaries] if tensors is None else tensors
        real = [self.stand_ins.get(tensor, tensor) for tensor in chosen]
        before = [tensor.clone() for tensor in real]
        try:
            yield
        finally:
            for tensor, values in zip(real, before, strict=True):
                tensor.copy_(values)


class Chosen:
    """Some rows, as a mask. Their `ids` are worked out only if needed, since a GPU's caller would wait."""

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    @functools.cached_property
    def ids(self) -> Tensor:
        """The rows' numbers, ascending."""
        return self.mask.nonzero()[:, 0]

    def last(self) -> Chosen:
        """Only the last of the rows."""
        return Chosen(torch.zeros_like(self.mask).index_fill_(0, self.ids[-1:], True))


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
    """A live mask, outside which the stage has no effect, and so may be skipped."""
    then: Sequence[Call] = ()
    """For a stage that acts on an engine: the engine's kernels, which finish its work when it is compiled."""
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
