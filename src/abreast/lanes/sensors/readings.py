"""Sensor readings over the substeps of a control step."""

from collections.abc import Iterable, Sequence

from mujoco import mjtSensor

from abreast.arena import Reading
from abreast.jit.flow import when
from abreast.jit.memory import Variable
from abreast.jit.values import Array, Condition, Scalar, less, maximum, where
from abreast.lanes.core.model import Model
from abreast.lanes.core.spatial import join, zeros
from abreast.lanes.sensors.kinds import cut_off, is_force_sensor, read_force_sensor, read_state_sensor
from abreast.lanes.sensors.rangefinders import Rangefinders
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.lanes.solver.solution import Forward


class Instant:
    """Reads some sensors at one moment. Each method gives the values by their sensor."""

    def __init__(self, model: Model, sensors: Sequence[int]) -> None:
        self._model = model
        self._sensors = sensors
        self._rays = [i for i in sensors if model.sensor_type[i] == mjtSensor.mjSENS_RANGEFINDER.value]
        self._rangefinders = Rangefinders(model, self._rays) if self._rays else None

    def of_state(self, state: Kinematics, among: Iterable[int]) -> dict[int, Array]:
        """The values of those `among` the sensors that need no forces."""
        sensors = [i for i in among if not is_force_sensor(self._model, i)]
        ranges = (
            self._rangefinders.read(state) if self._rangefinders and set(sensors) & set(self._rays) else {}
        )
        return {
            i: cut_off(self._model, i, ranges[i]) if i in ranges else read_state_sensor(state, i)
            for i in sensors
        }

    def read(self, step: Forward) -> dict[int, Array]:
        """The values of all the sensors, as after `mj_forward`."""
        values = self.of_state(step.smooth.state, self._sensors)
        return values | {i: read_force_sensor(step, i) for i in self._sensors if i not in values}


class Readings:
    """Gathers each reading over a number of substeps: its last value, its mean or its peak."""

    def __init__(self, model: Model, readings: Sequence[Reading], substeps: Scalar) -> None:
        self._model = model
        self._substeps = substeps
        self._values = {reading: Variable(zeros(model.sensor_dim[reading.sensor])) for reading in readings}
        self._instant = Instant(model, list(dict.fromkeys(reading.sensor for reading in readings)))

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

    def after_substep(self, qpos: Array, qvel: Array) -> None:
        """Reads the other sensors at the state that a substep ends in, unless only the last counts."""
        readings = [
            x for x in self._values if x.over != "last" and not is_force_sensor(self._model, x.sensor)
        ]
        if readings:
            now = self._instant.of_state(Kinematics(self._model, qpos, qvel), (x.sensor for x in readings))
            for reading in readings:
                self._gather(reading, now[reading.sensor])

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
        values, of_state = [], self._instant.of_state(state, (x.sensor for x in self._values))
        for reading, gathered in self._values.items():
            if is_force_sensor(self._model, reading.sensor):
                values.append(where(stepped, gathered.value, 0.0))
            else:
                now = of_state[reading.sensor]
                values.append(now if reading.over == "last" else where(stepped, gathered.value, now))
        return join(*values)
