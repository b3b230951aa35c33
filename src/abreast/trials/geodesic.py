"""The shortest way to a goal around fixed obstacles, for a robot of some width.

Each obstacle's outline is grown by half that width, so the robot is a point. A shortest path is then straight
but for where it wraps around those outlines' corners, and A* finds it among them.
"""

import functools
import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np
import shapely
from mujoco import mjtGeom

from abreast.scene.pairs import has_masks
from abreast.scene.scenery import is_fixed, placements
from abreast.trials.data import Goal, Object

_STEP = 0.15
"""The share of its own height that a robot gets over."""
_QUARTER_SEGMENTS = 4
"""Of a rounded corner."""
_SLACK = 1e-6
_BOX = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
_AROUND = np.linspace(0, math.tau, 24, endpoint=False)
_RING = np.stack([np.cos(_AROUND), np.sin(_AROUND), 0 * _AROUND], 1)
_BALL = np.vstack(
    [_RING * math.cos(up) + (0, 0, math.sin(up)) for up in np.radians([-90, -60, -30, 0, 30, 60, 90])]
)


class Size(NamedTuple):
    """Of a robot as it stands, in metres."""

    width: float
    height: float


def _corners(type_: mjtGeom, size: Sequence[float]) -> np.ndarray:
    """Points whose hull is a primitive."""
    radius, half_length, _ = sizes = np.array([*size, 0, 0][:3])
    ends = np.array([[[0, 0, half_length]], [[0, 0, -half_length]]])
    match type_:
        case mjtGeom.mjGEOM_BOX:
            return _BOX * sizes
        case mjtGeom.mjGEOM_CYLINDER:
            return np.vstack(radius * _RING + ends)
        case mjtGeom.mjGEOM_CAPSULE:
            return np.vstack(radius * _BALL + ends)
    return _BALL * (sizes if type_ == mjtGeom.mjGEOM_ELLIPSOID else radius)


def _solids(model: mujoco.MjModel, chosen: np.ndarray, pos: np.ndarray, rot: np.ndarray) -> list[np.ndarray]:
    """The corners in the world of those among some geoms that collide. A mesh collides as its hull."""
    solids = []
    for geom in np.flatnonzero(chosen & has_masks(model)):
        if (type_ := mjtGeom(model.geom_type[geom])) in (mjtGeom.mjGEOM_MESH, mjtGeom.mjGEOM_SDF):
            mesh = model.mesh(model.geom_dataid[geom])
            own = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
        elif type_ not in (mjtGeom.mjGEOM_PLANE, mjtGeom.mjGEOM_HFIELD):
            own = _corners(type_, model.geom_size[geom])
        else:
            continue
        solids.append(own @ rot[geom].T + pos[geom])
    return solids


def size_of(robot: mujoco.MjModel, qpos: np.ndarray) -> Size:
    """From the robot's own model, in which it faces along x."""
    data = mujoco.MjData(robot)
    data.qpos[: len(qpos)] = qpos
    mujoco.mj_kinematics(robot, data)
    solids = _solids(robot, ~is_fixed(robot), data.geom_xpos, data.geom_xmat.reshape(-1, 3, 3))
    points = np.vstack(solids or [np.zeros(3)])
    return Size(float(np.ptp(points[:, 1])), float(points[:, 2].max()))


def _outline(solid: np.ndarray, low: float, high: float) -> shapely.Geometry:
    """From above, of the part of a convex solid that lies between two heights."""
    heights = solid[:, 2]
    parts = [solid[(low <= heights) & (heights <= high), :2]]
    for level in (low, high):
        below, above = (_thinned(solid[side]) for side in (heights < level, heights > level))
        shares = (level - below[:, None, 2]) / (above[None, :, 2] - below[:, None, 2])
        crossings = below[:, None, :2] + shares[..., None] * (above[None, :, :2] - below[:, None, :2])
        parts.append(crossings.reshape(-1, 2))
    points = np.vstack(parts)
    if not len(points):
        return shapely.Polygon()
    return shapely.linestrings(np.vstack([points, points[:1]])).convex_hull


def _thinned(points: np.ndarray) -> np.ndarray:
    """Of many, those that reach furthest in some direction. Every pair of them is tried."""
    return points if len(points) <= len(_BALL) else points[np.unique((points @ _BALL.T).argmax(0))]


def _grown(outlines: Sequence[shapely.Geometry], size: Size) -> shapely.Geometry:
    return shapely.union_all(
        shapely.buffer(np.array(outlines, object), size.width / 2, quad_segs=_QUARTER_SEGMENTS)
    )


