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
from abreast.scene.urdf.joints import servo_gains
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


class Joint(NamedTuple):
    """One of USD's: the paths of its two bodies, and its frame on each, as a pose in the world."""

    prim: Any
    bodies: tuple[str, str]
    frames: tuple[np.ndarray, np.ndarray]
    axes: list[Axis]


def read_joint(prim: Any, stage: Stage, body_of: Callable[[Any], str]) -> Joint:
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
    return Joint(prim, (bodies[0], bodies[1]), (frames[0], frames[1]), _axes(prim))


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


class JointAdder:
    """Adds joints to a spec, and later their actuators. `qpos` gathers where the file has each joint."""

    def __init__(self, spec: mujoco.MjSpec, stage: Stage, notes: Notes) -> None:
        self._spec = spec
        self._stage = stage
        self._notes = notes
        self._names = Names()
        self._with_one_axis: dict[Any, str] = {}
        self._actuator_names = Names()
        self._driven: dict[str, tuple[Any, Axis]] = {}
        """The prim and the axis of each joint that has a drive."""
        self.qpos: dict[str, Any] = {}

    def add(self, joint: Joint, side: int, body: mujoco.MjsBody, pose: np.ndarray) -> None:
        """To `body`, which is the joint's body of number `side`, and has this `pose` in the file."""
        prim = joint.prim
        frame = np.linalg.inv(pose) @ joint.frames[side]
        moved = np.linalg.inv(joint.frames[0]) @ joint.frames[1]
        # A joint's position is that of its second body against its first, whichever of them is the child.
        for axis in joint.axes[:: 1 if side else -1]:
            name = self._names.new(prim.GetName() + f"_{axis.token}" * (len(joint.axes) > 1))
            direction = frame[:3, axis.number] * (1 if side else -1)
            added = body.add_joint(name=name, type=axis.type, pos=frame[:3, 3], axis=direction)
            unit = self._unit(axis)
            self._limit(added, axis, unit)
            self._read_extensions(prim, added, axis, unit)
            if axis.type == mjtJoint.mjJNT_BALL:
                turn = frame[:3, :3] @ (moved[:3, :3] if side else moved[:3, :3].T) @ frame[:3, :3].T
                self.qpos[name] = placement(np.pad(turn, (0, 1)))["quat"]
                continue
            if len(joint.axes) == 1:
                self._with_one_axis[prim.GetPath()] = name
            stated = value(prim, f"state:{axis.token}:physics:position", 0) * unit
            self.qpos[name] = stated or _position(moved, axis)
            if prim.HasAPI(UsdPhysics.DriveAPI, axis.token):
                self._driven[name] = prim, axis
        if min(value(prim, f"physics:break{kind}", math.inf) for kind in ("Force", "Torque")) < _ENDLESS:
            self._notes.add("made joints unbreakable", prim.GetName())

    def close_loop(self, joint: Joint, bodies: list[mujoco.MjsBody], poses: list[np.ndarray]) -> None:
        """Holds two bodies of the tree together, by equalities between sites."""
        name = joint.prim.GetName()
        kinds = [axis.type for axis in joint.axes]
        if kinds not in ([], [mjtJoint.mjJNT_BALL], [mjtJoint.mjJNT_HINGE]):
            raise ValueError("it closes a loop, and only a fixed, a revolute or a spherical joint can")
        for shift in (-_HINGE_SPAN, _HINGE_SPAN) if mjtJoint.mjJNT_HINGE in kinds else (0.0,):
            along = np.eye(4)
            along[joint.axes[0].number if joint.axes else 0, 3] = shift / 2
            sites = [
                body.add_site(
                    name=self._names.new(f"{name}_end"),
                    group=5,
                    **placement(np.linalg.inv(pose) @ frame @ along),
                )
                for body, pose, frame in zip(bodies, poses, joint.frames, strict=True)
            ]
            kind = mujoco.mjtEq.mjEQ_CONNECT if kinds else mujoco.mjtEq.mjEQ_WELD
            names = {"name1": sites[0].name, "name2": sites[1].name, "objtype": mujoco.mjtObj.mjOBJ_SITE}
            self._spec.add_equality(name=self._names.new(name), type=kind, solref=(0.005, 1), **names)
        self._notes.add("closed loops with equalities, which have no limit and no drive", name)

    def add_actuators(self, model: mujoco.MjModel) -> list[float]:
        """Gives the control that each starts with. `model` is the spec so far, compiled."""
        prims = [prim for prim in self._stage.prims if prim.GetTypeName() == "MjcActuator"]
        actuated = [joint for prim in prims if (joint := self._add_mjc_actuator(prim))]
        # A file may describe one actuator in both ways.
        others = [joint for joint in self._driven if joint not in actuated]
        return [0.0] * len(actuated) + [self._add_drive(joint, model) for joint in others]

    def _add_drive(self, name: str, model: mujoco.MjModel) -> float:
        """A position servo, a velocity servo or a motor, by the gains that it has. Gives its control."""
        prim, axis = self._driven[name]
        joint = model.joint(name)
        unit = self._unit(axis)
        effort = self._stage.kilograms * self._stage.metres ** (1 if axis.type == mjtJoint.mjJNT_SLIDE else 2)
        inertia = 1 / joint.invweight0[0]

        def setting(key: str) -> Any:
            return value(prim, f"drive:{axis.token}:physics:{key}")

        if 0 < setting("maxForce") < _ENDLESS:
            limit = effort * setting("maxForce")
            self._spec.joint(name).actfrcrange = model.jnt_actfrcrange[joint.id] = -limit, limit
        # USD's gains for a turn are for each degree.
        gain = inertia if setting("type") == "acceleration" else effort / unit
        kp = gain * setting("stiffness")
        kd = gain * setting("damping")
        # PhysX takes any stiffness, and importers write millions for a joint that is to follow exactly.
        if kp * model.opt.timestep**2 > inertia:
            kp, kd = servo_gains(model, joint.id)
            self._notes.add("softened drives that are too stiff for MuJoCo's time step", name)

        actuator = self._spec.add_actuator(
            name=self._actuator_names.new(name), target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT
        )
        speed = unit * setting("targetVelocity")
        if kp:
            actuator.set_to_position(kp=kp, kv=kd)
            return unit * setting("targetPosition") + kd * speed / kp
        if kd:
            actuator.set_to_velocity(kv=kd)
        return speed * bool(kd)

    def _add_mjc_actuator(self, prim: Any) -> str | None:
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
        name = self._actuator_names.new(prim.GetName())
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

    def _unit(self, axis: Axis) -> float:
        """One of the file's lengths in metres, or a degree in radians."""
        return self._stage.metres if axis.type == mjtJoint.mjJNT_SLIDE else math.pi / 180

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
