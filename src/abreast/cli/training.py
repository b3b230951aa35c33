"""What starting a run and resuming one share: building the trainer where the flags say, and running it."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from abreast import shell
from abreast.cli.output import say
from abreast.cli.progress import training_progress
from abreast.cli.train_flags import Running
from abreast.env import Dumps, Env, Recipe
from abreast.learn import Trainer, train
from abreast.learn.distributed import DistributedTrainer
from abreast.learn.learner import LearnerName, with_symmetry_settled
from abreast.learn.wandb_log import wandb_log
from abreast.policy import Policy, Run


def backend_again(asked: str, chosen: str) -> str:
    """What to ask for to get the same engine. Lanes by name would rule out auto's fallback from a GPU."""
    return chosen if asked == "auto" and chosen != "lanes" else asked


def own_envs(flags: Running, recipe: Recipe) -> int:
    """How many environments this process needs. With workers it has one, only to describe the task."""
    return 1 if flags.cluster.workers else recipe.num_envs


@contextlib.contextmanager
def trainer_for(
    env: Env, recipe: Recipe, seed: int, learner: LearnerName, flags: Running, teacher: Policy | None
) -> Iterator[Trainer | DistributedTrainer]:
    """One in this process, or one over the workers that the flags ask for."""
    recipe = with_symmetry_settled(recipe, env)  # Here, so that no worker has to refuse it.
    if not flags.cluster.workers:
        own = Trainer(env, recipe, seed, learner=learner, teacher=teacher)
        # Between operations torch's threads spin, so they are only for RSL-RL.
        torch.set_num_threads(env.sim.threads if own.learner == "rsl_rl" else 1)
        yield own
        return
    if flags.dumps:
        raise ValueError("--dumps needs the environments in this process: leave out --workers")
    # The workers may not have the scene's files.
    task = dataclasses.replace(env.task, scene=env.sim.model)
    options = worker_options(flags, env.sim.backend)
    trainer = DistributedTrainer(flags.cluster, task, recipe, seed, learner, **options)
    with flags.cluster.connected(), contextlib.closing(trainer):
        yield trainer


def env_options(flags: Running, folder: Path) -> dict[str, Any]:
    """The arguments of the `Env` that trains into a folder."""
    return {
        "backend": flags.backend,
        "device": "cpu" if flags.cluster.workers else flags.device,
        "worker": flags.worker or False,
        "bridge": flags.bridge,
        "threads": flags.threads,
        "dumps": Dumps(folder / "dumps", limit=flags.dumps) if flags.dumps else None,
        "compile": flags.compile,
    }


def worker_options(flags: Running, chosen_backend: str) -> dict[str, Any]:
    """The arguments of the `Env` on each of Ray's workers."""
    backend = backend_again(flags.backend, chosen_backend)
    return {"backend": backend, "device": flags.device, "bridge": flags.bridge, "compile": flags.compile}


def run_training(trainer: Trainer | DistributedTrainer, run: Run, iterations: int, flags: Running) -> None:
    """Trains, with a display of how it goes."""
    began = time.perf_counter()
    try:
        with (
            wandb_log(flags.wandb, run) as send,
            training_progress(iterations, trainer.steps_an_iteration) as show,
        ):

            def report(point: dict[str, float]) -> None:
                send(point, trainer.steps)
                show(point)

            train(trainer, run, iterations, report, flags.checkpoint_every)
    except KeyboardInterrupt:
        say(f"Stopped. To go on: abreast train --resume {shell.quote(str(run.folder))}")
        raise
    say(f"{run.folder} is trained on {trainer.steps:,} steps. This took {time.perf_counter() - began:.0f} s.")
