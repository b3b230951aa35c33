"""Another version of MuJoCo, from 3.2 on, stepped one environment at a time."""

from __future__ import annotations

import copy
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np
from mujoco import mjtWarning

from abreast.arena import BODY_COLUMNS, Arena, PlainModel, Request, initial_activation, nominal
from abreast.arena.implied import DERIVES_RELPOSE, implied
from abreast.engines.contract import SensorColumns, UnsupportedSceneError
from abreast.engines.rowwise import RowwiseEngine

_ONLY_FOR_LOOKS = ("light", "camera", "texture", "material", "visual", "statistic")
_EXACT = ("body_", "jnt_", "dof_", "geom_", "site_", "actuator_", "pair_", "eq_", "tendon_", "qpos")

_IN_BOUNDING_BOXES = frozenset(["geom_size", "geom_pos", "geom_quat", "body_ipos", "body_iquat"])


class SerialEngine(RowwiseEngine):
    """Compiles the scene's MJCF with whichever MuJoCo its worker has, and steps the rows in turn."""

    takes, bit_exact = "mjcf", True

    def __init__(self, model: PlainModel, request: Request, arena: Arena, threads: int) -> None:
        super().__init__(model, request, arena, threads)
        sensors = sorted({reading.sensor for reading in request.readings})
        own = _compile(model, sensors)
        renumbered = tuple(r._replace(sensor=sensors.index(r.sensor)) for r in request.readings)
        self._addresses = SensorColumns(own, request._replace(readings=renumbered)).addresses
        self._models = [copy.copy(own) if request.params else own for _ in range(arena.num_envs)]
        self._data = mujoco.MjData(own)
        self.initial_memory = {
            "qacc_warmstart": np.zeros(own.nv),
            "act": initial_activation(model),
            "time": model.key_time[0] if model.nkey else 0.0,
        }
        self.memory = {name: np.repeat([x], arena.num_envs, 0) for name, x in self.initial_memory.items()}

    @staticmethod
    def unsupported(model: Any, request: Request) -> list[str]:
        """Nothing that can be told here: the worker's MuJoCo refuses what it cannot load."""
        return []

    def advance(self, row: int) -> np.ndarray:
        """One `mj_step` of a row. Gives its sensor columns."""
        data = self._load(row)
        data.ctrl, data.xfrc_applied = self.arena["ctrl"][row], self.arena["wrench"][row]
        data.warning.number[:] = 0
        mujoco.mj_step(self._models[row], data)
        warned = data.warning.number
        if warned[int(mjtWarning.mjWARN_CONTACTFULL)] or warned[int(mjtWarning.mjWARN_CNSTRFULL)]:
            raise MemoryError(f'environment {row} has more contacts than fit; raise <size memory="..."/>')
        # MuJoCo restarts an exploding simulation by itself.
        exploded = warned[int(mjtWarning.mjWARN_BADQACC)] or warned[int(mjtWarning.mjWARN_BADQVEL)]
        self.qpos[row], self.qvel[row] = data.qpos, np.nan if exploded else data.qvel
        for name, values in self.memory.items():
            values[row] = getattr(data, name)
        return data.sensordata[self._addresses]

    def observe(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bodies and the sensors of some rows, at their present state."""
        bodies = np.zeros((len(rows), len(self.request.bodies), BODY_COLUMNS))
        sensors, velocity = np.zeros((len(rows), len(self._addresses))), np.zeros(6)
        for i, row in enumerate(rows):
            model, data = self._models[row], self._load(row)
            mujoco.mj_step1(model, data)
            sensors[i] = data.sensordata[self._addresses]
            for columns, body in zip(bodies[i], self.request.bodies):
                mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, body, velocity, False)
                columns[:] = [*data.xpos[body], *data.xquat[body], *velocity[3:], *velocity[:3]]
        return bodies, sensors

    def changed(self, row: int, params: bool) -> None:
        """Writes a row's new parameters into its own model, with the constants that follow."""
        if params:
            model = self._models[row]
            own = {name: values[[row]] for name, values in self.params.items()}
            for name, [values] in {**own, **implied(self.model, own)}.items():
                nominal(model, name)[:] = values
            # MuJoCo 3 works out a weld's relative pose only where there is none yet.
            model.eq_data[self.model.eq_data[:, DERIVES_RELPOSE] != 0, 6:10] = 0
            # MuJoCo 3 keeps these as they were compiled.
            model.body_sameframe[:] = model.geom_sameframe[:] = model.site_sameframe[:] = 0
            if "geom_size" in self.params:
                sized = model.geom_rbound > 0
                model.geom_rbound[sized] = np.maximum(model.geom_rbound, model.geom_size.sum(1))[sized]
            if not _IN_BOUNDING_BOXES.isdisjoint(self.params):
                model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_MIDPHASE
            mujoco.mj_setConst(model, self._data)

    def _load(self, row: int) -> mujoco.MjData:
        data, mocap = self._data, self.arena["mocap"][row]
        data.qpos = self.qpos[row]
        data.qvel = self.qvel[row]
        data.mocap_pos = mocap[:, :3]
        data.mocap_quat = mocap[:, 3:]
        for name, values in self.memory.items():
            setattr(data, name, values[row])
        return data


def _compile(plain: PlainModel, sensors: list[int]) -> mujoco.MjModel:
    """Without the looks, which an older MuJoCo may not read, and with the digits that MJCF drops."""
    root = ElementTree.fromstring(plain.mjcf)
    for parent in list(root.iter()):
        parent.attrib.pop("material", None)
        # MuJoCo 4 says what an actuator's one control means, which its gains say too.
        if parent.tag == "general" and plain.nu == plain.nactuator:
            parent.attrib.pop("input", None)
        kept = [child for i, child in enumerate(parent) if parent.tag != "sensor" or i in sensors]
        parent[:] = [child for child in kept if child.tag not in _ONLY_FOR_LOOKS]
    try:
        model = mujoco.MjModel.from_xml_string(ElementTree.tostring(root, "unicode"), plain.assets)
    except ValueError as error:
        message = " ".join(str(error).split())
        raise UnsupportedSceneError(
            f"MuJoCo {mujoco.__version__} cannot load this scene: {message}"
        ) from None
    for name, values in plain.fields.items():
        own = getattr(model, name, None) if name.startswith(_EXACT) else None
        if own is not None and own.shape == values.shape and own.dtype == values.dtype == float:
            own[:] = values
    model.opt.timestep = plain.opt.timestep
    return model
