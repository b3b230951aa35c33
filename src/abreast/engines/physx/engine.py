"""The adapter: a PhysX scene for each environment, with MuJoCo's actuators as drives."""

from __future__ import annotations

import importlib.util
import sys
import warnings
from typing import Any, NamedTuple

import numpy as np

from abreast.arena import BODY_COLUMNS, Arena, PlainModel, Request
from abreast.arena.implied import lacks_range
from abreast.engines.physx import sensors, support
from abreast.engines.physx.frames import body_frames
from abreast.engines.rowwise import RowwiseEngine

_FLAGS = "contact constraint limit frictionloss spring damper gravity clampctrl actuation filterparent"


class _Drives(NamedTuple):
    """On each joint: `gain * ctrl + bias - stiffness * position - damping * speed`, within `limit`."""

    gain: np.ndarray
    bias: np.ndarray
    stiffness: np.ndarray
    damping: np.ndarray
    limit: np.ndarray


class PhysxEngine(RowwiseEngine):
    """Steps each row in a PhysX scene of its own. `approximations` says where that is not as in MuJoCo."""

    takes, needs_worker = "arrays", True
    approximations = (
        "contacts and limits are rigid: solref, solimp, margins, cones and solver options don't apply",
        "there is no torsional or rolling friction, and between two moving geoms friction is their mean",
        "a joint's spring and damping count towards its actuator's force limit, which is symmetric",
        "friction loss is a force that would stop the joint in one step, within its bound",
        "cylinders and ellipsoids are convex meshes",
        "touch and contact sensors read only normal forces, and count only contacts that push",
        "the accelerometer is a difference of velocities",
        "far from the origin float32 is coarse, unless all that is static is level ground",
    )

    def __init__(self, model: PlainModel, request: Request, arena: Arena, threads: int) -> None:
        super().__init__(model, request, arena, threads)
        if importlib.util.find_spec("sapien") is None:
            raise ImportError(
                f"physx needs SAPIEN, which {sys.executable} lacks. Run pip install sapien in a new "
                "virtual environment, and set ABREAST_PHYSX_PYTHON to its python"
            )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the graphics that it could not find, and we don't use
            from abreast.engines.physx.world import World

        self._worlds = [World(model) for _ in range(arena.num_envs)]
        self._drives: dict[int, _Drives] = {}
        self._kinds = {reading.sensor: model.sensor_kind[reading.sensor] for reading in request.readings}
        self._contact_sensors = {
            i: sensors.ContactSensor(model, i) for i, kind in self._kinds.items() if kind == "contact"
        }
        for row in range(arena.num_envs):
            self.changed(row, params=True)

    @staticmethod
    def unsupported(model: Any, request: Request) -> list[str]:
        """The disabled flags, elements, sensors and parameters that the adapter lacks."""
        import mujoco

        from abreast.scene.plain import plain_arrays

        flags = {name: getattr(mujoco.mjtDisableBit, f"mjDSBL_{name.upper()}") for name in _FLAGS.split()}
        disabled = [f"flag {name}" for name, flag in flags.items() if model.opt.disableflags & flag.value]
        disabled += ["double precision"] * (request.precision == "double")
        return [*disabled, *support.reasons(PlainModel(plain_arrays(model)), request)]

    def advance(self, row: int) -> np.ndarray:
        """Sets a row's drives from its controls, takes one substep, and gives its force sensors."""
        model = self.model
        world = self._worlds[row]
        drives = self._drives[row]
        qpos = self.qpos[row]
        qvel = self.qvel[row]
        ctrl = self.arena["ctrl"][row]
        ctrl = np.where(model.actuator_ctrllimited, np.clip(ctrl, *model.actuator_ctrlrange.T), ctrl)
        push = drives.bias + drives.gain * np.bincount(model.actuator_trnid[:, 0], ctrl, model.njnt)
        losses = self._value("dof_frictionloss", row)
        forces = np.clip(qvel / -(model.dof_invweight0 * model.opt.timestep), -losses, losses)
        for joint, drive in world.joints.items():
            dof, rest = model.jnt_dofadr[joint], model.qpos0[model.jnt_qposadr[joint]]
            if drives.stiffness[joint]:
                drive.set_drive_target(push[joint] / drives.stiffness[joint] - rest)
            elif drives.damping[joint] > self._value("dof_damping", row)[dof]:
                drive.set_drive_velocity_target(push[joint] / drives.damping[joint])
            else:
                forces[dof] += np.clip(push[joint], -drives.limit[joint], drives.limit[joint])

        kinds = set(self._kinds.values())
        needs_frames = kinds & {"touch", "accelerometer"}
        before = body_frames(model, qpos[None].copy(), qvel[None].copy()) if needs_frames else []
        # Setting the state drops what PhysX remembers of its contacts, which no snapshot could hold.
        world.set_state(qpos, qvel)
        world.step(forces, self.arena["wrench"][row])
        world.get_state(qpos, qvel)
        contacts = world.contacts() if kinds & {"touch", "contact"} else []

        def read(sensor: int) -> Any:
            if self._kinds[sensor] == "contact":
                return self._contact_sensors[sensor].read(contacts)
            if self._kinds[sensor] == "touch":
                return sensors.read_touch(model, before, contacts, sensor)
            if self._kinds[sensor] == "accelerometer":
                after = body_frames(model, qpos[None], qvel[None])
                return sensors.read_accelerometer(model, before, after, sensor)
            return np.zeros(model.sensor_dim[sensor])

        return np.concatenate([[], *(read(reading.sensor) for reading in self.request.readings)])

    def observe(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bodies and the sensors of some rows, worked out from their `qpos` and `qvel`."""
        model, qpos, qvel = self.model, self.qpos[rows], self.qvel[rows]
        frames = body_frames(model, qpos, qvel)
        bodies = np.zeros((len(rows), len(self.request.bodies), BODY_COLUMNS))
        for i, body in enumerate(self.request.bodies):
            bodies[:, i] = np.hstack(frames[body])
        columns = [
            np.zeros((len(rows), model.sensor_dim[r.sensor]))
            if r.of_forces
            else sensors.read_state(model, frames, qpos, qvel, r.sensor)
            for r in self.request.readings
        ]
        return bodies, np.hstack([qpos[:, :0], *columns])

    def changed(self, row: int, params: bool) -> None:
        """Hands a row's new inertias, friction and gains to PhysX. Each substep sets the state."""
        if params:
            model, world = self.model, self._worlds[row]
            inertial = [self._value(f"body_{name}", row) for name in ("mass", "inertia", "ipos", "iquat")]
            for body in world.links:
                world.set_inertia(body, *(values[body] for values in inertial))
            for geom, friction in _frictions(model, self._value("geom_friction", row)[:, 0]).items():
                world.materials[geom].static_friction = world.materials[geom].dynamic_friction = friction
            drives = self._drives[row] = self._joint_drives(row)
            for joint, drive in world.joints.items():
                drive.set_armature([self._value("dof_armature", row)[model.jnt_dofadr[joint]]])
                drive.set_drive_properties(
                    drives.stiffness[joint], drives.damping[joint], drives.limit[joint]
                )

    def _joint_drives(self, row: int) -> _Drives:
        model = self.model
        joints, gear = model.actuator_trnid[:, 0], model.actuator_gear[:, 0]
        bias = self._value("actuator_biasprm", row)[:, :3] * (model.actuator_biastype[:, None] > 0)
        spring = self._value("jnt_stiffness", row)
        limit = np.where(
            model.jnt_actfrclimited, np.abs(model.jnt_actfrcrange).max(1, initial=0), np.finfo("f").max
        )
        own = np.abs(gear) * np.abs(self._value("actuator_forcerange", row)).max(1, initial=0)
        is_limited = (model.actuator_forcelimited != 0) | (lacks_range(model) & (own > 0))
        limit[joints] = np.minimum(limit[joints], np.where(is_limited, own, np.inf))

        def on_joints(values: np.ndarray) -> np.ndarray:
            return np.bincount(joints, values, model.njnt)

        return _Drives(
            gain=on_joints(gear * self._value("actuator_gainprm", row)[:, 0]),
            bias=on_joints(gear * bias[:, 0]) + spring * model.qpos_spring[model.jnt_qposadr],
            stiffness=spring - on_joints(gear**2 * bias[:, 1]),
            damping=self._value("dof_damping", row)[model.jnt_dofadr] - on_joints(gear**2 * bias[:, 2]),
            limit=limit,
        )

    def _value(self, name: str, row: int) -> np.ndarray:
        return self.params[name][row] if name in self.params else getattr(self.model, name)


def _frictions(model: PlainModel, own: np.ndarray) -> dict[int, float]:
    """PhysX takes the mean of two geoms' friction. These make that MuJoCo's, against what is static."""
    is_static = model.body_treeid[model.geom_bodyid] < 0
    pairs = model.pairs.astype(int)
    only_static = is_static[pairs].any(1).all()
    frictions = {geom: 0.0 if only_static else own[geom] for geom in np.unique(pairs)}
    for pair in pairs[is_static[pairs].any(1)]:
        deciding = pair[model.geom_priority[pair] == model.geom_priority[pair].max()]
        moving, static = pair[np.argsort(is_static[pair])]
        wanted = own[deciding].max() * (model.geom_condim[deciding].max() > 1)
        frictions[moving] = max(0.0, 2 * wanted - frictions[static])
    return frictions
