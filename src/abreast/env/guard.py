"""The NaN guard: finds the environments that have gone bad, so that they can end alone."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from abreast.arena import MAX_VALUE
from abreast.env.dumps import Recorder
from abreast.env.readings import Reading
from abreast.terms.context import Context


def bad_rows(tables: Iterable[Tensor]) -> Tensor:
    """Which rows hold a value that is not finite, or so large that statistics over it would not be."""
    table = torch.cat(list(tables), 1)
    return ~(table.abs().amax(1) <= MAX_VALUE) if table.shape[1] else table.any(1)


def sanitised(values: Tensor) -> Tensor:
    """With zero in the place of each such value."""
    return torch.where(values.abs() <= MAX_VALUE, values, 0.0)


class Guard:
    """`env.guard`. With a `recorder`, it writes dumps."""

    def __init__(self, env: Context, recorder: Recorder | None) -> None:
        self._env = env
        self.recorder = recorder
        self.counts = env.buffers.declare("guard/counts", dtype=torch.long, when="start")
        """How often each environment has gone bad."""
        self.diverged = env.buffers.result(dtype=torch.bool)
        """Which did in this step."""

    def check(self, running: Tensor, tables: Iterable[Tensor]) -> None:
        """Finds the running rows whose physics has diverged, or that are bad in one of the tables."""
        self.diverged.copy_(running & (self._env.sim.diverged | bad_rows(tables)))
        self.counts.add_(self.diverged)

    def dump(self, actions: Tensor, readings: Sequence[Reading]) -> None:
        """Writes a dump of each row that has just gone bad, while more are wanted."""
        if self.recorder is not None:
            for row in self.diverged.nonzero()[: self.recorder.remaining, 0].tolist():
                self.recorder.dump(row, self._cause(row, actions, readings))

    def _cause(self, row: int, actions: Tensor, readings: Sequence[Reading]) -> str:
        if bad_rows([actions[row, None]]):
            return "an action was not finite, or huge"
        if self._env.sim.diverged[row]:
            return "the physics diverged"
        for reading in readings:  # A kernel keeps their values to itself.
            reading.stage.run(self._env.every_row)
        culprits = [reading.name for reading in readings if bad_rows([reading.values[row].reshape(1, -1)])]
        return f"{', '.join(culprits) or 'a term'} was not finite, or huge"
