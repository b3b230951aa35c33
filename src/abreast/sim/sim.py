"""Many copies of one scene, stepped together.

    with Sim("robot.xml", num_envs=1024, bodies=["base"], sensors=["gyro"]) as sim:
        sim.step(ctrl, substeps=4)
        sim.qpos, sim.body("base").lin_vel, sim.sensor("gyro")
        sim.reset(sim.diverged)

Outputs are live float32 views, in MuJoCo's conventions, which the next call overwrites. Writing to
one changes nothing in the simulation.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import mujoco
import torch
from mujoco import mjtObj

from abreast.arena import REDUCTIONS, Reading, Request, plan
from abreast.engines import Engine, choose, load_engine
from abreast.scene import Scene, find, initial_state, load_model
from abreast.sim import checks
from abreast.sim.checks import Ids, Selection, Values
from abreast.sim.threads import usable_cpus
from abreast.transports import LocalTransport

MAX_ENVS = 2**22
MAX_THREADS = 1024
MAX_SUBSTEPS = 2**24

SensorName = str | tuple[str, str]
"""A sensor's name, or its name and "peak" or "mean" for that over a step's substeps."""


class Body(NamedTuple):
    """A body's frame in the world. The linear velocity is that of its origin."""

    pos: torch.Tensor
    quat: torch.Tensor
    lin_vel: torch.Tensor
    ang_vel: torch.Tensor


class Sim:
    def __init__(
        self,
        scene: Scene,
        num_envs: int = 1024,
        backend: str = "auto",
        device: str | torch.device = "cpu",
        threads: int | None = None,
        bodies: Iterable[str] = (),
        sensors: Iterable[SensorName] = (),
    ) -> None:
        """`bodies` and `sensors` name what to report beside the state. `threads` defaults to every usable CPU."""
        self.num_envs = checks.count("num_envs", num_envs, 1, MAX_ENVS)
        self.threads = checks.count("threads", usable_cpus() if threads is None else threads, 1, MAX_THREADS)
        if str(device) != "cpu":
            raise ValueError(f"device {str(device)!r} is not supported; use 'cpu'")
        self.device = torch.device(device)
        self.model = load_model(scene)

        body_ids = {name: find(self.model, mjtObj.mjOBJ_BODY, name) for name in _listed("bodies", bodies)}
        readings = dict(_reading(self.model, name) for name in _listed("sensors", sensors))
        request = Request(tuple(body_ids.values()), tuple(readings.values()))
        self.backend = choose(backend, self.model, request)
        engine_type = load_engine(self.backend)
        transport = LocalTransport(
            plan(self.model, request, self.num_envs),
            lambda arena: engine_type(self.model, request, arena, self.threads),
        )
        self._running: Engine | None = transport.engine
        self._arena = transport.tensors

        self.qpos, self.qvel, self.diverged = (self._arena[name] for name in ("qpos", "qvel", "diverged"))
        states = self._arena["bodies"].unbind(1)
        self._bodies = {
            name: Body(*state.split([3, 4, 3, 3], 1)) for name, state in zip(body_ids, states, strict=True)
        }
        widths = [int(self.model.sensor_dim[reading.sensor]) for reading in request.readings]
        self._sensors = dict(zip(readings, self._arena["sensors"].split(widths, 1), strict=True))
        self._initial = [torch.tensor(values) for values in initial_state(self.model)]
        self.reset()

    def body(self, name: str) -> Body:
        if name not in self._bodies:
            raise ValueError(f"body {name!r} is not reported; ask for it with bodies=[{name!r}]")
        return self._bodies[name]

    def sensor(self, name: str, over: str = "last") -> torch.Tensor:
        """Shaped (num_envs, the sensor's size). `over` is "last", "peak" or "mean", as it was asked for."""
        if (name, over) not in self._sensors:
            asked = name if over == "last" else (name, over)
            raise ValueError(f"sensor {asked!r} is not reported; ask for it with sensors=[{asked!r}]")
        return self._sensors[name, over]

    def step(self, ctrl: Values | None = None, substeps: int = 1) -> None:
        """Takes `substeps` physics steps under one control, shaped (num_envs, nu). None keeps the last."""
        engine = self._engine
        substeps = checks.count("substeps", substeps, 1, MAX_SUBSTEPS)
        if ctrl is not None:
            self._arena["ctrl"].copy_(checks.floats("ctrl", ctrl, (self.num_envs, self.model.nu)))
        engine.step(substeps)

    def reset(self, ids: Ids = None, qpos: Values | None = None, qvel: Values | None = None) -> None:
        """Restarts rows from the given state, else from the first keyframe, else from `qpos0`.

        `qpos` and `qvel` have a row for each id, or for each environment if `ids` is a mask.
        """
        engine, selection = self._engine, Selection(ids, self.num_envs)
        state = {
            name: initial if given is None else selection.take(name, given, initial.shape)
            for name, given, initial in zip(("qpos", "qvel"), (qpos, qvel), self._initial, strict=True)
        }
        if count := len(selection.rows):
            for name, values in {"ids": selection.rows, **state}.items():
                self._arena[f"reset_{name}"][:count] = values
            engine.reset(count)

    def close(self) -> None:
        """Stops the engine. The tensors stay readable."""
        engine, self._running = self._running, None
        if engine is not None:
            engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _engine(self) -> Engine:
        if self._running is None:
            raise RuntimeError("this Sim is closed")
        return self._running


def _listed(argument: str, names: Iterable) -> list:
    if isinstance(names, str):
        raise TypeError(f"{argument} is a list of names: write {argument}=[{names!r}]")
    return list(names)


def _reading(model: mujoco.MjModel, sensor: SensorName) -> tuple[tuple[str, str], Reading]:
    name, over = sensor if isinstance(sensor, tuple) else (sensor, "last")
    if over not in REDUCTIONS:
        raise ValueError(f"a sensor is read as its {', '.join(REDUCTIONS)}, not as {over!r}")
    if model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_SENSOR.value:
        raise ValueError(f'sensor {name!r} cannot be read, since the scene has <flag sensor="disable"/>')
    return (name, over), Reading(find(model, mjtObj.mjOBJ_SENSOR, name), over)
