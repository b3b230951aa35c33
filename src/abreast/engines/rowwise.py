"""The contract, for a simulator that steps one environment at a time. A subclass gives only the physics."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, Mapping, Sequence

import numpy as np

from abreast.arena import Arena, Request, nominal
from abreast.engines.contract import Engine, ResetRows, SensorColumns, out_of_bounds


class RowwiseEngine(Engine):
    """An engine for a simulator that steps one environment at a time.

    A subclass gives `advance`, `observe`, `changed` and `unsupported`. This class holds `qpos`, `qvel` and
    `params` with a row for each environment, and sees to pausing, divergence, resets and snapshots.
    """

    def __init__(self, model: Any, request: Request, arena: Arena, threads: int) -> None:
        self.model, self.request, self.arena = model, request, arena
        self.columns, count = SensorColumns(model, request), arena.num_envs
        self.qpos, self.qvel = np.tile(model.qpos0, (count, 1)), np.zeros((count, model.nv))
        self.params = {name: np.repeat([nominal(model, name)], count, 0) for name in request.params}
        self.memory: dict[str, np.ndarray] = {}
        """Further state of the subclass's, with a row for each environment, which a restart zeroes."""
        self.initial_memory: dict[str, Any] = {}
        """What a restart sets some of that to, in the place of zeros."""
        self._diverged = np.zeros(count, bool)

    @abstractmethod
    def advance(self, row: int) -> np.ndarray:
        """One substep of the row's `qpos` and `qvel`. Gives the sensor columns, of which forces count."""

    @abstractmethod
    def observe(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The arena's bodies, and its other sensor columns, at `qpos[rows]` and `qvel[rows]`."""

    @abstractmethod
    def changed(self, row: int, params: bool) -> None:
        """The row's state has been set from outside, and perhaps its parameters."""

    def step(self, substeps: int) -> None:
        """Calls `advance` for each substep of each running row, and puts back any that explodes."""
        running = ~self.arena["paused"]
        self._diverged |= running & out_of_bounds(self.arena["ctrl"])
        before = self.save()
        rows = np.flatnonzero(running)
        readings = []
        for substep in range(substeps):
            forces = np.zeros((len(rows), len(self.columns.is_force)))
            for i in np.flatnonzero(~self._diverged[rows]):
                forces[i] = self.advance(rows[i])
            for row in np.flatnonzero(out_of_bounds(self.qpos, self.qvel)).tolist():
                self._diverged[row] = True
                self.qpos[row], self.qvel[row] = before["qpos"][row], before["qvel"][row]
                self.changed(row, params=False)
            if substep == substeps - 1 or self.columns.needs_every_substep:
                bodies, now = self.observe(rows)
                readings.append(np.where(self.columns.is_force, forces, now))
        held = self._diverged[rows, None]
        self._report(rows, bodies, np.where(held, readings[-1], self.columns.reduce(readings)))

    def set_rows(self, count: int, fields: Sequence[str], restart: bool) -> None:
        """Takes the reset rows, and calls `changed` for each."""
        rows = ResetRows(self.model, self.arena, count, fields)
        ids = rows.ids
        for name, values in rows.state.items():
            getattr(self, name)[ids] = values
        for name, values in rows.params.items():
            self.params[name][ids] = self.arena[name][ids] = values
        if restart:
            self._diverged[ids] = False
            for name, values in self.memory.items():
                values[ids] = self.initial_memory.get(name, 0)
        self._diverged[ids] |= rows.diverged
        for row in ids:
            self.changed(row, bool(rows.params))
        bodies, now = self.observe(ids)
        self._report(ids, bodies, self.columns.without_a_step(now, self.arena["sensors"][ids], restart))

    def save(self) -> dict[str, np.ndarray]:
        """A copy of the state, the parameters and the subclass's `memory`."""
        return {name: values.copy() for name, values in self._private().items()}

    def load(self, saved: Mapping[str, np.ndarray]) -> None:
        """Takes back what `save` gave, and calls `changed` for every row."""
        saved = {**self.initial_memory, **saved}  # An earlier release may have kept less.
        for name, values in self._private().items():
            values[:] = saved[name]
        for row in range(self.arena.num_envs):
            self.changed(row, bool(self.params))

    def _private(self) -> dict[str, np.ndarray]:
        own = {"qpos": self.qpos, "qvel": self.qvel, "diverged": self._diverged}
        return {**own, **self.params, **self.memory}

    def _report(self, rows: np.ndarray, bodies: np.ndarray, sensors: np.ndarray) -> None:
        arena = self.arena
        arena["qpos"][rows], arena["qvel"][rows] = self.qpos[rows], self.qvel[rows]
        arena["diverged"][rows] = self._diverged[rows]
        arena["bodies"][rows], arena["sensors"][rows] = bodies, sensors
