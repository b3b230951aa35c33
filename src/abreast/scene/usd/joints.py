"""USD's joints, each of which ties a frame on one body to a frame on another, as MuJoCo's."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import mujoco
import numpy as np
from mujoco import mjtJoint
from pxr import Gf, UsdPhysics

from abreast.scene.editing.notes import Notes
from abreast.scene.editing.top_speed import set_top_speed
from abreast.scene.usd.stage import Names, Stage, placement, pose_of, rigid, schemas, value

WORLD = "/"
TYPES = frozenset(f"Physics{kind}Joint" for kind in ("", "Fixed", "Revolute", "Prismatic", "Spherical"))
_D6 = ("transX", "transY", "transZ", "rotX", "rotY", "rotZ")
_ENDLESS = 1e9
"""Exporters write the largest float, or the like, for no limit."""
_HINGE_SPAN = 0.05
"""Metres between the two points that hold a hinge in a loop."""


class Axis(NamedTuple):
    """One way in which a joint moves."""

    token: str
    """What its limit and its drive go by."""
    type: mjtJoint
    number: int = 0
    low: float = -math.inf
    high: float = math.inf


class Link(NamedTuple):
    """A joint: the paths of its two bodies, and its frame on each, as a pose in the world."""

    prim: Any
    bodies: tuple[str, str]
    frames: tuple[np.ndarray, np.ndarray]
    axes: list[Axis]


class Drive(NamedTuple):
    """In SI units, with angles in radians."""

    joint: str
    stiffness: float
    damping: float
    position: float
    speed: float
    limit: float
    is_acceleration: bool


def read_link(prim: Any, stage: Stage, body_of: Callable[[Any], str]) -> Link:
    """`body_of` gives the path of the body that a prim is part of."""
    if prim.GetTypeName() not in TYPES:
        raise ValueError(f"MuJoCo has nothing for a {prim.GetTypeName()}")
    bodies = []
    frames = []
    for side in "01":
        path = next(iter(prim.GetRelationship(f"physics:body{side}").GetTargets()), WORLD)
        if not (target := stage.usd.GetPrimAtPath(path)):
            raise ValueError(f"its body{side}, {path}, is missing")
        local = pose_of(
            value(prim, f"physics:localPos{side}"), value(prim, f"physics:localRot{side}", Gf.Quatf(1))
        )
        frame = rigid(matrix := stage.matrix_of(target)) @ local
        frame[:, 3] = matrix @ local[:, 3]
        bodies.append(body_of(target))
        frames.append(frame)
    return Link(prim, (bodies[0], bodies[1]), (frames[0], frames[1]), _axes(prim))


def _axes(prim: Any) -> list[Axis]:
    number = "XYZ".index(value(prim, "physics:axis", "X"))
    ends = value(prim, "physics:lowerLimit"), value(prim, "physics:upperLimit")
    match prim.GetTypeName():
        case "PhysicsFixedJoint":
            return []
        case "PhysicsRevoluteJoint":
            return [Axis("angular", mjtJoint.mjJNT_HINGE, number, *ends)]
        case "PhysicsPrismaticJoint":
            return [Axis("linear", mjtJoint.mjJNT_SLIDE, number, *ends)]
        case "PhysicsSphericalJoint":
            cones = [value(prim, f"physics:coneAngle{side}Limit") for side in "01"]
            return [Axis("ball", mjtJoint.mjJNT_BALL, number, 0, math.inf if min(cones) < 0 else max(cones))]
    axes = []
    for i, token in enumerate(_D6):
        low, high = -math.inf, math.inf
        if prim.HasAPI(UsdPhysics.LimitAPI, token):
            low, high = (value(prim, f"limit:{token}:physics:{end}") for end in ("low", "high"))
        if low < high or low == high != 0:
            axes.append(
                Axis(token, mjtJoint.mjJNT_SLIDE if i < 3 else mjtJoint.mjJNT_HINGE, i % 3, low, high)
            )
    loose = [
        x for x in axes if min(-x.low, x.high) > _ENDLESS and not prim.HasAPI(UsdPhysics.DriveAPI, x.token)
    ]
    if sum(axis.type == mjtJoint.mjJNT_HINGE for axis in loose) == 3:
        return [*axes[:-3], Axis("ball", mjtJoint.mjJNT_BALL)]
    return axes


class Joints:
    """Adds joints to a spec. It gathers their `drives`, and the `qpos` that the file has them at."""

    def __init__(self, spec: mujoco.MjSpec, stage: Stage, notes: Notes) -> None:
        self._spec = spec
        self._stage = stage
        self._notes = notes
        self._names = Names()
        self._with_one_axis: dict[Any, str] = {}
        self.actuator_names = Names()
        self.drives: list[Drive] = []
        self.qpos: dict[str, Any] = {}

    def add(self, link: Link, side: int, body: mujoco.MjsBody, pose: np.ndarray) -> None:
        """To `body`, which is the link's body of number `side`, and has this `pose` in the file."""
        prim = link.prim
        frame = np.linalg.inv(pose) @ link.frames[side]
        moved = np.linalg.inv(link.frames[0]) @ link.frames[1]
        # A joint's position is that of its second body against its first, whichever of them is the child.
        for axis in link.axes[:: 1 if side else -1]:
            name = self._names.new(prim.GetName() + f"_{axis.token}" * (len(link.axes) > 1))
            direction = frame[:3, axis.number] * (1 if side else -1)
            joint = body.add_joint(name=name, type=axis.type, pos=frame[:3, 3], axis=direction)
            unit = self._stage.metres if axis.type == mjtJoint.mjJNT_SLIDE else math.pi / 180
            self._limit(joint, axis, unit)
            self._read_extensions(prim, joint, axis, unit)
            if axis.type == mjtJoint.mjJNT_BALL:
                turn = frame[:3, :3] @ (moved[:3, :3] if side else moved[:3, :3].T) @ frame[:3, :3].T
                self.qpos[name] = placement(np.pad(turn, (0, 1)))["quat"]
                continue
            if len(link.axes) == 1:
                self._with_one_axis[prim.GetPath()] = name
            stated = value(prim, f"state:{axis.token}:physics:position", 0) * unit
            self.qpos[name] = stated or _position(moved, axis)
            if prim.HasAPI(UsdPhysics.DriveAPI, axis.token):
                self.drives.append(self._drive(prim, name, axis, unit))
        if min(value(prim, f"physics:break{kind}", math.inf) for kind in ("Force", "Torque")) < _ENDLESS:
            self._notes.add("made joints unbreakable", prim.GetName())

    def close_loop(self, link: Link, bodies: list[mujoco.MjsBody], poses: list[np.ndarray]) -> None:
        """Holds two bodies of the tree together, by equalities between sites."""
        name = link.prim.GetName()
        kinds = [axis.type for axis in link.axes]
        shifts = {
            (): [0.0],
            (mjtJoint.mjJNT_BALL,): [0.0],
            (mjtJoint.mjJNT_HINGE,): [-_HINGE_SPAN, _HINGE_SPAN],
        }
        if tuple(kinds) not in shifts:
            raise ValueError("it closes a loop, and only a fixed, a revolute or a spherical joint can")
        for shift in shifts[tuple(kinds)]:
            along = np.eye(4)
            along[link.axes[0].number if link.axes else 0, 3] = shift / 2
            sites = [
                body.add_site(
                    name=self._names.new(f"{name}_end"),
                    group=5,
                    **placement(np.linalg.inv(pose) @ frame @ along),
                )
                for body, pose, frame in zip(bodies, poses, link.frames, strict=True)
            ]
            kind = mujoco.mjtEq.mjEQ_CONNECT if kinds else mujoco.mjtEq.mjEQ_WELD
            names = {"name1": sites[0].name, "name2": sites[1].name, "objtype": mujoco.mjtObj.mjOBJ_SITE}
            self._spec.add_equality(name=self._names.new(name), type=kind, solref=(0.005, 1), **names)
        self._notes.add("closed loops with equalities, which have no limit and no drive", name)

    def add_mjc_actuator(self, prim: Any) -> str | None:
        """An actuator in MuJoCo's own schema, if it is a motor or a servo on a joint. Gives that joint."""
        target = prim.GetRelationship("mjc:target")
        joint = self._with_one_axis.get(next(iter(target.GetTargets() if target else ()), None))
        bias = value(prim, "mjc:biasType", "none")
        is_plain = (
            value(prim, "mjc:dynType", "none") == "none" and value(prim, "mjc:gainType", "fixed") == "fixed"
        )
        if not (joint and is_plain and bias in ("none", "affine")):
            self._notes.add("left out each MjcActuator that is no motor or servo on a joint", prim.GetName())
            return None
        name = self.actuator_names.new(prim.GetName())
        actuator = self._spec.add_actuator(name=name, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        actuator.biastype = getattr(mujoco.mjtBias, f"mjBIAS_{bias.upper()}")
        actuator.inheritrange = value(prim, "mjc:inheritRange", 0)
        for field in ("gear", "gainPrm", "biasPrm"):
            given = list(value(prim, f"mjc:{field}", ()))[:3]
            getattr(actuator, field.lower())[: len(given)] = given
        for kind in ("ctrl", "force"):
            if value(prim, f"mjc:{kind}Limited") != "false":
                ends = [value(prim, f"mjc:{kind}Range:{end}", 0) for end in ("min", "max")]
                setattr(actuator, f"{kind}range", ends)
        return joint

    def _limit(self, joint: mujoco.MjsJoint, axis: Axis, unit: float) -> None:
        if axis.low > axis.high:
            self._notes.add("set no range on joints whose lower limit is above their upper", joint.name)
        elif axis.type == mjtJoint.mjJNT_BALL and axis.high < _ENDLESS:
            joint.range = 0, unit * axis.high
            self._notes.add(
                "limited ball joints by their whole angle, at the wider of their cones", joint.name
            )
        elif axis.type != mjtJoint.mjJNT_BALL and min(-axis.low, axis.high) < _ENDLESS:
            low, high = unit * np.clip([axis.low, axis.high], -_ENDLESS, _ENDLESS)
            joint.range = low, max(high, low + 1e-5)

    def _read_extensions(self, prim: Any, joint: mujoco.MjsJoint, axis: Axis, unit: float) -> None:
        """What PhysX's and MuJoCo's own schemas say, and UsdPhysics cannot."""
        inertia = self._stage.kilograms * (1 if axis.type == mjtJoint.mjJNT_SLIDE else self._stage.metres**2)
        armatures = (
            f"physxJointAxis:{axis.token}:armature",
            "physxJoint:armature",
            "mjc:armature",
            "newton:armature",
        )
        joint.armature = inertia * next((own for name in armatures if (own := value(prim, name))), 0)
        joint.damping[0] = value(prim, "mjc:damping", 0)
        joint.stiffness[0] = value(prim, "mjc:stiffness", 0)
        joint.frictionloss = value(prim, "mjc:frictionloss", 0)
        if 0 < (speed := value(prim, "physxJoint:maxJointVelocity", math.inf)) < 1e6:
            set_top_speed(self._spec, joint.name, unit * speed)
        if value(prim, "physxJoint:jointFriction"):
            self._notes.add("left out PhysX's joint friction, which is a share of the load", joint.name)
        if axis.type == mjtJoint.mjJNT_BALL and any(x.startswith("PhysicsDriveAPI") for x in schemas(prim)):
            self._notes.add("left out the drives of spherical joints", joint.name)

    def _drive(self, prim: Any, joint: str, axis: Axis, unit: float) -> Drive:
        """USD's gains for a turn are for each degree."""
        drive = UsdPhysics.DriveAPI(prim, axis.token)
        effort = self._stage.kilograms * self._stage.metres ** (1 if axis.type == mjtJoint.mjJNT_SLIDE else 2)
        is_acceleration = drive.GetTypeAttr().Get() == "acceleration"
        gain = 1 if is_acceleration else effort / unit
        own = {
            x: value(prim, f"drive:{axis.token}:physics:{x}") for x in ("stiffness", "damping", "maxForce")
        }
        targets = (
            unit * value(prim, f"drive:{axis.token}:physics:target{x}") for x in ("Position", "Velocity")
        )
        limit = effort * own["maxForce"] if 0 < own["maxForce"] < _ENDLESS else math.inf
        return Drive(joint, gain * own["stiffness"], gain * own["damping"], *targets, limit, is_acceleration)  # type: ignore[call-arg]


def _position(moved: np.ndarray, axis: Axis) -> float:
    """How far a pose has gone along or about an axis."""
    if axis.type == mjtJoint.mjJNT_SLIDE:
        return float(moved[axis.number, 3])
    if axis.token == "angular":
        first, second = (axis.number + 1) % 3, (axis.number + 2) % 3
        return math.atan2(moved[second, first], moved[first, first])
    # Turns about x, then y, then z.
    angles = (
        math.atan2(-moved[1, 2], moved[2, 2]),
        math.asin(np.clip(moved[0, 2], -1, 1)),
        math.atan2(-moved[0, 1], moved[0, 0]),
    )
    return angles[axis.number]
