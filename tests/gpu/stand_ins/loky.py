import os


def cpu_count():
    return len(os.sched_getaffinity(0))
