"""Where training's time goes, and how far it can scale: python tests/training_time.py TASK [NUM_ENVS]

On one thread, it times each piece of work by itself, and notes in how many jobs that comes. A piece's time on
P cores is then taken to be that of ceil(jobs / P) of its jobs. That leaves out waking and shared memory.
"""

import dataclasses
import math
import sys
import time
from collections import Counter
from unittest import mock

import torch
from arithmetic import peak

import abreast
from abreast.jit.chain import Chain
from abreast.jit.codegen import Target
from abreast.learn import Trainer
from abreast.learn.ppo.stages import Stages
from abreast.tasks import load_task

WARM_UP = 17
"""By then the checks against torch have become rare."""
ITERATIONS = 40
CORES = (2, 4, 16, 64)


def pieces(trainer, envs):
    """The seconds in an iteration, by each piece's name and its count of jobs."""
    seconds = Counter()
    queue, roll = Stages.queue, Chain.__call__

    def timed(name, jobs, work):
        began = time.perf_counter()
        work()
        seconds[name, jobs] += (time.perf_counter() - began) / ITERATIONS

    def queue_and_run(stages, stage, arguments, chunks):
        queue(stages, stage, arguments, chunks)
        timed(stage.__name__, chunks, stages.finish)

    def run_chain(chain):
        timed("rollout", math.ceil(envs / Target.host().width), lambda: roll(chain))

    with mock.patch.object(Stages, "queue", queue_and_run), mock.patch.object(Chain, "__call__", run_chain):
        began = time.perf_counter()
        for _ in range(ITERATIONS):
            trainer.iterate()
    seconds["Python", 1] = (time.perf_counter() - began) / ITERATIONS - seconds.total()
    return seconds


def gradient_operations(ppo):
    """Of an update's products: forward, the weights' gradient, and but for a first layer the inputs'."""
    images = {"off": (1, 1), "loss": (2, 1), "augment": (2, 2)}[ppo.recipe.symmetry]
    each = sum(
        count * 2 * (3 if i else 2) * layer.inputs * layer.outputs
        for count, layers in zip(images, (ppo.layout.actor, ppo.layout.critic), strict=True)
        for i, layer in enumerate(layers)
    )
    return each * ppo.recipe.epochs * ppo.batch.rewards.numel()


if __name__ == "__main__":
    torch.set_num_threads(1)
    task = load_task(sys.argv[1])
    envs = int(sys.argv[2]) if sys.argv[2:] else task.recipe.num_envs
    trainer = Trainer(abreast.Env(task, envs, threads=1), dataclasses.replace(task.recipe, num_envs=envs), 0)
    for _ in range(WARM_UP):
        trainer.iterate()
    seconds = pieces(trainer, envs)
    for (name, jobs), own in seconds.most_common():
        print(f"{name:20} {1e3 * own:7.2f} ms {own / seconds.total():6.1%} in {jobs} jobs")
    for cores in CORES:
        shared = sum(own * math.ceil(jobs / cores) / jobs for (_, jobs), own in seconds.items())
        print(f"On {cores} cores: at most {seconds.total() / shared:.1f} times as fast")
    rate = gradient_operations(trainer._learner.ppo) / sum(
        own for (name, _), own in seconds.items() if name == "chunk_gradients"
    )
    print(f"The gradient: {rate / 1e9:.0f} GFLOP/s, of a peak of {peak() / 1e9:.0f}")
