"""A kernel cannot raise an error. It notes one for the row, and Python raises it afterwards."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


class Faults:
    """`noted` has each row's entry in `errors`, counted from one. It is None if none can occur."""

    def __init__(self, noted: Tensor | None, errors: Sequence[tuple[type[Exception], str]]) -> None:
        self._noted = self._seen = noted
        self._errors = errors
        if noted is not None and noted.is_cuda:
            self._seen = torch.zeros(len(noted), dtype=noted.dtype, device="cpu", pin_memory=True)

    def raise_first(self) -> None:
        """Raises the error of the first row that has one. Nothing waits for a GPU, so there it comes late."""
        if self._noted is None or self._seen is None:
            return
        if self._seen is not self._noted:
            self._seen.copy_(self._noted, non_blocking=True)
        if len(rows := np.flatnonzero(numbers := self._seen.numpy())):
            kind, message = self._errors[numbers[rows[0]] - 1]
            self._seen.copy_(self._noted.zero_())
            raise kind(f"{message} in environment {rows[0]}")
