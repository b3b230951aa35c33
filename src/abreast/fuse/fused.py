"""A function of tensors that is compiled at its first call."""

import hashlib
import logging
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from abreast.fuse.cells import UntraceableError
from abreast.fuse.tracer import Tracer, active
from abreast.jit.cache import cached
from abreast.jit.codegen import Target
from abreast.jit.flow import Index
from abreast.jit.kernel import Kernel

log = logging.getLogger(__name__)

Results = dict[str, Tensor]


class Fused:
    """`function` takes ascending row numbers, and then any tensors with a row for every environment.

    It may read and change those rows of the tensors that `state` gives, and returns results for them.
    """

    def __init__(
        self,
        function: Callable[..., Results | None],
        every_row: Tensor,
        state: Callable[[], Iterable[Tensor]],
        threads: int,
    ) -> None:
        self._function, self._every_row, self._state, self._threads = function, every_row, state, threads
        self._kernel: Kernel | None = None
        self.obstacle = ""
        """What keeps it with torch, if anything does."""

    def __call__(self, ids: Tensor, *arguments: Tensor) -> Results:
        if not (self._kernel or self.obstacle or active()):
            self._compile(arguments)
        if self._kernel is None or active():
            return self._function(ids, *arguments) or {}

        given = [*arguments, *(function() for function in self._beforehand)]
        inputs = [
            (x if x.dtype == dtype else x.to(dtype)).contiguous()
            for x, (*_, dtype) in zip(given, self._inputs, strict=True)
        ]
        results = [torch.empty(shape, dtype=dtype) for _, shape, dtype in self._results.values()]
        for tensor, (number, shape, _) in zip(inputs + results, self._passing, strict=True):
            if tensor.shape != shape:
                raise ValueError(f"a term that gave shape {tuple(shape)} now gives {tuple(tensor.shape)}")
            self._kernel.addresses[number] = tensor.data_ptr()
        self._kernel(ids.numpy(), 0)
        if len(ids) < len(self._every_row):
            results = [values.index_select(0, ids) for values in results]
        return dict(zip(self._results, results, strict=True))

    def close(self) -> None:
        if self._kernel is not None:
            self._kernel.close()

    def _compile(self, arguments: tuple[Tensor, ...]) -> None:
        target = Target.host()
        try:
            source = target.source(lambda index: self._trace(arguments, index))
        except (UntraceableError, Exception) as obstacle:
            # If the mistake is the function's own, torch will raise it again.
            self.obstacle = repr(obstacle)
            log.debug("%s stays with torch, because of %s.", self._function, obstacle)
            return
        key = hashlib.sha256(f"{target.signature}{source}".encode()).hexdigest()
        addresses = [tensor.data_ptr() for tensor in self._lasting]
        self._kernel = Kernel(cached(key, lambda: target.assemble(source)), target, addresses, self._threads)

    def _trace(self, arguments: tuple[Tensor, ...], _: Index) -> None:
        tracer = Tracer(self._every_row, self._state)
        taken = dict(map(tracer.take, arguments))
        with tracer.following():
            results = self._function(self._every_row, *taken.values()) or {}

        def described(number: int) -> tuple[int, torch.Size, torch.dtype]:
            return number, tracer.arrays[number].shape, tracer.arrays[number].dtype

        self._results = {name: described(tracer.give(values)) for name, values in results.items()}
        tracer.finish()
        self._inputs = [described(number) for number in [*taken, *dict(tracer.beforehand)]]
        self._beforehand = [function for _, function in tracer.beforehand]
        self._passing = self._inputs + list(self._results.values())
        passing = {number for number, *_ in self._passing}
        self._lasting = [torch.empty(0) if i in passing else x for i, x in enumerate(tracer.arrays)]
