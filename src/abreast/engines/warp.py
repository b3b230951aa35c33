"""MuJoCo Warp. Its state stays on the caller's device, and no call waits for a GPU."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import mujoco
import mujoco_warp as mjw
import numpy as np
import torch
import warp as wp
from torch import Tensor

from abreast.arena import Request, initial_activation, initial_state
from abreast.arena.implied import lacks_range
from abreast.engines.contract import Engine, SensorColumns
from abreast.engines.device_rows import DeviceRows, out_of_bounds, set_rows, where_rows
from abreast.scene.names import word

wp.config.log_level = wp.LOG_WARNING

_STATE = ("qpos", "qvel", "act", "qacc_warmstart", "time")
_FIXED = ("body_pos", "body_quat", "geom_pos", "geom_quat", "geom_size")
"""MuJoCo Warp works out the places and the bounds of some geoms only once."""
_DERIVED = ("body_subtreemass", "body_invweight0", "dof_invweight0", "tendon_invweight0", "actuator_acc0")
_NO_LIMIT = (-1e30, 1e30)
_SETTINGS = {"warp_nconmax": "nconmax", "warp_njmax": "njmax", "warp_njmax_nnz": "njmax_nnz"}
_HARMLESS = mjw.OverflowType.ITERATIONS | mjw.OverflowType.LS_ITERATIONS | mjw.OverflowType.BADQACC
_KINEMATIC = ("frame", "gyro", "velocimeter", "jointpos", "jointvel", "ball", "subtree", "magnetometer")


def overflow_message(kinds: mjw.OverflowType, m: mjw.Model, d: mjw.Data) -> str:
    """Says which of MuJoCo Warp's buffers were too small, and what helps for each."""

    def numeric(name: str, now: int) -> str:
        return f"raise {name} (now {now}) with a <numeric> of that name in the scene's <custom>"

    kind = mjw.OverflowType
    contacts = numeric("warp_nconmax", d.naconmax // d.nworld)
    remedies = {
        kind.BROADPHASE: contacts,
        kind.NARROWPHASE: contacts,
        # The buffer for convex pairs is as long as that for contacts.
        kind.CCD: contacts,
        kind.NEFC: numeric("warp_njmax", d.njmax),
        kind.NJMAX_NNZ: numeric("warp_njmax_nnz", d.njmax_nnz),
        kind.CONTACT_MATCH: numeric("contact_sensor_maxmatch", m.opt.contact_sensor_maxmatch),
        kind.EPA_HORIZON: f"raise <option ccd_iterations> (now {m.opt.ccd_iterations}): each one over 35 "
        "adds room for an edge",
        kind.HFIELD: f"a geom can meet at most {mujoco.mjMAXCONPAIR} triangles of a height field, so give "
        "the field fewer rows and columns, or make the geom smaller",
    }
    advice = [
        f"{each.name}: {remedies.get(each, 'no setting helps, so use another backend')}" for each in kinds
    ]
    return f"MuJoCo Warp ran out of room. {'. '.join(advice)}"


class WarpEngine(Engine):
    """Steps rows with MuJoCo Warp, on a GPU or, slowly, on the CPU."""

    on_device = True
    approximations = ("float32 throughout, so contacts are coarser far from the origin",)

    def __init__(self, model: mujoco.MjModel, request: Request, arena: Any, threads: int) -> None:
        self._arena, self._device = arena, arena["qpos"].device
        self._bodies = self._tensor(np.array(request.bodies, int))
        count, columns = arena.num_envs, SensorColumns(model, request)
        self._addresses = self._tensor(columns.addresses)
        self._is_force, self._of_last_step = map(self._tensor, (columns.is_force, columns.of_last_step))
        self._is_peak, self._is_mean = map(self._tensor, (columns.is_peak, columns.is_mean))
        self._reads_every_state = bool((~columns.is_force & columns.of_last_step).any())
        self._initial = {name: self._tensor(x) for name, x in initial_state(model).items()}
        self._initial["act"] = self._tensor(initial_activation(model))
        self._roots = self._tensor(model.body_rootid[list(request.bodies)]).long()
        self._timestep = model.opt.timestep
        # A free body's position adds up in double precision, so that slow motion far away is not lost.
        is_rk4 = model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4.value
        free = (model.jnt_type == mujoco.mjtJoint.mjJNT_FREE.value) & (not is_rk4)
        self._places, self._speeds = (
            self._tensor((at[free, None] + np.arange(3)).ravel())
            for at in (model.jnt_qposadr, model.jnt_dofadr)
        )
        wp.init()
        with self._on_stream():
            self._put(model, request, count)
        self._state = {name: wp.to_torch(getattr(self._d, name)) for name in _STATE}
        self._state["places"] = torch.zeros(
            count, len(self._places), dtype=torch.float64, device=self._device
        )
        self._diverged = torch.zeros(count, dtype=torch.bool, device=self._device)
        # A GPU fills this in its own time, so there an overflow is reported a call or two late.
        self._overflowed = torch.zeros(
            (), dtype=torch.int32, device="cpu", pin_memory=self._device.type == "cuda"
        )
        self._ever_overflowed = torch.zeros((), dtype=torch.int32, device=self._device)

    @staticmethod
    def unsupported(model: mujoco.MjModel, request: Request) -> list[str]:
        """The parameters that it cannot vary, and whatever MuJoCo Warp refuses in the scene."""
        reasons = [f"{name} for each environment" for name in request.params if name in _FIXED]
        reasons += ["double precision"] * (request.precision == "double")
        reasons += ["sleep"] * bool(model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_SLEEP.value)
        reasons += ["delays and histories"] * bool(model.nhistory)
        try:
            with wp.ScopedDevice("cpu"):
                mjw.put_model(model)
        except (NotImplementedError, ValueError) as error:
            reasons.append(str(error).rstrip("."))
        return reasons

    def step(self, substeps: int) -> None:
        """Steps every row, and then puts back those that are paused or have diverged."""
        arena = self._arena
        state = self._state
        running = ~self._arena["paused"]
        self._diverged |= running & out_of_bounds(arena["ctrl"])
        before = {name: values.clone() for name, values in state.items()}
        self._view("ctrl").copy_(where_rows(self._diverged, 0.0, arena["ctrl"]))
        self._view("xfrc_applied").copy_(arena["wrench"])
        overflow = self._view("overflow").zero_()
        peak, total = torch.zeros(2, *arena["sensors"].shape, device=self._device)
        with self._on_stream():
            for _ in range(substeps):
                self._step()
                state["places"] += self._timestep * state["qvel"][:, self._speeds].double()
                state["qpos"][:, self._places] = state["places"].float()
                last = self._readings()
                if self._reads_every_state:
                    self._observe()
                    last = torch.where(self._is_force, last, self._readings())
                peak = torch.where(last.abs() > peak.abs(), last, peak)
                total = total + last
            has_bad_qacc = overflow & int(mjw.OverflowType.BADQACC) > 0
            self._diverged |= running & (out_of_bounds(state["qpos"], state["qvel"]) | has_bad_qacc)
            held = self._diverged | ~running
            harmful = where_rows(held, 0, overflow & ~int(_HARMLESS))
            self._ever_overflowed.copy_(self._ever_overflowed.maximum(harmful.max()))
            for name, values in state.items():
                set_rows(values, held, before[name])
            self._observe()
        now = self._readings()
        reduced = torch.where(self._is_peak, peak, torch.where(self._is_mean, total / substeps, last))
        stepped = torch.where(self._of_last_step, reduced, now)
        self._report(running, where_rows(held, now.masked_fill(self._is_force, 0), stepped))
        self._overflowed.copy_(self._ever_overflowed, non_blocking=True)
        if kinds := int(self._overflowed):
            raise MemoryError(overflow_message(mjw.OverflowType(kinds), self._m, self._d))

    def set_rows(self, count: int, fields: Sequence[str], restart: bool) -> None:
        """Takes the reset rows by mask, and works out the constants for new parameters."""
        arena = self._arena
        state = self._state
        rows = DeviceRows(self._arena, count, fields, self._initial)
        if restart:
            for values in (self._diverged, *state.values()):
                set_rows(values, rows.chosen, torch.zeros_like(values))
            set_rows(state["act"], rows.chosen, self._initial["act"])
        self._diverged |= rows.bad
        for name, values in rows.state.items():
            set_rows(state[name], rows.chosen, values)
            if name == "qpos":
                set_rows(state["places"], rows.chosen, values[:, self._places])
        for name, values in rows.params.items():
            set_rows(self._params[name], rows.chosen & ~rows.bad, values)
            arena[name].copy_(self._params[name])
        self._recompute(bool(rows.params))
        now = self._readings()
        if restart:
            self._report(rows.chosen, now.masked_fill(self._is_force, 0))
        else:
            self._report(rows.chosen, torch.where(self._of_last_step, arena["sensors"], now))

    def save(self) -> dict[str, np.ndarray]:
        """A copy on the host of the state and the parameters."""
        return {name: values.cpu().numpy().copy() for name, values in self._private().items()}

    def load(self, saved: Mapping[str, np.ndarray]) -> None:
        """Copies what `save` gave back to the device."""
        for name, values in self._private().items():
            values.copy_(torch.tensor(saved[name]))
        self._recompute(bool(self._params))

    def _put(self, model: mujoco.MjModel, request: Request, count: int) -> None:
        model = copy.copy(model)
        if not request.readings:
            model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_SENSOR
        self._lacks_range = self._tensor(lacks_range(model)[:, None])
        self._no_limit = self._tensor(np.array(_NO_LIMIT, np.float32))
        if "actuator_forcerange" in request.params:
            model.actuator_forcelimited[lacks_range(model)] = True
        varied = [name for name in request.params if name != "gravity"]
        self._m = m = mjw.put_model(model, dict.fromkeys([*varied, *_DERIVED] if varied else [], count))
        m.opt.warn_overflow = False
        if "gravity" in request.params:
            m.opt.gravity = wp.array(np.tile(model.opt.gravity, (count, 1)), dtype=wp.vec3)
        numerics = {model.numeric(i).name: int(model.numeric(i).data[0]) for i in range(model.nnumeric)}
        self._d = d = mjw.make_data(
            model, count, **{_SETTINGS[n]: x for n, x in numerics.items() if n in _SETTINGS}
        )
        self._params = {
            name: wp.to_torch(getattr(m if name in varied else m.opt, name)) for name in request.params
        }
        if "actuator_forcerange" in request.params:
            # The caller's values are kept apart from those that `_limit_forces` makes of them.
            self._params["actuator_forcerange"] = self._params["actuator_forcerange"].clone()

        kinds = [
            word(mujoco.mjtSensor(model.sensor_type[r.sensor])) for r in request.readings if not r.of_forces
        ]
        only_kinematics = all(kind.startswith(_KINEMATIC) for kind in kinds)
        kinematic_stages = [mjw.fwd_kinematics, mjw.com_vel, mjw.sensor_pos, mjw.sensor_vel]
        stages = kinematic_stages if only_kinematics else [mjw.step1]
        self._step = self._graph(lambda: mjw.step(m, d))
        self._observe = self._graph(lambda: [stage(m, d) for stage in stages])

    def _graph(self, launch: Callable[[], object]) -> Callable[[], object]:
        if self._device.type != "cuda":
            return launch
        # The first run loads the kernels. Torch's stream may be the default one, which cannot be captured.
        launch()
        with wp.ScopedStream(wp.Stream(), sync_exit=True), wp.ScopedCapture() as capture:
            launch()
        return lambda: wp.capture_launch(capture.graph)

    @contextlib.contextmanager
    def _on_stream(self) -> Iterator[None]:
        scope: Any
        if self._device.type == "cuda":
            scope = wp.ScopedStream(
                wp.stream_from_torch(torch.cuda.current_stream(self._device)), sync_enter=False
            )
        else:
            scope = wp.ScopedDevice("cpu")
        with scope:
            yield

    def _recompute(self, params_changed: bool) -> None:
        """Works out all that follows from a state, mocap poses and parameters that were set from outside."""
        self._view("mocap_pos").copy_(self._arena["mocap"][..., :3])
        self._view("mocap_quat").copy_(self._arena["mocap"][..., 3:])
        if params_changed and "actuator_forcerange" in self._params:
            self._limit_forces()
        with self._on_stream():
            if params_changed and self._params.keys() != {"gravity"}:
                mjw.set_const(self._m, self._d)
            self._observe()

    def _limit_forces(self) -> None:
        """All rows share `actuator_forcelimited`, so one that has no range gets an endless one."""
        ranges = self._params["actuator_forcerange"]
        is_free = self._lacks_range & (ranges == 0).all(-1, keepdim=True)
        wp.to_torch(self._m.actuator_forcerange).copy_(torch.where(is_free, self._no_limit, ranges))

    def _report(self, rows: Tensor, sensors: Tensor) -> None:
        pos, quat, velocity = (self._view(name)[:, self._bodies] for name in ("xpos", "xquat", "cvel"))
        angular, at_centre = velocity.split(3, -1)
        linear = at_centre + torch.linalg.cross(angular, pos - self._view("subtree_com")[:, self._roots])
        outputs = {
            "bodies": torch.cat([pos, quat, linear, angular], -1),
            "sensors": sensors,
            "diverged": self._diverged,
        }
        for name, values in (outputs | {name: self._state[name] for name in ("qpos", "qvel")}).items():
            set_rows(self._arena[name], rows, values)

    def _private(self) -> dict[str, Tensor]:
        return {**self._state, **self._params, "diverged": self._diverged}

    def _readings(self) -> Tensor:
        return self._view("sensordata")[:, self._addresses]

    def _view(self, name: str) -> Tensor:
        return wp.to_torch(getattr(self._d, name))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, device=self._device)
