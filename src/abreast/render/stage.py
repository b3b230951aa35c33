"""Sets environments side by side on a grid, each with its own model."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import mujoco
import numpy as np
import torch

from abreast.arena import nominal
from abreast.env import Arrow, Env, Ghost
from abreast.render.pictures import camera_pictures
from abreast.scene.pairs import moves
from abreast.sim import Sim
from abreast.terms.overlays import Colour, Overlay

MAX_SHOWN = 1024
HIDDEN_GROUP = 5
_CONTACT = (1, 0.15, 0.1, 1)


class State(NamedTuple):
    """What it takes to draw some environments. Each array has a row for each."""

    qpos: np.ndarray
    mocap: np.ndarray
    params: Mapping[str, np.ndarray]
    overlays: tuple[Overlay, ...] = ()
    pictures: tuple[np.ndarray, ...] = ()
    """What each of the task's cameras sees, in RGB."""
    qvel: np.ndarray | None = None
    ctrl: np.ndarray | None = None
    """With `qvel`, this gives the contacts their forces."""

    @staticmethod
    def of(source: Env | Sim, rows: slice | list[int] = slice(None)) -> State:
        """The present state of these rows, as a copy that later steps leave alone."""

        def taken(values: Any) -> Any:
            return values[rows].cpu().numpy().copy() if isinstance(values, torch.Tensor) else values

        if isinstance(source, Env):
            overlays = [draw(source) for draw in source.task.overlays.values()]
            return State.of(source.sim, rows)._replace(
                overlays=tuple(type(overlay)(*map(taken, overlay)) for overlay in overlays),
                pictures=camera_pictures(source, rows),
            )
        inputs = source.inputs()
        params = {name: taken(source.param(name)) for name in source.params}
        return State(
            taken(source.qpos),
            taken(inputs["mocap"]),
            params,
            qvel=taken(source.qvel),
            ctrl=taken(inputs["ctrl"]),
        )


class Marker(NamedTuple):
    """An overlay of one environment, as one of MuJoCo's shapes."""

    type: mujoco.mjtGeom
    size: np.ndarray
    pos: np.ndarray
    rot: np.ndarray
    rgba: np.ndarray


