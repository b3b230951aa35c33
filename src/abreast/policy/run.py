"""A run folder: a trained policy with all that is needed to play, judge and resume it on another machine."""

import contextlib
import dataclasses
import importlib
import json
import logging
import os
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import msgspec
import numpy as np
import safetensors.torch

from abreast import storage
from abreast.env import Env, Recipe, Task
from abreast.motion import playhead_of
from abreast.motion.store import save_clips, saved_clips
from abreast.policy.network import Policy
from abreast.policy.reads import is_file
from abreast.policy.recording import Recording
from abreast.policy.source import TASK_FILE, Source
from abreast.scene.store import save_scene, saved_scene
from abreast.scene.walker import Walker
from abreast.tasks import version1
from abreast.tasks.options import from_stored
from abreast.tasks.registry import built, is_task_file, load_task, task_function
from abreast.tasks.settings import settings, with_settings

log = logging.getLogger(__name__)


class _Facts(TypedDict):
    task: str
    seed: int
    backend: str
    recipe: Recipe
    metadata: dict[str, Any]
    observations: dict[str, int]
    actions: list[str]
    dt: float
    source: NotRequired[Source]
    """Since version 2."""
    learner: NotRequired[str]
    """The one that last trained it. Without this, that was RSL-RL."""


FORMAT = storage.Format("run", 2, _Facts)
TRAINED = Path(__file__).parent / "trained"
"""The policies that ship with the package. They have no scene of their own."""

_SETTINGS_FILE = "settings.json"
_POLICY_FILE = "policy.safetensors"


@dataclass(frozen=True)
class Run:
    """A run's folder, and the `facts` of its `run.json`.

    run = Run.open("runs/go2-walk-1")
    with run.make_env(num_envs=16) as env:
        actions = run.policy()(env.reset())
    """

    folder: Path
    facts: dict[str, Any]

    @staticmethod
    def check_free(folder: Path) -> None:
        """Refuses a folder that has anything in it."""
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise FileExistsError(f"{folder} is there already: choose another --out, or --resume it")

    @staticmethod
    def create(
        folder: Path,
        task: str,
        env: Env,
        recipe: Recipe,
        seed: int,
        command: str = "",
        recording: Recording | None = None,
        learner: str | None = None,
    ) -> "Run":
        """A new run for `env`. `task` is its task's name or file, and `recording` what built that."""
        Run.check_free(folder)
        if recording is None:
            recording = Recording(task)
            recording.function()
        facts = {
            "task": os.fspath(Path(task).expanduser().resolve()) if is_task_file(task) else task,
            "command": command,
            "seed": seed,
            "backend": env.sim.backend,
            "recipe": dataclasses.asdict(recipe),
            "metadata": dict(env.task.metadata),
            **_interface(env),
            "versions": {name: version(name) for name in ("abreast", "mujoco", "torch")},
            **({"learner": learner} if learner else {}),
        }
        with storage.new_folder(folder) as partial:
            save_scene(env.sim.source, env.sim.model, partial)
            if playhead := playhead_of(env):
                save_clips(playhead.reference, partial)
            facts["source"] = dataclasses.asdict(recording.write(partial))
            _write_settings(partial / _SETTINGS_FILE, recording.settings or settings(env.task))
            FORMAT.write(partial, facts)
        return Run(folder, facts)

    @staticmethod
    def open(run: str | os.PathLike[str]) -> "Run":
        """A folder, or else the name of a task whose trained policy ships with the package."""
        path = Path(run).expanduser()
        if not path.exists() and TRAINED / path in TRAINED.glob("*"):
            path = TRAINED / path
        return Run(path, FORMAT.read(path))

    @property
    def ships_with_package(self) -> bool:
        """Whether it is one of the policies that come with Abreast."""
        return self.folder.parent == TRAINED

    @property
    def recipe(self) -> Recipe:
        """How it is trained."""
        return msgspec.convert(self.facts["recipe"], Recipe)

    @property
    def has_policy(self) -> bool:
        """Whether training has saved one yet."""
        return (self.folder / _POLICY_FILE).is_file()

    def save_iterations(self, iterations: int, learner: str | None = None) -> None:
        """How many a later --resume aims for, and with which learner."""
        changes = {"recipe": self.facts["recipe"] | {"iterations": iterations}}
        FORMAT.write(self.folder, self.facts | changes | ({"learner": learner} if learner else {}))

    def save_policy(self, policy: Policy, steps_each: int = 0) -> None:
        """`steps_each` is how many steps each environment has taken, which is where schedules have got to."""
        content = safetensors.torch.save(policy.state_dict(), {"steps_each": str(steps_each)})
        storage.write_atomically(self.folder / _POLICY_FILE, content)

    def policy(self) -> Policy:
        """The latest that training has saved."""
        path = self.folder / _POLICY_FILE
        if not self.has_policy:
            raise FileNotFoundError(f"{self.folder} holds no policy yet; go on with abreast train --resume")
        try:
            policy = Policy(storage.read_tensors(path))
        except (KeyError, RuntimeError) as error:
            raise ValueError(f"{path} does not hold a policy: {' '.join(str(error).split())}") from None
        described = sum(self.facts["observations"].values()), len(self.facts["actions"])
        if (sizes := (len(policy.mean), policy.num_actions)) != described:
            raise ValueError(f"{path} has {sizes} observations and actions, but its run has {described}")
        return policy

    def task(self) -> Task:
        """As it was when training began, on the scene that it had. This runs the Python in the folder."""
        if self.ships_with_package:
            return load_task(self.facts["task"])
        if (source := self._source) is None:
            return self._task_of_version_1()
        source.report_changes(self.folder)
        task = with_settings(self._built_from(source), source.overrides)
        task = _with_stored_settings(self.folder / _SETTINGS_FILE, task)
        return dataclasses.replace(task, scene=saved_scene(self.folder))

    def make_env(self, num_envs: int, task: Task | None = None, **options: Any) -> Env:
        """For the run's own task, or another that the policy fits, with schedules as training left them."""
        task = task or self.task()
        is_own = self._source is not None and task.scene == saved_scene(self.folder)
        # A term may read its data only when it is first called.
        with (
            self._source.reading_copies(self.folder) if self._source and is_own else contextlib.nullcontext()
        ):
            env = Env(task, num_envs, **options)
        if differences := _differences(self.facts, _interface(env)):
            env.close()
            raise ValueError(f"the policy does not fit the task: {'; '.join(differences)}")
        if steps := self._steps_each():
            env.steps_before = steps
            env.reset(seed=options.get("seed", 0))
        return env

    @property
    def _source(self) -> Source | None:
        return msgspec.convert(self.facts.get("source"), Source | None)

    def _steps_each(self) -> int:
        if not self.has_policy:
            return 0
        path = self.folder / _POLICY_FILE
        try:
            with safetensors.safe_open(path, "pt") as opened:
                return int((opened.metadata() or {}).get("steps_each", 0))
        except safetensors.SafetensorError as error:
            raise ValueError(f"{path} is damaged: {error}") from None

    def _built_from(self, source: Source) -> Task:
        name = self.facts["task"]
        if name == "walk":
            # The run has the robot as it was prepared, and needs none of its files.
            given = saved_scene(self.folder.resolve()), self._walker()
            return source.build(
                self.folder, lambda: importlib.import_module("abreast.tasks.walk").trotting(*given)
            )
        if name in ("track", "g1-track"):
            parts = saved_scene(self.folder.resolve()), self._walker(), saved_clips(self.folder)
            return source.build(
                self.folder, lambda: importlib.import_module("abreast.tasks.track").tracking(*parts)
            )
        try:
            return source.build(self.folder)
        except (OSError, ValueError, ImportError) as error:
            is_intact = all(is_file(x.original) and not x.has_changed() for x in source.files)
            if not (is_task_file(name) and is_intact):
                raise
            log.warning(
                "The run lacks a file (%s), so its task is built from %s, which is unchanged.", error, name
            )
            function = task_function(name)
            return built(function, name, from_stored(source.options, function))

    def _walker(self) -> Walker:
        with storage.parsing(self.folder / "run.json"):
            return Walker(**self.facts["metadata"]["robot"])

    def _task_of_version_1(self) -> Task:
        """Such a run holds only its scene, and a copy of a task's own file."""
        name = self.facts["task"]
        scene = saved_scene(self.folder)
        if name == "walk":
            return version1.walk.walking(scene, self._walker())
        if name in version1.TASKS:
            return version1.TASKS[name](scene)
        if is_task_file(name):
            original = Path(name)
            name = self.folder / TASK_FILE
            # While the original is unchanged, it is the better one: it can still find the files beside it.
            if original.is_file() and original.read_bytes() == name.read_bytes():
                name = original
            elif original.is_file():
                log.warning("%s has changed since training began. The run uses its copy, %s.", original, name)
        return dataclasses.replace(load_task(name), scene=scene)


