"""`abreast train`."""

import dataclasses
import datetime
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch

from abreast import shell, storage
from abreast.cli.flags import parse, spelled
from abreast.cli.output import say
from abreast.cli.resuming import resume, resume_flags
from abreast.cli.sweeps import combinations, split_seeds
from abreast.cli.task_flags import STAND_INS, OptionFlags, task_named_in
from abreast.cli.train_flags import Resume, Running, Train, TrainWalk
from abreast.cli.training import env_options, own_envs, run_training, trainer_for
from abreast.cli.verdict import conclude
from abreast.env import Env, Recipe, Task
from abreast.learn import checkpoint, transfer
from abreast.learn.learner import check_trainable, choose_learner, with_symmetry_settled
from abreast.learn.teaching import teacher_file, teacher_for
from abreast.policy import Policy, Run
from abreast.policy.recording import Recording
from abreast.scene.legged import RobotOptions
from abreast.tasks import load_task
from abreast.tasks.options import options_of
from abreast.tasks.settings import with_settings


class _Plan(NamedTuple):
    """A run that is about to be made. Its `flags` have its own seed and recipe."""

    recording: Recording
    task: Task
    flags: Train
    folder: Path
    command: str


def main(arguments: list[str]) -> None:
    """Starts a run or several, or goes on with them."""
    # Torch's idle threads spin. Only RSL-RL gains from them, and `trainer_for` gives it all that it may have.
    torch.set_num_threads(1)
    if any(argument.partition("=")[0] == "--resume" for argument in arguments):
        resume(resume_flags(arguments))
    else:
        _start(arguments)


def _start(arguments: list[str]) -> None:
    """The flags are read twice: for the task's options, and then over the defaults of the task's recipe."""
    command = shell.join(["abreast", "train", *arguments])
    arguments, more_seeds = split_seeds(arguments)
    name = task_named_in(_without_help(arguments)) or parse(Train, "train", arguments).task
    recording = Recording(name)
    function = recording.function()
    flags, options = _flags_and_options(name, function, arguments)
    options |= {"fitted": flags.fitted} if flags.fitted else {}

    folder = flags.out or Path("runs", f"{Path(name).stem}-{datetime.datetime.now():%Y%m%d-%H%M%S}")
    folder = folder.expanduser()
    Run.check_free(folder)
    if name in STAND_INS and _without_help(arguments) != arguments:
        task = load_task(STAND_INS[name])
    else:
        task = recording.task(function, options, {})
    if flags.checkpoint != "latest" and not (flags.origin or flags.teacher):
        raise ValueError("--checkpoint chooses among the policies of the run that --from or --teacher names")
    task_with_default_recipe = dataclasses.replace(task, recipe=_default_recipe(task.recipe, flags))

    plans = []
    for run_name, seed, overrides in combinations(task, [flags.seed, *more_seeds], flags.set):
        changed = with_settings(task, overrides)
        default = with_settings(task_with_default_recipe, overrides).recipe
        recipe = parse(type(flags), "train", arguments, dataclasses.replace(flags, recipe=default)).recipe
        _check_set_once(default, recipe, overrides)
        run_flags = dataclasses.replace(flags, seed=seed, recipe=recipe)
        run_recording = recording.with_overrides(changed, overrides)
        plans.append(_Plan(run_recording, changed, run_flags, folder / run_name, command))

    if plans[0].flags.recipe.algo == "distill" and not flags.teacher:
        teacher = _train_teacher(plans[0], options, folder.with_name(f"{folder.name}-teacher"))
        plans = [plan._replace(flags=dataclasses.replace(plan.flags, teacher=teacher)) for plan in plans]
    if len(plans) == 1:
        _train_one(plans[0])
    else:
        _train_several(plans, folder)


def _flags_and_options(
    name: str, function: Callable[..., Task], arguments: list[str]
) -> tuple[Train, dict[str, Any]]:
    """The first reading. It leaves --help to the second, which knows the recipe's defaults."""
    given = _without_help(arguments)
    if name == "walk":
        flags = parse(TrainWalk, "train", given)
        if flags.config:
            flags = parse(
                TrainWalk, "train", given, TrainWalk(task=name, robot=RobotOptions.read(flags.config))
            )
        return flags, dataclasses.asdict(flags.robot)
    option_flags = OptionFlags(function, Train)
    if "--robot" in (word.partition("=")[0] for word in given) and "robot" not in option_flags.names:
        raise ValueError("--robot and its options are for the tasks walk and track")
    # A task that needs an option cannot be built just to show its defaults, so its help comes now.
    flags = parse(option_flags.command, "train", arguments if option_flags.required else given)
    return flags, option_flags.values(flags)


