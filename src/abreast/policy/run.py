"""A run folder: a trained policy with all that is needed to judge it on another machine."""

from __future__ import annotations

import dataclasses
import os
import shutil
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import safetensors.torch

from abreast import storage
from abreast.env import Env, Recipe
from abreast.policy.network import Policy
from abreast.scene.store import save_scene, saved_scene
from abreast.tasks.registry import is_task_file, load_task

FORMAT = storage.Format("run", 1)
_TASK_FILE = "task.py"
_POLICY_FILE = "policy.safetensors"


@dataclass(frozen=True)
class Run:
    folder: Path
    facts: dict[str, Any]

    @staticmethod
    def check_free(folder: Path) -> None:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise FileExistsError(
                f"{folder} is there already, and a run overwrites nothing: choose another --out"
            )

    @staticmethod
    def create(folder: Path, task: str, env: Env, recipe: Recipe, seed: int) -> Run:
        """`task` is a task's name or its file."""
        Run.check_free(folder)
        folder.mkdir(parents=True, exist_ok=True)
        # Of two runs that start together, only one can make this.
        (folder / "tensorboard").mkdir()
        save_scene(env.task.scene, env.sim.model, folder)
        if is_task_file(task):
            shutil.copyfile(Path(task).expanduser(), folder / _TASK_FILE)
        facts = {
            "task": _TASK_FILE if is_task_file(task) else task,
            "seed": seed,
            "backend": env.sim.backend,
            "recipe": dataclasses.asdict(recipe),
            "observations": env.observer.layout()["actor"],
            "num_actions": env.num_actions,
            "dt": env.dt,
            "versions": {name: version(name) for name in ("abreast", "mujoco", "torch")},
        }
        FORMAT.write(folder, facts)
        return Run(folder, facts)

    @staticmethod
    def open(folder: str | os.PathLike[str]) -> Run:
        path = Path(folder).expanduser()
        return Run(path, FORMAT.read(path, ["task", "observations", "num_actions"]))

    def save_policy(self, policy: Policy) -> None:
        storage.write_atomically(self.folder / _POLICY_FILE, safetensors.torch.save(policy.state_dict()))

    def policy(self) -> Policy:
        path = self.folder / _POLICY_FILE
        if not path.is_file():
            raise FileNotFoundError(
                f"{self.folder} holds no policy: its training ended before the first was saved"
            )
        try:
            return Policy(storage.read_tensors(path))
        except (KeyError, RuntimeError) as error:
            raise ValueError(f"{path} does not hold a policy: {' '.join(str(error).split())}") from None

    def make_env(self, num_envs: int, **options: Any) -> Env:
        """The run's task on the scene that it was trained in. A task of the user's own runs from its copy."""
        name = self.facts["task"]
        task = load_task(self.folder / _TASK_FILE if is_task_file(name) else name)
        env = Env(dataclasses.replace(task, scene=saved_scene(self.folder)), num_envs, **options)
        trained = list(self.facts["observations"].items()), self.facts["num_actions"]
        offered = list(env.observer.layout()["actor"].items()), env.num_actions
        if trained != offered:
            env.close()
            raise ValueError(
                f"the policy has the observations and actions {trained}, but the task has {offered}"
            )
        return env


def load_policy(run: str | os.PathLike[str]) -> Policy:
    """A function from observations to actions. Loading it runs no code from the folder."""
    return Run.open(run).policy()
