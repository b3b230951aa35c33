"""`Sim`: many copies of one scene, stepped together."""

import os
import sys
import weakref
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, Self

import mujoco
import numpy as np
import torch
from mujoco import mjtObj

from abreast import fuse
from abreast.arena import REDUCTIONS, Arena, Layout, Reading, Request, nominal, plan
from abreast.cpus import usable_cpus
from abreast.engines.estimate import Job
from abreast.engines.lanes_inline import InlineLanes
from abreast.engines.registry import choose, load_engine
from abreast.scene import Scene, find
from abreast.scene.load import read_scene
from abreast.scene.params import compiled_for, param_name, with_params
from abreast.sim import checks
from abreast.sim.checks import Ids, Values
from abreast.sim.params import Caveats, checked
from abreast.sim.selection import DeviceMask, Selection, TracedRows, is_mask
from abreast.sim.start import Start
from abreast.sim.threads import keep_torch_within_quota
from abreast.transports import Launch, Transport, place
from abreast.transports.local import LocalTransport

MAX_ENVS = 2**22
MAX_THREADS = 1024
MAX_SUBSTEPS = 2**24

SensorName = str | tuple[str, str]
"""A sensor's name, or its name and "peak" or "mean" for that over a step's substeps."""
Params = Mapping[str, Values]

OPEN: "weakref.WeakSet[Sim]" = weakref.WeakSet()
"""Every `Sim` that is running. A height scan looks here for ground that differs from its scene's."""


class Snapshot(NamedTuple):
    """A moment of a `Sim`, from `Sim.snapshot`. Its fields are for `Sim.restore` to read."""

    backend: str
    request: Request
    layout: Layout
    arena: dict[str, torch.Tensor]
    engine: dict[str, np.ndarray]


class Body(NamedTuple):
    """A body's frame in the world, as live views with a row for each environment.

    `pos` is in metres and `quat` is wxyz. `lin_vel` (m/s, at the body's origin) and `ang_vel` (rad/s) are
    in the world frame.
    """

    pos: torch.Tensor
    quat: torch.Tensor
    lin_vel: torch.Tensor
    ang_vel: torch.Tensor


