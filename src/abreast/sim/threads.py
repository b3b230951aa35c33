"""Torch's threads."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from abreast.cpus import usable_cpus


def keep_torch_within_quota() -> None:
    """Torch starts a thread for each CPU that it can see, and under a quota they starve the physics."""
    if torch.get_num_threads() > (cpus := usable_cpus()):
        torch.set_num_threads(cpus)


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """For the while. Torch's idle threads spin, and would take the cores from the kernels' threads."""
    before = torch.get_num_threads()
    if before == 1:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
