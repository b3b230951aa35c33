"""Torch's threads."""

import torch

from abreast.cpus import usable_cpus


def keep_torch_within_quota() -> None:
    """Torch starts a thread for each CPU that it can see, and under a quota they starve the physics."""
    if torch.get_num_threads() > (cpus := usable_cpus()):
        torch.set_num_threads(cpus)
