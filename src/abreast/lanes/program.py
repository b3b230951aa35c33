"""The whole kernel: load each lane's row, take the substeps, then report state, bodies and sensors."""

import functools
import operator
from typing import Generic, NamedTuple, TypeVar

import mujoco
import numpy as np

from abreast.arena import BODY_COLUMNS, MAX_VALUE, Reading, Request
from abreast.jit.flow import Index, loop, when
from abreast.jit.memory import Variable
from abreast.jit.rows import Rows
from abreast.jit.values import Array, Condition, Scalar, less, maximum, single, where
from abreast.lanes import inverse_mass, precision, rest_pose
from abreast.lanes.collision.geoms import Geoms
from abreast.lanes.contact_sensors import sides
from abreast.lanes.forward import Forward, Inputs
from abreast.lanes.integration import Phase, advance
from abreast.lanes.kinematics import Kinematics
from abreast.lanes.model import Model
from abreast.lanes.params import ParamLayout
from abreast.lanes.sensors import body_state, is_force_sensor, read_force_sensor, read_state_sensor
from abreast.lanes.spatial import TINY, join, zeros

T = TypeVar("T")


class Arrays(NamedTuple, Generic[T]):
    """The kernel's arrays, each with a row for an environment."""

    # Its private state. The position is in double precision.
    position: T
    velocity: T
    activation: T
    warmstart: T
    diverged: T
    params: T
    inverse_masses: T
    demand: T
    """Above one, the row's next call needs the kernel in double precision."""
    # The arena's inputs and outputs.
    ctrl: T
    pushed: T
    wrench: T
    mocap: T
    qpos: T
    qvel: T
    bodies: T
    sensors: T


def private_columns(model: mujoco.MjModel, request: Request) -> dict[str, int]:
    inverse_masses = 2 * model.nbody + model.nv + model.ntendon
    sizes = (
        model.nq,
        model.nv,
        model.na,
        model.nv,
        1,
        ParamLayout(model, request.params).size,
        inverse_masses,
        1,
    )
    return dict(zip(Arrays._fields, sizes, strict=False))


def _rows(model: mujoco.MjModel, request: Request) -> Arrays[Rows]:
    private = private_columns(model, request).values()
    inputs = (model.nu, 1, 6 * model.nbody, 7 * model.nmocap)
    sensors = sum(int(model.sensor_dim[reading.sensor]) for reading in request.readings)
    outputs = (model.nq, model.nv, BODY_COLUMNS * len(request.bodies), sensors)
    sizes = enumerate([*private, *inputs, *outputs])
    return Arrays(*(Rows(i, size, "float" if i else "double", private=i < len(private)) for i, size in sizes))


