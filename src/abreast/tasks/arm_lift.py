"""An arm picks up a cube and holds it at a target. The policy moves the hand, which points down."""

import math

import mujoco
import torch
from mujoco import mjtObj, mjtSensor
from torch import Tensor

from abreast import terms
from abreast.env import Action, Ball, Command, Draw, Env, Recipe, Reward, Task, Uniform, randomise
from abreast.scene import panda

CUBE = 0.02
"""Half the cube's side, in metres."""
WITHIN = 0.03
"""How near to the target counts."""
# The bounds of the hand's x, y, z and yaw.
_LOWEST = (0.25, -0.35, 0.012, -1.5)
_HIGHEST = (0.7, 0.35, 0.5, 1.5)

hand = terms.sensor("grip")
target = terms.command("target")


def scene() -> mujoco.MjSpec:
    """The Panda and a cube, with a sensor for the hand's position and one for each finger's touch."""
    spec = panda.panda()
    body = spec.worldbody.add_body(name="cube", pos=(panda.HOME[0], 0, CUBE))
    body.add_freejoint(name="cube")
    body.add_geom(
        name="cube", type=mujoco.mjtGeom.mjGEOM_BOX, size=[CUBE] * 3, mass=0.1, rgba=(0.9, 0.45, 0.15, 1)
    )
    spec.add_sensor(name="grip", type=mjtSensor.mjSENS_FRAMEPOS, objtype=mjtObj.mjOBJ_SITE, objname="grip")
    for finger in panda.FINGERS:
        geoms = {
            "objtype": mjtObj.mjOBJ_GEOM,
            "objname": finger,
            "reftype": mjtObj.mjOBJ_GEOM,
            "refname": "cube",
        }
        spec.add_sensor(name=finger, type=mjtSensor.mjSENS_CONTACT, intprm=(1, 0, 1), **geoms)
    spec.key("home").qpos = [*spec.key("home").qpos, *body.pos, 1, 0, 0, 0]
    return spec


def start(env: Env, draw: Draw) -> tuple[Tensor, Tensor]:
    """The hand above the table, and the cube anywhere on it, turned any way."""
    qpos = env.default_qpos.repeat(len(draw.ids), 1)
    place = draw.uniform((0.35, -0.15, 0.08, -0.5), (0.55, 0.15, 0.25, 0.5), 4)
    qpos[:, :7] = torch.stack(panda.hand_down(torch, *place.unbind(1)), 1)
    qpos[:, 9:11] = draw.uniform((0.35, -0.15), (0.6, 0.15), 2)
    yaw = draw.uniform(-math.pi, math.pi)
    qpos[:, 12] = (yaw / 2).cos()
    qpos[:, 15] = (yaw / 2).sin()
    return qpos, torch.zeros(len(qpos), env.sim.model.nv)


def hand_yaw(env: Env) -> Tensor:
    """How far the hand is turned about the vertical, while it points down."""
    return env.sim.qpos[:, 0] - env.sim.qpos[:, 6] + math.pi / 4


def to_ctrl(env: Env, action: Tensor) -> Tensor:
    """From a move of the hand and a turn of it, and how far to open."""
    pose = torch.cat([hand(env), hand_yaw(env)[:, None]], 1) + action[:, :4]
    pose = pose.clamp(env.constant(_LOWEST), env.constant(_HIGHEST))
    return torch.stack([*panda.hand_down(torch, *pose.unbind(1)), panda.OPEN / 2 + action[:, 4]], 1)


def cube(env: Env) -> Tensor:
    """The cube's position."""
    return env.sim.qpos[:, 9:12]


def opening(env: Env) -> Tensor:
    """How far each finger is from the middle."""
    return env.sim.qpos[:, 7]


to_cube = terms.offset(hand, cube)
to_target = terms.offset(cube, target)
miss = terms.distance(cube, target)


def twist(env: Env) -> Tensor:
    """The sine and the cosine of the cube's turn from the hand, where a quarter turn is a full circle."""
    angle = 4 * (2 * torch.atan2(env.sim.qpos[:, 15], env.sim.qpos[:, 12]) - hand_yaw(env))
    return torch.stack([angle.sin(), angle.cos()], 1)


def square_on(env: Env) -> Tensor:
    """One when the fingers face two of the cube's sides."""
    return twist(env)[:, 1]


def holding(env: Env) -> Tensor:
    """Whether both fingers touch the cube, with the cube between them."""
    left, right = (env.sim.sensor(finger)[:, 0] > 0 for finger in panda.FINGERS)
    return left & right & (opening(env) > 0.7 * CUBE)


def raised(env: Env, height: float = 0.08) -> Tensor:
    """From zero on the table, to one at `height` above it."""
    return ((cube(env)[:, 2] - CUBE) / height).clamp(0, 1)


def task() -> Task:
    """A Franka Panda lifts a cube to a target."""
    seen = {
        "hand": hand,
        "to_cube": to_cube,
        "to_target": to_target,
        "twist": twist,
        "opening": opening,
        "holding": holding,
        "last_action": terms.last_action,
    }
    return Task(
        scene=scene(),
        substeps=5,
        episode_seconds=3,
        sensors=["grip", *panda.FINGERS],
        start=start,
        action=Action(scale=(0.05, 0.05, 0.05, 0.25, panda.OPEN / 2), size=5, to_ctrl=to_ctrl),
        commands={"target": Command.uniform({"x": (0.35, 0.6), "y": (-0.2, 0.2), "z": (0.12, 0.35)})},
        observations={"actor": seen, "critic": seen},
        rewards={
            "reach": Reward(terms.closeness(terms.distance(hand, cube), 0.08), 1.0),
            "square": Reward(square_on, 0.15),
            "hold": Reward(holding, 1.0),
            "lift": Reward(terms.only_if(raised, holding), 1.5),
            "carry": Reward(terms.only_if(terms.closeness(miss, 0.2), holding), 3.0),
            "arrive": Reward(terms.closeness(miss, WITHIN), 2.0),
            "action_rate": Reward(terms.action_rate, -0.02),
        },
        randomise={"mass": randomise.payload(Uniform(-0.04, 0.1), "cube")},
        metrics={"miss": miss},
        success=terms.below(miss, WITHIN),
        overlays={"target": lambda env: Ball(target(env), WITHIN)},
        recipe=Recipe(
            num_envs=256,
            iterations=400,
            rollout_steps=20,
            gamma=0.9,
            gae_lambda=0.85,
            action_std=0.6,
            kl=0.012,
            entropy=0.001,
        ),
    )
