"""The ray caster's kernel.

First a lane is an environment, and the bodies are posed. Then the environments take turns, and a lane is a
ray. Neighbouring rays go down a tree of boxes together, as a packet: a box is opened if any of them meets it.
"""

import copy
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import mujoco
import numpy as np
from mujoco import mjtGeom

from abreast.jit.constants import Constants
from abreast.jit.flow import Counter, Index, loop, when
from abreast.jit.memory import Table, Variable
from abreast.jit.pointers import Count, Pointer, for_each_vector, holds, row_in_lane
from abreast.jit.rows import Flags, Rows
from abreast.jit.trace import current
from abreast.jit.values import Array, Scalar, clip, maximum, minimum, where
from abreast.lanes.collision.solids import NEVER
from abreast.lanes.core.model import Model
from abreast.lanes.core.spatial import Pose, join, norm, normalised_quat, vector, zeros
from abreast.lanes.sensors.rays import items_met, to_primitive, to_triangle
from abreast.lanes.smooth.kinematics import Kinematics
from abreast.scan.patterns import Rays
from abreast.scan.sights import Shape, Sights
from abreast.scene.triangles import SURFACES, Nodes

T = TypeVar("T")
_FRAME = 12
"""The numbers in a position and a rotation matrix."""


class Arrays(NamedTuple, Generic[T]):
    """The kernel's arrays. The parameters that shape the scene follow them, a row for each environment."""

    # With a row for each environment.
    pose: T
    """`qpos`, and then each mocap body's position and quaternion."""
    is_due: T
    """The rows to call the kernel for. It clears this."""
    noise_start: T
    """Where in `noise` the factors of this reading begin."""
    distances: T
    geoms: T
    """The id of the geom that each ray has met, or -1."""
    # The same for all.
    packets: T
    """Shaped (packets, 6, lanes): each ray's origin and direction."""
    places: T
    """Where among those each ray of the reading is."""
    noise: T
    boxes: T
    """Each node's middle and half size."""
    links: T
    """Each node's `following`, `first` and `items`."""
    triangles: T


_NUMBERS = Arrays(*range(len(Arrays._fields)))


class _Ray(NamedTuple):
    start: Array
    direction: Array


class _Loose(NamedTuple):
    shape: Shape
    radius: Scalar


def casting_program(model: mujoco.MjModel, rays: Rays, sights: Sights, params: Sequence[str]) -> None:
    """Traces the kernel. `params` are the fields of the model that have an array."""
    width = current().width
    numbers = {name: len(_NUMBERS) + i for i, name in enumerate(params)}
    frames = _pose_bodies(model, sights.carriers, numbers)
    Flags(_NUMBERS.is_due).write(False)

    last_row = Counter()
    last_row.value = -1
    with loop(width) as lane, when(holds("ne", row := row_in_lane(lane), last_row.value)):
        last_row.value = row
        varied = {
            name: Pointer.array(number) + row * getattr(model, name).size
            for name, number in numbers.items()
            if name.startswith("geom")
        }
        viewer = _frame(frames + lane, 0)
        longest = np.linalg.norm(abs(rays.origins) + rays.far * abs(rays.directions), axis=-1).max()
        loose = _place_loose(sights, frames + lane, varied, viewer.pos, min(longest, NEVER))
        _cast(rays, sights, loose, viewer, row)


def _pose_bodies(source: mujoco.MjModel, bodies: list[int], numbers: dict[str, int]) -> Pointer:
    """Gives their frames, laid out as (bodies, `_FRAME`, lanes)."""
    source = copy.copy(source)
    # Only the joints matter, so this works for a scene that lanes cannot step.
    source.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT.value
    fields = {name: getattr(source, name) for name in numbers if not name.startswith("geom")}
    varying = {name: Rows(numbers[name], x.size).read().reshape(x.shape) for name, x in fields.items()}
    model = Model(source, varying)
    qpos, mocap = np.split(Rows(_NUMBERS.pose, model.nq + 7 * model.nmocap).read(), [model.nq])
    model.place_mocap_bodies(mocap.reshape(-1, 7))
    state = Kinematics(model, qpos, zeros(model.nv))

    width = current().width
    frames = Pointer.scratch(len(bodies) * _FRAME * width)
    for slot, body in enumerate(bodies):
        pose = state.poses[body]
        for i, value in enumerate(join(state.origins[body] + pose.pos, pose.rot.ravel())):
            (frames + (slot * _FRAME + i) * width).store(value)
    return frames


def _frame(frames: Pointer, slot: Count) -> Pose:
    width = current().width
    values = _read(frames + slot * (_FRAME * width), _FRAME, stride=width)
    return Pose(values[:3], values[3:].reshape(3, 3), zeros(4))


def _read(first: Pointer, count: int, stride: int = 1) -> Array:
    """So many floats, each in every lane."""
    return vector(*((first + i * stride).broadcast() for i in range(count)))