def _without_help(arguments: list[str]) -> list[str]:
    return [argument for argument in arguments if argument not in ("-h", "--help")]


def _default_recipe(recipe: Recipe, flags: Train) -> Recipe:
    """The task's, as the runs that this one builds on need it."""
    if flags.origin:
        recipe = transfer.with_networks_of(Run.open(flags.origin), recipe)
    if flags.teacher and recipe.algo != "distill":
        # A student explores only to meet its own mistakes.
        recipe = dataclasses.replace(recipe, algo="distill", action_std=0.1, minibatches=1)
    return recipe


def _check_set_once(before_flags: Recipe, after_flags: Recipe, overrides: dict[str, Any]) -> None:
    """The flag would win, and the runs of a sweep would then differ only in their names."""
    for name in (path.split(".")[1] for path in overrides if path.startswith("recipe.")):
        if getattr(before_flags, name) != getattr(after_flags, name):
            raise ValueError(f"{spelled(name)} and --set recipe.{name} give different values: leave one out")


def _train_teacher(student: _Plan, options: dict[str, Any], folder: Path) -> Path:
    """With those of the student's options that its task has too. One that was begun earlier is finished."""
    if (name := student.task.teacher) is None:
        raise ValueError("to distil, give --teacher RUN")
    say(
        f"First the teacher, {name}, is trained into {folder}. To take one that you have, give --teacher RUN."
    )
    running = _running(student.flags)
    if (folder / "run.json").exists():
        resume(Resume(resume=folder, **running))
        return folder
    Run.check_free(folder)
    recording = Recording(name)
    function = recording.function()
    shared = options.keys() & {*options_of(function), "fitted"}
    task = recording.task(function, {option: options[option] for option in shared}, {})
    flags = Train(task=name, seed=student.flags.seed, recipe=task.recipe, **running)
    _train_one(_Plan(recording, task, flags, folder, student.command))
    say("\nNow the student.")
    return folder


def _train_one(plan: _Plan) -> None:
    flags = plan.flags
    with _env_for(plan, own_envs(flags, flags.recipe)) as env:
        teacher = _teacher(flags, env)
        with trainer_for(env, flags.recipe, flags.seed, flags.learner, flags, teacher) as trainer:
            run = _create(plan, env, trainer.learner, teacher)
            run_training(trainer, run, flags.recipe.iterations, flags)
        conclude(run, plan.task, env, flags)


def _train_several(plans: list[_Plan], folder: Path) -> None:
    """All are made before any trains, so that a mistake shows at once, and --resume finds them all."""
    with storage.new_folder(folder) as partial:
        for plan in plans:
            flags = plan.flags
            check_trainable(plan.task, flags.recipe, flags.teacher is not None)
            with _env_for(plan, 1) as env:
                with_symmetry_settled(flags.recipe, env)
                device_type = flags.device.partition(":")[0]
                has_network = plan.task.network is not None
                learner = choose_learner(flags.learner, flags.recipe, device_type, has_network)
                _create(plan._replace(folder=partial / plan.folder.name), env, learner, _teacher(flags, env))
    resume(Resume(resume=folder, **_running(plans[0].flags)))


def _env_for(plan: _Plan, num_envs: int) -> Env:
    with plan.recording.listening():
        return Env(plan.task, num_envs, seed=plan.flags.seed, **env_options(plan.flags, plan.folder))


def _teacher(flags: Train, env: Env) -> Policy | None:
    if flags.teacher is None:
        return None
    return teacher_for(env, Run.open(flags.teacher, "latest" if flags.origin else flags.checkpoint))


def _create(plan: _Plan, env: Env, learner: str, teacher: Policy | None) -> Run:
    flags = plan.flags
    lineage: dict[str, str] = {}
    files: dict[str, bytes] = {}
    if teacher is not None:
        lineage["teacher"] = str(flags.teacher)
        files |= teacher_file(teacher)
    if flags.origin:
        source = Run.open(flags.origin, flags.checkpoint)
        start = transfer.start_from(source, env, flags.recipe)
        say("\n".join(start.account))
        lineage["from"] = source.name
        files[transfer.FILE] = checkpoint.content(start.networks)
    return Run.create(
        plan.folder,
        flags.task,
        env,
        flags.recipe,
        flags.seed,
        plan.command,
        plan.recording,
        learner,
        lineage,
        files,
    )


def _running(flags: Running) -> dict[str, Any]:
    return {field.name: getattr(flags, field.name) for field in dataclasses.fields(Running)}