class Sim:
    """Many copies of one MuJoCo scene, stepped together, with their state as torch tensors.

    Each copy is an environment, and is one row of every array:

        with abreast.Sim("go2", 256, bodies=["base"], sensors=["gyro"], params=["body_mass"]) as sim:
            sim.set_params(None, {"body_mass": 1.2 * sim.param("body_mass")})
            for _ in range(10):
                sim.step(torch.zeros(256, sim.model.nu), substeps=4)
                fallen = sim.body("base").pos[:, 2] < 0.15
                sim.reset(fallen | sim.diverged)

    Outputs are live views, float32 by default, in MuJoCo's units and conventions. The next call
    overwrites them, so clone what you keep; writing to one changes nothing in the simulation. Inputs are
    torch or NumPy.

    A call's `ids` are row numbers in any order, None for all rows, or a boolean mask. Its arrays have a
    row for each id, or for every environment if `ids` is a mask.

    Args:
        scene: A path to MJCF, URDF, USD or MJB, "menagerie:NAME", a built-in robot ("go2", "g1", "panda"),
            an `MjSpec` or an `MjModel`. It is left unchanged.
        num_envs: How many copies to run.
        backend: The engine: "lanes", "mujoco", "warp" or "physx". "auto" takes lanes if that covers the
            scene and would be quicker, else mujoco, and logs why.
        device: Where the tensors are, such as "cpu" or "cuda".
        threads: How many CPU threads step the rows. By default, all that this process may use.
        bodies: The names of the bodies to report through `body`.
        sensors: The names of the sensors to report through `sensor`. ("touch", "peak") or
            ("touch", "mean") reads one over all of a step's substeps.
        params: The fields of the model that get a value for each environment, such as "body_mass".
        worker: Runs the engine in a process of its own: on this Python, or on the one at that path.
        bridge: Keeps the engine on the CPU, and copies to and from `device`, even where it need not.
        precision: With "double", lanes works in double precision throughout, and the tensors are float64,
            but for those of `param`.
        expected_steps: About how many physics steps each environment will take, so that "auto" does not
            compile for a job too short to repay it. By default, a great many.
        for_task: Has "auto" choose as for many environments, whatever their number. A task's terms gain
            from lanes even with one, and a row's result should not depend on how many others there are.

    Attributes:
        qpos: The positions, shaped (num_envs, nq). They start at the first keyframe, else at `qpos0`.
        qvel: The velocities, shaped (num_envs, nv).
        diverged: Which rows have exploded, or had a control that is not finite. Such a row stays at its
            last good state until its reset.
        model: The compiled `MjModel`, for sizes and names. Editing it does not change the simulation.
        backend: The name of the engine that was chosen.
    """

    def __init__(
        self,
        scene: Scene,
        num_envs: int = 1024,
        backend: str = "auto",
        device: str | torch.device = "cpu",
        threads: int | None = None,
        bodies: Iterable[str] = (),
        sensors: Iterable[SensorName] = (),
        params: Iterable[str] = (),
        worker: bool | str | os.PathLike[str] = False,
        bridge: bool = False,
        precision: Literal["single", "double"] = "single",
        expected_steps: int | None = None,
        for_task: bool = False,
    ) -> None:
        self.num_envs = checks.count("num_envs", num_envs, 1, MAX_ENVS)
        self.threads = checks.count("threads", usable_cpus() if threads is None else threads, 1, MAX_THREADS)
        self.device = checks.device(device)
        keep_torch_within_quota()
        self.params = tuple(dict.fromkeys(map(param_name, _listed("params", params))))
        self.source = read_scene(scene)
        """The scene as it was read: an `MjSpec`, unless it came compiled."""
        self.model = compiled_for(self.source, scene, self.params)
        self.caveats = Caveats(self.source, self.model, self.params)
        self.engine_seconds = 0.0
        """The time that the engine itself has spent on steps."""

        body_ids = {name: find(self.model, mjtObj.mjOBJ_BODY, name) for name in _listed("bodies", bodies)}
        readings = dict(_reading(self.model, name) for name in _listed("sensors", sensors))
        if precision not in ("single", "double"):
            raise ValueError(f'precision is "single" or "double", not {precision!r}')
        self._request = request = Request(
            tuple(body_ids.values()), tuple(readings.values()), self.params, precision
        )
        self._layout = plan(self.model, request, self.num_envs)
        checks.room(self.num_envs, self._layout.nbytes)
        if expected_steps is not None:
            expected_steps = checks.count("expected_steps", expected_steps, 0, 2**62)
        job = Job(steps=expected_steps) if for_task else Job(self.num_envs, expected_steps)
        self.backend = choose(backend, self.model, request, job)
        launch = Launch(
            load_engine(self.backend), self.source, self.model, request, self._layout, self.threads
        )
        # Ordinary tensors even if made during inference, so that they can be written to afterwards.
        with torch.inference_mode(False):
            placed = place(
                launch, self.device, _python(worker, self.backend), bridge, insist=backend != "auto"
            )
            self._running: Transport | None = placed.transport
            self._arena = Arena(self._layout, self._transport.buffer)
            self.inline: InlineLanes | None = None
            """The engine, if kernels can drive it. Then `fuse` can compile this class's methods for rows."""
            if isinstance(placed.transport, LocalTransport):
                self.inline = placed.transport.engine.inline(self._arena)
        self.transfer_stats = self._transport.stats
        self._last_input = "paused"
        """The last of the arena's inputs that may have changed since the last step."""
        self._keeps_masks = placed.is_resident

        self.qpos, self.qvel, self.diverged = (self._arena[name] for name in ("qpos", "qvel", "diverged"))
        self.mocap = self._arena["mocap"]
        """Each mocap body's position and quaternion, to read. `set_mocap` changes them."""
        states = self._arena["bodies"].unbind(1)
        self._bodies = {
            name: Body(*state.split([3, 4, 3, 3], 1)) for name, state in zip(body_ids, states, strict=True)
        }
        widths = [int(self.model.sensor_dim[reading.sensor]) for reading in request.readings]
        self._sensors = dict(zip(readings, self._arena["sensors"].split(widths, 1), strict=True))
        self._start = Start(self.source, self.model, self.params, self._arena)
        own = {name: torch.tensor(nominal(self.model, name), device=self.device) for name in self.params}
        self._restart(self._select(None), own)
        OPEN.add(self)

    def body(self, name: str) -> Body:
        """The pose and velocity of a body that is among the `bodies` asked for."""
        if name not in self._bodies:
            raise ValueError(f"body {name!r} is not reported; ask for it with bodies=[{name!r}]")
        return self._bodies[name]

    def sensor(self, name: str, over: str = "last") -> torch.Tensor:
        """The readings of a sensor that is among the `sensors` asked for, shaped (num_envs, its size).

        `over` is "last", "peak" or "mean", as it was asked for. A force sensor tells of the last substep,
        and reads zero after a reset.
        """
        if (name, over) not in self._sensors:
            asked = name if over == "last" else (name, over)
            raise ValueError(f"sensor {asked!r} is not reported; ask for it with sensors=[{asked!r}]")
        return self._sensors[name, over]

    def param(self, name: str) -> torch.Tensor:
        """Each row's values of one of the `params`, shaped (num_envs, *the field's shape in the model)."""
        return self._arena[self._varied(name)]

    def model_of(self, env: int) -> mujoco.MjModel:
        """A new `MjModel` with one environment's parameters, to step or draw with plain MuJoCo."""
        [row] = Selection([env], self.num_envs, self.device).rows
        model = with_params(self.model, {name: self._arena[name][row].cpu().numpy() for name in self.params})
        self._start.move_keyframe(model)
        return model

    def outputs(self) -> list[torch.Tensor]:
        """The live arrays that all that is reported is a view of."""
        return [self._arena[name] for name in self._layout.names_in("outputs")]

    def memory(self) -> list[torch.Tensor]:
        """The live arrays that a kernel may use: the outputs, `mocap`, and all of an `inline` engine's."""
        if self.inline is None:
            return [*self.outputs(), self.mocap]
        inputs = [self._arena[name] for name in self._layout.names_in("inputs")]
        return [*self.outputs(), *inputs, *self.inline.memory()]

    def inputs(self) -> dict[str, torch.Tensor]:
        """Copies of what holds until it is changed: `ctrl`, each body's `wrench`, and the `mocap` poses."""
        return {name: self._arena[name].clone() for name in ("ctrl", "wrench", "mocap")}

    def step(self, ctrl: Values | None = None, substeps: int = 1) -> None:
        """Takes `substeps` physics steps under one control, shaped (num_envs, nu). None keeps the last."""
        transport = self._transport
        substeps = checks.count("substeps", substeps, 1, MAX_SUBSTEPS)
        if ctrl is not None:
            self._arena["ctrl"].copy_(checks.floats("ctrl", ctrl, (self.num_envs, self.model.nu)))
        self.engine_seconds += transport.step(substeps, self._last_input)
        self._last_input = "paused"

    def reset(
        self,
        ids: Ids = None,
        qpos: Values | None = None,
        qvel: Values | None = None,
        params: Params | None = None,
    ) -> None:
        """Restarts rows from the given state, else from the first keyframe, else from `qpos0`.

        Each array has a row for each id, or for each environment if `ids` is a mask. Parameters that
        are not given keep their values.
        """
        selection = self._select(ids)
        self._restart(selection, self._state(selection, qpos, qvel) | self._params(selection, params or {}))

    def set_state(self, ids: Ids, qpos: Values | None = None, qvel: Values | None = None) -> None:
        """Changes `qpos`, `qvel` or both in mid-episode. Unlike `reset`, it clears nothing."""
        selection = self._select(ids)
        self._set_rows(selection, self._state(selection, qpos, qvel))

    def set_params(self, ids: Ids, params: Params) -> None:
        """Changes parameters in mid-episode: for each field's name, values shaped as in `param`."""
        selection = self._select(ids)
        values = self._params(selection, params)
        self._start.move_mocap_bodies(selection, values)
        self._set_rows(selection, values)

    def set_wrench(self, body: str | int, wrench: Values, ids: Ids = None) -> None:
        """Applies a force (N) and a torque (N m), in the world frame, at a body's centre of mass.

        Each row of `wrench` is the force and then the torque. It holds until it is changed or the row is
        reset.
        """
        selection, wrenches = self._select(ids), self._arena["wrench"]
        selection.write(
            wrenches[:, find(self.model, mjtObj.mjOBJ_BODY, body)], selection.take("wrench", wrench, (6,))
        )
        selection.write(self._arena["pushed"], wrenches[selection.rows].flatten(1).any(1))
        self._last_input = "wrench"
        if isinstance(selection, DeviceMask):
            self._set_rows(selection, {})

    def set_mocap(
        self, body: str | int, pos: Values | None = None, quat: Values | None = None, ids: Ids = None
    ) -> None:
        """Places a mocap body in the world. It stays there until it is moved or the row is reset."""
        selection = self._select(ids)
        index = self.model.body_mocapid[find(self.model, mjtObj.mjOBJ_BODY, body)]
        if index < 0:
            raise ValueError(f'body {body!r} cannot be placed, since it lacks mocap="true"')
        poses = self._arena["mocap"][selection.rows, index]
        if pos is not None:
            poses[:, :3] = selection.take("pos", pos, (3,))
        if quat is not None:
            poses[:, 3:] = selection.unit_quaternions("quat", selection.take("quat", quat, (4,)))
        selection.write(self._arena["mocap"][:, index], poses)
        self._set_rows(selection, {})

    def set_every_mocap(self, poses: Values, ids: Ids = None) -> None:
        """As `set_mocap`, for all such bodies at once. Each has a position and a unit quaternion."""
        selection = self._select(ids)
        selection.write(self._arena["mocap"], selection.take("poses", poses, (self.model.nmocap, 7)))
        self._set_rows(selection, {})

    def pause(self, ids: Ids) -> None:
        """Leaves rows as they are, outputs included, until their reset."""
        self._select(ids).fill(self._arena["paused"], True)

    def snapshot(self) -> Snapshot:
        """All that `restore` needs to carry on from here, bit for bit."""
        names = self._layout.names_in("inputs") + self._layout.names_in("outputs")
        arena = {name: self._arena[name].clone() for name in names}
        return Snapshot(self.backend, self._request, self._layout, arena, self._transport.save())

    def restore(self, snapshot: Snapshot) -> None:
        """Takes a snapshot of this `Sim`, or of another made with the same arguments."""
        transport = self._transport
        if not isinstance(snapshot, Snapshot):
            raise TypeError(f"restore takes what Sim.snapshot gave, not {type(snapshot).__name__}")
        if snapshot[:3] != (self.backend, self._request, self._layout):
            raise ValueError("the snapshot is of a Sim with another backend, scene, num_envs or outputs")
        for name, values in snapshot.arena.items():
            self._arena[name].copy_(values)
        transport.load(snapshot.engine)

    def close(self) -> None:
        """Stops the engine. The tensors stay readable."""
        OPEN.discard(self)
        transport, self._running = self._running, None
        if transport is not None:
            transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _transport(self) -> Transport:
        if self._running is None:
            raise RuntimeError("this Sim is closed")
        if fuse.active():
            raise fuse.UntraceableError("it calls on the engine, for other rows than those of draw.ids")
        return self._running

    def _select(self, ids: Ids) -> Selection:
        if self.inline and (tracer := fuse.active()) and tracer.is_own_rows(ids):
            return TracedRows(tracer.own_rows)
        _ = self._transport  # It raises if this is closed, or is being traced.
        if self._keeps_masks and ids is not None and is_mask(ids):
            return DeviceMask(ids, self.num_envs, self.device)
        return Selection(ids, self.num_envs, self.device)

    def _varied(self, name: str) -> str:
        if param_name(name) not in self.params:
            raise ValueError(f"{name} is the same in every environment; vary it with params=[{name!r}]")
        return param_name(name)

    def _state(
        self, selection: Selection, qpos: Values | None, qvel: Values | None
    ) -> dict[str, torch.Tensor]:
        """With a mask, a state that is not finite is left for the engine to flag, so that nothing waits."""
        return {
            name: selection.take(name, values, self._arena[name].shape[1:], finite=not selection.is_mask)
            for name, values in (("qpos", qpos), ("qvel", qvel))
            if values is not None
        }

    def _params(self, selection: Selection, params: Params) -> dict[str, torch.Tensor]:
        given = {self._varied(name): values for name, values in params.items()}
        taken = {name: checked(self.model, name, values, selection) for name, values in given.items()}
        self.caveats.warn(taken, selection)
        return taken

    def _restart(self, selection: Selection, fields: dict[str, torch.Tensor]) -> None:
        for name in self._layout.names_in("inputs"):
            selection.fill(self._arena[name], 0)
        start = self._start.of(selection, fields)
        if self.model.nmocap:
            selection.write(self._arena["mocap"], start["mocap"])
        self._set_rows(selection, {name: start[name] for name in ("qpos", "qvel")} | fields, restart=True)

    def _set_rows(self, selection: Selection, fields: dict[str, torch.Tensor], restart: bool = False) -> None:
        if self.inline and isinstance(selection, TracedRows):
            self.inline.set_rows(selection.rows, fields, restart)
        elif count := len(selection.rows):
            for name, values in {"ids": selection.ids, "refused": selection.refused, **fields}.items():
                self._arena[f"reset_{name}"][:count] = values
            self._transport.set_rows(selection.rows, list(fields), restart)


