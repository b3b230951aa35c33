"""Engines with a fault that the conformance suite should find."""

import numpy as np

from abreast.engines.mujoco import MujocoEngine


class IgnoresResets(MujocoEngine):
    def set_rows(self, count, fields, restart):
        super().set_rows(count, fields, restart=False)


class SwapsVelocities(MujocoEngine):
    def _report(self, rows):
        super()._report(rows)
        self._arena["bodies"][rows, :, 7:] = np.roll(self._arena["bodies"][rows, :, 7:], 3, -1)


class MixesRows(MujocoEngine):
    def step(self, substeps):
        self._arena["ctrl"] += 1e-6 * np.nan_to_num(self._arena["ctrl"][0])
        super().step(substeps)
