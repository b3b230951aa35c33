"""The kernel of an open-loop rollout: every step of the horizon in one call, with `mj_step`'s own timing."""

from typing import Generic, NamedTuple, TypeVar

import mujoco
import numpy as np
from mujoco import mjtSensor, mjtState

from abreast.arena import Reading
from abreast.jit.flow import Index, loop, when
from abreast.jit.memory import Variable
from abreast.jit.rows import Flags, Rows, StepRows
from abreast.jit.values import Array, Scalar, negation, single, where
from abreast.lanes import precision
from abreast.lanes.core.params import ParamLayout
from abreast.lanes.core.spatial import join, normalised_quat, zeros
from abreast.lanes.sensors.kinds import cut_off
from abreast.lanes.sensors.readings import Instant
from abreast.lanes.solver.solution import Forward
from abreast.lanes.substep import Inputs, Physics, State, bounded, flushed

T = TypeVar("T")

_CONTROLS = (
    mjtState.mjSTATE_CTRL,
    mjtState.mjSTATE_QFRC_APPLIED,
    mjtState.mjSTATE_XFRC_APPLIED,
    mjtState.mjSTATE_EQ_ACTIVE,
    mjtState.mjSTATE_MOCAP_POS,
    mjtState.mjSTATE_MOCAP_QUAT,
    mjtState.mjSTATE_USERDATA,
)


class Arrays(NamedTuple, Generic[T]):
    """The kernel's arrays, in float64 and laid out as `mujoco.rollout` has them."""

    params: T
    initial_state: T
    initial_warmstart: T
    control: T
    state: T
    sensordata: T
    final_warmstart: T
    """The solver's first guess in the last step."""
    has_diverged: T
    """A boolean for each rollout. Where it is set, the other outputs are worthless."""


class Settings(NamedTuple):
    """All that shapes the kernel, besides the model."""

    control_spec: int
    precision: str
    params: tuple[str, ...] = ()
    """The model's fields that have a value for each rollout. Nothing is derived from them."""


def control_columns(model: mujoco.MjModel, control_spec: int) -> dict[mjtState, slice]:
    """Where in a control vector each of its parts lies, if it is not empty."""
    columns, start = {}, 0
    for part in _CONTROLS:
        if size := mujoco.mj_stateSize(model, control_spec & part.value):
            columns[part] = slice(start, start + size)
            start += size
    return columns


def physical_sensors(model: mujoco.MjModel) -> list[int]:
    """The sensors that the physics must work out: not clocks, nor users' own, which read zero."""
    if model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_SENSOR.value:
        return []
    others = [mjtSensor.mjSENS_CLOCK.value, mjtSensor.mjSENS_USER.value]
    return np.flatnonzero(~np.isin(model.sensor_type, others)).tolist()


def horizon_program(source: mujoco.MjModel, settings: Settings, steps: Index) -> None:
    """Traces the kernel."""
    place = Arrays(*range(len(Arrays._fields)))
    layout = ParamLayout(source, settings.params)
    params = layout.fields(Rows(place.params, layout.size, "double"))
    parts = control_columns(source, settings.control_spec)
    sensors = physical_sensors(source)
    nstate = 1 + source.nq + source.nv + source.na

    first = Rows(place.initial_state, nstate, "double").read()
    qpos, qvel, act = np.split(first[1:], [source.nq, source.nq + source.nv])
    guess = Rows(place.initial_warmstart, source.nv, "double").read()
    time = Variable(first[0])
    now = Variable(State(qpos, single(qvel), single(act), single(guess)))
    health = Variable(where(bounded(single(first[1:])), 1.0, 0.0))
    precise = precision.varies_by_row(source, settings.params)
    readings = [Reading(sensor) for sensor in sensors]

    with loop(steps) as step:

        def of_step(position: int, columns: int) -> Rows:
            return StepRows(position, columns, "double", step, steps)

        control = single(of_step(place.control, mujoco.mj_stateSize(source, settings.control_spec)).read())
        given = {part: control[columns] for part, columns in parts.items()}
        physics = Physics(source, readings, params, _mocap(source, params, given), precise, derives=False)
        instant = Instant(physics.model, sensors)

        def observe(found: Forward) -> None:
            values = _sensordata(physics, instant.read(found), time.value)
            of_step(place.sensordata, source.nsensordata).write(values)

        with when(health.value <= 0):
            # A diverged lane would keep the others waiting in the solver.
            resting = State(source.qpos0, zeros(source.nv), zeros(source.na), zeros(source.nv))
            now.value = State(
                *(where(health.value > 0, x, y) for x, y in zip(now.value, resting, strict=True))
            )
        with when(step.real() + 1 >= steps.real()):
            Rows(place.final_warmstart, source.nv, "double").write(now.value.qacc_warmstart)

        inputs = _inputs(source, given)
        after = physics.substep(now.value, inputs, observe)
        health.value = where(bounded(join(inputs.ctrl, single(after.qpos), *after[1:])), health.value, 0.0)
        now.value = State(after.qpos, *map(flushed, after[1:]))
        time.value += source.opt.timestep
        of_step(place.state, nstate).write(join(time.value, *after[:3]))

    Flags(place.has_diverged).write(negation(health.value > 0))


def _inputs(model: mujoco.MjModel, given: dict[mjtState, Array]) -> Inputs:
    wrenches = given.get(mjtState.mjSTATE_XFRC_APPLIED)
    return Inputs(
        ctrl=given.get(mjtState.mjSTATE_CTRL, zeros(model.nu)),
        pushed=wrenches is not None,
        wrenches=None if wrenches is None else lambda: wrenches.reshape(-1, 6),
        joint_forces=given.get(mjtState.mjSTATE_QFRC_APPLIED),
    )


def _mocap(model: mujoco.MjModel, params: dict[str, Array], given: dict[mjtState, Array]) -> Array | None:
    """Each mocap body's pose, unless all stay at rest."""
    if given.keys().isdisjoint([mjtState.mjSTATE_MOCAP_POS, mjtState.mjSTATE_MOCAP_QUAT]):
        return None
    bodies = model.body_mocapid >= 0
    pos = given.get(mjtState.mjSTATE_MOCAP_POS, params.get("body_pos", model.body_pos)[bodies])
    quats = given.get(mjtState.mjSTATE_MOCAP_QUAT, params.get("body_quat", model.body_quat)[bodies])
    return np.hstack([pos.reshape(-1, 3), [normalised_quat(quat) for quat in quats.reshape(-1, 4)]])


def _sensordata(physics: Physics, readings: dict[int, Array], time: Scalar) -> Array:
    model, values = physics.model, zeros(physics.model.nsensordata)
    is_on = not model.disabled(mujoco.mjtDisableBit.mjDSBL_SENSOR)
    for sensor, (first, size) in enumerate(zip(model.sensor_adr, model.sensor_dim, strict=True)):
        if sensor in readings:
            values[first : first + size] = readings[sensor]
        elif is_on and model.sensor_type[sensor] == mjtSensor.mjSENS_CLOCK.value:
            values[first] = cut_off(model, sensor, time)[0] if model.sensor_cutoff[sensor] else time
    return values
