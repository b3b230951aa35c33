"""How fast each joint's motor can turn, as a scene notes it."""

import mujoco
import numpy as np
from mujoco import mjtTrn

_TOP_SPEED = "top_speed/"


def set_top_speed(spec: mujoco.MjSpec, joint: str, speed: float) -> None:
    """Notes in a scene how fast a joint's motor can turn. MuJoCo has no such field, so it is a <numeric>."""
    spec.add_numeric(name=_TOP_SPEED + joint, data=[speed], size=1)


def noted_top_speeds(model: mujoco.MjModel) -> dict[str, float]:
    """What `set_top_speed` has noted, by joint."""
    numerics = map(model.numeric, range(model.nnumeric))
    return {x.name.removeprefix(_TOP_SPEED): x.data[0] for x in numerics if x.name.startswith(_TOP_SPEED)}


def top_speeds(model: mujoco.MjModel) -> np.ndarray:
    """For each actuator, the top speed that the scene notes for its joint, or else infinity."""
    noted = noted_top_speeds(model)
    targets = zip(model.actuator_trntype, model.actuator_trnid[:, 0], strict=True)
    joints = [
        model.joint(target).name if mjtTrn(kind) == mjtTrn.mjTRN_JOINT else "" for kind, target in targets
    ]
    return np.array([noted.get(joint, np.inf) for joint in joints])
