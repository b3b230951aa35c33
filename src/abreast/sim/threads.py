"""How many threads to run."""

import loky
import torch


def usable_cpus() -> int:
    """The CPUs that this process may use, by its affinity and its cgroup's quota."""
    return loky.cpu_count()


def keep_torch_within_quota() -> None:
    """Torch starts a thread for each CPU that it can see, and under a quota they starve the physics."""
    if torch.get_num_threads() > (cpus := usable_cpus()):
        torch.set_num_threads(cpus)
