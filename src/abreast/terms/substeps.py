"""Sensors' peaks and means over a step whose substeps the engine takes one by one, as motors need."""

import torch
from torch import Tensor

from abreast.terms.context import Context


class OverSubsteps:
    """The engine then reports such a sensor for one substep, and this puts the step's value in its place."""

    def __init__(self, env: Context, sensors: list[tuple[str, str]], substeps: int) -> None:
        self._substeps = substeps
        self._taken = env.buffers.result(dtype=torch.long)
        reported = {key: env.sim.sensor(*key) for key in sensors if key[1] != "last"}
        self._sensors = [(over, x, env.buffers.result(x.shape[1])) for (_, over), x in reported.items()]

    def begin(self, _: Tensor) -> None:
        """Before a step."""
        self._taken.zero_()

    def gather(self, _: Tensor) -> None:
        """Before each substep, takes in the one before it."""
        for over, reported, so_far in self._sensors:
            so_far.copy_(
                torch.where(self._taken[:, None] > 0, self._with_latest(over, reported, so_far), 0.0)
            )
        self._taken.add_(1)

    def finish(self, _: Tensor) -> None:
        """After the last substep."""
        for over, reported, so_far in self._sensors:
            reported.copy_(self._with_latest(over, reported, so_far))

    def _with_latest(self, over: str, reported: Tensor, so_far: Tensor) -> Tensor:
        if over == "peak":
            return torch.where(so_far.abs() < reported.abs(), reported, so_far)
        return so_far + reported / self._substeps
