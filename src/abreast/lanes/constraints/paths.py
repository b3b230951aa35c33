"""The degrees of freedom between two bodies."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from abreast.jit.constants import Constants
from abreast.jit.flow import Index, loop
from abreast.jit.values import Scalar
from abreast.lanes.core.model import Model


class Path(NamedTuple):
    """Where a path lies in the table."""

    start: Scalar
    runs: Scalar


class _Run(NamedTuple):
    """Degrees of freedom in a row, as a limb's are."""

    first: Scalar
    length: Scalar
    side: Scalar


class Paths:
    """Every path that was asked for. Degrees of freedom are counted from the island's first."""

    def __init__(self, model: Model, first_dof: int) -> None:
        self._model, self._first_dof = model, first_dof
        self._runs: list[_Run] = []
        self._table: Constants[_Run] | None = None
        self._paths: dict[tuple[int, int], Path] = {}

    def between(self, first: int, second: int) -> Path:
        """The path between two bodies. Ask for none after `along`."""
        if (first, second) not in self._paths:
            ours, theirs = self._model.dofs_moving(second), self._model.dofs_moving(first)
            self._paths[first, second] = self.through(ours - theirs, theirs - ours)
        return self._paths[first, second]

    def through(self, ours: set[int], theirs: set[int]) -> Path:
        """The path of the model's degrees of freedom that move one end, and those that move the other."""
        start, numbered = len(self._runs), enumerate(sorted(ours | theirs))
        for (_, is_ours), run in itertools.groupby(numbered, lambda x: (x[1] - x[0], x[1] in ours)):
            dofs = [dof for _, dof in run]
            self._runs.append(_Run(dofs[0] - self._first_dof, len(dofs), 1 if is_ours else -1))
        return Path(start, len(self._runs) - start)

    @contextmanager
    def along(self, path: Path, last: Index | None = None) -> Iterator[tuple[Index, Scalar]]:
        """Loops over a path's degrees of freedom in ascending order, and up to `last` if that is given.

        Gives each with its side: 1 if it moves the second body, and -1 if the first.
        """
        # Between bodies that are welded together a path is empty, and a table needs a row.
        self._table = self._table or Constants(self._runs or [_Run(0, 0, 0)])
        with loop(Index.of(path.runs)) as number:
            run = self._table[number + Index.of(path.start)]
            first, length = Index.of(run.first), Index.of(run.length)
            with loop(length if last is None else (last + 1 - first).at_most(length)) as i:
                yield i + first, run.side
