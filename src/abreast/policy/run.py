"""A run folder: a trained policy with all that is needed to play, judge and resume it on another machine."""

from __future__ import annotations

import dataclasses
import os
import shutil
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypedDict

import msgspec
import safetensors.torch

from abreast import storage
from abreast.env import Env, Recipe, Task
from abreast.policy.network import Policy
from abreast.scene.store import save_scene, saved_scene
from abreast.scene.walker import Walker
from abreast.tasks import walk
from abreast.tasks.registry import is_task_file, load_task


class _Facts(TypedDict):
    task: str
    seed: int
    backend: str
    recipe: Recipe
    metadata: dict[str, Any]
    observations: dict[str, int]
    actions: list[str]
    dt: float


FORMAT = storage.Format("run", 1, _Facts)
TRAINED = Path(__file__).parent / "trained"
"""The policies that ship with the package. They have no scene of their own."""

_TASK_FILE = "task.py"
_POLICY_FILE = "policy.safetensors"


@dataclass(frozen=True)
class Run:
    folder: Path
    facts: dict[str, Any]

    @staticmethod
    def check_free(folder: Path) -> None:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise FileExistsError(f"{folder} is there already: choose another --out, or --resume it")

    @staticmethod
    def create(folder: Path, task: str, env: Env, recipe: Recipe, seed: int, command: str = "") -> Run:
        """`task` is a task's name or its file."""
        Run.check_free(folder)
        facts = {
            "task": os.fspath(Path(task).expanduser().resolve()) if is_task_file(task) else task,
            "command": command,
            "seed": seed,
            "backend": env.sim.backend,
            "recipe": dataclasses.asdict(recipe),
            "metadata": dict(env.task.metadata),
            **_interface(env),
            "versions": {name: version(name) for name in ("abreast", "mujoco", "torch")},
        }
        with storage.new_folder(folder) as partial:
            save_scene(env.sim.source, env.sim.model, partial)
            if is_task_file(task):
                shutil.copyfile(facts["task"], partial / _TASK_FILE)
            FORMAT.write(partial, facts)
        return Run(folder, facts)

    @staticmethod
    def open(run: str | os.PathLike[str]) -> Run:
        """A folder, or else the name of a task whose trained policy ships with the package."""
        path = Path(run).expanduser()
        if not path.exists() and TRAINED / path in TRAINED.glob("*"):
            path = TRAINED / path
        return Run(path, FORMAT.read(path))

    @property
    def ships_with_package(self) -> bool:
        return self.folder.parent == TRAINED

    @property
    def recipe(self) -> Recipe:
        return msgspec.convert(self.facts["recipe"], Recipe)

    @property
    def has_policy(self) -> bool:
        return (self.folder / _POLICY_FILE).is_file()

    def save_iterations(self, iterations: int) -> None:
        """How many a later --resume aims for."""
        FORMAT.write(self.folder, self.facts | {"recipe": self.facts["recipe"] | {"iterations": iterations}})

    def save_policy(self, policy: Policy) -> None:
        storage.write_atomically(self.folder / _POLICY_FILE, safetensors.torch.save(policy.state_dict()))

    def policy(self) -> Policy:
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
        """On the scene that it was trained in. A task of the user's own is Python, which this runs."""
        name = self.facts["task"]
        if self.ships_with_package:
            return load_task(name)
        if name == "walk":
            with storage.parsing(self.folder / "run.json"):
                walker = Walker(**self.facts["metadata"]["robot"])
            return walk.walking(saved_scene(self.folder), walker)
        if is_task_file(name):
            # While the original is unchanged, it is the better one: it can still find the files beside it.
            original, copy = Path(name), self.folder / _TASK_FILE
            name = original if original.is_file() and original.read_bytes() == copy.read_bytes() else copy
        return dataclasses.replace(load_task(name), scene=saved_scene(self.folder))

    def make_env(self, num_envs: int, task: Task | None = None, **options: Any) -> Env:
        """For the run's own task, or for another that the policy fits."""
        env = Env(task or self.task(), num_envs, **options)
        if differences := _differences(self.facts, _interface(env)):
            env.close()
            raise ValueError(f"the policy does not fit the task: {'; '.join(differences)}")
        return env


def load_policy(run: str | os.PathLike[str]) -> Policy:
    """A function from observations to actions. Loading it runs no code from the folder."""
    return Run.open(run).policy()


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
