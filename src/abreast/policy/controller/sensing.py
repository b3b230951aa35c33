"""What a robot knows of the simulation's state: all that follows from its base's IMU and its encoders."""

import mujoco
import numpy as np
import torch
from mujoco import mjtJoint, mjtObj, mjtSensor
from torch import Tensor

from abreast.env import Env
from abreast.terms.rotations import quat_inverse, quat_multiply, rotate, rotate_inverse

_AXES = (mjtSensor.mjSENS_FRAMEXAXIS, mjtSensor.mjSENS_FRAMEYAXIS, mjtSensor.mjSENS_FRAMEZAXIS)


class Senses:
    """The readings `quat`, `gyro`, `joint_pos` and `joint_vel` of an environment with one row."""

    def __init__(self, env: Env) -> None:
        self._env = env
        self._model = model = env.sim.model
        self._rest = mujoco.MjData(model)
        mujoco.mj_forward(model, self._rest)
        self._has_base = bool((model.jnt_type == mjtJoint.mjJNT_FREE.value).any())
        self._base = int(model.dof_bodyid[env.base.ang_vel.start]) if self._has_base else -1

        actuators = np.repeat(np.arange(model.nactuator), model.actuator_ctrlnum)
        on_joint = model.actuator_trntype[actuators] <= mujoco.mjtTrn.mjTRN_JOINTINPARENT.value
        targets = zip(model.actuator_trnid[actuators, 0].tolist(), on_joint, strict=True)
        self._columns = {
            column: joint
            for column, (joint, is_joint) in enumerate(targets)
            if is_joint and len(model.joint(joint).qpos0) == 1
        }
        """The hinge or slide of each control that has one."""
        joints = list(self._columns.values())
        self._qpos = model.jnt_qposadr[joints].tolist()
        self._dofs = model.jnt_dofadr[joints].tolist()
        if joints and self._base not in model.body_rootid[model.jnt_bodyid[joints]]:
            self._has_base = False  # The free body is an object, which carries no IMU.
            self._base = -1

    def read(self) -> dict[str, Tensor]:
        """From the simulation."""
        env = self._env
        readings = {name: torch.zeros(1, self._model.nu) for name in ("joint_pos", "joint_vel")}
        readings["joint_pos"][:, list(self._columns)] = env.sim.qpos[:, self._qpos]
        readings["joint_vel"][:, list(self._columns)] = env.sim.qvel[:, self._dofs]
        if not self._has_base:
            return readings
        imu = {"quat": env.sim.qpos[:, env.base.quat], "gyro": env.sim.qvel[:, env.base.ang_vel]}
        return {name: values.clone() for name, values in imu.items()} | readings

    def write(self, readings: dict[str, Tensor]) -> None:
        """Writes whatever follows from some readings into the `Sim`'s outputs."""
        env = self._env
        sim = env.sim
        sim.qpos[:, self._qpos] = readings["joint_pos"][:, list(self._columns)]
        sim.qvel[:, self._dofs] = readings["joint_vel"][:, list(self._columns)]
        if self._has_base:
            sim.qpos[:, env.base.quat] = readings["quat"]
            sim.qvel[:, env.base.ang_vel] = readings["gyro"]
        for name in env.task.bodies:
            if motion := self._motion(mjtObj.mjOBJ_XBODY, self._model.body(name).id, readings):
                sim.body(name).quat[:], sim.body(name).ang_vel[:] = motion
        for sensor in env.task.sensors:
            name, over = sensor if isinstance(sensor, tuple) else (sensor, "last")
            if over == "last" and (values := self._sensor(name, readings)) is not None:
                sim.sensor(name)[:] = values

    def _sensor(self, name: str, readings: dict[str, Tensor]) -> Tensor | None:
        model = self._model
        sensor = model.sensor(name).id
        kind = mjtSensor(model.sensor_type[sensor])
        subject = int(model.sensor_objid[sensor])
        if model.sensor_cutoff[sensor]:
            return None
        if kind in (mjtSensor.mjSENS_JOINTPOS, mjtSensor.mjSENS_JOINTVEL):
            columns = [column for column, joint in self._columns.items() if joint == subject]
            reading = readings["joint_pos" if kind == mjtSensor.mjSENS_JOINTPOS else "joint_vel"]
            return reading[:, columns[:1]] if columns else None

        if kind == mjtSensor.mjSENS_GYRO and self._has_base:
            # Any orientation gives the same reading, so the robot need not tell its own.
            readings = readings | {"quat": torch.eye(1, 4)}
        own = self._motion(mjtObj(model.sensor_objtype[sensor]), subject, readings)
        reference = self._motion(mjtObj.mjOBJ_XBODY, 0, readings)
        if model.sensor_refid[sensor] >= 0:
            reference = self._motion(
                mjtObj(model.sensor_reftype[sensor]), model.sensor_refid[sensor], readings
            )
        if own is None or reference is None:
            return None
        (quat, ang_vel), (reference_quat, reference_ang_vel) = own, reference
        relative = quat_multiply(quat_inverse(reference_quat), quat)
        if kind in _AXES:
            return rotate(relative, torch.eye(3)[_AXES.index(kind)])
        return {
            mjtSensor.mjSENS_GYRO: rotate_inverse(quat, ang_vel),
            mjtSensor.mjSENS_FRAMEQUAT: relative,
            mjtSensor.mjSENS_FRAMEANGVEL: rotate_inverse(reference_quat, ang_vel - reference_ang_vel),
        }.get(kind)

    def _motion(self, kind: mjtObj, index: int, readings: dict[str, Tensor]) -> tuple[Tensor, Tensor] | None:
        """A frame's orientation and angular velocity in the world, if it is fixed to that or to the base."""
        model = self._model
        frames = {
            mjtObj.mjOBJ_XBODY: lambda: (index, np.eye(4)[0]),
            mjtObj.mjOBJ_BODY: lambda: (index, model.body_iquat[index]),
            mjtObj.mjOBJ_GEOM: lambda: (model.geom_bodyid[index], model.geom_quat[index]),
            mjtObj.mjOBJ_SITE: lambda: (model.site_bodyid[index], model.site_quat[index]),
        }
        if kind not in frames:
            return None
        body, local = frames[kind]()
        carrier = model.body_weldid[body]
        if carrier not in (0, self._base) or model.body_mocapid[model.body_rootid[body]] >= 0:
            return None
        at_rest, carrier_at_rest = torch.tensor(self._rest.xquat[[body, carrier]], dtype=torch.float32)
        in_world = quat_multiply(at_rest, torch.tensor(local, dtype=torch.float32))
        mount = quat_multiply(quat_inverse(carrier_at_rest), in_world)[None]
        if carrier == 0:
            return mount, torch.zeros(1, 3)
        return quat_multiply(readings["quat"], mount), rotate(readings["quat"], readings["gyro"])