def load_policy(run: str | os.PathLike[str]) -> Policy:
    """A function from observations to actions. Loading it runs no code from the folder."""
    return Run.open(run).policy()


def _write_settings(path: Path, values: dict[str, Any]) -> None:
    """A line each, so that two runs can be compared with diff. JSON has no infinity."""
    finite = {name: x for name, x in values.items() if x is None or np.isfinite(x).all()}
    lines = (f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in finite.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _with_stored_settings(path: Path, task: Task) -> Task:
    """A number may have come from something that no copy holds, such as an environment variable."""
    with storage.parsing(path):
        stored = dict(json.loads(path.read_bytes()))
    changed = {name: stored[name] for name, now in settings(task).items() if stored.get(name, now) != now}
    if changed:
        log.warning("The task now gives other values for %s. The run keeps its own.", ", ".join(changed))
    return with_settings(task, changed)


def _interface(env: Env) -> dict[str, Any]:
    if "actor" not in env.task.observations:
        raise ValueError('for a policy, a task needs an observation group named "actor"')
    return {"observations": env.observer.layout()["actor"], "actions": env.action_names, "dt": env.dt}


def _differences(trained: dict[str, Any], offered: dict[str, Any]) -> list[str]:
    ours, theirs = trained["observations"], offered["observations"]
    differences = [
        f"observation {name!r} has {ours.get(name, 0)} values for it and {theirs.get(name, 0)} in the task"
        for name in ours | theirs
        if ours.get(name) != theirs.get(name)
    ]
    if not differences and list(ours) != list(theirs):
        differences.append(f"it sees {', '.join(ours)} in that order, and the task gives {', '.join(theirs)}")
    if trained["actions"] != offered["actions"]:
        differences.append(f"its actions are {trained['actions']}, and the task's are {offered['actions']}")
    if abs(trained["dt"] - offered["dt"]) > 1e-9:
        differences.append(f"it acts every {trained['dt']:g} s, and the task every {offered['dt']:g} s")
    return differences
