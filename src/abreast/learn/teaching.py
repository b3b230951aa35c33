"""The teacher that a student's run holds."""

import safetensors.torch

from abreast import storage
from abreast.env import Env
from abreast.policy import Policy, Run
from abreast.policy.run import differences

FILE = "teacher.safetensors"


def teacher_for(env: Env, teacher: Run) -> Policy:
    """A run's policy, once it is known to fit the group "teacher" of the student's task."""
    if "teacher" not in env.task.observations:
        names = ", ".join(teacher.facts["observations"])
        raise ValueError(f'a student\'s task needs an observation group named "teacher", here with {names}')
    offered = {"observations": env.observer.layout()["teacher"], "actions": env.action_names, "dt": env.dt}
    if faults := differences(teacher.facts, offered):
        raise ValueError(f'{teacher.folder} does not fit the group "teacher": {"; ".join(faults)}')
    policy = teacher.policy()
    if policy.network is not None:
        raise ValueError(f"{teacher.folder} has a network of its own, and so cannot be a teacher")
    return policy


def teacher_file(policy: Policy) -> dict[str, bytes]:
    """What a student's run folder has of its teacher."""
    return {FILE: safetensors.torch.save(policy.state_dict())}


def teacher_of(run: Run) -> Policy | None:
    """The teacher that a run holds, if it is a student's."""
    if run.recipe.algo != "distill":
        return None
    path = run.folder / FILE
    with storage.parsing(path):
        return Policy(storage.read_tensors(path))
