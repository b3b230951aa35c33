"""Depth cameras, segmentation and lidar as terms."""

import functools
import math
from dataclasses import KW_ONLY, dataclass

import torch
from torch import Tensor

from abreast import fuse
from abreast.scan.caster import NOISE_STARTS, Caster, Frames, pose_of
from abreast.scan.patterns import Beams, Pinhole
from abreast.sim import checks
from abreast.terms.buffers import Buffer
from abreast.terms.context import Context
from abreast.terms.memory import History, Steps
from abreast.terms.random import Integers
from abreast.terms.stateful import State, Stateful


def _pose(env: Context) -> Tensor:
    return pose_of(env.sim)


@dataclass(frozen=True, eq=False)
class Depth(Stateful):
    """What a depth camera or a lidar reads, in metres, shaped (num_envs, height, width) or (num_envs, rays).

        Depth(Pinhole(body="base", pos=(0.35, 0, 0), far=3), hz=10, delay=(1, 3), noise=0.01)
        Depth(Beams("base", fan(64)))

    Args:
        sensor: A camera or a lidar's beams, with its range.
        hz: Readings a second. Between them the last one holds. By default there is one at every step.
        delay: How old a reading is when it arrives, in control steps. A pair is drawn for each episode.
        noise: The standard deviation of each distance, as a share of it.
        dropout: The share of rays that get no return, and so read the furthest distance.
    """

    sensor: Pinhole | Beams
    _: KW_ONLY
    hz: float | None = None
    delay: Steps = 0
    noise: float = 0.0
    dropout: float = 0.0

    def __post_init__(self) -> None:
        if self.hz is not None and not 0 < self.hz < math.inf:
            raise ValueError(f"hz must be above zero, not {self.hz}")
        if not (0 <= self.noise <= 1 and 0 <= self.dropout <= 1):
            raise ValueError(f"noise and dropout are shares from 0 to 1, not {self.noise} and {self.dropout}")

    @functools.cached_property
    def _late_pose(self) -> History:
        """To delay the pose that is looked at costs much less than to delay the images."""
        return History(_pose, delay=self.delay)

    def buffers(self, env: Context) -> dict[str, Buffer]:
        """The caster's `Frames`, and how much of the time between two readings has passed."""
        rays = self.sensor.rays(env.sim.model)
        checks.room(env.num_envs, 8 * env.num_envs * math.prod(rays.shape))
        return {
            "pose": Buffer(reset=self._late_pose),
            "is_due": Buffer(reset=True, dtype=torch.bool),
            "noise_start": Buffer(reset=Integers(0, NOISE_STARTS - 1), dtype=torch.long),
            # A new episode's first reading overwrites these.
            "distances": Buffer(rays.shape, when="start"),
            "geoms": Buffer(rays.shape, when="start"),
            "waited": Buffer(),
        }

    def update(self, env: Context, state: State) -> None:
        """Asks for a reading in the rows that are due one."""
        state.waited += 1.0 if self.hz is None else min(self.hz * env.dt, 1.0)
        state.is_due = state.waited > 0.9999
        state.waited -= state.is_due.float()
        state.pose = self._late_pose(env)
        state.noise_start = env.draw().integers(0, NOISE_STARTS - 1)

    def stages(self, env: Context, state: State) -> list[fuse.Stage]:
        """The casting, which is a kernel of its own."""
        frames = Frames(*(getattr(state, name) for name in Frames._fields))
        cast = Caster(env.sim, self.sensor.rays(env.sim.model), frames, self.noise, self.dropout)

        def run(_: Tensor) -> None:
            if tracer := fuse.active():
                tracer.leave_to_calls([])
            else:
                cast()

        return [fuse.Stage("the rays", run, then=[cast.call], is_compilable=cast.is_in_place)]

    def value(self, env: Context, state: State) -> Tensor:
        """The latest reading."""
        return state.distances


@dataclass(frozen=True, eq=False)
class Segmentation(Depth):
    """As `Depth`, but each ray reads the id of the geom that it meets, or -1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.noise or self.dropout:
            raise ValueError("a segmentation has no noise and no dropout")

    def value(self, env: Context, state: State) -> Tensor:
        """The latest reading."""
        return state.geoms.long()
