"""A compiled model for a process that has another MuJoCo, or none."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, Mapping

import numpy as np

VERSION = 1


class PlainModel:
    """`MjModel`'s sizes and arrays under their own names, with its options in `opt`, and also:

    - `jnt_kind`, `geom_kind`, `site_kind`, `sensor_kind`, `sensor_objkind` and `sensor_refkind`:
      each type as a word, such as "hinge", since MuJoCo renumbers its types between versions;
    - `body_names`, `jnt_names`, `geom_names`, `actuator_names` and `sensor_names`;
    - `pairs`: a row of two geoms for each pair that may touch;
    - `mjcf` and `assets`, for an engine that asks for them.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        if arrays.get("version") != VERSION:
            raise ValueError(f"the model has version {arrays.get('version')}, and this side reads {VERSION}")
        groups: dict[str, dict[str, Any]] = {"": {}, "opt": {}, "assets": {}}
        for path, values in arrays.items():
            group, name = path.split("/", 1) if "/" in path else ("", path)
            groups[group][name] = values if values.ndim else values.item()
        self.fields = groups[""]
        self.opt = SimpleNamespace(**groups["opt"])
        self.assets = {name: content.tobytes() for name, content in groups["assets"].items()}

    def __getattr__(self, name: str) -> Any:
        if name not in self.fields:
            raise AttributeError(f"the model has no {name!r}")
        return self.fields[name]
