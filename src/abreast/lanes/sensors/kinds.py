"""Each kind of sensor as a function of the state, or of a step's forces."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from mujoco import mjtDataType, mjtDisableBit, mjtObj
from mujoco import mjtSensor as Type

from abreast.jit.values import Array, Scalar, clip, maximum, minimum, single, where
from abreast.lanes.constraints.joint_constraints import Limit, limit_row, limits
from abreast.lanes.core.model import Joint, Model
from abreast.lanes.core.spatial import (
    TINY,
    Pose,
    cross,
    join,
    linear_at,
    quat_inverse,
    quat_product,
    translation_along,
    zeros,
)
from abreast.lanes.sensors.contact_sensors import contact_sensor, touch_sensor
from abreast.lanes.sensors.wrench_sensors import transmitted
from abreast.lanes.smooth.dynamics import rotational_inertia
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.lanes.smooth.tendons import tendon
from abreast.lanes.smooth.transmissions import transmission
from abreast.lanes.solver.solution import Forward

FRAME_OBJECTS = {
    mjtObj.mjOBJ_XBODY: lambda model, i: (i, zeros(3), np.eye(4)[0]),
    mjtObj.mjOBJ_BODY: lambda model, i: (i, model.body_ipos[i], model.body_iquat[i]),
    mjtObj.mjOBJ_GEOM: lambda model, i: (model.geom_bodyid[i], model.geom_pos[i], model.geom_quat[i]),
    mjtObj.mjOBJ_SITE: lambda model, i: (model.site_bodyid[i], model.site_pos[i], model.site_quat[i]),
}
"""What a frame sensor can be attached to: its body, and its place on that body."""


class Frame(NamedTuple):
    """A frame on `body`: its pose about the tree's origin, and its linear and angular velocity."""

    body: int
    pose: Pose
    linear: Array
    angular: Array


def frame(state: Kinematics, type_: mjtObj, index: int) -> Frame:
    """The frame of a body, geom or site at `state`."""
    body, pos, quat = FRAME_OBJECTS[type_](state.model, index)
    pose, velocity = state.poses[body] @ Pose.of(pos, quat), state.velocities[body]
    return Frame(body, pose, linear_at(velocity, pose.pos), velocity[:3])


def body_state(state: Kinematics, body: int) -> Array:
    """A body's position, orientation, and linear and angular velocity, all in the world."""
    _, pose, linear, angular = frame(state, mjtObj.mjOBJ_XBODY, body)
    return join(state.origins[body] + pose.pos, pose.quat, linear, angular)


def _object(state: Kinematics, sensor: int) -> Frame:
    return frame(state, mjtObj(state.model.sensor_objtype[sensor]), state.model.sensor_objid[sensor])


def _relative(state: Kinematics, sensor: int) -> Frame:
    """The sensor's object as seen from its reference, which is the world unless it names one."""
    model, seen = state.model, _object(state, sensor)
    if model.sensor_refid[sensor] < 0:
        return seen._replace(pose=seen.pose.at(state.origins[seen.body] + seen.pose.pos))
    base = frame(state, mjtObj(model.sensor_reftype[sensor]), model.sensor_refid[sensor])
    arm = seen.pose.pos + state.offset(seen.body, base.body) - base.pose.pos
    into_base = base.pose.rot.T
    quat = quat_product(quat_inverse(base.pose.quat), seen.pose.quat)
    return Frame(
        seen.body,
        Pose(into_base @ arm, into_base @ seen.pose.rot, quat),
        into_base @ (seen.linear - base.linear - cross(base.angular, arm)),
        into_base @ (seen.angular - base.angular),
    )


def _joint(model: Model, sensor: int) -> Joint:
    return model.joints[model.sensor_objid[sensor]]


def _at_limit(state: Kinematics, sensor: int, read: Callable[[Joint, Limit], Any]) -> Scalar:
    """`read` of the joint's first limit that acts, or zero."""
    joint, value = _joint(state.model, sensor), 0.0
    for limit in reversed(limits(state, joint)):
        value = where(limit.gap < 0, read(joint, limit), value)
    return value


