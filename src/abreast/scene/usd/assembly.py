"""Puts a stage's bodies into a tree, and gives them their shapes, masses, drives and exclusions."""

import itertools
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from pxr import Usd, UsdGeom, UsdLux, UsdPhysics

from abreast.scene.editing.floor import add_floor, add_light, lowest_point
from abreast.scene.editing.notes import Notes
from abreast.scene.urdf.joints import servo_gains
from abreast.scene.usd import joints, shapes
from abreast.scene.usd.joints import WORLD, Drive, Link
from abreast.scene.usd.rooms import check_colliders
from abreast.scene.usd.stage import Names, Node, Stage, placement, pose_of, rigid, schemas, value

_CONTAINERS = frozenset(
    [
        "",
        "Xform",
        "Scope",
        "Material",
        "Shader",
        "NodeGraph",
        "GeomSubset",
        "PointInstancer",
        "PhysicsScene",
        "PhysicsCollisionGroup",
    ]
)
_READ = (
    *(
        f"Physics{x}API"
        for x in ("RigidBody", "Mass", "Collision", "MeshCollision", "Material", "Limit", "Drive")
    ),
    *("PhysicsArticulationRootAPI", "PhysicsFilteredPairsAPI", "PhysicsJointStateAPI"),
    *("MaterialBindingAPI", "CollectionAPI", "GeomModelAPI", "ShapingAPI", "Semantics"),
)
"""Beginnings of the names of the applied schemas that are read, or that have no bearing on physics."""
_PLAIN_MASS, _PLAIN_RADIUS = 1.0, 0.05


def assembled(path: Path, notes: Notes) -> mujoco.MjSpec:
    """The scene of a file."""
    return _Assembly(path, notes).spec


@contextmanager
def _about(prim: Any) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{prim.GetPath()}: {error}") from None


