"""Random resets, parameters and bad actions for many minutes: python tests/soak.py MINUTES.

The first half of the rows is left in peace, and must stay bit for bit as in an environment of its own.
"""

import sys
import time

import psutil
import torch

import abreast

HALF = 64


def soak(task, seconds, steps_a_reading=500):
    """Gives the megabytes in use after each so many steps, and how many rows went bad."""
    rng, readings, deadline = torch.Generator().manual_seed(0), [], time.monotonic() + seconds
    stormy, calm = (abreast.make(task, count, threads=1) for count in (2 * HALF, HALF))
    sim = stormy.sim

    def some():
        return HALF + torch.randperm(HALF, generator=rng)[: torch.randint(4, (), generator=rng)]

    while not readings or time.monotonic() < deadline:
        for _ in range(steps_a_reading):
            actions = torch.randn(2 * HALF, stormy.num_actions, generator=rng)
            actions[some(), 0], actions[some(), -1] = torch.nan, 1e20
            stormy.reset(some())
            rows, name = some(), sim.params[torch.randint(len(sim.params), (), generator=rng)]
            sim.set_params(rows, {name: sim.param(name)[rows] * 3 ** torch.randn((), generator=rng)})
            ours, theirs = stormy.step(actions), calm.step(actions[:HALF])
            for actual, expected in zip(
                [*ours.obs.values(), *ours[1:4]], [*theirs.obs.values(), *theirs[1:4]], strict=True
            ):
                assert actual.isfinite().all() and torch.equal(actual[:HALF], expected)
        readings.append(psutil.Process().memory_info().rss / 1e6)
    return readings, int(stormy.guard.counts.sum())


if __name__ == "__main__":
    torch.set_num_threads(1)
    megabytes, bad = soak("go2-walk-robust", 60 * float(sys.argv[1]))
    early, late = megabytes[len(megabytes) // 10], megabytes[-1]
    print(f"{500 * len(megabytes):,} steps, {bad:,} bad rows; memory from {early:.1f} MB to {late:.1f} MB")
    sys.exit("the memory grew" if late > early + 10 else 0)
