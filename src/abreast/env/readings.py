"""A term of the task, as a stage of a step."""

import torch
from torch import Tensor

from abreast.fuse import Stage
from abreast.terms.buffers import Term
from abreast.terms.context import Context


class Reading:
    """Its `stage` works the term out into `values`, for one later stage to read.

    Each term has a stage to itself, so that one which cannot be compiled takes no other along to torch.
    """

    def __init__(
        self, env: Context, name: str, term: Term, columns: bool = False, dtype: torch.dtype = torch.float32
    ) -> None:
        """Tries the term, which finds its size, its mistakes and any state that it declares."""
        with env.declaring(name):
            example = env.checked(name, term(env), columns)
        self.name = name
        self.values = values = env.buffers.temporary(*example.shape[1:], dtype=dtype)

        def read(_: Tensor) -> None:
            values.copy_(env.checked(name, term(env), columns))

        self.stage = Stage(name, read, uses=[term])
