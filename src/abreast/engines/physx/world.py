"""One environment in PhysX, built from the model."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np
import sapien
from sapien import Pose, physx

from abreast.arena import PlainModel
from abreast.engines.physx.frames import cross, inverse, rotate
from abreast.engines.physx.sensors import Contact
from abreast.engines.physx.support import ignored_pairs

_X_ONTO_Z = Pose(q=[0.5**0.5, 0, -(0.5**0.5), 0])
"""PhysX's planes, capsules and cylinders lie along x, and MuJoCo's along z."""
_TOKEN_MASS = 1e-6
_CELL = 10.0
_UNLIMITED = 1e12
"""PhysX would otherwise cap speeds, and so hide an explosion."""


class Tree(NamedTuple):
    """An articulation, and where its state is in `qpos` and `qvel`."""

    articulation: Any
    root: int
    free: int
    """Its free joint, or -1."""
    at: np.ndarray
    dofs: np.ndarray


class World:
    """A PhysX scene with an articulation for each of the model's trees. It speaks in MuJoCo's conventions."""

    def __init__(self, model: PlainModel) -> None:
        physx.set_scene_config(gravity=model.opt.gravity)
        physx.set_body_config(solver_position_iterations=8, solver_velocity_iterations=1, sleep_threshold=0)
        self._model, self._system = model, physx.PhysxCpuSystem()
        self._system.timestep = model.opt.timestep
        self._scene = sapien.Scene([self._system])
        self.links: dict[int, Any] = {}
        self.joints: dict[int, Any] = {}
        self.materials: dict[int, Any] = {}
        self._geoms: dict[Any, int] = {}
        self._ignored, self._origin = ignored_pairs(model, model.pairs), np.zeros(3)
        colliding = np.unique(model.pairs).astype(int)
        # On level ground alone, PhysX can work about an origin near the robot, where float32 is fine.
        static = colliding[model.body_treeid[model.geom_bodyid[colliding]] < 0]
        is_level = all(
            model.geom_kind[g] == "plane" and not model.geom_bodyid[g] and not model.geom_quat[g, 1:3].any()
            for g in static
        )
        self._can_shift = (
            is_level and model.ntree > 0 and all(_is_free(model, root) for root in model.tree_bodyadr)
        )

        self._rests = [Pose()]
        """Each body's pose in the world, with all joints at rest."""
        for body in range(1, model.nbody):
            local = Pose(model.body_pos[body], model.body_quat[body])
            self._rests.append(self._rests[model.body_parentid[body]] * local)
        entities = []
        for body in range(model.nbody):
            is_static = model.body_treeid[body] < 0
            parts = [physx.PhysxRigidStaticComponent()] if is_static else self._moving(body)
            for geom in colliding[model.geom_bodyid[colliding] == body].tolist():
                parts[-1].attach(self._shape(geom))
            for part in parts:
                entities.append(sapien.Entity().add_component(part))
                entities[-1].pose = self._rests[body] if is_static or _is_free(model, body) else Pose()
        for entity in entities:
            self._scene.add_entity(entity)
        self._trees = [self._tree(root) for root in model.tree_bodyadr]

    def set_state(self, qpos: np.ndarray, qvel: np.ndarray) -> None:
        """Puts every articulation at `qpos` and `qvel`."""
        model = self._model
        if self._can_shift:
            self._origin = np.round(qpos[:3] / _CELL) * [_CELL, _CELL, 0]
        for articulation, root, free, at, dofs in self._trees:
            if len(dofs):
                articulation.set_qpos(qpos[at] - model.qpos0[at])
                articulation.set_qvel(qvel[dofs])
            if free >= 0:
                pos, quat = np.split(qpos[model.jnt_qposadr[free] :][:7], [3])
                linear, angular = np.split(qvel[model.jnt_dofadr[free] :][:6], [3])
                quat = quat / np.linalg.norm(quat)
                articulation.set_root_pose(Pose(pos - self._origin, quat))
                # PhysX wants the velocity of the centre of mass, and the angular velocity in the world.
                arm = cross(angular, self.links[root].cmass_local_pose.p)
                articulation.set_root_linear_velocity(linear + rotate(quat, arm))
                articulation.set_root_angular_velocity(rotate(quat, angular))

    def get_state(self, qpos: np.ndarray, qvel: np.ndarray) -> None:
        """Writes the articulations' state into `qpos` and `qvel`."""
        model = self._model
        for articulation, root, free, at, dofs in self._trees:
            qpos[at], qvel[dofs] = articulation.qpos + model.qpos0[at], articulation.qvel
            if free >= 0:
                pose, spin = articulation.root_pose, articulation.root_angular_velocity
                linear = articulation.root_linear_velocity - cross(
                    spin, rotate(pose.q, self.links[root].cmass_local_pose.p)
                )
                qpos[model.jnt_qposadr[free] :][:7] = [*self._origin + pose.p, *pose.q]
                qvel[model.jnt_dofadr[free] :][:6] = [*linear, *rotate(inverse(pose.q), spin)]

    def step(self, joint_forces: np.ndarray, wrenches: np.ndarray) -> None:
        """One time step, with a force for each degree of freedom and a wrench for each body."""
        for tree in self._trees:
            if len(tree.dofs):
                tree.articulation.set_qf(joint_forces[tree.dofs])
        for body in self.links.keys() & np.flatnonzero(wrenches.any(1)):
            self.links[body].add_force_torque(wrenches[body, :3], wrenches[body, 3:])
        self._system.step()

    def contacts(self) -> list[Contact]:
        """The last step's contacts, without the points that PhysX lists as near but push nothing."""
        found = []
        for contact in self._system.get_contacts():
            first, second = (self._geoms[shape] for shape in contact.shapes)
            for point in contact.points:
                if (impulse := point.impulse).any():
                    force = impulse / -self._model.opt.timestep
                    found.append(Contact(first, second, self._origin + point.position, force, point.normal))
        return found

    def set_inertia(
        self, body: int, mass: float, inertia: np.ndarray, pos: np.ndarray, quat: np.ndarray
    ) -> None:
        """Sets a body's mass, its principal moments, and the pose of its inertial frame."""
        _set_inertia(self.links[body], mass, inertia, Pose(pos, quat))

    def _moving(self, body: int) -> list[Any]:
        """A link for each joint, the last of which is the body. A fixed tree gets a root to hang on."""
        model, links = self._model, []
        parent = self.links.get(model.body_parentid[body])
        place = Pose(model.body_pos[body], model.body_quat[body])
        if _is_free(model, body):
            self.links[body] = _new_link(None)
            return [self.links[body]]
        if parent is None:
            parent, place = _new_link(None), self._rests[body]
            parent.joint.type = "fixed"
            links.append(parent)
        for joint in np.flatnonzero(model.jnt_bodyid == body).tolist() if model.body_jntnum[body] else [None]:
            link, anchor = _new_link(parent), Pose()
            if joint is None:
                link.joint.type = "fixed"
            else:
                link.joint.type = "prismatic" if model.jnt_kind[joint] == "slide" else "revolute_unwrapped"
                anchor = Pose(
                    model.jnt_pos[joint], sapien.math.shortest_rotation([1, 0, 0], model.jnt_axis[joint])
                )
                limits = model.jnt_range[joint] - model.qpos0[model.jnt_qposadr[joint]]
                link.joint.set_limits([limits if model.jnt_limited[joint] else [-np.inf, np.inf]])
                link.joint.max_velocity = _UNLIMITED
                link.joint.friction, link.joint.name, self.joints[joint] = 0, str(joint), link.joint
            link.joint.pose_in_parent, link.joint.pose_in_child = place * anchor, anchor
            parent, place = link, Pose()
            links.append(link)
        self.links[body] = links[-1]
        return links

    def _shape(self, geom: int) -> Any:
        model, material = self._model, physx.PhysxMaterial(1, 1, 0)
        kind = model.geom_kind[geom]
        size = model.geom_size[geom]
        pose = Pose(model.geom_pos[geom], model.geom_quat[geom])
        if kind == "plane":
            shape = physx.PhysxCollisionShapePlane(material)
        elif kind == "sphere":
            shape = physx.PhysxCollisionShapeSphere(size[0], material)
        elif kind == "capsule":
            shape = physx.PhysxCollisionShapeCapsule(*size[:2], material)
        elif kind == "cylinder":
            shape = physx.PhysxCollisionShapeCylinder(*size[:2], material)
        elif kind == "box":
            shape = physx.PhysxCollisionShapeBox(size, material)
        else:
            shape = physx.PhysxCollisionShapeConvexMesh(_vertices(model, geom), [1, 1, 1], material)
        shape.local_pose = pose * _X_ONTO_Z if kind in ("plane", "capsule", "cylinder") else pose
        ignored = sum(
            1 << bit for bit, bodies in enumerate(self._ignored) if model.geom_bodyid[geom] in bodies
        )
        shape.set_collision_groups([model.geom_contype[geom], model.geom_conaffinity[geom], ignored, 0])
        self._geoms[shape], self.materials[geom] = geom, material
        return shape

    def _tree(self, root: int) -> Tree:
        """PhysX orders joints its own way."""
        model, articulation = self._model, self.links[root].articulation
        joints = [int(joint.name) for joint in articulation.active_joints]
        free = model.body_jntadr[root] if _is_free(model, root) else -1
        return Tree(articulation, root, free, model.jnt_qposadr[joints], model.jnt_dofadr[joints])


def _is_free(model: PlainModel, body: int) -> bool:
    return model.body_jntnum[body] > 0 and model.jnt_kind[model.body_jntadr[body]] == "free"


def _new_link(parent: Any) -> Any:
    link = physx.PhysxArticulationLinkComponent(parent)
    link.linear_damping = link.angular_damping = 0
    link.max_linear_velocity = link.max_angular_velocity = _UNLIMITED
    _set_inertia(link, 0, np.zeros(3), Pose())
    return link


def _set_inertia(link: Any, mass: float, inertia: np.ndarray, pose: Pose) -> None:
    """To PhysX, a mass of zero is an infinite one."""
    link.mass = max(mass, _TOKEN_MASS)
    link.inertia = np.maximum(inertia, _TOKEN_MASS**1.5)
    link.cmass_local_pose = pose


def _vertices(model: PlainModel, geom: int) -> np.ndarray:
    if model.geom_kind[geom] == "mesh":
        mesh = model.geom_dataid[geom]
        return model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    points = np.array([point for point in itertools.product(range(-2, 3), repeat=3) if any(point)])
    return model.geom_size[geom] * points / np.linalg.norm(points, axis=1, keepdims=True)
