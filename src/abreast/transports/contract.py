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
        """The model as NumPy arrays, for an engine that cannot take an `MjModel`."""
        return plain_arrays(self.model) | (
            mjcf_arrays(self.source, self.model) if self.engine.takes == "mjcf" else {}
        )

    def start(self, arena: Arena) -> Engine:
        """Makes the engine in this process, working on `arena`."""
        model = self.model if self.engine.takes == "MjModel" else PlainModel(self.plain_arrays())
        return self.engine(model, self.request, arena, self.threads)


class Transport(Protocol):
    """Carries a `Sim`'s calls to its engine. The inputs and outputs are in the arena, and not arguments."""

    buffer: Tensor
    """The arena's bytes, on the caller's device."""
    stats: TransferStats

    def step(self, substeps: int, last_input: str) -> float:
        """Takes `substeps` steps of physics, and gives the engine's own seconds.

        No input that comes after `last_input` in the arena has changed, but through `set_rows`.
        """

    def set_rows(self, rows: Tensor, fields: Sequence[str], restart: bool) -> None:
        """Gives `rows` the `fields` that the arena's reset block holds. With `restart` they start over."""

    def save(self) -> dict[str, np.ndarray]:
        """The engine's private state, which with the arena makes a snapshot."""

    def load(self, saved: Mapping[str, np.ndarray]) -> None:
        """Takes what `save` gave, once the arena has been restored."""

    def close(self) -> None:
        """Ends the engine, and frees what it held."""
