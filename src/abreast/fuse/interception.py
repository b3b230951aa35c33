"""Has torch hand every operation to a tracer, and notices what would get past it.

There are two tracers: `tracer.py` writes a kernel, and `policy/controller/transcriber.py` an ONNX graph.
"""

import contextlib
import inspect
import pickle
import random
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from abreast.fuse.cells import UntraceableError

TAKES_VALUES_OUT = "it takes values out of a tensor, as `if`, `.item()` and `.numpy()` do"
FACTORIES = {f"{x}_like" for x in ("zeros", "ones", "full", "empty")}
FACTORIES |= {f"new_{x}" for x in ("zeros", "ones", "full", "empty")}
"""These operations take only a shape and a type from their tensor."""

_READS = (
    Tensor.numpy,
    Tensor.tolist,
    Tensor.__array__,
    Tensor.__dlpack__,
    Tensor.data_ptr,
    Tensor.item,
    Tensor.__float__,
    Tensor.__int__,
    Tensor.__index__,
    Tensor.__bool__,
    Tensor.__repr__,
    Tensor.__format__,
)
_FROM_LISTS = (torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor)


class Follower(Protocol):
    """A tracer, as far as this file needs one."""

    def run(self, operation: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
        """Does one of ATen's operations."""

    def let_out(self, tensor: Tensor) -> None:
        """A tensor's values are about to leave torch."""

    def require(self, holds: Tensor, complaint: str) -> None:
        """Has the kernel check a condition as it runs."""


_active: ContextVar[Any] = ContextVar("tracer", default=None)
active = _active.get
"""The tracer that is following this code, if any is."""


@contextlib.contextmanager
def following(tracer: Follower) -> Iterator[None]:
    """Within, torch's operations go to `tracer`. An obstacle is raised even if the code there catches it."""
    obstacles: list[UntraceableError] = []
    generators = random.getstate(), np.random.get_state()
    try:
        # In inference mode torch would not break its operations down into the few that we know.
        with (
            torch.inference_mode(False),
            torch.no_grad(),
            _Reads(obstacles),
            _Operations(obstacles),
            _set(tracer),
        ):
            yield
    finally:
        if pickle.dumps((random.getstate(), np.random.get_state())) != pickle.dumps(generators):
            random.setstate(generators[0])
            np.random.set_state(generators[1])
            obstacles.append(
                UntraceableError("it draws from Python's or NumPy's generator, not from env.draw")
            )
        if obstacles:
            raise obstacles[0]


def unfollowed() -> contextlib.AbstractContextManager[None]:
    """Within, torch works as usual."""
    return _set(None)


@contextlib.contextmanager
def _set(tracer: Follower | None) -> Iterator[None]:
    token = _active.set(tracer)
    try:
        yield
    finally:
        _active.reset(token)


@contextlib.contextmanager
def _noting(obstacles: list[UntraceableError]) -> Iterator[None]:
    try:
        with unfollowed():
            yield
    except UntraceableError as obstacle:
        obstacles.append(obstacle)
        raise
    except Exception as error:
        obstacles.append(UntraceableError(f"tracing it raised {error!r}"))
        raise


class _Operations(TorchDispatchMode):
    def __init__(self, obstacles: list[UntraceableError]) -> None:
        super().__init__()
        self._obstacles = obstacles

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Skipping it means importing it, which takes seconds."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (tracer := active()) is None:
            return func(*args, **kwargs or {})
        with _noting(self._obstacles):
            return tracer.run(func, args, kwargs or {})


class _Reads(TorchFunctionMode):
    """Values that leave torch would be taken for constants."""

    def __init__(self, obstacles: list[UntraceableError]) -> None:
        super().__init__()
        self._obstacles = obstacles

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (tracer := active()) is not None and (func in _READS or func in _FROM_LISTS):
            leaving = args[:1] if func in _READS else [x for x in args if isinstance(x, list | tuple)]
            with _noting(self._obstacles):
                for tensor in tensors_in(leaving):
                    tracer.let_out(tensor)
        if tracer is not None and func is torch.nn.functional.one_hot:
            return _one_hot(tracer, *args, **kwargs or {})
        if tracer is not None and func is torch.nn.functional.linear and args:
            return _linear(*args, **kwargs or {})
        return func(*args, **kwargs or {})


def _linear(input: Tensor, *arguments: Any, **options: Any) -> Tensor:
    """Torch's own folds the environments' axis into the next, as for a network that serves each joint."""
    if input.ndim <= 2:
        return torch.nn.functional.linear(input, *arguments, **options)
    return torch.stack([_linear(part, *arguments, **options) for part in input.unbind(1)], 1)


def _one_hot(tracer: Follower, input: Tensor, num_classes: int = -1) -> Tensor:
    """Torch's own checks the classes by their extremes over all environments, which no kernel can."""
    if not (isinstance(num_classes, int) and num_classes > 0 and input.dtype == torch.int64):
        return torch.nn.functional.one_hot(input, num_classes)
    is_hot = input[..., None] == torch.arange(num_classes, device=input.device)
    tracer.require(is_hot.any(-1), f"one_hot takes classes from 0 to {num_classes - 1}")
    return is_hot.long()


def tensors_in(value: Any) -> list[Tensor]:
    """The tensors in nested lists and tuples."""
    if isinstance(value, list | tuple):
        return [tensor for part in value for tensor in tensors_in(part)]
    return [value] if isinstance(value, Tensor) else []


def accepts(function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]) -> bool:
    """Whether a function's signature fits. That tells the forms of an operation that a tracer knows."""
    try:
        inspect.signature(function).bind(*arguments, **options)
    except TypeError:
        return False
    return True
