"""The engine runs in this process, and the caller's tensors are the arena's own bytes."""

from collections.abc import Callable

import numpy as np
import torch

from abreast.arena import Arena, Layout
from abreast.arena.layout import ALIGNMENT
from abreast.engines import Engine


class LocalTransport:
    def __init__(self, layout: Layout, start_engine: Callable[[Arena], Engine]) -> None:
        padded = np.zeros(layout.nbytes + ALIGNMENT, np.uint8)
        arena = Arena(layout, padded[-padded.ctypes.data % ALIGNMENT :])
        # Ordinary tensors even if made during inference, so that they can be written to afterwards.
        with torch.inference_mode(False):
            self.tensors = {name: torch.from_numpy(view) for name, view in arena.items()}
        self.engine = start_engine(arena)
