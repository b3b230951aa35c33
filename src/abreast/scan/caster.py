"""Casts one sensor's rays in each environment of a `Sim`, with the kernel of `ray_kernel.py`."""

import hashlib
import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from abreast.jit.chain import Call
from abreast.jit.codegen import Target
from abreast.jit.kernel import Kernel
from abreast.lanes.build import compiled
from abreast.scan.patterns import Rays
from abreast.scan.ray_kernel import Arrays, casting_program
from abreast.scan.sights import Sights
from abreast.sim import Sim

NOISE_STARTS = 2**16
"""A reading takes its noise from one long row of factors, beginning at one of so many places."""
_DROPPED = 1e30
_SHAPING = ("body_pos", "body_quat", "jnt_pos", "geom_pos", "geom_quat", "geom_size")


class Frames(NamedTuple):
    """The live tensors of a `Caster`, each with a row for every environment. See `ray_kernel.Arrays`."""

    pose: Tensor
    is_due: Tensor
    noise_start: Tensor
    distances: Tensor
    geoms: Tensor


def pose_of(sim: Sim) -> Tensor:
    """What decides where all bodies are, but for parameters."""
    if not sim.model.nmocap:
        return sim.qpos.float()
    return torch.cat([sim.qpos, sim.mocap.flatten(1)], 1).float()


def shaping_params(sim: Sim) -> list[str]:
    """Those of a `Sim`'s parameters that can move or resize a geom."""
    return [name for name in _SHAPING if name in sim.params]


class Caster:
    """A call takes a reading in the rows of `frames.is_due`, at `frames.pose`, with the `Sim`'s parameters.

    `noise` is the deviation of a distance, as a share of it, and a share `dropout` of the rays read `far`.
    """

    def __init__(self, sim: Sim, rays: Rays, frames: Frames, noise: float = 0, dropout: float = 0) -> None:
        params = shaping_params(sim)
        self._live = [*frames, *map(sim.param, params)]
        self._on_cpu = [x.to("cpu", torch.float32 if x.is_floating_point() else x.dtype) for x in self._live]
        target = Target.host()
        sights = Sights(sim.model, rays.seen, rays.body, params)
        packets, places = _in_packets(rays, target.width)
        self._tables = [
            packets,
            places,
            _noise_factors(len(places), noise, dropout),
            np.hstack(sights.nodes[:2]).astype(np.float32),
            np.column_stack(sights.nodes[2:]).astype(np.int64),
            sights.triangles.astype(np.float32),
        ]
        own = [values.data_ptr() for values in self._on_cpu]
        addresses = Arrays(*own[: len(frames)], *(table.ctypes.data for table in self._tables))

        pattern = hashlib.sha256(packets.tobytes() + rays.seen.tobytes()).hexdigest()
        settings = "rays", rays.body, rays.shape, rays.near, rays.far, pattern, params
        code = compiled(
            lambda _: casting_program(sim.model, rays, sights, params), sim.model, settings, target
        )
        kernel = Kernel(code, target, [*addresses, *own[len(frames) :]], sim.threads)
        self.call = Call(kernel, Frames(*self._on_cpu[: len(frames)]).is_due)
        """The kernel alone. That is all that a call does, if the caster `is_in_place`."""
        self.is_in_place = all(copy is live for copy, live in zip(self._on_cpu, self._live, strict=True))

    def __call__(self) -> None:
        """Takes the readings that are due, with the copies that another device or precision needs."""
        for copy, live in zip(self._on_cpu, self._live, strict=True):
            copy.copy_(live)
        self.call()
        for copy, live in zip(self._on_cpu, self._live[: len(Frames._fields)], strict=False):
            live.copy_(copy)


def _in_packets(rays: Rays, width: int) -> tuple[np.ndarray, np.ndarray]:
    """`Arrays.packets` and `Arrays.places`. An image goes in tiles, whose rays stay close together."""
    order = np.arange(math.prod(rays.shape))
    if len(rays.shape) == 2:
        rows, columns = np.divmod(order, rays.shape[1])
        order = np.lexsort((rows, columns, rows // math.isqrt(width)))
    spare = 0, -len(order) % width
    table = np.concatenate([rays.origins, rays.directions], -1).reshape(-1, 6)[np.pad(order, spare, "edge")]
    packets = np.ascontiguousarray(table.reshape(-1, width, 6).transpose(0, 2, 1), np.float32)
    return packets, np.pad(order.argsort(), spare).astype(np.int32)


def _noise_factors(rays: int, noise: float, dropout: float) -> np.ndarray:
    random = np.random.default_rng(0)
    factors = 1 + noise * random.standard_normal(NOISE_STARTS + rays)
    return np.where(random.random(len(factors)) < dropout, _DROPPED, factors).astype(np.float32)
