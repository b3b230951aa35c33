"""The model as the physics reads it: `MjModel`'s own fields, with its flags already applied."""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
from mujoco import mjtDisableBit as Flag
from mujoco import mjtEq, mjtGeom, mjtJoint, mjtTrn, mjtWrap

from abreast.jit.constants import Constants
from abreast.jit.values import Array, Real, Scalar, double, single
from abreast.lanes.core.spatial import join, zeros
from abreast.scene.pairs import Pair, collision_pairs
from abreast.scene.scenery import scenery
from abreast.scene.typical import Typical, typical

_SIZES = {mjtJoint.mjJNT_FREE: (7, 6), mjtJoint.mjJNT_BALL: (4, 3)}


@dataclass(frozen=True)
class Joint:
    """A joint, with its places in `qpos` and among the degrees of freedom."""

    id: int
    type: mjtJoint
    qpos: slice
    dofs: slice

    @property
    def is_scalar(self) -> bool:
        """Whether the joint is a hinge or a slide."""
        return self.type not in _SIZES


@dataclass(frozen=True)
class Tree:
    """A moving body on a static parent, with all its descendants; or an island, of several such in a row."""

    bodies: range
    joints: list[Joint]
    dofs: slice

    @property
    def nv(self) -> int:
        """How many degrees of freedom it has."""
        return self.dofs.stop - self.dofs.start


