"""Puts a stage's bodies into a tree, and gives them their shapes, masses, drives and exclusions."""

import itertools
from collections import defaultdict, deque
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from pxr import Gf, Usd, UsdGeom, UsdLux, UsdPhysics

from abreast.scene.editing.floor import add_floor, add_light, lowest_point
from abreast.scene.editing.notes import Notes, about
from abreast.scene.usd import joints, shapes
from abreast.scene.usd.joints import WORLD, Joint
from abreast.scene.usd.rooms import check_colliders
from abreast.scene.usd.stage import Names, Node, Stage, placement, pose_of, rigid, schemas, value

_CONTAINERS = {
    "", "Xform", "Scope", "Material", "Shader", "NodeGraph", "GeomSubset", "PointInstancer", "PhysicsScene",
    "PhysicsCollisionGroup",
}  # fmt: skip
_READ_TYPES = {*_CONTAINERS, *shapes.TYPES, *joints.TYPES, "MjcActuator"}
_READ_SCHEMAS = (
    "PhysicsRigidBodyAPI", "PhysicsMassAPI", "PhysicsCollisionAPI", "PhysicsMeshCollisionAPI",
    "PhysicsMaterialAPI", "PhysicsLimitAPI", "PhysicsDriveAPI", "PhysicsArticulationRootAPI",
    "PhysicsFilteredPairsAPI", "PhysicsJointStateAPI", "MaterialBindingAPI", "CollectionAPI", "GeomModelAPI",
    "ShapingAPI", "Semantics",
)  # fmt: skip
"""Beginnings of the names of the applied schemas that are read, or that have no bearing on physics."""
_PLAIN_MASS, _PLAIN_RADIUS = 1.0, 0.05


