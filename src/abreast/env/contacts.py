"""How long each foot, or any other part, has been on the ground or off it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    from abreast.env.env import Env


class ContactTimes:
    """Each tensor has a column for each sensor. A touch in any substep counts for the whole step."""

    def __init__(self, env: Env, name: str, sensors: Sequence[str]) -> None:
        self._dt, self._peaks = env.dt, [env.sim.sensor(sensor, "peak") for sensor in sensors]
        widths = torch.tensor([peak.shape[1] for peak in self._peaks])
        self._owners = torch.eye(len(sensors), dtype=torch.float32).repeat_interleave(widths, 0)
        # Whole steps, since a sum of float32 seconds would coarsen in a long episode.
        self._steps = env.buffer(f"contacts/{name}", 3, len(sensors), dtype=torch.int32)
        self._down, self._up, self._last_flight = self._steps.unbind(1)

    @property
    def touching(self) -> Tensor:
        return self._down > 0

    @property
    def landed(self) -> Tensor:
        """Whether it came down in this step."""
        return (self._down == 1) & (self._last_flight > 0)

    @property
    def contact_time(self) -> Tensor:
        return self._down * self._dt

    @property
    def air_time(self) -> Tensor:
        return self._up * self._dt

    @property
    def last_air_time(self) -> Tensor:
        """Of the flight that the latest landing ended."""
        return self._last_flight * self._dt

    def update(self) -> None:
        touching = torch.cat(self._peaks, 1).abs() @ self._owners > 0
        self._last_flight.copy_(torch.where(touching & (self._up > 0), self._up, self._last_flight))
        self._down.add_(1).mul_(touching)
        self._up.add_(1).mul_(~touching)

    def restart(self, ids: Tensor) -> None:
        self._steps.index_fill_(0, ids, 0)
