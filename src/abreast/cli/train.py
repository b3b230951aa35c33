import dataclasses
import datetime
import shlex
import time
from dataclasses import dataclass, field
from pathlib import Path

import torch
import tyro
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from torch.utils.tensorboard import SummaryWriter
from tyro.conf import OmitArgPrefixes, Positional

from abreast.cli.eval import report
from abreast.cli.output import console, say
from abreast.env import Dumps, Env, Recipe
from abreast.learn import Trainer
from abreast.policy import Run
from abreast.tasks import load_task

_SAVE_SECONDS = 10
_TRIAL_STEPS = 250


@dataclass(frozen=True)
class Train:
    """Train a policy. Name the task before --help to see its own defaults."""

    task: Positional[str]
    """A name from `abreast tasks`, or a Python file that defines task()."""
    seed: int = 0
    """The same seed gives the same policy."""
    out: Path | None = None
    """The run folder to make. By default, runs/TASK-TIME."""
    backend: str = "auto"
    """The physics engine: auto, lanes or mujoco."""
    threads: int | None = None
    """For physics and learning. By default, every CPU that this process may use."""
    dumps: int = 0
    """How many dumps of diverging environments to write into the run folder."""
    recipe: OmitArgPrefixes[Recipe] = field(default_factory=Recipe)


def main(arguments: list[str]) -> None:
    # The first pass is only to learn the task, whose recipe gives the second its defaults.
    without_help = [argument for argument in arguments if argument not in ("-h", "--help")]
    name = tyro.cli(Train, prog="abreast train", args=without_help or arguments).task
    task = load_task(name)
    flags = tyro.cli(Train, prog="abreast train", args=arguments, default=Train(name, recipe=task.recipe))

    folder = (
        flags.out or Path("runs", f"{Path(name).stem}-{datetime.datetime.now():%Y%m%d-%H%M%S}")
    ).expanduser()
    Run.check_free(folder)
    dumps = Dumps(folder / "dumps", limit=flags.dumps) if flags.dumps else None
    with Env(
        task, flags.recipe.num_envs, flags.backend, seed=flags.seed, threads=flags.threads, dumps=dumps
    ) as env:
        torch.set_num_threads(env.sim.threads)
        trainer = Trainer(env, flags.recipe, flags.seed)
        run = Run.create(folder, name, env, flags.recipe, flags.seed)
        began = time.perf_counter()
        _learn(trainer, run, flags.recipe.iterations)
        say(f"Trained on {trainer.steps:,} steps in {time.perf_counter() - began:.0f} s, into {folder}")
        if diverged := int(env.guard.counts.sum()):
            say(
                f"{diverged:,} episodes diverged."
                + " To look into it, train with --dumps 5." * (dumps is None)
            )

    short = dataclasses.replace(task, episode_seconds=min(task.episode_seconds, _TRIAL_STEPS * env.dt))
    with Env(short, 64, env.sim.backend, seed=flags.seed ^ 1, threads=flags.threads) as fresh:
        report(fresh, run.policy())
    quoted = shlex.quote(str(folder))
    say(f"\nSee the curves:     tensorboard --logdir {quoted}")
    say(f"Judge it on MuJoCo: abreast eval {quoted} --backend mujoco")


def _learn(trainer: Trainer, run: Run, iterations: int) -> None:
    status = TextColumn("{task.description}", markup=False)
    progress = Progress(
        BarColumn(20),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        status,
        console=console,
        auto_refresh=False,
    )
    with progress, SummaryWriter(run.folder / "tensorboard") as curves:
        bar, began = progress.add_task("", total=iterations), time.perf_counter()
        saved, latest = began, dict[str, float]()
        try:
            for iteration in range(1, iterations + 1):
                point = trainer.iterate()
                for name, value in point.items():
                    curves.add_scalar(name, value, trainer.steps)
                latest |= point
                summary = _summary(latest, trainer.steps / (time.perf_counter() - began))
                progress.update(bar, completed=iteration, description=summary, refresh=True)
                if (
                    not console.is_terminal
                    and iteration % max(1, iterations // 10) == 0
                    and iteration < iterations
                ):
                    say(f"{iteration}/{iterations} {summary}")
                if time.perf_counter() - saved > _SAVE_SECONDS:
                    run.save_policy(trainer.policy())
                    saved = time.perf_counter()
        finally:
            run.save_policy(trainer.policy())


def _summary(curves: dict[str, float], rate: float) -> str:
    metrics = [
        f"{name.removeprefix('metrics/')} {value:.2f}"
        for name, value in curves.items()
        if name.startswith("metrics/")
    ]
    return "  ".join([f"{rate:,.0f} steps/s", f"reward {curves['step/reward']:.2f}", *metrics])