def step_program(source: mujoco.MjModel, request: Request, precise: bool, substeps: Index) -> None:
    """With no substeps it only reports, which is what a reset needs.

    Unless `precise`, the dynamics are in the precision that the model needs as it was compiled.
    """
    precise = precise or precision.always_needs_double(source)
    arrays = _rows(source, request)
    model = Model(source, ParamLayout(source, request.params).fields(arrays.params), precise)
    rest_pose.follow_params(model)
    model.place_mocap_bodies(arrays.mocap.read().reshape(-1, 7))
    if not inverse_mass.DEPENDS_ON.isdisjoint(request.params):
        with when(substeps.real() < 1):
            arrays.inverse_masses.write(join(*inverse_mass.inverse_masses(model)))
        inverses = np.split(arrays.inverse_masses.read(), np.cumsum([model.nbody, model.nbody, model.nv]))
        model.body_inverse_mass, model.body_inverse_inertia, model.dof_invweight0, model.tendon_invweight0 = (
            inverses
        )
    tags = functools.partial(sides, model, [reading.sensor for reading in request.readings])
    inputs = Inputs(
        arrays.ctrl.read(),
        arrays.pushed.column(0) > 0,
        lambda: arrays.wrench.read().reshape(-1, 6),
        tags,
        Geoms(model),
    )
    stored = (arrays.position, arrays.velocity, arrays.activation, arrays.warmstart)
    now = Variable(before := Phase(*(rows.read() for rows in stored)))
    healthy = Variable(where((arrays.diverged.read()[0] <= 0) & _bounded(inputs.ctrl), 1.0, 0.0))
    sensors = _Sensors(model, request.readings, substeps.real())

    with loop(substeps) as substep:
        now.value = after = advance(
            model, now.value, inputs, lambda step: sensors.after_forward(step, substep.real())
        )
        healthy.value = where(_bounded(join(*after[1:])), healthy.value, 0.0)
        sensors.after_substep(Kinematics(model, after.qpos, after.qvel))

    # A row that diverges stays where it was before this call.
    kept = (healthy.value > 0) & _bounded(single(now.value.qpos))
    moved = (now.value.qpos, *map(_flushed, now.value[1:]))
    final = Phase(*(where(kept, new, old) for new, old in zip(moved, before, strict=True)))
    for rows, values in zip(stored, final, strict=True):
        rows.write(values)
    qpos, qvel, state = final.qpos, final.qvel, Kinematics(model, final.qpos, final.qvel)
    arrays.diverged.write(join(where(kept, 0.0, 1.0)))
    if precision.varies_by_row(source, request.params):
        # Parameters change only at a reset.
        with when(precision.follows_state(model) or substeps.real() < 1):
            arrays.demand.write(join(precision.largest_demand(model, qpos)))
    arrays.qpos.write(qpos)
    arrays.qvel.write(qvel)
    arrays.bodies.write(join(*(body_state(state, body) for body in request.bodies)))
    arrays.sensors.write(sensors.report(state, kept))


def _bounded(values: Array) -> Condition:
    """False for a NaN too."""
    return functools.reduce(operator.and_, (abs(value) <= MAX_VALUE for value in values), True)


def _flushed(values: Array) -> Array:
    """Motion that dies away would end in subnormal numbers, which some CPUs are very slow with."""
    return where(less(abs(values), TINY), 0.0, values)


class _Sensors:
    """Gathers each reading over the substeps."""

    def __init__(self, model: Model, readings: tuple[Reading, ...], substeps: Scalar) -> None:
        self._model, self._substeps = model, substeps
        self._values = {reading: Variable(zeros(model.sensor_dim[reading.sensor])) for reading in readings}

    def after_forward(self, step: Forward, substep: Scalar) -> None:
        readings = [reading for reading in self._values if is_force_sensor(self._model, reading.sensor)]
        for reading in readings:
            if reading.over != "last":
                self._gather(reading, read_force_sensor(step, reading.sensor))
        with when(substep + 1 >= self._substeps):
            for reading in readings:
                if reading.over == "last":
                    self._values[reading].value = read_force_sensor(step, reading.sensor)

    def after_substep(self, state: Kinematics) -> None:
        for reading in self._values:
            if reading.over != "last" and not is_force_sensor(self._model, reading.sensor):
                self._gather(reading, read_state_sensor(state, reading.sensor))

    def _gather(self, reading: Reading, new: Array) -> None:
        so_far = self._values[reading].value
        if reading.over == "peak":
            self._values[reading].value = where(less(abs(so_far), abs(new)), new, so_far)
        else:
            self._values[reading].value = so_far + new / maximum(self._substeps, 1.0)

    def report(self, state: Kinematics, healthy: Condition) -> Array:
        """Where no substep counts, a force sensor reads zero, and any other its value now."""
        stepped, values = healthy & (self._substeps > 0), []
        for reading, gathered in self._values.items():
            if is_force_sensor(self._model, reading.sensor):
                values.append(where(stepped, gathered.value, 0.0))
            else:
                now = read_state_sensor(state, reading.sensor)
                values.append(now if reading.over == "last" else where(stepped, gathered.value, now))
        return join(*values)