class _Assembly:
    def __init__(self, path: Path, notes: Notes) -> None:
        self._notes = notes
        self._stage = stage = Stage(path, notes)
        self.spec = spec = mujoco.MjSpec()
        spec.modelname = path.stem
        spec.compiler.degree = False
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        self._nodes = {str(node.prim.GetPath()): node for node in stage.nodes if self._moves(node)}
        """Of the rigid bodies."""
        self._poses = {WORLD: np.eye(4)} | {path: rigid(node.matrix) for path, node in self._nodes.items()}
        self._bodies = {WORLD: spec.worldbody}
        self._names = Names("world")
        self._joints = joints.Joints(spec, stage, notes)
        self._colliders: dict[str, list[Any]] = defaultdict(list)

        links = self._links()
        self._grow_trees(links)
        self._add_shapes()
        self._note_the_rest()
        self._set_gravity()
        self._set_masses()
        self._exclude_contacts(links)
        self._finish()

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
        return next(
            (str(path) for path in prim.GetPath().GetAncestorsRange() if str(path) in self._nodes), WORLD
        )

    def _links(self) -> list[Link]:
        links = []
        for prim in (node.prim for node in self._stage.nodes if node.prim.IsA(UsdPhysics.Joint)):
            with _about(prim):
                link = value(prim, "physics:jointEnabled") and joints.read_link(
                    prim, self._stage, self._body_of
                )
            if link and link.bodies[0] != link.bodies[1]:
                links.append(link)
            elif not link or link.axes:
                self._notes.add("left out joints that are disabled, or have no two bodies", prim.GetName())
        return links

    def _grow_trees(self, links: list[Link]) -> None:
        """From the world, and then from each free root. Joints that no tree has room for close loops."""
        in_trees = [link for link in links if not value(link.prim, "physics:excludeFromArticulation")]
        between: dict[str, dict[str, list[Link]]] = defaultdict(lambda: defaultdict(list))
        for link in in_trees:
            for one, other in (link.bodies, link.bodies[::-1]):
                between[one][other].append(link)
        children = {link.bodies[1] for link in in_trees}
        is_root = {x: own.prim.HasAPI(UsdPhysics.ArticulationRootAPI) for x, own in self._nodes.items()}
        used: set[int] = set()
        for root in [WORLD, *sorted(self._nodes, key=lambda path: (not is_root[path], path in children))]:
            if root not in self._bodies:
                self._add_body(root, WORLD, self._poses[root]).add_freejoint()
            elif root != WORLD:
                continue
            waiting = deque([root])
            while waiting:
                parent = waiting.popleft()
                for child, own in between[parent].items():
                    if child not in self._bodies:
                        self._hang(child, parent, own)
                        used.update(map(id, own))
                        waiting.append(child)
        for link in (link for link in links if id(link) not in used):
            with _about(link.prim):
                ends = [[table[path] for path in link.bodies] for table in (self._bodies, self._poses)]
                self._joints.close_loop(link, *ends)

    def _add_body(self, path: str, parent: str, pose: np.ndarray) -> mujoco.MjsBody:
        name = self._names.new(self._nodes[path].prim.GetName())
        self._bodies[path] = self._bodies[parent].add_body(name=name, **placement(pose))
        return self._bodies[path]

    def _hang(self, child: str, parent: str, links: list[Link]) -> None:
        """At zero, a joint's two frames meet. Several between the same bodies follow each other."""
        first = links[0]
        side = links[0].bodies.index(child)
        # A base that is fixed to the world stays where it was put, as in PhysX.
        is_mounted = parent == WORLD and not first.axes
        meeting = np.eye(4) if is_mounted else first.frames[1 - side] @ np.linalg.inv(first.frames[side])
        body = self._add_body(
            child, parent, np.linalg.inv(self._poses[parent]) @ meeting @ self._poses[child]
        )
        for link in links:
            self._joints.add(link, link.bodies.index(child), body, self._poses[child])

    def _add_shapes(self) -> None:
        nodes = [node for node in self._stage.nodes if node.prim.GetTypeName() in shapes.TYPES]
        if not (nodes or self._nodes):
            kinds = {node.prim.GetTypeName() for node in self._stage.nodes} - _CONTAINERS
            raise ValueError(
                f"it has no rigid body and no shape{', only ' * bool(kinds)}{', '.join(sorted(kinds))}"
            )
        if is_plain := not self._nodes and not any(shapes.collides(node.prim) for node in nodes):
            self._notes.add("let all that is drawn collide, since the file names no colliders")
        adder = shapes.Shapes(self.spec, self._stage, self._notes)
        colliding = [shapes.is_drawn(node.prim) if is_plain else shapes.collides(node.prim) for node in nodes]
        check_colliders(sum(colliding))
        for node, collides in zip(nodes, colliding, strict=True):
            body = self._body_of(node.prim)
            with _about(node.prim):
                adder.add(node, self._bodies[body], self._poses[body], collides, moves=body != WORLD)
            self._colliders[body] += [node.prim] * collides

    def _note_the_rest(self) -> None:
        for prim in (node.prim for node in self._stage.nodes):
            kind = prim.GetTypeName()
            if prim.HasAPI(UsdLux.LightAPI) or prim.IsA(UsdGeom.Camera) or kind.startswith("Render"):
                self._notes.add("left out lights, cameras and render settings", prim.GetName())
                continue
            if kind not in _CONTAINERS | shapes.TYPES | joints.TYPES | {"MjcActuator"}:
                self._notes.add(f"left out each {kind}", prim.GetName())
            for schema in (name for name in schemas(prim) if not name.startswith(_READ)):
                but = ", but for armature, damping, springs and top speeds" * ("Joint" in schema)
                self._notes.add(f"left out the settings of other schemas{but}", schema.partition(":")[0])
            if any(any(value(prim, f"physics:{x}", ())) for x in ("velocity", "angularVelocity")):
                self._notes.add("started bodies at rest", prim.GetName())
            if prim.IsA(UsdGeom.Xformable) and UsdGeom.Xformable(prim).TransformMightBeTimeVarying():
                self._notes.add("left out animation", prim.GetName())

    def _set_gravity(self) -> None:
        for prim in [node.prim for node in self._stage.nodes if node.prim.IsA(UsdPhysics.Scene)][:1]:
            down = self._stage.world[:3, :3] @ value(prim, "physics:gravityDirection")
            size = self._stage.metres * value(prim, "physics:gravityMagnitude")
            down = down / np.linalg.norm(down) if down.any() else np.array([0, 0, -1])
            self.spec.option.gravity = down * (size if size >= 0 else 9.81)

    def _set_masses(self) -> None:
        """What the file does not state comes from the colliders."""
        stage = self._stage
        compiler = self.spec.compiler
        compiler.boundmass = 1e-12
        compiler.boundinertia = 1e-14
        model = self.spec.compile()
        compiler.boundmass = compiler.boundinertia = 0
        for path, (prim, matrix, _) in self._nodes.items():
            body = self._bodies[path]
            shaped = model.body(self._bodies[path].name)
            stated = value(prim, "physics:mass", 0) * stage.kilograms
            has_shape = shaped.mass[0] > 1e-11
            body.mass = stated or (shaped.mass[0] if has_shape else _PLAIN_MASS)
            if not (stated or has_shape):
                self._notes.add(
                    f"gave {_PLAIN_MASS:g} kg to bodies with no mass and no collider, as PhysX does",
                    body.name,
                )
            body.explicitinertial = True
            body.ipos, body.iquat = (shaped.ipos, shaped.iquat) if has_shape else (np.zeros(3), np.eye(4)[0])
            if np.isfinite(centre := np.array(value(prim, "physics:centerOfMass", [np.inf] * 3))).all():
                body.ipos = (np.linalg.inv(self._poses[path]) @ matrix @ [*centre, 1])[:3]
            inertia = (
                np.array(value(prim, "physics:diagonalInertia", [0] * 3)) * stage.kilograms * stage.metres**2
            )
            if inertia.any():
                body.iquat = placement(pose_of(np.zeros(3), value(prim, "physics:principalAxes")))["quat"]
                if 2 * inertia.max() > inertia.sum() or inertia.min() <= 0:
                    inertia = np.maximum(inertia, inertia.max() / 2)
                    self._notes.add(
                        "raised the least moments of inertia, where no solid could have them", body.name
                    )
            elif has_shape:
                inertia = shaped.inertia * body.mass / shaped.mass[0]
            else:
                inertia = np.full(3, 0.4 * body.mass * _PLAIN_RADIUS**2)
                self._notes.add("gave a small ball's inertia to bodies with none and no collider", body.name)
            body.inertia = inertia

    def _exclude_contacts(self, links: list[Link]) -> None:
        pairs = [link.bodies for link in links if not value(link.prim, "physics:collisionEnabled")]
        pairs = [pair for pair in pairs if WORLD not in pair]
        for prim in (node.prim for node in self._stage.nodes):
            filtered = prim.GetRelationship("physics:filteredPairs")
            for other in map(self._stage.usd.GetPrimAtPath, filtered.GetTargets() if filtered else ()):
                pairs += itertools.product(self._bodies_at(prim), self._bodies_at(other)) if other else []
            if not value(prim, "physxArticulation:enabledSelfCollisions", True):
                pairs += itertools.combinations(self._articulation(prim, links), 2)
        pairs += self._filtered_by_groups()
        for first, second in dict.fromkeys(tuple(sorted(pair)) for pair in pairs if pair[0] != pair[1]):
            if first == WORLD:
                self._notes.add("left out filters against what is fixed", self._bodies[second].name)
            else:
                self.spec.add_exclude(bodyname1=self._bodies[first].name, bodyname2=self._bodies[second].name)

    def _bodies_at(self, prim: Any) -> list[str]:
        return [
            path for path in self._nodes if self._nodes[path].prim.GetPath().HasPrefix(prim.GetPath())
        ] or [self._body_of(prim)]

    def _articulation(self, root: Any, links: list[Link]) -> list[str]:
        members = {
            *self._bodies_at(root),
            *(x for link in links if link.prim == root for x in link.bodies),
        } - {WORLD}
        while (
            more := {x for link in links if members & {*link.bodies} for x in link.bodies} - members - {WORLD}
        ):
            members |= more
        return sorted(members)

    def _filtered_by_groups(self) -> list[tuple[str, str]]:
        """MuJoCo excludes whole bodies, so only those of which no two colliders may touch."""
        prims = [node.prim for node in self._stage.nodes if node.prim.IsA(UsdPhysics.CollisionGroup)]
        if not prims:
            return []
        table = UsdPhysics.CollisionGroup.ComputeCollisionGroupTable(self._stage.usd)
        queries = {x.GetPath(): Usd.CollectionAPI(x, "colliders").ComputeMembershipQuery() for x in prims}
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

    def _finish(self) -> None:
        model = self.spec.compile()
        data = mujoco.MjData(model)
        for name, position in self._joints.qpos.items():
            data.joint(name).qpos = position
        mujoco.mj_kinematics(model, data)
        for path in self._nodes:
            if np.abs(data.body(self._bodies[path].name).xpos - self._poses[path][:3, 3]).max() > 1e-3:
                self._notes.add("moved bodies to where their joints have them", self._bodies[path].name)
        prims = [node.prim for node in self._stage.nodes if node.prim.GetTypeName() == "MjcActuator"]
        driven = [joint for prim in prims if (joint := self._joints.add_mjc_actuator(prim))]
        # A file may describe one actuator in both ways.
        drives = [drive for drive in self._joints.drives if drive.joint not in driven]
        ctrl = [0.0] * len(driven) + [self._add_actuator(drive, model) for drive in drives]
        is_free = model.jnt_type == mujoco.mjtJoint.mjJNT_FREE.value
        if is_free.any() and not self._colliders[WORLD]:
            data.qpos[model.jnt_qposadr[is_free] + 2] -= lowest_point(model, data)
            add_floor(self.spec)
            self._notes.add("stood it on a floor")
        add_light(self.spec)
        if model.nq:
            self.spec.add_key(name="rest", qpos=data.qpos, ctrl=ctrl)

    def _add_actuator(self, drive: Drive, model: mujoco.MjModel) -> float:
        """A position servo, a velocity servo or a motor, by the gains that it has. Gives its control."""
        joint = model.joint(drive.joint)
        inertia = 1 / joint.invweight0[0]
        step = model.opt.timestep
        kp, kd = np.multiply([drive.stiffness, drive.damping], inertia if drive.is_acceleration else 1)
        actuator = self.spec.add_actuator(
            name=self._joints.actuator_names.new(drive.joint),
            target=drive.joint,
            trntype=mujoco.mjtTrn.mjTRN_JOINT,
        )
        if np.isfinite(drive.limit):
            limits = -drive.limit, drive.limit
            self.spec.joint(drive.joint).actfrcrange = model.jnt_actfrcrange[joint.id] = limits
        # PhysX takes any stiffness, and importers write millions for a joint that is to follow exactly.
        if kp * step**2 > inertia:
            kp, kd = servo_gains(model, joint.id)
            self._notes.add("softened drives that are too stiff for MuJoCo's time step", drive.joint)
        if kp:
            actuator.set_to_position(kp=kp, kv=kd)
            return drive.position + kd * drive.speed / kp
        if kd:
            actuator.set_to_velocity(kv=kd)
        return drive.speed * bool(kd)
