"""How many threads to run."""

import loky


def usable_cpus() -> int:
    """The CPUs that this process may use, by its affinity and its cgroup's quota."""
    return loky.cpu_count()
