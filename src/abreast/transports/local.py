"""The engine runs in this process, and the caller's tensors are the arena's own bytes."""

import mmap
import time
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from abreast.arena import Arena
from abreast.transports.contract import Launch, TransferStats


def aligned_bytes(count: int, device: torch.device | str) -> torch.Tensor:
    """`count` zero bytes, aligned well enough for any of the arena's fields."""
    if str(device) != "cpu":
        return torch.zeros(count, dtype=torch.uint8, device=device)
    # On pages of their own, since CUDA pins whole pages.
    padded = np.zeros(count + 2 * mmap.PAGESIZE, np.uint8)
    return torch.from_numpy(padded[-padded.ctypes.data % mmap.PAGESIZE :][:count])


class LocalTransport:
    """A `Transport` whose methods call the engine directly. Nothing is copied."""

    def __init__(self, launch: Launch, device: torch.device) -> None:
        self.buffer = aligned_bytes(launch.layout.nbytes, device)
        self.stats = TransferStats()
        self.engine = launch.start(
            Arena(launch.layout, self.buffer if launch.engine.on_device else self.buffer.numpy())
        )

    def step(self, substeps: int, last_input: str) -> float:
        """Steps the engine, and gives the seconds that it took."""
        began = time.perf_counter()
        self.engine.step(substeps)
        return time.perf_counter() - began

    def set_rows(self, rows: torch.Tensor, fields: Sequence[str], restart: bool) -> None:
        """Has the engine take the arena's reset block, which holds the rows' numbers too."""
        self.engine.set_rows(len(rows), fields, restart)

    def save(self) -> dict[str, np.ndarray]:
        """The engine's private state."""
        return self.engine.save()

    def load(self, saved: Mapping[str, np.ndarray]) -> None:
        """Gives the engine what `save` gave."""
        self.engine.load(saved)

    def close(self) -> None:
        """Closes the engine."""
        self.engine.close()