class _Subtree(NamedTuple):
    centre: Array
    velocity: Array
    angular_momentum: Array


def _subtree(state: Kinematics, sensor: int) -> _Subtree:
    model, root = state.model, state.model.sensor_objid[sensor]
    bodies = model.subtree(root)
    masses = model.body_mass[bodies]
    centres = np.array([state.centre(body) + state.offset(body, root) for body in bodies])
    velocities = np.array([linear_at(state.velocities[body], state.centre(body)) for body in bodies])
    shares = masses / maximum(masses.sum(), TINY)
    centre = where(masses.sum() < TINY, centres[0], shares @ centres)
    velocity = shares @ velocities
    momentum = zeros(3)
    for i, body in enumerate(bodies):
        momentum += rotational_inertia(state, body) @ state.velocities[body, :3]
        momentum += masses[i] * cross(centres[i] - centre, velocities[i] - velocity)
    return _Subtree(state.origins[root] + centre, velocity, momentum)


def _acceleration(step: Forward, sensor: int) -> tuple[Array, Array]:
    """The angular and the proper linear acceleration of the sensor's object, in the world."""
    state = step.smooth.state
    body, pose, linear, angular = _object(state, sensor)
    spatial = state.motions(step.qacc)[body] + state.drifts[body] + translation_along(-state.model.gravity)
    return spatial[:3], linear_at(spatial, pose.pos) + cross(angular, linear)


def _transmitted(step: Forward, sensor: int) -> Array:
    """The force and the torque, in the site's frame."""
    site = _object(step.smooth.state, sensor)
    return np.array(transmitted(step, site.body, site.pose.pos)) @ site.pose.rot


def _limit_force(step: Forward, sensor: int) -> Scalar:
    def force(joint: Joint, limit: Limit) -> Scalar:
        row = limit_row(step.smooth.state, joint, limit)
        return row.respond(row.shortfall(step.soft_qacc))[0]

    return _at_limit(step.smooth.state, sensor, force)


def _actuator_speed(state: Kinematics, sensor: int) -> Scalar:
    """With actuation disabled MuJoCo gives zero for this, though not for the length."""
    if state.model.disabled(mjtDisableBit.mjDSBL_ACTUATION):
        return 0.0
    return transmission(state, state.model.sensor_objid[sensor]).speed


def _actuator_force(step: Forward, sensor: int) -> Scalar:
    return step.actuation.forces[step.smooth.state.model.sensor_objid[sensor]]


def _joint_actuator_force(step: Forward, sensor: int) -> Array:
    return step.actuation.joint_force[_joint(step.smooth.state.model, sensor).dofs]


