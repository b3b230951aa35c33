"""The Unitree G1 walks."""

from abreast.env import Task
from abreast.scene import g1

# For programs written against version 0.1.
from abreast.tasks.version1.g1_walk import Stride  # noqa: F401
from abreast.tasks.walk import trotting


def task(lift: float = 0.045) -> Task:
    """A Unitree G1 humanoid follows velocity commands, with all 29 joints and self-collision.

    Args:
        lift: How high a foot should rise, in metres for each 0.426 m of the leg's length.
    """
    scene = g1.g1()
    stand = scene.key("stand")
    joints = [actuator.name for actuator in scene.actuators]
    for side, sign in g1.SIDES.items():
        # With its arms further out, its hands clear its hips.
        shoulder = joints.index(f"{side}_shoulder_roll")
        stand.qpos[7 + shoulder] = stand.ctrl[shoulder] = sign * 0.35
        # On softer ankles it topples too fast to stand still with late commands.
        scene.actuator(f"{side}_ankle_pitch").set_to_position(kp=80, kv=3.2)
        # Real feet are wider than this capsule, and catch on each other.
        instep = scene.geom(f"{side}_instep")
        instep.margin, instep.condim = 0.012, 3
    return trotting(scene, g1.WALKER, lift)