def _place_loose(
    sights: Sights, frames: Pointer, varied: dict[str, Pointer], viewer: Array, reach: float
) -> Table[_Loose] | None:
    """The loose geoms of one environment that are within reach, if the scene has any at all."""
    if not len(sights.loose.id):
        return None
    table = Table[_Loose](len(sights.loose.id))
    with Constants.of_columns(sights.loose).each() as geom:
        own = {"geom_pos": geom.pos, "geom_quat": geom.quat, "geom_size": geom.size}
        for name, values in varied.items():
            own[name] = _read(values + Index.of(geom.id) * len(own[name]), len(own[name]))
        pose = _frame(frames, Index.of(geom.carrier)) @ Pose.of(
            own["geom_pos"], normalised_quat(own["geom_quat"])
        )
        size = own["geom_size"]
        is_capsule = abs(geom.type - mjtGeom.mjGEOM_CAPSULE.value) < 0.5
        radius = 1.001 * maximum(where(is_capsule, size[0] + size[1], norm(size)), geom.least_radius)
        with when(norm(pose.pos - viewer) - radius < reach):
            table.append(_Loose(Shape(geom.id, geom.type, geom.root, size, pose.pos, pose.rot), radius))
    return table


def _cast(rays: Rays, sights: Sights, loose: Table[_Loose] | None, viewer: Pose, row: Index) -> None:
    """All the rays of one environment."""
    width = current().width
    count = int(np.prod(rays.shape))
    packets = -(-count // width)
    distances, geoms = Pointer.scratch(packets * width), Pointer.scratch(packets * width)
    with loop(packets) as packet:
        first = Pointer.array(_NUMBERS.packets) + packet * (6 * width)
        origin, direction = vector(*((first + i * width).load() for i in range(6))).reshape(2, 3)
        hit = _Hit(_Ray(viewer.point(origin + rays.near * direction), viewer.rot @ direction), rays)
        if loose is not None:
            hit.try_loose(loose, sights)
        if len(sights.still.id):
            hit.try_still(sights)
        (distances + packet * width).store(hit.distance.value + rays.near)
        (geoms + packet * width).store(hit.geom.value)

    noise = Pointer.array(_NUMBERS.noise) + (Pointer.array(_NUMBERS.noise_start, "i64") + row).index()

    def report(first: Count, lanes: int | None) -> None:
        places = Pointer.array(_NUMBERS.places, "i32") + first
        geom = geoms.gather(places)
        noisy = clip(distances.gather(places) * (noise + first).load(), rays.near, rays.far)
        (Pointer.array(_NUMBERS.distances) + row * count + first).store(
            where(geom < 0, rays.far, noisy), lanes
        )
        (Pointer.array(_NUMBERS.geoms) + row * count + first).store(geom, lanes)

    for_each_vector(count, report)


class _Hit:
    """The nearest geom that each of a packet's rays has met so far."""

    def __init__(self, ray: _Ray, rays: Rays) -> None:
        self._ray = ray
        self.distance = Variable(min(rays.far - rays.near, NEVER / 2))
        self.geom = Variable(-1.0)

    def try_loose(self, loose: Table[_Loose], sights: Sights) -> None:
        start, direction = self._ray
        scale = 1 / (direction @ direction)
        with loose.each() as (number, (shape, radius)):
            offset = shape.pos - start
            gap = offset - direction * clip(offset @ direction * scale, 0.0, self.distance.value)
            with when(gap @ gap <= radius * radius):
                self._try(loose[number].shape, sights.loose.type)

    def try_still(self, sights: Sights) -> None:
        shapes = Constants.of_columns(sights.still)
        with items_met(_node, sights.still_root, *self._ray, self.distance) as item:
            self._try(shapes[item], sights.still.type)

    def _try(self, shape: Shape, types: np.ndarray) -> None:
        """`types` are those that it may have."""
        own = _Ray((self._ray.start - shape.pos) @ shape.rot, self._ray.direction @ shape.rot)
        nearest = Variable(before := self.distance.value)
        is_surface = False
        for type_ in map(mjtGeom, np.unique(types)):
            is_this = abs(shape.type - type_.value) < 0.5
            if type_ in SURFACES:
                is_surface |= is_this
                continue
            with when(is_this):
                nearest.value = minimum(to_primitive(type_, shape.size, *own), before)
        with when(is_surface), items_met(_node, Index.of(shape.root), *own, nearest) as item:
            corners = _read(Pointer.array(_NUMBERS.triangles) + item * 9, 9).reshape(3, 3)
            nearest.value = minimum(to_triangle(corners, *own), nearest.value)
        self.geom.value = where(nearest.value < before, shape.id, self.geom.value)
        self.distance.value = nearest.value


def _node(number: Count) -> Nodes:
    middle, half_size = _read(Pointer.array(_NUMBERS.boxes) + number * 6, 6).reshape(2, 3)
    links = Pointer.array(_NUMBERS.links, "i64") + number * 3
    return Nodes(middle, half_size, *((links + i).index() for i in range(3)))
