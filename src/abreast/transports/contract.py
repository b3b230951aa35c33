"""What a transport does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import mujoco
import numpy as np
from torch import Tensor

from abreast.arena import Arena, Layout, PlainModel, Request
from abreast.engines.contract import Engine
from abreast.scene.load import Source
from abreast.scene.plain import mjcf_arrays, plain_arrays


@dataclass
class TransferStats:
    """What has crossed between the host and the caller's device, and how often the host has waited."""

    to_host: int = 0
    to_device: int = 0
    bytes_to_host: int = 0
    bytes_to_device: int = 0
    synchronisations: int = 0


class Launch(NamedTuple):
    """All that it takes to start an engine."""

    engine: type[Engine]
    source: Source
    model: mujoco.MjModel
    request: Request
    layout: Layout
    threads: int

    def plain_arrays(self) -> dict[str, np.ndarray]:
        return plain_arrays(self.model) | (
            mjcf_arrays(self.source, self.model) if self.engine.takes == "mjcf" else {}
        )

    def start(self, arena: Arena) -> Engine:
        model = self.model if self.engine.takes == "MjModel" else PlainModel(self.plain_arrays())
        return self.engine(model, self.request, arena, self.threads)


class Transport(Protocol):
    buffer: Tensor
    """The arena's bytes, on the caller's device."""
    stats: TransferStats

    def step(self, substeps: int, last_input: str) -> float:
        """No input after `last_input` has changed, but through `set_rows`. Gives the engine's own seconds."""

    def set_rows(self, rows: Tensor, fields: Sequence[str], restart: bool) -> None: ...

    def save(self) -> dict[str, np.ndarray]: ...

    def load(self, saved: Mapping[str, np.ndarray]) -> None: ...

    def close(self) -> None: ...
