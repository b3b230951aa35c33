"""A run folder: a trained policy with all that is needed to play, judge and resume it on another machine."""

import contextlib
import dataclasses
import importlib
import json
import logging
import os
from collections.abc import Callable, Mapping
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
from abreast.policy import checkpoints
from abreast.policy.network import Policy, needs_network
from abreast.policy.reads import is_file
from abreast.policy.recording import Recording
from abreast.policy.source import TASK_FILE, Source
from abreast.scene.store import save_scene, saved_scene
from abreast.scene.walker import Walker
from abreast.tasks import version1
from abreast.tasks.options import from_stored
from abreast.tasks.registry import built, is_task_file, load_task, task_function
from abreast.tasks.settings import settings, with_settings
from abreast.terms import Depth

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
    lineage: NotRequired[dict[str, str]]
    """The runs that it was started "from", and that was its "teacher"."""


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
    checkpoint: int | None = None
    """The iteration whose policy it gives. By default, the latest."""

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
        lineage: Mapping[str, str] | None = None,
        files: Mapping[str, bytes] | None = None,
    ) -> "Run":
        """A new run for `env`. `task` is its task's name or file, and `recording` what built that.

        `learner` is for a --resume that comes before any training, as in a sweep. `lineage` names the runs
        that it builds on, and `files` are what it holds of them.
        """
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
            **({"lineage": dict(lineage)} if lineage else {}),
        }
        with storage.new_folder(folder) as partial:
            for name, content in (files or {}).items():
                (partial / name).write_bytes(content)
            save_scene(env.sim.source, env.sim.model, partial)
            if playhead := playhead_of(env):
                save_clips(playhead.reference, partial)
            facts["source"] = dataclasses.asdict(recording.write(partial))
            _write_settings(partial / _SETTINGS_FILE, recording.settings or settings(env.task))
            FORMAT.write(partial, facts)
        return Run(folder, facts)

    @staticmethod
    def open(run: str | os.PathLike[str], checkpoint: str | int = "latest") -> "Run":
        """A folder, or else the name of a task whose trained policy ships with the package.

        Its policy is the "latest", the "best", or that of one of its numbered checkpoints.
        """
        path = Path(run).expanduser()
        if not path.exists() and TRAINED / path in TRAINED.glob("*"):
            path = TRAINED / path
        if inner := runs_in(path):
            raise FileNotFoundError(f"{path} is a folder of runs: name one, such as {inner[0].folder}")
        return Run(path, FORMAT.read(path)).at(checkpoint)

    def at(self, checkpoint: str | int) -> "Run":
        """The same run, with the policy that is now the "latest", the "best", or of that number."""
        return dataclasses.replace(self, checkpoint=checkpoints.chosen(self.folder, checkpoint))

    @property
    def name(self) -> str:
        """For messages: its folder, and any checkpoint."""
        folder = self.folder.name if self.ships_with_package else str(self.folder)
        return folder if self.checkpoint is None else f"{folder} at iteration {self.checkpoint}"

    @property
    def ships_with_package(self) -> bool:
        """Whether it is one of the policies that come with Abreast."""
        return self.folder.parent == TRAINED

    @property
    def recipe(self) -> Recipe:
        """How it is trained."""
        return msgspec.convert(self.facts["recipe"], Recipe)

    @property
    def policy_path(self) -> Path:
        """The file that has its policy."""
        if self.checkpoint is None:
            return self.folder / _POLICY_FILE
        return checkpoints.path_of(self.folder, self.checkpoint)

    @property
    def has_policy(self) -> bool:
        """Whether training has saved one yet."""
        return self.policy_path.is_file()

    @property
    def fitted_file(self) -> Path | None:
        """Its copy of the file from `abreast fit` that it was trained around, if there was one."""
        return self._source.file_named_by("fitted", self.folder) if self._source else None

    def options(self) -> dict[str, Any]:
        """All that was chosen for it but the seed, by name: its task, options, settings and recipe."""
        chosen = {"task": self.facts["task"], **self.facts.get("lineage", {})}
        if source := self._source:
            stored = self._stored_settings()
            chosen |= source.options | {
                name: x for name, x in stored.items() if not name.startswith("recipe.")
            }
        return chosen | {f"recipe.{name}": x for name, x in dataclasses.asdict(self.recipe).items()}

    def save_iterations(self, iterations: int, learner: str | None = None) -> None:
        """How many a later --resume aims for, and with which learner, since a resume may change both."""
        changes = {"recipe": self.facts["recipe"] | {"iterations": iterations}}
        FORMAT.write(self.folder, self.facts | changes | ({"learner": learner} if learner else {}))

    def save_policy(self, policy: Policy, steps_each: int = 0) -> None:
        """`steps_each` is how many steps each environment has taken, which is where schedules have got to."""
        content = safetensors.torch.save(policy.state_dict(), {"steps_each": str(steps_each)})
        storage.write_atomically(self.folder / _POLICY_FILE, content)

    def save_checkpoint(self, policy: Policy, iteration: int, score: checkpoints.Score) -> None:
        """Keeps a numbered copy. The best is the one with the highest `score`."""
        notes = {"steps_each": str(iteration * self.recipe.rollout_steps), "score": json.dumps(score)}
        content = safetensors.torch.save(policy.state_dict(), notes)
        storage.write_atomically(checkpoints.path_of(self.folder, iteration), content)

    def policy(self, task: Task | None = None) -> Policy:
        """The latest that training has saved, or that of the `checkpoint`.

        One with a `Task.network` takes that from `task`, or else runs the folder's Python to get it.
        """
        path = self.policy_path
        if not self.has_policy:
            raise FileNotFoundError(f"{self.folder} holds no policy yet; go on with abreast train --resume")
        tensors = storage.read_tensors(path)
        network = ((task and task.network) or self.task().network) if needs_network(tensors) else None
        try:
            policy = Policy(tensors, network)
        except (KeyError, IndexError, RuntimeError) as error:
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
        task = _with_stored_settings(task, self._stored_settings())
        return dataclasses.replace(task, scene=saved_scene(self.folder))

    def with_own_eyes(self, task: Task) -> Task:
        """Another task, in which the policy sees through the cameras and lidars that it was trained with.

        They read whatever scene they are in, so they can take the place of that task's further terms.
        """
        offered = task.observations.get("actor", {})
        if not (lacking := [name for name in self.facts["observations"] if name not in offered]):
            return task
        own = self.task().observations["actor"]
        if not all(isinstance(getattr(own[name], "term", own[name]), Depth) for name in lacking):
            return task
        log.info("The policy brings its own %s along.", ", ".join(lacking))
        actor = {name: offered.get(name, term) for name, term in own.items()}
        return dataclasses.replace(task, observations={**task.observations, "actor": actor}, mirror=None)

    def make_env(self, num_envs: int, task: Task | None = None, **options: Any) -> Env:
        """For the run's own task, or another that the policy fits, with schedules as training left them."""
        task = task or self.task()
        with contextlib.ExitStack() as stack:
            # A term of the run's own task may read its data only when it is first called.
            if (source := self._source) and task.scene == saved_scene(self.folder):
                stack.enter_context(source.reading_copies(self.folder))
            env = Env(task, num_envs, **options)
        if faults := differences(self.facts, _interface(env)):
            env.close()
            raise ValueError(f"the policy does not fit the task: {'; '.join(faults)}")
        notes = checkpoints.metadata(self.policy_path) if self.has_policy else {}
        if steps := int(notes.get("steps_each", 0)):
            env.steps_before = steps
            env.reset(seed=options.get("seed", 0))
        return env

    @property
    def _source(self) -> Source | None:
        return msgspec.convert(self.facts.get("source"), Source | None)

    def _stored_settings(self) -> dict[str, Any]:
        with storage.parsing(path := self.folder / _SETTINGS_FILE):
            return dict(json.loads(path.read_bytes()))

    def _built_from(self, source: Source) -> Task:
        name = self.facts["task"]
        if name in ("walk", "track", "g1-track"):
            return source.build(self.folder, self._from_prepared_robot())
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

    def _from_prepared_robot(self) -> Callable[[], Task]:
        """The run has the robot and any clips as they were prepared, and needs none of their files.

        The task's module is imported only within the function, by when the run's copy may stand in for it.
        """
        robot = saved_scene(self.folder.resolve()), self._walker()
        if self.facts["task"] == "walk":
            return lambda: importlib.import_module("abreast.tasks.walk").trotting(*robot)
        clips = saved_clips(self.folder)
        return lambda: importlib.import_module("abreast.tasks.track").tracking(*robot, clips)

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


