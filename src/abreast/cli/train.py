"""`abreast train`."""

import contextlib
import dataclasses
import datetime
import importlib.util
import logging
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from abreast import shell
from abreast.cli.eval import show_results
from abreast.cli.flags import parse, parse_overrides
from abreast.cli.output import say
from abreast.cli.performances import show_performances
from abreast.cli.progress import training_progress
from abreast.cli.task_flags import OptionFlags, task_named_in
from abreast.cli.train_flags import Resume, Running, Train, TrainWalk
from abreast.env import Dumps, Env, Recipe, Task
from abreast.learn import Trainer, train
from abreast.learn.distributed import DistributedTrainer
from abreast.learn.learner import LearnerName, with_symmetry_settled
from abreast.learn.levels import levels_to_judge
from abreast.motion import playhead_of
from abreast.policy import Run
from abreast.policy.evaluate import evaluate_levels
from abreast.policy.performances import performances
from abreast.policy.recording import Recording
from abreast.scene.legged import RobotOptions
from abreast.tasks import load_task
from abreast.tasks.settings import with_settings

log = logging.getLogger(__name__)

_TRIAL_ENVS = 64
_TRIAL_STEPS = 250
_LONGEST_TRIAL_CLIP = 60
"""In seconds."""
_WITH_BUILT_IN_ROBOT = {"walk": "go2-walk", "track": "g1-track"}


def main(arguments: list[str]) -> None:
    """Starts a run, or goes on with one."""
    # Torch's idle threads spin. Only RSL-RL gains from them, and `_trainer` gives it as many as are allowed.
    torch.set_num_threads(1)
    if any(argument.partition("=")[0] == "--resume" for argument in arguments):
        _resume(_resume_flags(arguments))
    else:
        _start(arguments)


def _start(arguments: list[str]) -> None:
    """The flags are read more than once, since the task gives some of them, and the defaults of others."""
    plain = [argument for argument in arguments if argument not in ("-h", "--help")]
    name = task_named_in(plain) or parse(Train, "train", arguments).task
    recording = Recording(name)
    function = recording.function()
    if name == "walk":
        config = parse(TrainWalk, "train", plain).config
        defaults: Train = TrainWalk(task=name, robot=RobotOptions.read(config) if config else RobotOptions())
        flags: Any = parse(TrainWalk, "train", plain, defaults)
        options = dataclasses.asdict(flags.robot)
    else:
        option_flags = OptionFlags(function, Train)
        if option_flags.required and plain != arguments:
            parse(option_flags.command, "train", arguments)
        if "--robot" in (word.partition("=")[0] for word in plain) and "robot" not in option_flags.names:
            raise ValueError("--robot and its options are for the tasks walk and track")
        defaults = flags = parse(option_flags.command, "train", plain)
        options = option_flags.values(flags)

    folder = flags.out or Path("runs", f"{Path(name).stem}-{datetime.datetime.now():%Y%m%d-%H%M%S}")
    Run.check_free(folder := folder.expanduser())
    overrides = parse_overrides(flags.set)
    if name in _WITH_BUILT_IN_ROBOT and plain != arguments:  # To show the defaults needs no robot.
        task = with_settings(load_task(_WITH_BUILT_IN_ROBOT[name]), overrides)
    else:
        task = recording.task(function, options, overrides)
    flags = parse(type(defaults), "train", arguments, dataclasses.replace(defaults, recipe=task.recipe))

    with recording.listening():
        env = Env(task, _own_envs(flags, flags.recipe), seed=flags.seed, **_env_options(flags, folder))
    with env:
        with _trainer(env, flags.recipe, flags.seed, flags.learner, flags) as trainer:
            command = shell.join(["abreast", "train", *arguments])
            run = Run.create(folder, name, env, flags.recipe, flags.seed, command, recording, trainer.learner)
            _train(trainer, run, flags.recipe.iterations)
        _conclude(run, task, env, flags)


def _resume_flags(arguments: list[str]) -> Resume:
    try:
        return parse(Resume, "train", arguments)
    except ValueError as error:
        if not str(error).startswith("Unrecognized"):
            raise
        raise ValueError(
            f"{str(error).partition('. ')[0]}. A run keeps the task, options and settings that it was "
            "started with: to change those, start a new run. For what may change, add --help"
        ) from None


def _resume(flags: Resume) -> None:
    run = Run.open(flags.resume)
    if run.ships_with_package:
        raise ValueError(f"{flags.resume} is a policy that comes with Abreast, and no run to resume")
    recipe, task, seed = run.recipe, run.task(), run.facts["seed"]
    if flags.iterations is not None:
        recipe = dataclasses.replace(recipe, iterations=flags.iterations)
    flags = dataclasses.replace(flags, backend=_backend_again(flags.backend, run.facts["backend"]))
    with run.make_env(_own_envs(flags, recipe), task, seed=seed, **_env_options(flags, run.folder)) as env:
        with _trainer(env, recipe, seed, flags.learner or _learner_again(run), flags) as trainer:
            _train(trainer, run, recipe.iterations)
        _conclude(run, task, env, flags)


