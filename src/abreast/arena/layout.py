"""Where each array lies in a flat buffer, and the JSON descriptor that says so."""

from __future__ import annotations

import json
import math
import sys
from dataclasses import asdict, dataclass
from typing import Any, Mapping, Sequence

import numpy as np

VERSION = 1
ALIGNMENT = 256


@dataclass(frozen=True)
class Field:
    """An array with one row for each environment. Offsets and strides are in bytes."""

    block: str
    dtype: str
    shape: tuple[int, ...]
    offset: int
    row_stride: int


@dataclass(frozen=True)
class Layout:
    """The map of an arena: where each named array lies in one buffer of `nbytes` bytes.

    Two processes that hold the same layout can share the buffer, each with views of its own.
    """

    num_envs: int
    nbytes: int
    blocks: dict[str, tuple[int, int]]
    """Where each block starts and ends."""
    fields: dict[str, Field]

    @staticmethod
    def of(
        num_envs: int, blocks: Mapping[str, Sequence[Mapping[str, tuple[str, tuple[int, ...]]]]]
    ) -> Layout:
        """Lays out blocks of tables. A table's fields, each a dtype and a row's shape, share their rows."""
        end, spans, fields = 0, {}, {}
        for block, tables in blocks.items():
            start = end
            for table in tables:
                sizes = [np.dtype(dtype).itemsize * math.prod(shape) for dtype, shape in table.values()]
                for i, (name, (dtype, shape)) in enumerate(table.items()):
                    fields[name] = Field(block, dtype, shape, end + sum(sizes[:i]), sum(sizes))
                end += -(-num_envs * sum(sizes) // ALIGNMENT) * ALIGNMENT
            spans[block] = (start, end)
        return Layout(num_envs, end, spans, fields)

    def view(self, buffer: Any, name: str) -> Any:
        """One field as a view of `buffer`, which is a NumPy array or a torch tensor of bytes."""
        field = self.fields[name]
        row = np.empty(field.shape, field.dtype)
        if isinstance(buffer, np.ndarray):
            strides = (field.row_stride, *row.strides) if row.size else None
            return np.ndarray((self.num_envs, *row.shape), row.dtype, buffer, field.offset, strides)
        typed = buffer.view(getattr(sys.modules["torch"], field.dtype))[field.offset // row.itemsize :]
        steps = [stride // row.itemsize for stride in (field.row_stride, *row.strides)]
        return typed.as_strided((self.num_envs, *row.shape), steps)

    def names_in(self, block: str) -> list[str]:
        """The names of the fields in a block, such as "inputs" or "outputs"."""
        return [name for name, field in self.fields.items() if field.block == block]

    def to_json(self) -> str:
        """The layout as JSON with a version, to hand to another process."""
        return json.dumps({"version": VERSION, **asdict(self)})

    @staticmethod
    def from_json(text: str) -> Layout:
        """Reads what `to_json` wrote, and refuses any other version."""
        stored = json.loads(text)
        if stored.get("version") != VERSION:
            raise ValueError(f"the arena has version {stored.get('version')}, and this side reads {VERSION}")
        blocks = {name: tuple(span) for name, span in stored["blocks"].items()}
        fields = {name: Field(**{**f, "shape": tuple(f["shape"])}) for name, f in stored["fields"].items()}
        return Layout(stored["num_envs"], stored["nbytes"], blocks, fields)
