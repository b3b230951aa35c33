"""Sensor readings over the substeps of a control step."""

from collections.abc import Sequence

from abreast.arena import Reading
from abreast.jit.flow import when
from abreast.jit.memory import Variable
from abreast.jit.values import Array, Condition, Scalar, less, maximum, where
from abreast.lanes.core.model import Model
from abreast.lanes.core.spatial import join, zeros
from abreast.lanes.sensors.kinds import is_force_sensor, read_force_sensor, read_state_sensor
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.lanes.solver.solution import Forward


class Readings:
    """Gathers each reading over a number of substeps: its last value, its mean or its peak."""

    def __init__(self, model: Model, readings: Sequence[Reading], substeps: Scalar) -> None:
        self._model = model
        self._substeps = substeps
        self._values = {reading: Variable(zeros(model.sensor_dim[reading.sensor])) for reading in readings}

    def after_forward(self, step: Forward, substep: Scalar) -> None:
        """Reads the force sensors in the substep of that number."""
        readings = [reading for reading in self._values if is_force_sensor(self._model, reading.sensor)]
        for reading in readings:
            if reading.over != "last":
                self._gather(reading, read_force_sensor(step, reading.sensor))
        with when(substep + 1 >= self._substeps):
            for reading in readings:
                if reading.over == "last":
                    self._values[reading].value = read_force_sensor(step, reading.sensor)

    def after_substep(self, state: Kinematics) -> None:
        """Reads the other sensors at the state that a substep ends in, unless only the last counts."""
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
        """All readings, end to end.

        Where no substep counts, a force sensor reads zero, and any other its value at `state`.
        """
        stepped = healthy & (self._substeps > 0)
        values = []
        for reading, gathered in self._values.items():
            if is_force_sensor(self._model, reading.sensor):
                values.append(where(stepped, gathered.value, 0.0))
            else:
                now = read_state_sensor(state, reading.sensor)
                values.append(now if reading.over == "last" else where(stepped, gathered.value, now))
        return join(*values)