def _learner_again(run: Run) -> LearnerName:
    """The run's own learner, unless that is RSL-RL, which is missing, and the compiled one can go on."""
    learner = run.facts.get("learner", "rsl_rl")
    if learner == "rsl_rl" and run.recipe.algo == "ppo" and not importlib.util.find_spec("rsl_rl"):
        log.warning("RSL-RL trained this run but is not installed, so the compiled learner goes on with it.")
        return "compiled"
    return learner


def _backend_again(asked: str, chosen: str) -> str:
    """What to ask for to get the same engine. Lanes by name would rule out auto's fallback from a GPU."""
    return chosen if asked == "auto" and chosen != "lanes" else asked


def _own_envs(flags: Running, recipe: Recipe) -> int:
    """With workers, this process needs one only to describe the task."""
    return 1 if flags.cluster.workers else recipe.num_envs


@contextlib.contextmanager
def _trainer(
    env: Env, recipe: Recipe, seed: int, learner: LearnerName, flags: Running
) -> Iterator[Trainer | DistributedTrainer]:
    recipe = with_symmetry_settled(recipe, env)  # Here, so that no worker has to refuse it.
    if not flags.cluster.workers:
        own = Trainer(env, recipe, seed, learner=learner)
        # Between operations torch's threads spin, so they are only for RSL-RL.
        torch.set_num_threads(env.sim.threads if own.learner == "rsl_rl" else 1)
        yield own
        return
    if flags.dumps:
        raise ValueError("--dumps needs the environments in this process: leave out --workers")
    # The workers may not have the scene's files.
    task = dataclasses.replace(env.task, scene=env.sim.model)
    backend = _backend_again(flags.backend, env.sim.backend)
    options = {"backend": backend, "device": flags.device, "bridge": flags.bridge, "compile": flags.compile}
    trainer = DistributedTrainer(flags.cluster, task, recipe, seed, learner, **options)
    with flags.cluster.connected(), contextlib.closing(trainer):
        yield trainer


def _env_options(flags: Running, folder: Path) -> dict[str, Any]:
    dumps = Dumps(folder / "dumps", limit=flags.dumps) if flags.dumps else None
    placement = {
        "backend": flags.backend,
        "device": "cpu" if flags.cluster.workers else flags.device,
        "worker": flags.worker or False,
        "bridge": flags.bridge,
    }
    return placement | {"threads": flags.threads, "dumps": dumps, "compile": flags.compile}


def _train(trainer: Trainer | DistributedTrainer, run: Run, iterations: int) -> None:
    began = time.perf_counter()
    try:
        with training_progress(iterations, trainer.steps_an_iteration) as report:
            train(trainer, run, iterations, report)
    except KeyboardInterrupt:
        say(f"Stopped. To go on: abreast train --resume {shell.quote(str(run.folder))}")
        raise
    say(f"{run.folder} is trained on {trainer.steps:,} steps. This took {time.perf_counter() - began:.0f} s.")


def _conclude(run: Run, task: Task, trained_in: Env, flags: Running) -> None:
    if diverged := int(trained_in.guard.counts.sum()):
        say(
            f"{diverged:,} episodes diverged."
            + " To look into it, add --dumps 5." * (not trained_in.guard.recorder)
        )
    seed = run.facts["seed"] ^ 1
    levels = levels_to_judge(run, task)
    # A quick look needs only the first and the last.
    del levels[1:-1]
    with _trial_env(run, task, trained_in, flags) as env:
        env.steps_before = int(env.total_steps.max())
        env.reset(seed=seed)
        if (playhead := playhead_of(env)) and max(playhead.reference.seconds()) <= _LONGEST_TRIAL_CLIP:
            show_performances(env.sim.backend, performances(env, run.policy(), playhead))
        else:
            env.parts.endings.step_limit.fill_(_TRIAL_STEPS)
            results = evaluate_levels(env, run.policy(), levels, seed=seed)
            show_results({env.sim.backend: results}, env.num_envs, min(env.max_episode_steps, _TRIAL_STEPS))
    quoted = shell.quote(str(run.folder))
    say(f"\nWatch it:           abreast play {quoted}")
    say(f"Judge it on MuJoCo: abreast eval {quoted} --backend mujoco")
    missing = "" if importlib.util.find_spec("tensorboard") else "   (after pip install tensorboard)"
    say(f"See the curves:     tensorboard --logdir {quoted}{missing}")


def _trial_env(run: Run, task: Task, trained_in: Env, flags: Running) -> Env:
    """The one that has trained, whose kernels are loaded, unless it is too small or would write dumps."""
    if trained_in.num_envs >= _TRIAL_ENVS and not flags.dumps:
        return trained_in
    backend = _backend_again(flags.backend, trained_in.sim.backend)
    options = _env_options(flags, run.folder) | {"backend": backend, "dumps": None}
    return run.make_env(_TRIAL_ENVS, task, **options)
