"""The degrees of freedom between two bodies."""

from typing import NamedTuple

from abreast.jit.constants import Constants
from abreast.jit.values import Scalar
from abreast.lanes.core.model import Model


class Step(NamedTuple):
    """One degree of freedom on the path between two bodies."""

    dof: Scalar
    """Counted from the island's first."""
    side: Scalar
    """1 if it moves the second body, and -1 if the first. One that moves both is not on the path."""


class Paths:
    """Every path that was asked for, end to end, each in ascending order."""

    def __init__(self, model: Model, first_dof: int) -> None:
        self._model, self._first_dof = model, first_dof
        self._steps: list[Step] = []
        self._table: Constants[Step] | None = None
        self._spans: dict[tuple[int, int], tuple[int, int]] = {}

    def span(self, first: int, second: int) -> tuple[int, int]:
        """Where the path between two bodies starts in `table`, and its length."""
        if (first, second) not in self._spans:
            ours, theirs = self._model.dofs_moving(second), self._model.dofs_moving(first)
            self._spans[first, second] = len(self._steps), len(ours ^ theirs)
            self._steps += [
                Step(dof - self._first_dof, 1 if dof in ours else -1) for dof in sorted(ours ^ theirs)
            ]
        return self._spans[first, second]

    def table(self) -> Constants[Step]:
        """The steps of all paths, as a table in the kernel. Ask for no new path after this."""
        # Between bodies that are welded together a path is empty, and a table needs a row.
        self._table = self._table or Constants(self._steps or [Step(0, 0)])
        return self._table