def _python(worker: bool | str | os.PathLike[str], backend: str) -> str | None:
    """The interpreter of the engine's worker, if it has one."""
    if not isinstance(worker, bool):
        return os.fspath(worker)
    if worker or load_engine(backend).needs_worker:
        return os.environ.get(f"ABREAST_{backend.upper()}_PYTHON") or sys.executable
    return None


def _listed(argument: str, names: Iterable) -> list:
    if isinstance(names, str):
        raise TypeError(f"{argument} is a list of names: write {argument}=[{names!r}]")
    return list(names)


def reading_of(model: mujoco.MjModel, sensor: int, over: str = "last") -> Reading:
    """The request to read a sensor, by its id.

    Every contact sensor tells of the last substep, whether it reads a force or not.
    """
    is_contact = model.sensor_type[sensor] == mujoco.mjtSensor.mjSENS_CONTACT.value
    return Reading(
        sensor, over, bool(is_contact or model.sensor_needstage[sensor] == mujoco.mjtStage.mjSTAGE_ACC.value)
    )


def _reading(model: mujoco.MjModel, sensor: SensorName) -> tuple[tuple[str, str], Reading]:
    name, over = sensor if isinstance(sensor, tuple) else (sensor, "last")
    if over not in REDUCTIONS:
        raise ValueError(f"a sensor is read as its {', '.join(REDUCTIONS)}, not as {over!r}")
    if model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_SENSOR.value:
        raise ValueError(f'sensor {name!r} cannot be read, since the scene has <flag sensor="disable"/>')
    return (name, over), reading_of(model, find(model, mjtObj.mjOBJ_SENSOR, name), over)