def runs_in(folder: Path) -> list[Run]:
    """Those in the subfolders of a folder that is no run itself."""
    if (folder / "run.json").exists():
        return []
    return [Run.open(path.parent) for path in sorted(folder.glob("[!.]*/run.json"))]


def load_policy(run: str | os.PathLike[str], checkpoint: str | int = "latest") -> Policy:
    """A function from observations to actions: a run's "latest", its "best", or a numbered one.

    Loading it runs no code from the folder. So one with a `Task.network` needs `Run.open(run).policy()`.
    """
    opened = Run.open(run, checkpoint)
    if opened.has_policy and needs_network(storage.read_tensors(opened.policy_path)):
        raise ValueError(
            f"{run} has a network of its own, which is Python code in its folder. If you trust that, "
            "load it with abreast.policy.Run.open(run).policy()"
        )
    return opened.policy()


def _write_settings(path: Path, values: dict[str, Any]) -> None:
    """A line each, so that two runs can be compared with diff. JSON has no infinity."""
    finite = {name: x for name, x in values.items() if x is None or np.isfinite(x).all()}
    lines = (f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in finite.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _with_stored_settings(task: Task, stored: dict[str, Any]) -> Task:
    """A number may have come from something that no copy holds, such as an environment variable."""
    changed = {name: stored[name] for name, now in settings(task).items() if stored.get(name, now) != now}
    if changed:
        log.warning("The task now gives other values for %s. The run keeps its own.", ", ".join(changed))
    return with_settings(task, changed)


def _interface(env: Env) -> dict[str, Any]:
    if "actor" not in env.task.observations:
        raise ValueError('for a policy, a task needs an observation group named "actor"')
    return {"observations": env.observer.layout()["actor"], "actions": env.action_names, "dt": env.dt}


def differences(trained: dict[str, Any], offered: dict[str, Any]) -> list[str]:
    """Between the `observations`, `actions` and `dt` that a policy was trained with, and a task's."""
    ours, theirs = trained["observations"], offered["observations"]
    faults = [
        f"observation {name!r} has {ours.get(name, 0)} values for it and {theirs.get(name, 0)} in the task"
        for name in ours | theirs
        if ours.get(name) != theirs.get(name)
    ]
    if not faults and list(ours) != list(theirs):
        faults.append(f"it sees {', '.join(ours)} in that order, and the task gives {', '.join(theirs)}")
    if trained["actions"] != offered["actions"]:
        faults.append(f"its actions are {trained['actions']}, and the task's are {offered['actions']}")
    if abs(trained["dt"] - offered["dt"]) > 1e-9:
        faults.append(f"it acts every {trained['dt']:g} s, and the task every {offered['dt']:g} s")
    return faults