STATE_SENSORS: dict[Type, Callable[[Kinematics, int], Any]] = {
    Type.mjSENS_GYRO: lambda s, i: _object(s, i).angular @ _object(s, i).pose.rot,
    Type.mjSENS_VELOCIMETER: lambda s, i: _object(s, i).linear @ _object(s, i).pose.rot,
    Type.mjSENS_MAGNETOMETER: lambda s, i: s.model.opt.magnetic @ _object(s, i).pose.rot,
    Type.mjSENS_FRAMEPOS: lambda s, i: _relative(s, i).pose.pos,
    Type.mjSENS_FRAMEQUAT: lambda s, i: _relative(s, i).pose.quat,
    Type.mjSENS_FRAMEXAXIS: lambda s, i: _relative(s, i).pose.rot[:, 0],
    Type.mjSENS_FRAMEYAXIS: lambda s, i: _relative(s, i).pose.rot[:, 1],
    Type.mjSENS_FRAMEZAXIS: lambda s, i: _relative(s, i).pose.rot[:, 2],
    Type.mjSENS_FRAMELINVEL: lambda s, i: _relative(s, i).linear,
    Type.mjSENS_FRAMEANGVEL: lambda s, i: _relative(s, i).angular,
    Type.mjSENS_JOINTPOS: lambda s, i: s.qpos[_joint(s.model, i).qpos],
    Type.mjSENS_JOINTVEL: lambda s, i: s.qvel[_joint(s.model, i).dofs],
    Type.mjSENS_BALLQUAT: lambda s, i: s.quat(_joint(s.model, i)),
    Type.mjSENS_BALLANGVEL: lambda s, i: s.qvel[_joint(s.model, i).dofs],
    Type.mjSENS_JOINTLIMITPOS: lambda s, i: _at_limit(s, i, lambda _, limit: limit.gap),
    Type.mjSENS_JOINTLIMITVEL: lambda s, i: _at_limit(
        s, i, lambda j, limit: limit.direction @ s.qvel[j.dofs]
    ),
    Type.mjSENS_ACTUATORPOS: lambda s, i: transmission(s, s.model.sensor_objid[i]).length,
    Type.mjSENS_ACTUATORVEL: _actuator_speed,
    Type.mjSENS_TENDONPOS: lambda s, i: tendon(s, s.model.sensor_objid[i]).length,
    Type.mjSENS_TENDONVEL: lambda s, i: tendon(s, s.model.sensor_objid[i]).speed,
    Type.mjSENS_SUBTREECOM: lambda s, i: _subtree(s, i).centre,
    Type.mjSENS_SUBTREELINVEL: lambda s, i: _subtree(s, i).velocity,
    Type.mjSENS_SUBTREEANGMOM: lambda s, i: _subtree(s, i).angular_momentum,
}

FORCE_SENSORS: dict[Type, Callable[[Forward, int], Any]] = {
    Type.mjSENS_ACCELEROMETER: lambda f, i: _acceleration(f, i)[1] @ _object(f.smooth.state, i).pose.rot,
    Type.mjSENS_FRAMELINACC: lambda f, i: _acceleration(f, i)[1],
    Type.mjSENS_FRAMEANGACC: lambda f, i: _acceleration(f, i)[0],
    Type.mjSENS_ACTUATORFRC: _actuator_force,
    Type.mjSENS_JOINTACTFRC: _joint_actuator_force,
    Type.mjSENS_JOINTLIMITFRC: _limit_force,
    Type.mjSENS_FORCE: lambda f, i: _transmitted(f, i)[0],
    Type.mjSENS_TORQUE: lambda f, i: _transmitted(f, i)[1],
    Type.mjSENS_TOUCH: touch_sensor,
    Type.mjSENS_CONTACT: contact_sensor,
}


def is_force_sensor(model: Model, sensor: int) -> bool:
    """Whether a sensor reads a step's forces, contacts or accelerations, and not just the state."""
    return Type(model.sensor_type[sensor]) in FORCE_SENSORS


def read_state_sensor(state: Kinematics, sensor: int) -> Array:
    """The reading of a sensor of positions or velocities."""
    return cut_off(state.model, sensor, STATE_SENSORS[Type(state.model.sensor_type[sensor])](state, sensor))


def read_force_sensor(step: Forward, sensor: int) -> Array:
    """The reading of a sensor of forces, contacts or accelerations."""
    model = step.smooth.state.model
    return cut_off(model, sensor, FORCE_SENSORS[Type(model.sensor_type[sensor])](step, sensor))


def cut_off(model: Model, sensor: int, reading: Any) -> Array:
    """A reading, kept within its sensor's `cutoff`."""
    values, cutoff = single(join(reading)), model.sensor_cutoff[sensor]
    if cutoff <= 0 or model.sensor_type[sensor] == Type.mjSENS_CONTACT.value:
        return values
    match mjtDataType(model.sensor_datatype[sensor]):
        case mjtDataType.mjDATATYPE_REAL:
            return clip(values, -cutoff, cutoff)
        case mjtDataType.mjDATATYPE_POSITIVE:
            return minimum(values, cutoff)
    return values
