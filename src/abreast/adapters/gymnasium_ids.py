"""Registers each task with Gymnasium as `abreast/NAME`, and loads none of them."""

from types import ModuleType

from abreast.tasks.registry import task_entries


def register(gymnasium: ModuleType) -> None:
    """Adds the ids to this `gymnasium` module's registry. Importing Abreast and Gymnasium does it."""
    for name in task_entries():
        if (id_ := f"abreast/{name}") not in gymnasium.registry:
            gymnasium.register(
                id_,
                entry_point="abreast.adapters.gymnasium:GymEnv",
                vector_entry_point="abreast.adapters.gymnasium:GymVectorEnv",
                kwargs={"task": name},
            )