class Assembly:
    """Builds a file's scene. A body goes by the path of its prim, and all that is fixed by `WORLD`."""

    def __init__(self, path: Path, notes: Notes) -> None:
        self._notes = notes
        self._stage = stage = Stage(path, notes)
        self._spec = spec = mujoco.MjSpec()
        spec.modelname = path.stem
        spec.compiler.degree = False
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        self._moving = {str(node.prim.GetPath()): node for node in stage.nodes if self._moves(node)}
        """The node of each body that moves."""
        self._poses = {WORLD: np.eye(4)} | {path: rigid(node.matrix) for path, node in self._moving.items()}
        """Where the file has each body, in the world."""
        self._bodies = {WORLD: spec.worldbody}
        self._names = Names("world")
        self._joint_adder = joints.JointAdder(spec, stage, notes)
        self._colliders: dict[str, list[Any]] = defaultdict(list)
        self._joints = self._read_joints()

    def build(self) -> mujoco.MjSpec:
        """The scene."""
        self._grow_trees()
        self._add_shapes()
        self._note_the_rest()
        self._set_gravity()
        self._set_masses()
        self._exclude_contacts()
        self._add_actuators_and_pose()
        return self._spec

    def _moves(self, node: Node) -> bool:
        prim = node.prim
        if not prim.HasAPI(UsdPhysics.RigidBodyAPI) or not value(prim, "physics:rigidBodyEnabled"):
            return False
        if node.is_copy:
            raise ValueError(f"{prim.GetPath()} is a rigid body in a point instancer: make each an instance")
        if is_kinematic := value(prim, "physics:kinematicEnabled"):
            self._notes.add("fixed the kinematic bodies", prim.GetName())
        return not is_kinematic

    def _body_of(self, prim: Any) -> str:
        """The nearest body at or above a prim."""
        ancestors = map(str, prim.GetPath().GetAncestorsRange())
        return next((path for path in ancestors if path in self._moving), WORLD)

    def _read_joints(self) -> list[Joint]:
        found = []
        for prim in self._stage.prims_of(UsdPhysics.Joint):
            is_enabled = value(prim, "physics:jointEnabled")
            with about(prim.GetPath()):
                joint = joints.read_joint(prim, self._stage, self._body_of) if is_enabled else None
            if joint and joint.bodies[0] != joint.bodies[1]:
                found.append(joint)
            elif not joint or joint.axes:
                self._notes.add("left out joints that are disabled, or have no two bodies", prim.GetName())
        return found

    def _grow_trees(self) -> None:
        """From the world, and then from each free root. Joints that no tree has room for close loops."""
        in_trees = [
            joint for joint in self._joints if not value(joint.prim, "physics:excludeFromArticulation")
        ]
        between: dict[str, dict[str, list[Joint]]] = defaultdict(lambda: defaultdict(list))
        for joint in in_trees:
            for one, other in (joint.bodies, joint.bodies[::-1]):
                between[one][other].append(joint)
        children = {joint.bodies[1] for joint in in_trees}
        is_root = {x: own.prim.HasAPI(UsdPhysics.ArticulationRootAPI) for x, own in self._moving.items()}
        used: set[int] = set()
        for root in [WORLD, *sorted(self._moving, key=lambda path: (not is_root[path], path in children))]:
            if root not in self._bodies:
                self._add_body(root, WORLD, self._poses[root]).add_freejoint()
            elif root != WORLD:
                continue
            waiting = deque([root])
            while waiting:
                parent = waiting.popleft()
                for child, own in between[parent].items():
                    if child not in self._bodies:
                        self._add_child(child, parent, own)
                        used.update(map(id, own))
                        waiting.append(child)
        for joint in self._joints:
            if id(joint) not in used:
                bodies = [self._bodies[path] for path in joint.bodies]
                with about(joint.prim.GetPath()):
                    self._joint_adder.close_loop(joint, bodies, [self._poses[path] for path in joint.bodies])

    def _add_body(self, path: str, parent: str, pose: np.ndarray) -> mujoco.MjsBody:
        name = self._names.new(self._moving[path].prim.GetName())
        self._bodies[path] = self._bodies[parent].add_body(name=name, **placement(pose))
        return self._bodies[path]

    def _add_child(self, child: str, parent: str, between: list[Joint]) -> None:
        """At zero, a joint's two frames meet. Several between the same bodies follow each other."""
        first = between[0]
        side = first.bodies.index(child)
        # A base that is fixed to the world stays where it was put, as in PhysX.
        is_mounted = parent == WORLD and not first.axes
        meeting = np.eye(4) if is_mounted else first.frames[1 - side] @ np.linalg.inv(first.frames[side])
        pose = np.linalg.inv(self._poses[parent]) @ meeting @ self._poses[child]
        body = self._add_body(child, parent, pose)
        for joint in between:
            self._joint_adder.add(joint, joint.bodies.index(child), body, self._poses[child])

    def _add_shapes(self) -> None:
        nodes = [node for node in self._stage.nodes if node.prim.GetTypeName() in shapes.TYPES]
        if not (nodes or self._moving):
            kinds = sorted({prim.GetTypeName() for prim in self._stage.prims} - _CONTAINERS)
            only = f", only {', '.join(kinds)}" if kinds else ""
            raise ValueError(f"it has no rigid body and no shape{only}")
        if is_only_drawn := not self._moving and not any(shapes.collides(node.prim) for node in nodes):
            self._notes.add("let all that is drawn collide, since the file names no colliders")
        adder = shapes.ShapeAdder(self._spec, self._stage, self._notes)
        colliding = [
            shapes.is_drawn(node.prim) if is_only_drawn else shapes.collides(node.prim) for node in nodes
        ]
        check_colliders(sum(colliding))
        for node, collides in zip(nodes, colliding, strict=True):
            body = self._body_of(node.prim)
            with about(node.prim.GetPath()):
                adder.add(node, self._bodies[body], self._poses[body], collides, moves=body != WORLD)
            self._colliders[body] += [node.prim] * collides

    def _note_the_rest(self) -> None:
        for prim in self._stage.prims:
            kind = prim.GetTypeName()
            if prim.HasAPI(UsdLux.LightAPI) or prim.IsA(UsdGeom.Camera) or kind.startswith("Render"):
                self._notes.add("left out lights, cameras and render settings", prim.GetName())
                continue
            if kind not in _READ_TYPES:
                self._notes.add(f"left out each {kind}", prim.GetName())
            for schema in (name for name in schemas(prim) if not name.startswith(_READ_SCHEMAS)):
                but = ", but for armature, damping, springs and top speeds" * ("Joint" in schema)
                self._notes.add(f"left out the settings of other schemas{but}", schema.partition(":")[0])
            if any(any(value(prim, f"physics:{x}", ())) for x in ("velocity", "angularVelocity")):
                self._notes.add("started bodies at rest", prim.GetName())
            if prim.IsA(UsdGeom.Xformable) and UsdGeom.Xformable(prim).TransformMightBeTimeVarying():
                self._notes.add("left out animation", prim.GetName())

    def _set_gravity(self) -> None:
        for prim in self._stage.prims_of(UsdPhysics.Scene)[:1]:
            down = self._stage.world[:3, :3] @ value(prim, "physics:gravityDirection")
            size = self._stage.metres * value(prim, "physics:gravityMagnitude")
            down = down / np.linalg.norm(down) if down.any() else np.array([0, 0, -1])
            self._spec.option.gravity = down * (size if size >= 0 else 9.81)

    def _set_masses(self) -> None:
        """What the file does not state comes from the colliders, as MuJoCo weighs them."""
        compiler = self._spec.compiler
        # Without these bounds MuJoCo refuses a body that has no collider.
        compiler.boundmass = 1e-12
        compiler.boundinertia = 1e-14
        model = self._spec.compile()
        compiler.boundmass = compiler.boundinertia = 0
        for path in self._moving:
            self._set_mass(path, model.body(self._bodies[path].name))

    def _set_mass(self, path: str, weighed: Any) -> None:
        """`weighed` is the body as it compiles from its colliders alone."""
        prim, matrix, _ = self._moving[path]
        stage = self._stage
        body = self._bodies[path]
        has_shape = weighed.mass[0] > 1e-11
        stated = value(prim, "physics:mass", 0) * stage.kilograms
        body.mass = stated or (weighed.mass[0] if has_shape else _PLAIN_MASS)
        if not (stated or has_shape):
            self._notes.add(
                f"gave {_PLAIN_MASS:g} kg to bodies with no mass and no collider, as PhysX does", body.name
            )

        body.explicitinertial = True
        body.ipos = weighed.ipos if has_shape else (0, 0, 0)
        body.iquat = weighed.iquat if has_shape else (1, 0, 0, 0)
        if np.isfinite(centre := value(prim, "physics:centerOfMass", np.inf)).all():
            body.ipos = (np.linalg.inv(self._poses[path]) @ matrix @ [*centre, 1])[:3]

        inertia = np.array(value(prim, "physics:diagonalInertia", 0)) * stage.kilograms * stage.metres**2
        if inertia.any():
            axes = value(prim, "physics:principalAxes", Gf.Quatf(1))
            body.iquat = placement(pose_of(np.zeros(3), axes))["quat"]
            if 2 * inertia.max() > inertia.sum() or inertia.min() <= 0:
                inertia = np.maximum(inertia, inertia.max() / 2)
                self._notes.add(
                    "raised the least moments of inertia, where no solid could have them", body.name
                )
        elif has_shape:
            inertia = weighed.inertia * body.mass / weighed.mass[0]
        else:
            inertia = np.full(3, 0.4 * body.mass * _PLAIN_RADIUS**2)
            self._notes.add("gave a small ball's inertia to bodies with none and no collider", body.name)
        body.inertia = inertia

    def _exclude_contacts(self) -> None:
        pairs = [joint.bodies for joint in self._joints if not value(joint.prim, "physics:collisionEnabled")]
        pairs = [pair for pair in pairs if WORLD not in pair]
        for prim in self._stage.prims:
            filtered = prim.GetRelationship("physics:filteredPairs")
            for other in map(self._stage.usd.GetPrimAtPath, filtered.GetTargets() if filtered else ()):
                pairs += itertools.product(self._bodies_at(prim), self._bodies_at(other)) if other else []
            if not value(prim, "physxArticulation:enabledSelfCollisions", True):
                pairs += itertools.combinations(self._articulation(prim), 2)
        pairs += self._filtered_by_groups()
        for first, second in dict.fromkeys(tuple(sorted(pair)) for pair in pairs if pair[0] != pair[1]):
            if first == WORLD:
                self._notes.add("left out filters against what is fixed", self._bodies[second].name)
            else:
                self._spec.add_exclude(
                    bodyname1=self._bodies[first].name, bodyname2=self._bodies[second].name
                )

    def _bodies_at(self, prim: Any) -> list[str]:
        """The bodies at or under a prim, or else the one that it is part of."""
        under = [path for path, node in self._moving.items() if node.prim.GetPath().HasPrefix(prim.GetPath())]
        return under or [self._body_of(prim)]

    def _articulation(self, root: Any) -> list[str]:
        """The bodies at or under an articulation's root, and all that are joined to them."""
        members = set(self._bodies_at(root))
        members.update(*(joint.bodies for joint in self._joints if joint.prim == root))
        members.discard(WORLD)
        pairs = [set(joint.bodies) for joint in self._joints if WORLD not in joint.bodies]
        while reached := [pair for pair in pairs if len(pair & members) == 1]:
            members.update(*reached)
        return sorted(members)

    def _filtered_by_groups(self) -> list[tuple[str, str]]:
        """MuJoCo excludes whole bodies, so only those of which no two colliders may touch."""
        prims = self._stage.prims_of(UsdPhysics.CollisionGroup)
        if not prims:
            return []
        table = UsdPhysics.CollisionGroup.ComputeCollisionGroupTable(self._stage.usd)
        queries = {x.GetPath(): Usd.CollectionAPI(x, "colliders").ComputeMembershipQuery() for x in prims}
        # For each body, the sets of groups that its colliders are in.
        groups = {
            body: {
                tuple(x for x, query in queries.items() if query.IsPathIncluded(prim.GetPath()))
                for prim in own
            }
            for body, own in self._colliders.items()
        }
        pairs = []
        for first, second in itertools.combinations([body for body in groups if any(groups[body])], 2):
            are_apart = [
                any(not table.IsCollisionEnabled(a, b) for a, b in itertools.product(*pair))
                for pair in itertools.product(groups[first], groups[second])
            ]
            if all(are_apart):
                pairs.append((first, second))
            elif any(are_apart):
                self._notes.add(
                    "left out filters on only some of a body's colliders", self._bodies[second].name
                )
        return pairs

    def _add_actuators_and_pose(self) -> None:
        model = self._spec.compile()
        data = mujoco.MjData(model)
        for name, position in self._joint_adder.qpos.items():
            data.joint(name).qpos = position
        mujoco.mj_kinematics(model, data)
        for path in self._moving:
            if np.abs(data.body(self._bodies[path].name).xpos - self._poses[path][:3, 3]).max() > 1e-3:
                self._notes.add("moved bodies to where their joints have them", self._bodies[path].name)
        ctrl = self._joint_adder.add_actuators(model)
        is_free = model.jnt_type == mujoco.mjtJoint.mjJNT_FREE.value
        if is_free.any() and not self._colliders[WORLD]:
            data.qpos[model.jnt_qposadr[is_free] + 2] -= lowest_point(model, data)
            add_floor(self._spec)
            self._notes.add("stood it on a floor")
        add_light(self._spec)
        if model.nq:
            self._spec.add_key(name="rest", qpos=data.qpos, ctrl=ctrl)
