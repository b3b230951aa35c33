"""The model's fields that vary by environment, side by side in one row."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from abreast.arena import nominal
from abreast.jit.rows import Rows
from abreast.jit.values import Real, elementwise, single

# Needed only for a geom that touches, and most don't.
_READ_ON_DEMAND = frozenset(["geom_friction", "geom_solref", "geom_solimp", "geom_quat"])


class ParamLayout:
    """Where in an environment's row each of the fields `params` lies. `size` is the row's length."""

    def __init__(self, model: mujoco.MjModel, params: tuple[str, ...]) -> None:
        self.size = 0
        self._columns = {}
        self._spans = {}
        for name in params:
            field = nominal(model, name)
            self._columns[name] = self.size + np.arange(field.size).reshape(field.shape)
            self._spans[name] = slice(self.size, self.size + field.size)
            self.size += field.size

    def views(self, table: Any) -> Mapping[str, Any]:
        """Each field's part of an array or a tensor of rows, shaped (rows, *the field's shape)."""
        return {
            name: table[:, self._spans[name]].reshape(len(table), *columns.shape)
            for name, columns in self._columns.items()
        }

    def fields(self, rows: Rows) -> dict[str, Any]:
        """Each field's lane values, read from `rows`, in the form that `Model` takes."""
        lazy = {name: _LazyField(rows, columns) for name, columns in self._columns.items()}
        return {name: field if name in _READ_ON_DEMAND else field[:] for name, field in lazy.items()}


class _LazyField:
    """Reads only the elements that are asked for, by an index that may be known only at run time."""

    def __init__(self, rows: Rows, columns: np.ndarray) -> None:
        self._read = elementwise(lambda column: single(rows.column(column)))
        self._columns = columns

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, Real):
            return self._read(self._columns[0].astype(object) + index * self._columns.shape[1])
        return self._read(self._columns[index])
