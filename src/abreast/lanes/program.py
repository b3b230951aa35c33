"""The engine's kernel: load each lane's row, take the substeps, then report state, bodies and sensors."""

import math
from typing import Generic, NamedTuple, TypeVar

import mujoco
import numpy as np

from abreast.arena import Request, plan
from abreast.jit.flow import Index, when
from abreast.jit.memory import Variable
from abreast.jit.rows import Flags, Rows
from abreast.jit.trace import current
from abreast.jit.values import Array, negation, where
from abreast.lanes import precision
from abreast.lanes.core.model import Model
from abreast.lanes.core.params import ParamLayout
from abreast.lanes.core.spatial import join
from abreast.lanes.sensors.kinds import body_state
from abreast.lanes.smooth.inverse_mass import inverse_masses
from abreast.lanes.substep import Inputs, Physics, State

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


class FlagArrays(NamedTuple, Generic[T]):
    """The arrays that follow those, each with a boolean for an environment."""

    has_diverged: T
    """The arena's `diverged`."""
    is_due: T
    """The rows to call the kernel for. It clears this."""
    is_due_precisely: T
    """The same for the kernel in double precision. A report in float32 sets it where that is too coarse."""
    is_restarted: T
    """Otherwise a report keeps the sensors that tell of the last step."""


def private_dtype(name: str, request: Request) -> str:
    """NumPy's and torch's name for the type of one of the kernel's private arrays."""
    return "float64" if name == "position" or request.precision == "double" else "float32"


def private_columns(model: mujoco.MjModel, request: Request) -> dict[str, int]:
    """The length of a row in each of the kernel's private arrays, by name."""
    return {
        "position": model.nq,
        "velocity": model.nv,
        "activation": model.na,
        "warmstart": model.nv,
        "diverged": 1,
        "params": ParamLayout(model, request.params).size,
        "inverse_masses": 2 * model.nbody + model.nv + model.ntendon,
        "demand": 1,
    }


def _rows(model: mujoco.MjModel, request: Request) -> Arrays[Rows]:
    private = private_columns(model, request)
    in_arena = {name: math.prod(field.shape) for name, field in plan(model, request, 1).fields.items()}
    columns = in_arena | private
    kinds = dict.fromkeys(Arrays._fields, current().real) | {"position": "double", "pushed": "float"}
    return Arrays(*(Rows(i, columns[x], kinds[x], x in private) for i, x in enumerate(Arrays._fields)))


def step_program(source: mujoco.MjModel, request: Request, precise: bool, substeps: Index) -> None:
    """Traces the engine's kernel. With no substeps it only reports, which is what a reset needs.

    Unless `precise`, the dynamics are in the precision that the model needs as it was compiled.
    """
    arrays = _rows(source, request)
    flags = FlagArrays(*(Flags(len(arrays) + i) for i in range(len(FlagArrays._fields))))
    is_report = substeps.real() < 1
    is_restarted = flags.is_restarted.read()

    def kept_inverse_masses(model: Model) -> Array:
        # Parameters change only at a reset.
        with when(is_report):
            arrays.inverse_masses.write(inverse_masses(model))
        return arrays.inverse_masses.read()

    params = ParamLayout(source, request.params).fields(arrays.params)
    mocap = arrays.mocap.read().reshape(-1, 7)
    physics = Physics(source, request.readings, params, mocap, precise, kept_inverse_masses)
    inputs = Inputs(
        arrays.ctrl.read(), arrays.pushed.column(0) > 0, lambda: arrays.wrench.read().reshape(-1, 6)
    )
    stored = (arrays.position, arrays.velocity, arrays.activation, arrays.warmstart)
    before = State(*(rows.read() for rows in stored))

    after = physics.step(before, inputs, substeps, healthy=arrays.diverged.read()[0] <= 0)

    for rows, values in zip(stored, after.state, strict=True):
        rows.write(values)
    arrays.diverged.write(join(where(after.healthy, 0.0, 1.0)))
    flags.has_diverged.write(negation(after.healthy))
    flags.is_due.write(False)
    flags.is_due_precisely.write(False)
    flags.is_restarted.write(False)
    if request.precision == "single" and precision.varies_by_row(source, request.params):
        with when(precision.follows_state(physics.model) or is_report):
            arrays.demand.write(join(demand := precision.largest_demand(physics.model, after.state.qpos)))
            is_reported_again = is_report & (not precise) & (demand > 1)
            flags.is_due_precisely.write(is_reported_again)
            flags.is_restarted.write(is_reported_again & is_restarted)
    arrays.qpos.write(after.state.qpos)
    arrays.qvel.write(after.state.qvel)
    arrays.bodies.write(join(*(body_state(after.kinematics, body) for body in request.bodies)))

    sensors = Variable(after.sensors, current().real)
    with when(keeps := is_report & negation(is_restarted)):
        kept = np.array([keeps & flag for flag in _of_last_step(source, request)], object)
        sensors.value = where(kept, arrays.sensors.read(), after.sensors)
    arrays.sensors.write(sensors.value)


def _of_last_step(model: mujoco.MjModel, request: Request) -> list[bool]:
    """For each of the sensors' columns, whether it tells of a step and not of a state."""
    return [
        reading.of_forces or reading.over != "last"
        for reading in request.readings
        for _ in range(model.sensor_dim[reading.sensor])
    ]
