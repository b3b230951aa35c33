"""Where each body is, and how it moves.

Each tree works about an origin of its own, which follows it in double precision. Everything else is
small, so float32 holds however far the robot has walked.
"""

import numpy as np
from mujoco import mjtJoint

from abreast.jit.values import Array, Scalar, single
from abreast.lanes.core.model import Joint, Model
from abreast.lanes.core.spatial import (
    Pose,
    cross_motion,
    normalised_quat,
    rotation_about,
    translation_along,
    vector,
    zeros,
)


class Kinematics:
    """Forward kinematics at one state. `qpos` is in double precision."""

    def __init__(self, model: Model, qpos: Array, qvel: Array) -> None:
        self.model, self.qpos, self.qvel = model, qpos, model.cast(qvel)
        self.origins = zeros(model.nbody, 3)
        self.axes = zeros(model.nv, 6)
        """The motion that a unit rate of each degree of freedom gives its body."""
        self.velocities = zeros(model.nbody, 6)
        self.drifts = zeros(model.nbody, 6)
        """Each body's acceleration when `qacc` is zero."""

        poses = [Pose.of(zeros(3), vector(1.0, 0.0, 0.0, 0.0))]
        for body in range(1, model.nbody):
            parent = model.body_parentid[body]
            pose = poses[parent] @ Pose.of(model.body_pos[body], model.body_quat[body])
            self.origins[body] = self.origins[parent]
            if model.body_treeid[body] != model.body_treeid[parent]:
                self.origins[body] = self._tree_origin(body, pose)
                pose = pose.at(pose.pos - self.origins[body])
            self.velocities[body], self.drifts[body] = self.velocities[parent], self.drifts[parent]
            for joint in model.joints_of(body):
                pose = self._move(body, joint, pose)
            poses.append(pose)
        self.poses = [pose.at(model.cast(pose.pos)) for pose in poses]

    def quat(self, joint: Joint) -> Array:
        """The rotation of a ball or free joint, as a unit quaternion."""
        return normalised_quat(single(self.qpos[joint.qpos][-4:]))

    def centre(self, body: int) -> Array:
        """A body's centre of mass, about its tree's origin."""
        return self.model.cast(self.poses[body].point(self.model.body_ipos[body]))

    def offset(self, body: int, other: int) -> Array:
        """What to add to a position about `body`'s origin, to have it about `other`'s."""
        return self.model.cast(self.origins[body] - self.origins[other])

    def motions(self, rates: Array) -> Array:
        """Each body's spatial motion at these joint `rates`, which is its Jacobian times them."""
        motions = zeros(self.model.nbody, 6)
        for body in range(1, self.model.nbody):
            motions[body] = motions[self.model.body_parentid[body]]
            for joint in self.model.joints_of(body):
                motions[body] += rates[joint.dofs] @ self.axes[joint.dofs]
        return motions

    def generalised(self, wrenches: Array) -> Array:
        """The joint forces that equal a spatial force on each body."""
        wrenches, forces = wrenches.copy(), zeros(self.model.nv)
        for tree in self.model.trees:
            for body in reversed(tree.bodies):
                for joint in self.model.joints_of(body):
                    forces[joint.dofs] = self.axes[joint.dofs] @ wrenches[body]
                wrenches[self.model.body_parentid[body]] += wrenches[body]
        return forces

    def _tree_origin(self, root: int, rest: Pose) -> Array:
        """Where the translations that come before any rotation take the tree."""
        model = self.model
        tree = model.trees[model.body_treeid[root]]
        if tree.joints[0].type == mjtJoint.mjJNT_FREE:
            return self.qpos[tree.joints[0].qpos][:3]
        origin, rot, last = rest.pos, rest.rot, root
        for joint in model.leading_slides(tree):
            if (body := model.jnt_bodyid[joint.id]) != last:
                rot = rot @ Pose.of(zeros(3), model.body_quat[body]).rot
                last = body
            origin = origin + rot @ model.jnt_axis[joint.id] * self._displacement(joint)
        return origin

    def _displacement(self, joint: Joint) -> Scalar:
        return self.qpos[joint.qpos.start] - self.model.qpos0[joint.qpos.start]

    def _move(self, body: int, joint: Joint, pose: Pose) -> Pose:
        """Takes `pose` through one joint, and adds the joint's motion to the body's."""
        first = joint.dofs.start
        axis = self.model.jnt_axis[joint.id]
        anchor = self.model.jnt_pos[joint.id]
        if joint.type == mjtJoint.mjJNT_FREE:
            pose = Pose.of(zeros(3), self.quat(joint))
            self._add_axes(body, first, [translation_along(axis) for axis in np.eye(3)])
            self._add_axes(body, first + 3, [rotation_about(axis, pose.pos) for axis in pose.rot.T])
            return pose
        if joint.type == mjtJoint.mjJNT_SLIDE:
            self._add_axes(body, first, [translation_along(pose.rot @ axis)])
            return pose.at(pose.pos + pose.rot @ axis * self._displacement(joint))

        pivot = self.model.cast(pose.point(anchor))
        if joint.type == mjtJoint.mjJNT_HINGE:
            turned = pose @ Pose.turn(axis, self._displacement(joint))
            self._add_axes(body, first, [rotation_about(pose.rot @ axis, pivot)])
        else:
            turned = pose @ Pose.of(zeros(3), self.quat(joint))
            self._add_axes(body, first, [rotation_about(axis, pivot) for axis in turned.rot.T])
        return turned.at(pivot - turned.rot @ anchor)

    def _add_axes(self, body: int, first: int, axes: list[Array]) -> None:
        dofs = slice(first, first + len(axes))
        self.axes[dofs] = self.model.cast(np.array(axes))
        motion = self.qvel[dofs] @ self.axes[dofs]
        self.drifts[body] += cross_motion(self.velocities[body], motion)
        self.velocities[body] += motion
