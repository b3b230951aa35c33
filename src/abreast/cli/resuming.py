"""`abreast train --resume`: of one run, or of all in a folder, here or spread over Ray's workers."""

import dataclasses
import importlib.util
import logging
from pathlib import Path

from abreast import shell
from abreast.cli.flags import parse
from abreast.cli.output import say
from abreast.cli.train_flags import Resume
from abreast.cli.training import (
    backend_again,
    env_options,
    own_envs,
    run_training,
    trainer_for,
    worker_options,
)
from abreast.cli.verdict import conclude
from abreast.cluster import Cluster
from abreast.env import Recipe
from abreast.learn.curves import read_curves
from abreast.learn.learner import LearnerName
from abreast.learn.sweep import train_apart
from abreast.learn.teaching import teacher_of
from abreast.learn.trainer import LearnerDivergedError
from abreast.learn.wandb_log import wandb_log
from abreast.policy import Run
from abreast.policy.run import runs_in

log = logging.getLogger(__name__)


def resume_flags(arguments: list[str]) -> Resume:
    """With a word on why a flag of a new run is refused."""
    try:
        return parse(Resume, "train", arguments)
    except ValueError as error:
        if not str(error).startswith("Unrecognized"):
            raise
        raise ValueError(
            f"{str(error).partition('. ')[0]}. A run keeps the task, options and settings that it was "
            "started with: to change those, start a new run. For what may change, add --help"
        ) from None


def resume(flags: Resume) -> None:
    """Goes on with a run, or with each in a folder of them."""
    folder = flags.resume.expanduser()
    if runs := runs_in(folder):
        _resume_all(folder, runs, flags)
    else:
        _resume_one(Run.open(folder), flags)


def _resume_one(run: Run, flags: Resume) -> None:
    if run.ships_with_package:
        raise ValueError(f"{flags.resume} is a policy that comes with Abreast, and no run to resume")
    recipe = _recipe(run, flags)
    task = run.task()
    seed = run.facts["seed"]
    flags = dataclasses.replace(flags, backend=backend_again(flags.backend, run.facts["backend"]))
    teacher = teacher_of(run)
    with run.make_env(own_envs(flags, recipe), task, seed=seed, **env_options(flags, run.folder)) as env:
        with trainer_for(env, recipe, seed, _learner(run, flags), flags, teacher) as trainer:
            run_training(trainer, run, recipe.iterations, flags)
        conclude(run, task, env, flags)


def _resume_all(folder: Path, runs: list[Run], flags: Resume) -> None:
    """A run that diverges does not hold up the others."""
    quoted = shell.quote(str(folder))
    try:
        failures = _on_workers(runs, flags) if flags.cluster.workers else _in_turn(runs, flags)
    except KeyboardInterrupt:
        say(f"To go on with all of them: abreast train --resume {quoted}")
        raise
    say(f"\nCompare them:       abreast compare {quoted}")
    if failures:
        raise ValueError("; ".join(f"{path} failed: {error}" for path, error in failures.items()))


def _in_turn(runs: list[Run], flags: Resume) -> dict[Path, Exception]:
    failures: dict[Path, Exception] = {}
    for number, run in enumerate(runs, 1):
        say(f"\nRun {number} of {len(runs)}: {run.folder}")
        try:
            _resume_one(run, flags)
        except LearnerDivergedError as error:
            failures[run.folder] = error
    return failures


def _on_workers(runs: list[Run], flags: Resume) -> dict[Path, Exception]:
    if flags.dumps or flags.worker:
        raise ValueError("--dumps and --worker need the environments in this process: leave out --workers")

    def report(run: Run, reached: int, iterations: int) -> None:
        say(f"{run.folder}: {reached}/{iterations}")

    jobs = [(run, _recipe(run, flags).iterations, _learner(run, flags)) for run in runs]
    options = worker_options(flags, runs[0].facts["backend"])
    with flags.cluster.connected():
        failures = train_apart(flags.cluster, jobs, report, flags.checkpoint_every, **options)

    here = dataclasses.replace(flags, cluster=Cluster(), device="cpu", backend=options["backend"])
    for run in (run for run in runs if run.folder not in failures):
        curves = read_curves(run.folder / "tensorboard")
        with wandb_log(flags.wandb, run) as send:
            for steps in curves.get("step/reward", ()):
                send({name: own[steps] for name, own in curves.items() if steps in own}, steps)
        say(f"\n{run.folder}")
        with run.make_env(1, task := run.task(), **env_options(here, run.folder)) as env:
            conclude(run, task, env, here)
    return failures


def _recipe(run: Run, flags: Resume) -> Recipe:
    return (
        run.recipe
        if flags.iterations is None
        else dataclasses.replace(run.recipe, iterations=flags.iterations)
    )


def _learner(run: Run, flags: Resume) -> LearnerName:
    """By default the run's own, unless that is RSL-RL, which is missing, and the compiled one can go on."""
    if flags.learner:
        return flags.learner
    learner = run.facts.get("learner", "rsl_rl")
    if learner == "rsl_rl" and run.recipe.algo == "ppo" and not importlib.util.find_spec("rsl_rl"):
        log.warning("RSL-RL trained this run but is not installed, so the compiled learner goes on with it.")
        return "compiled"
    return learner
