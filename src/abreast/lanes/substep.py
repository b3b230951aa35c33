"""The physics as functions of an explicit state, for any kernel to call while it is traced."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import mujoco

from abreast.arena import MAX_VALUE, Reading
from abreast.jit.flow import Index, loop
from abreast.jit.memory import Variable
from abreast.jit.trace import current
from abreast.jit.values import Array, Condition, less, single, where
from abreast.lanes import precision
from abreast.lanes.collision.geoms import Geoms
from abreast.lanes.constraints.adhesion import adhesion_tags
from abreast.lanes.constraints.contacts import Tags
from abreast.lanes.core.model import Model
from abreast.lanes.core.spatial import TINY, join
from abreast.lanes.forward import Inputs, forward
from abreast.lanes.integration import Observer, State, advance
from abreast.lanes.sensors.contact_sensors import sides
from abreast.lanes.sensors.readings import Readings
from abreast.lanes.smooth import inverse_mass, rest_pose
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.lanes.solver.solution import Forward
from abreast.scene.pairs import Pair

__all__ = ["Inputs", "Physics", "State", "Stepped"]


class Stepped(NamedTuple):
    """What `Physics.step` leaves."""

    state: State
    healthy: Condition
    """The lanes that have not diverged. The others have the state that they started from."""
    kinematics: Kinematics
    """The bodies' poses and velocities at `state`."""
    sensors: Array
    """The readings, end to end."""


class Physics:
    """One model's physics, inside a kernel that is being traced. It keeps nothing from substep to substep.

    Make it once, before the loops that use it. Each call of `substep` or `step` adds the whole physics to
    the kernel's code, so call it within a `loop`, and not once for each pass::

        physics = Physics(model)
        state = Variable(State(qpos, qvel, act, qacc_warmstart))
        with loop(substeps):
            state.value = physics.substep(state.value, Inputs(ctrl))

    Args:
        source: A model that `support.unsupported` finds nothing against.
        readings: The sensors that `step` reports, or that an observer of `substep` reads.
        params: Lane values for the fields that vary by environment, by name.
        mocap: A position and a quaternion for each mocap body. By default they stay at rest.
        precise: Asks for double precision. A model that needs it as it was compiled gets it anyway; where
            `params` may, see `precision.largest_demand`.
        inverse_masses: Gives what `inverse_mass.inverse_masses` does, if `params` change that. It is
            costly, so a kernel may pass one that keeps the result from call to call.
        derives: Whether to work out what `mj_setConst` would from `params`. If not, they must hold that too.
    """

    def __init__(
        self,
        source: mujoco.MjModel,
        readings: Sequence[Reading] = (),
        params: Mapping[str, Any] | None = None,
        mocap: Array | None = None,
        precise: bool = False,
        inverse_masses: Callable[[Model], Array] = inverse_mass.inverse_masses,
        derives: bool = True,
    ) -> None:
        precise = precise or current().real == "double" or precision.always_needs_double(source)
        self.model = model = Model(source, params or {}, precise)
        if derives:
            rest_pose.follow_params(model)
        if mocap is not None:
            model.place_mocap_bodies(mocap)
        if derives and not inverse_mass.DEPENDS_ON.isdisjoint(model.varying):
            model.set_inverse_masses(inverse_masses(model))
        self._readings = readings
        self._geoms = Geoms(model)

    def _tags(self, pair: Pair) -> Tags:
        sensors = [reading.sensor for reading in self._readings]
        return sides(self.model, sensors, pair) | adhesion_tags(self.model, pair)

    def forward(self, kinematics: Kinematics, act: Array, warmstart: Array, inputs: Inputs) -> Forward:
        """The forces and the acceleration at one state, as `mj_forward` finds them."""
        return forward(kinematics, act, warmstart, inputs, self._geoms, self._tags)

    def substep(self, state: State, inputs: Inputs, observe: Observer = lambda _: None) -> State:
        """The state one time step later, as after `mj_step`. `observe` is shown the forces at the start."""
        return advance(self.model, state, functools.partial(self.forward, inputs=inputs), observe)

    def step(self, state: State, inputs: Inputs, substeps: Index, healthy: Condition = True) -> Stepped:
        """Takes a number of substeps, gathers the readings, and watches for divergence.

        A lane that diverges, or is not `healthy` to begin with, stays at `state`.
        """
        now = Variable(state)
        health = Variable(where(healthy & bounded(inputs.ctrl), 1.0, 0.0))
        readings = Readings(self.model, self._readings, substeps.real())
        with loop(substeps) as number:
            after = self.substep(
                now.value, inputs, lambda found: readings.after_forward(found, number.real())
            )
            now.value = after
            health.value = where(bounded(join(*after[1:])), health.value, 0.0)
            readings.after_substep(after.qpos, after.qvel)

        healthy = (health.value > 0) & bounded(single(now.value.qpos))
        moved = (now.value.qpos, *map(flushed, now.value[1:]))
        final = State(*(where(healthy, new, old) for new, old in zip(moved, state, strict=True)))
        kinematics = Kinematics(self.model, final.qpos, final.qvel)
        return Stepped(final, healthy, kinematics, readings.report(kinematics, healthy))


def bounded(values: Array) -> Condition:
    """The lanes in which no value is past MuJoCo's bound, or is a NaN."""
    return functools.reduce(operator.and_, (abs(value) <= MAX_VALUE for value in values), True)


def flushed(values: Array) -> Array:
    """Motion that dies away would end in subnormal numbers, which some CPUs are very slow with."""
    return where(less(abs(values), TINY), 0.0, values)
