"""Data that terms look up by row."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


class Table:
    """Rows of numbers that all environments share, such as a recorded motion or a gain schedule.

        path = Table(np.loadtxt("path.csv", delimiter=","))

        def goal(env):
            return path[env.age % len(path)]

    It may be of any length. It goes to whatever device the environment is on, a term that reads it stays
    compiled, and `controller.onnx` carries it if the policy's observations or actions need it.
    """

    def __init__(self, rows: ArrayLike | Tensor) -> None:
        """Whole numbers are kept as int64, so that they can be rows of another table. Others are float32."""
        given = rows.detach().cpu() if isinstance(rows, Tensor) else torch.as_tensor(np.array(rows))
        if not given.ndim or not len(given):
            raise ValueError("a table needs at least one row")
        values = given.to(torch.float32 if given.is_floating_point() else torch.long, copy=True).contiguous()
        self._on_devices = {"cpu": values}

    def __len__(self) -> int:
        return len(self._on_devices["cpu"])

    def __getitem__(self, rows: Tensor) -> Tensor:
        """The row of each of these numbers. One that is out of bounds raises an `IndexError`."""
        if (device := str(rows.device)) not in self._on_devices:
            self._on_devices[device] = self._on_devices["cpu"].to(device)
        return self._on_devices[device][rows]
