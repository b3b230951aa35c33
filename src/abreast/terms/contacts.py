"""How long each foot, or any other part, has been on the ground or off it, and terms about contact."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from abreast.terms.buffers import Buffer
from abreast.terms.context import Context
from abreast.terms.options import configurable
from abreast.terms.stateful import State, Stateful


@dataclass(frozen=True, eq=False)
class ContactClock(Stateful):
    """The stateful term behind each group of `Task.contacts`. A touch in any substep counts for the step."""

    sensors: Sequence[str]

    def buffers(self, env: Context) -> dict[str, Buffer]:
        """Whole steps, since a sum of float32 seconds would coarsen in a long episode."""
        return {"steps": Buffer((3, len(self.sensors)), dtype=torch.int32)}

    def update(self, env: Context, state: State) -> None:
        """Counts one more step in contact or in the air, and notes the length of a flight that has ended."""
        touching = torch.stack([env.sim.sensor(name, "peak").any(1) for name in self.sensors], 1)
        down, up, last_flight = state.steps.unbind(1)
        last_flight = torch.where(touching & (up > 0), up, last_flight)
        state.steps = torch.stack([(down + 1) * touching, (up + 1) * ~touching, last_flight], 1)

    def value(self, env: Context, state: State) -> Tensor:
        """For each sensor: the steps in contact, the steps in the air, and those of the last flight."""
        return state.steps


class ContactTimes:
    """What `env.contacts[group]` gives. Each tensor has a column for each of the group's sensors."""

    def __init__(self, steps: Tensor, dt: float) -> None:
        """`steps` is a `ContactClock`'s live buffer."""
        self._down, self._up, self._last_flight = steps.unbind(1)
        self._dt = dt

    @property
    def touching(self) -> Tensor:
        """Whether it touched in this step."""
        return self._down > 0

    @property
    def landed(self) -> Tensor:
        """Whether it came down in this step."""
        return (self._down == 1) & (self._last_flight > 0)

    @property
    def contact_time(self) -> Tensor:
        """The seconds since it came down, or zero in the air."""
        return self._down * self._dt

    @property
    def air_time(self) -> Tensor:
        """The seconds since it left the ground, or zero in contact."""
        return self._up * self._dt

    @property
    def last_air_time(self) -> Tensor:
        """The seconds of the flight that the latest landing ended."""
        return self._last_flight * self._dt


def contact_times(env: Context, group: str) -> ContactTimes:
    """`env.contacts[group]`, with an error that says how to get a group."""
    if group not in env.contacts:
        raise ValueError(
            f"the task has no group of contacts {group!r}: give it contacts={{{group!r}: sensors}}"
        )
    return env.contacts[group]


@configurable
def in_contact(env: Context, /, group: str = "feet") -> Tensor:
    """For each sensor of a group of `Task.contacts`, whether it touched anything in this step."""
    return contact_times(env, group).touching


@configurable
def air_time(env: Context, /, group: str = "feet") -> Tensor:
    """For each sensor of a group, the seconds since it last touched."""
    return contact_times(env, group).air_time


@configurable
def undesired_contacts(env: Context, /, group: str) -> Tensor:
    """How many of a group's sensors touch something."""
    return in_contact(env, group).sum(1)


@configurable
def illegal_contact(env: Context, /, group: str) -> Tensor:
    """Whether any of a group's sensors touches something, for a termination."""
    return in_contact(env, group).any(1)


@configurable
def contact_forces(env: Context, /, sensors: Sequence[str]) -> Tensor:
    """The size of each of some touch or force sensors' peak over the step, in newtons.

    They are in a group of `Task.contacts`, or in `Task.sensors` as `(name, "peak")`.
    """
    return torch.stack([env.sim.sensor(name, "peak").norm(dim=1) for name in sensors], 1)


@configurable
def contact_force_limits(env: Context, /, sensors: Sequence[str], limit: float) -> Tensor:
    """By how many newtons in all those forces exceed a limit."""
    return (contact_forces(env, sensors) - limit).clamp(min=0).sum(1)


@configurable
def landing_force(env: Context, /, sensors: Sequence[str], group: str = "feet") -> Tensor:
    """The force on the feet that have just landed. `sensors` has a touch sensor for each of the group."""
    return (contact_forces(env, sensors) * contact_times(env, group).landed).sum(1)
