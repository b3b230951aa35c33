"""Times calls by wrapping them for a while. Outside a `with`, nothing is wrapped and nothing is paid."""

import contextlib
import functools
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from abreast.render import Renderer


def wait_for(device: torch.device | str | None) -> None:
    """Waits until a GPU has done its queued work, so that a clock counts that too."""
    if device is not None and torch.device(device).type != "cpu":
        torch.accelerator.synchronize(device)


@contextlib.contextmanager
def timed(owner: Any, method: str, device: torch.device | str | None = None) -> Iterator[list[float]]:
    """Gives a list that gets the seconds of each call. With a `device`, each waits for it on both sides."""
    original = getattr(owner, method)
    own = vars(owner).get(method)
    seconds = list[float]()

    @functools.wraps(original)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        wait_for(device)
        began = time.perf_counter()
        result = original(*arguments, **options)
        wait_for(device)
        seconds.append(time.perf_counter() - began)
        return result

    setattr(owner, method, wrapper)
    try:
        yield seconds
    finally:
        delattr(owner, method) if own is None else setattr(owner, method, own)


class Profile(NamedTuple):
    """The seconds of each call."""

    physics: list[float]
    rendering: list[float]


@contextlib.contextmanager
def profile(env: Any) -> Iterator[Profile]:
    """Within it, the seconds of each step of physics and of each frame are collected in a `Profile`.

    It times `env.sim.step`, and `env.sim.render` or else our own frames, and waits for the device.
    """
    inner = getattr(env, "unwrapped", env)
    if not hasattr(getattr(inner, "sim", None), "step"):
        raise ValueError(f"{type(inner).__name__} has no sim.step to time; wrap its physics with bench.timed")
    device = getattr(inner, "device", None)
    drawer, method = (inner.sim, "render") if hasattr(inner.sim, "render") else (Renderer, "frame_and_depth")
    with timed(inner.sim, "step", device) as physics, timed(drawer, method, device) as rendering:
        yield Profile(physics, rendering)