@functools.lru_cache(1024)
def _object_outline(shape: str, sizes: tuple[float, ...], lift: float, size: Size) -> np.ndarray:
    """Grown, around the origin. `lift` is the height of its middle above the robot's ground."""
    solid = _corners(getattr(mjtGeom, f"mjGEOM_{shape.upper()}"), sizes) + np.array([0, 0, lift])
    return shapely.get_coordinates(_grown([_outline(solid, _STEP * size.height, size.height)], size))


class FloorPlan:
    """The fixed obstacles of a scene. Planes and height fields are ground, and what has a mass gives way."""

    def __init__(self, scene: mujoco.MjModel) -> None:
        self._solids = _solids(scene, scene.body_treeid[scene.geom_bodyid] < 0, *placements(scene))
        self._blocked = functools.lru_cache(16)(self._blocked_by_scene)

    def shortest_path(
        self, start: Sequence[float], goal: Goal, size: Size, objects: Sequence[Object]
    ) -> float:
        """In metres, to the goal's edge. It is infinite if there is no way. `start` is x, y and perhaps z."""
        ground = sum(start[2:])
        shapes = [self._blocked(size, ground)]
        for each in (each for each in objects if each.mass is None):
            lift = each.centre[2] - ground
            if len(outline := _object_outline(each.shape, each.size, lift, size)):
                cos, sin = math.cos(each.yaw), math.sin(each.yaw)
                shapes.append(shapely.polygons(outline @ [[cos, sin], [-sin, cos]] + each.pos[:2]))
        return _around(shapely.union_all(shapes), np.array(start[:2], float), goal)

    def _blocked_by_scene(self, size: Size, ground: float) -> shapely.Geometry:
        band = ground + _STEP * size.height, ground + size.height
        return _grown([_outline(solid, *band) for solid in self._solids], size)


def _around(blocked: shapely.Geometry, start: np.ndarray, goal: Goal) -> float:
    middle = np.array(goal.pos[:2])
    if blocked.is_empty or math.dist(start, middle) <= goal.radius:
        return max(0.0, math.dist(start, middle) - goal.radius)
    walls = shapely.buffer(blocked, -_SLACK, join_style="mitre")
    shapely.prepare(walls)
    so_far = 0.0
    if shapely.contains_xy(walls, *start):
        # It may start nearer to a wall than it could pass.
        way_out = shapely.shortest_line(shapely.Point(start), blocked.boundary)
        so_far = way_out.length
        start = shapely.get_coordinates(way_out)[1]

    rim = middle + goal.radius * _RING[:, :2]
    rim = rim[~shapely.contains_xy(walls, *rim.T)]
    if not len(rim):
        return math.inf
    corners, before, after = _convex_corners(blocked)
    places = np.vstack([start, corners])
    to_go = np.maximum(np.linalg.norm(places - middle, axis=1) - goal.radius, 0)
    lengths = np.full(len(places), math.inf)
    lengths[0] = so_far
    best = math.inf
    queue = [(so_far + to_go[0], 0)]

    def are_clear(here: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return ~shapely.intersects(
            walls, shapely.linestrings(np.stack([np.broadcast_to(here, ends.shape), ends], 1))
        )

    while queue and queue[0][0] < best:
        bound, node = heapq.heappop(queue)
        if bound > lengths[node] + to_go[node]:
            continue
        here = places[node]
        nearest = here + (middle - here) * to_go[node] / max(math.dist(here, middle), _SLACK)
        if are_clear(here, nearest[None])[0]:
            return min(best, bound)
        if len(rim) < len(_RING):
            to_rim = np.linalg.norm(rim[are_clear(here, rim)] - here, axis=1)
            best = min(best, lengths[node] + to_rim.min(initial=math.inf))
        ways = corners - here
        # A path bends only at a corner that it grazes, with both of that's edges on one side.
        grazes = _cross(ways, before) * _cross(ways, after) >= -1e-12
        if node:
            grazes &= _cross(ways, before[node - 1]) * _cross(ways, after[node - 1]) >= -1e-12
        through = lengths[node] + np.linalg.norm(ways, axis=1)
        tried = np.flatnonzero(grazes & (through < lengths[1:] - 1e-12))
        for corner in tried[are_clear(here, corners[tried])].tolist():
            lengths[corner + 1] = through[corner]
            heapq.heappush(queue, (lengths[corner + 1] + to_go[corner + 1], corner + 1))
    return float(best)


def _convex_corners(blocked: shapely.Geometry) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each one's place, and the ways from it to its two neighbours."""
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(blocked)))
    points = [shapely.get_coordinates(ring)[:-1] for ring in rings]
    corners = np.vstack(points)
    before, after = (np.vstack([np.roll(own, shift, 0) for own in points]) - corners for shift in (1, -1))
    is_convex = _cross(after, before) > 0
    return corners[is_convex], before[is_convex], after[is_convex]


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