class Model:
    """An `MjModel` as the physics reads it. Any attribute that is not set here is the `MjModel`'s."""

    body_pos: Array
    body_quat: Array
    dof_damping: Array
    dof_armature: Array
    qpos0: Array
    qpos_spring: Array
    eq_data: Array

    def __init__(self, source: mujoco.MjModel, varying: Mapping[str, Any], precise: bool = False) -> None:
        """`varying` gives run-time values in place of some of the fields.

        If `precise`, the dynamics are in double precision: see `precision.py`.
        """
        self.precise = precise
        self.kind = "double" if precise else "float"
        self.cast = double if precise else single
        """Gives numbers the precision of the dynamics."""
        self.source, self.scenery = source, scenery(source, varying)
        self.pairs = collision_pairs(source, self.scenery)
        self.pair_ranks = {pair: rank for rank, pair in enumerate(self.pairs)}
        """Each pair's place in MuJoCo's order."""
        self.joints = [self._joint(joint) for joint in range(source.njnt)]
        self.trees = [self._tree(tree) for tree in range(source.ntree)]
        self.islands = self._islands()
        self.varying = frozenset(varying)
        self.gravity = source.opt.gravity
        vars(self).update(varying)
        self.body_inverse_mass, self.body_inverse_inertia = self.body_invweight0.T
        self._reflect_actuators()
        self._apply_flags()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.source, name)

    def disabled(self, *flags: Flag) -> bool:
        """Whether any of `flags` is set."""
        return any(self.opt.disableflags & flag.value for flag in flags)

    def place_mocap_bodies(self, poses: Array) -> None:
        """Puts the mocap bodies at `poses`, each row of which is a position and a quaternion."""
        self.body_pos, self.body_quat = self.body_pos.astype(object), self.body_quat.astype(object)
        mocap = self.body_mocapid >= 0
        self.body_pos[mocap], self.body_quat[mocap] = poses[:, :3], poses[:, 3:]

    def set_inverse_masses(self, values: Array) -> None:
        """Replaces MuJoCo's `invweight0` fields by what `inverse_mass.inverse_masses` gives."""
        parts = np.split(values, np.cumsum([self.nbody, self.nbody, self.nv]))
        self.body_inverse_mass, self.body_inverse_inertia, self.dof_invweight0, self.tendon_invweight0 = parts

    def joints_of(self, body: int) -> list[Joint]:
        """The joints between a body and its parent."""
        first = self.body_jntadr[body]
        return self.joints[first : first + self.body_jntnum[body]]

    def padded(self, tree: Tree, values: Array) -> Array:
        """Values for a tree's degrees of freedom, with zeros for all the model's others."""
        return join(zeros(tree.dofs.start), values, zeros(self.nv - tree.dofs.stop))

    def leading_slides(self, tree: Tree) -> list[Joint]:
        """The slides that come before any rotation, and carry all of the tree that follows them."""
        slides: list[Joint] = []
        last = tree.bodies[0]
        for joint in tree.joints:
            body = self.jnt_bodyid[joint.id]
            carries_on = last in (body, self.body_parentid[body]) and tree.bodies[-1] in self.subtree(body)
            if joint.type != mjtJoint.mjJNT_SLIDE or not carries_on:
                break
            slides.append(joint)
            last = body
        return slides

    def row_of(self, field: str, index: Scalar) -> Array:
        """One element's row of `field`, where its id may be known only at run time."""
        values = getattr(self, field)
        if not isinstance(index, Real):
            return values[int(index)]
        if isinstance(values, np.ndarray):
            return Constants.of_rows(values).at(index)
        return values[index]

    def half_size(self, geom: int) -> Array:
        """A geom's extent from its centre, along each of its own axes."""
        size = self.geom_size[geom]
        match mjtGeom(self.geom_type[geom]):
            case mjtGeom.mjGEOM_SPHERE:
                return size[[0, 0, 0]]
            case mjtGeom.mjGEOM_CAPSULE:
                return np.array([size[0], size[0], size[0] + size[1]])
            case mjtGeom.mjGEOM_CYLINDER:
                return size[[0, 0, 1]]
        return size

    def wraps_of(self, tendon: int) -> range:
        """A tendon's joints, or its sites, geoms and pulleys, as rows of `wrap_type`."""
        return range(self.tendon_adr[tendon], self.tendon_adr[tendon] + self.tendon_num[tendon])

    def tendon_dofs(self, tendon: int) -> list[int]:
        """The degrees of freedom that change a tendon's length."""
        wraps = self.wraps_of(tendon)
        types, objects = self.wrap_type[wraps], self.wrap_objid[wraps]
        if types[0] == mjtWrap.mjWRAP_JOINT.value:
            return np.flatnonzero(np.bincount(self.jnt_dofadr[objects], self.wrap_prm[wraps])).tolist()

        def moving(wrap: int) -> set[int]:
            is_site = types[wrap] == mjtWrap.mjWRAP_SITE.value
            return self.dofs_moving((self.site_bodyid if is_site else self.geom_bodyid)[objects[wrap]])

        dofs: set[int] = set()
        for start, end in itertools.pairwise(range(len(wraps))):
            if mjtWrap.mjWRAP_PULLEY.value not in types[[start, end]]:
                dofs |= moving(start) ^ moving(end)
        return sorted(dofs)

    @functools.cached_property
    def typical(self) -> Typical:
        """What this scene's steps are like, which decides among ways that give the same result."""
        return typical(self.source)

    @functools.cached_property
    def prefers_dense(self) -> bool:
        """Whether constraints that join two bodies are the rule, as they are where things are handled."""
        trees = [self.body_treeid[both] for pair in self.pairs if len(both := self.moving_bodies(pair)) == 2]
        if any(first != second for first, second in trees):
            return True
        return bool(self.neq or self.ntendon or trees) and self.typical.joining_rows > 3

    @functools.cached_property
    def mass_pattern(self) -> np.ndarray:
        """Which entries MuJoCo's mass matrix has."""
        pattern = np.zeros((self.nv, self.nv), bool)
        for dof in range(self.nv):
            pattern[dof, self.M_colind[_span(self.M_rowadr[dof], self.M_rownnz[dof])]] = True
        return pattern | pattern.T

    def is_one_chain(self, dofs: list[int]) -> bool:
        """Whether some degrees of freedom lie on one branch. Only then is damping across them implicit."""
        return not dofs or self.dofs_moving(self.dof_bodyid[max(dofs)]).issuperset(dofs)

    def moving_bodies(self, pair: Pair) -> list[int]:
        """The bodies of a pair's geoms, without any that is static."""
        return [
            int(body) for body in self.geom_bodyid[[pair.first, pair.second]] if self.body_treeid[body] >= 0
        ]

    @property
    def equalities(self) -> list[int]:
        """The ids of the equalities that act."""
        is_off = self.disabled(Flag.mjDSBL_EQUALITY, Flag.mjDSBL_CONSTRAINT)
        return [] if is_off else np.flatnonzero(self.eq_active0).tolist()

    def equality_bodies(self, equality: int) -> list[int]:
        """The bodies of an equality's joints, tendons or sites, or the bodies that it names."""
        objects = [int(i) for i in (self.eq_obj1id[equality], self.eq_obj2id[equality]) if i >= 0]
        if self.eq_type[equality] == mjtEq.mjEQ_TENDON.value:
            return [int(self.dof_bodyid[dof]) for tendon in objects for dof in self.tendon_dofs(tendon)]
        if self.eq_type[equality] == mjtEq.mjEQ_JOINT.value:
            return self.jnt_bodyid[objects].tolist()
        if self.eq_objtype[equality] == mujoco.mjtObj.mjOBJ_SITE.value:
            return self.site_bodyid[objects].tolist()
        return objects

    def dofs_moving(self, body: int) -> set[int]:
        """The degrees of freedom between a body and the world."""
        weld, dofs = self.body_weldid[body], set()
        dof = self.body_dofadr[weld] + self.body_dofnum[weld] - 1
        while dof >= 0:
            dofs.add(int(dof))
            dof = self.dof_parentid[dof]
        return dofs

    def drives_joint(self, actuator: int) -> bool:
        """Whether an actuator acts on a joint directly."""
        return mjtTrn(self.actuator_trntype[actuator]) in (mjtTrn.mjTRN_JOINT, mjtTrn.mjTRN_JOINTINPARENT)

    def subtree(self, root: int) -> list[int]:
        """A body and all its descendants, in order."""
        bodies = [root]
        for body in range(root + 1, self.nbody):
            if self.body_parentid[body] in bodies:
                bodies.append(body)
        return bodies

    def _joint(self, joint: int) -> Joint:
        type_ = mjtJoint(self.jnt_type[joint])
        positions, dofs = _SIZES.get(type_, (1, 1))
        return Joint(
            joint, type_, _span(self.jnt_qposadr[joint], positions), _span(self.jnt_dofadr[joint], dofs)
        )

    def _tree(self, tree: int) -> Tree:
        bodies = range(self.tree_bodyadr[tree], self.tree_bodyadr[tree] + self.tree_bodynum[tree])
        joints = [joint for body in bodies for joint in self.joints_of(body)]
        return Tree(bodies, joints, _span(self.tree_dofadr[tree], self.tree_dofnum[tree]))

    def _islands(self) -> list[Tree]:
        """Trees that may act on each other are one problem, with all the trees in between."""
        links = [self.body_treeid[self.moving_bodies(pair)] for pair in self.pairs]
        links += [self.body_treeid[self.equality_bodies(i)] for i in self.equalities]
        links += [self.dof_treeid[self.tendon_dofs(i)] for i in range(self.ntendon)]
        moving = [link[link >= 0] for link in links if link.max(initial=-1) >= 0]
        follows_on = {tree + 1 for link in moving for tree in range(link.min(), link.max())}
        islands: list[Tree] = []
        for number, tree in enumerate(self.trees):
            if number in follows_on:
                last = islands.pop()
                bodies = range(last.bodies.start, tree.bodies.stop)
                tree = Tree(bodies, last.joints + tree.joints, slice(last.dofs.start, tree.dofs.stop))
            islands.append(tree)
        return islands

    def _reflect_actuators(self) -> None:
        """An actuator's own damping and armature act on its joint, through the square of its gear."""
        reflection = np.zeros((self.nv, self.nactuator), self.actuator_gear.dtype)
        for actuator, joint in enumerate(self.actuator_trnid[:, 0]):
            if self.drives_joint(actuator):
                gear = self.actuator_gear[actuator, 0]
                reflection[self.joints[joint].dofs, actuator] = gear * gear
        self.dof_damping = self.dof_damping + reflection @ self.actuator_damping
        self.dof_armature = self.dof_armature + reflection @ self.actuator_armature

    def _apply_flags(self) -> None:
        spring, damper = self.disabled(Flag.mjDSBL_SPRING), self.disabled(Flag.mjDSBL_DAMPER)
        self.has_fluid = bool(self.opt.density or self.opt.viscosity) and not (spring and damper)
        switched_off = {
            "gravity": self.disabled(Flag.mjDSBL_GRAVITY),
            "jnt_stiffness": spring,
            "tendon_stiffness": spring,
            "dof_damping": damper,
            "tendon_damping": damper,
            "tendon_limited": self.disabled(Flag.mjDSBL_LIMIT, Flag.mjDSBL_CONSTRAINT),
            "tendon_frictionloss": self.disabled(Flag.mjDSBL_FRICTIONLOSS, Flag.mjDSBL_CONSTRAINT),
            "body_gravcomp": spring and damper,
            "jnt_limited": self.disabled(Flag.mjDSBL_LIMIT, Flag.mjDSBL_CONSTRAINT),
            "dof_frictionloss": self.disabled(Flag.mjDSBL_FRICTIONLOSS, Flag.mjDSBL_CONSTRAINT),
            "actuator_ctrllimited": self.disabled(Flag.mjDSBL_CLAMPCTRL),
        }
        for field, off in switched_off.items():
            if off:
                setattr(self, field, np.zeros(getattr(self, field).shape))


def _span(start: int, length: int) -> slice:
    return slice(int(start), int(start + length))