class Stage:
    """One model and data, which stand in for each environment in turn, at its place on the grid."""

    def __init__(self, model: mujoco.MjModel, spacing: float | None = None) -> None:
        """`spacing` is in metres. By default it suits the size of what moves, or on terrain is zero."""
        self.model = copy.copy(model)
        self.data = mujoco.MjData(model)
        # These say that a frame needs no working out, which a parameter may make untrue.
        self.model.geom_sameframe[:] = self.model.site_sameframe[:] = self.model.body_sameframe[:] = 0
        self._groups = model.geom_group.copy()
        mujoco.mj_kinematics(model, self.data)
        moving = moves(model)
        centres = self.data.geom_xpos[moving]
        radii = model.geom_rbound[moving, None]
        self.size = (
            float(((centres + radii).max(0) - (centres - radii).min(0)).max()) if moving.any() else 1.0
        )
        """The extent of all that moves in one environment, in metres."""
        self.subject = int(model.tree_bodyadr[model.tree_dofnum.argmax()]) if model.ntree else 0
        """The body for a camera to follow."""
        self.rise = float(centres[:, 2].max() - self.data.xpos[self.subject, 2]) if moving.any() else 0.0
        """How far above that body the highest part's middle is."""
        # Robots on terrain have places of their own already.
        span = np.ptp(self.data.geom_xpos, axis=0).max() if model.ngeom else 0.0
        has_terrain = model.nhfield or span > 10 * self.size
        self.spacing = (0.0 if has_terrain else 1.8 * self.size) if spacing is None else spacing
        if not 0 <= self.spacing < math.inf:
            raise ValueError(f"spacing must be zero or more, not {spacing}")
        is_plane = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE.value
        self._shared = (model.body_weldid[model.geom_bodyid] == 0) & (is_plane | (self.spacing == 0))

    def offsets(self, count: int) -> np.ndarray:
        """Where each of `count` environments stands, as an array of shape (count, 3)."""
        if count > MAX_SHOWN:
            raise ValueError(f"at most {MAX_SHOWN} environments can be shown, not {count}")
        rows, columns = np.divmod(np.arange(count), math.ceil(math.sqrt(count)))
        return self.spacing * np.stack([-rows, columns, 0 * rows], 1)

    def posed(self, state: State) -> Iterator[int]:
        """Puts `model` and `data` in each environment's place in turn. Only the first shows the floor."""
        model = self.model
        data = self.data
        for row, offset in enumerate(self.offsets(len(state.qpos))):
            self._pose(state, row)
            model.geom_group[:] = np.where(self._shared & (row > 0), HIDDEN_GROUP, self._groups)
            mujoco.mj_fwdKinematics(model, data)
            for positions in (data.xpos, data.geom_xpos, data.site_xpos, data.wrap_xpos.reshape(-1, 3)):
                positions += offset
            yield row

    def ghosts(self, state: State) -> Iterator[np.ndarray]:
        """Puts `model` and `data` in the pose of each environment's each ghost in turn. Gives its rgba."""
        for ghost in (x for x in state.overlays if isinstance(x, Ghost)):
            for _ in self.posed(state._replace(qpos=np.asarray(ghost.qpos))):
                yield np.array(ghost.rgba, np.float32)

    def markers(self, state: State) -> Iterator[Marker]:
        """A shape for each arrow and ball of each environment, at its place on the grid."""
        for overlay in (x for x in state.overlays if not isinstance(x, Ghost)):
            for row, offset in enumerate(self.offsets(len(state.qpos))):
                vector = np.asarray(overlay.vector[row], float) if isinstance(overlay, Arrow) else None
                yield from _marker(np.asarray(overlay[0][row]) + offset, vector, overlay.radius, overlay.rgba)

    def contacts(self, state: State, row: int) -> Iterator[Marker]:
        """A ball at each contact that MuJoCo finds in one environment, and an arrow for its force."""
        model = self.model
        data = self.data
        self._pose(state, row)
        if has_forces := state.qvel is not None and state.ctrl is not None:
            data.qvel = state.qvel[row]
            data.ctrl = state.ctrl[row]
        mujoco.mj_forward(model, data)
        metres_a_newton = self.size / (9.81 * max(model.body_subtreemass[self.subject], 1e-9))
        offset = self.offsets(len(state.qpos))[row]
        for i, contact in enumerate(data.contact):
            pos = contact.pos + offset
            yield from _marker(pos, None, 0.035 * self.size, _CONTACT)
            mujoco.mj_contactForce(model, data, i, force := np.zeros(6))
            on_second = force[:3] @ contact.frame.reshape(3, 3) * metres_a_newton * has_forces
            is_second_fixed = contact.geom[1] < 0 or model.body_treeid[model.geom_bodyid[contact.geom[1]]] < 0
            yield from _marker(pos, -on_second if is_second_fixed else on_second, 0.01 * self.size, _CONTACT)

    def _pose(self, state: State, row: int) -> None:
        for name, values in state.params.items():
            nominal(self.model, name)[:] = values[row]
        self.data.qpos = state.qpos[row]
        self.data.mocap_pos, self.data.mocap_quat = np.split(state.mocap[row], [3], 1)


def _marker(pos: np.ndarray, vector: np.ndarray | None, radius: float, rgba: Colour) -> Iterator[Marker]:
    """A ball, or an arrow along a vector unless that is zero."""
    colour = np.array(rgba, np.float32)
    if vector is None:
        yield Marker(mujoco.mjtGeom.mjGEOM_SPHERE, np.full(3, float(radius)), pos, np.eye(3), colour)
    elif length := np.linalg.norm(vector):
        mujoco.mju_quatZ2Vec(quat := np.zeros(4), vector)
        mujoco.mju_quat2Mat(rot := np.zeros(9), quat)
        yield Marker(
            mujoco.mjtGeom.mjGEOM_ARROW, np.array([radius, radius, length]), pos, rot.reshape(3, 3), colour
        )
