"""Finds the kernel for a call's models. What differs among them, or from earlier calls, goes into the lanes.

Each call compares the models' bytes with those that the kernels were made from, so no edit goes unnoticed.
"""

import copy
import ctypes
import threading
from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from abreast.engines.lanes import warn_if_cut_short
from abreast.lanes.horizon import Shape
from abreast.rollout.horizon import Horizon, unsupported
from abreast.scene.params import PARAMS

VARIABLE = frozenset(PARAMS).union(
    """body_gravcomp jnt_axis jnt_range jnt_actfrcrange jnt_solref jnt_solimp dof_solref dof_solimp eq_data
    eq_solref eq_solimp tendon_stiffness tendon_damping tendon_range tendon_lengthspring actuator_gear
    actuator_ctrlrange qpos0 qpos_spring body_invweight0 dof_invweight0 tendon_invweight0 tendon_length0
    """.split()  # noqa: SIM905
)
"""The fields that may have a value for each lane."""

_MOST_KERNELS = 8
"""For one kind of model. A program that edits another field before each call would compile without end."""
_UNREAD = (
    "tex_", "mat_", "light_", "skin_", "key_", "numeric_", "text_", "tuple_", "cam_", "bvh_", "oct_",
    "mesh_normal", "mesh_texcoord", "mesh_face", "mesh_graph", "mesh_poly",
)  # fmt: skip
"""Beginnings of the names of fields that the physics has no use for, or that follow from others."""
_DERIVED = frozenset(
    """body_subtreemass body_sameframe geom_sameframe site_sameframe geom_rbound geom_aabb dof_M0 dof_length
    actuator_acc0 actuator_length0 site_rgba tendon_rgba""".split()  # noqa: SIM905
)
"""Likewise, by their whole names."""


class NotCoveredError(Exception):
    """Lanes cannot take a call, for the reason that this holds."""


class _Layout:
    """Where in a model's one block of memory its fields lie. To read them one by one would take too long."""

    def __init__(self, model: mujoco.MjModel) -> None:
        arrays = ((name, getattr(model, name)) for name in dir(model) if not name.startswith(("_", *_UNREAD)))
        places = sorted(
            (x.ctypes.data - _start(model), x.nbytes, name)
            for name, x in arrays
            if isinstance(x, np.ndarray) and x.size and name not in _DERIVED
        )
        places = [place for place in places if 0 <= place[0] < model.nbuffer]
        self._spans: list[list[int]] = []
        self.columns: dict[str, slice] = {}
        """Of a snapshot, for each field."""
        taken = 0
        for offset, size, name in places:
            if not self._spans or offset > self._spans[-1][1] + 4096:
                self._spans.append([offset, offset])
            taken += offset + size - self._spans[-1][1]
            self._spans[-1][1] = offset + size
            self.columns[name] = slice(taken - size, taken)
        self.columns["gravity"] = slice(taken, taken + model.opt.gravity.nbytes)

    def snapshot(self, model: mujoco.MjModel) -> bytes:
        """All of a model's bytes that matter, but for its options."""
        start = _start(model)
        spans = [ctypes.string_at(start + first, last - first) for first, last in self._spans]
        return b"".join([*spans, model.opt.gravity.tobytes()])

    def differences(self, snapshots: Sequence[bytes]) -> set[str]:
        """The fields in which they are not all the same."""
        first, *others = (np.frombuffer(own, np.uint8) for own in snapshots)
        differs = np.zeros(len(first), bool)
        for other in others:
            differs |= first != other
        return {name for name, columns in self.columns.items() if differs[columns].any()}


def _start(model: mujoco.MjModel) -> int:
    return int(model.qpos0.ctypes.data)


def _options(model: mujoco.MjModel) -> mujoco.MjOption:
    options = copy.copy(model.opt)
    options.gravity = 0
    return options


class _Kernel(NamedTuple):
    """A compiled model, or why there is none."""

    shape: Shape
    snapshot: bytes
    options: mujoco.MjOption
    fixed: np.ndarray
    """Which of the snapshot's bytes are compiled in."""
    horizon: Horizon | str


class _Family:
    """The kernels of models that have the same elements."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._layout = _Layout(model)
        self._kernels: list[_Kernel] = []

    def kernel_for(self, models: Sequence[mujoco.MjModel], wanted: Shape) -> tuple[Horizon, np.ndarray]:
        """The kernel, and a row of its parameters for each model."""
        options = _options(models[0])
        if any(model.opt != models[0].opt and _options(model) != options for model in models[1:]):
            raise NotCoveredError("the models differ in their options")
        snapshots = [self._layout.snapshot(model) for model in models]
        distinct = list(dict.fromkeys(snapshots)) if len(snapshots) > 1 else snapshots
        alike = [x for x in self._kernels if x.options == options and x.shape[1:] == wanted[1:]]
        kernel = next((x for x in reversed(alike) if all(_fits(x, own) for own in distinct)), None)
        kernel = kernel or self._compile(models[0], distinct, alike, wanted)
        if isinstance(kernel.horizon, str):
            raise NotCoveredError(kernel.horizon)
        columns = [self._layout.columns[name] for name in kernel.shape.params]
        values = b"".join(own[place] for own in snapshots for place in columns)
        return kernel.horizon, np.frombuffer(values).reshape(len(models), -1)

    def _compile(
        self, model: mujoco.MjModel, snapshots: list[bytes], alike: list[_Kernel], wanted: Shape
    ) -> _Kernel:
        params = self._layout.differences(snapshots)
        if not params <= VARIABLE:
            raise NotCoveredError(f"the models differ in {', '.join(sorted(params - VARIABLE))}")
        for earlier in alike[-1:]:
            # What has been edited once will be again.
            edited = self._layout.differences([earlier.snapshot, snapshots[0]])
            params |= {*earlier.shape.params, *edited} & VARIABLE
        if sum(x.shape[1:] == wanted[1:] for x in self._kernels) >= _MOST_KERNELS:
            raise NotCoveredError(f"this model has been compiled after {_MOST_KERNELS} edits already")

        shape = wanted._replace(params=tuple(sorted(params)))
        fixed = np.zeros(len(snapshots[0]), bool)
        for name, columns in self._layout.columns.items():
            fixed[columns] = name not in params
        own = copy.copy(model)
        if not (reasons := unsupported(own, shape)):
            warn_if_cut_short(own)
        horizon = "; ".join(reasons) or Horizon(own, shape)
        self._kernels.append(_Kernel(shape, snapshots[0], _options(own), fixed, horizon))
        return self._kernels[-1]


def _fits(kernel: _Kernel, snapshot: bytes) -> bool:
    if snapshot == kernel.snapshot:
        return True
    differs = np.frombuffer(snapshot, np.uint8) != np.frombuffer(kernel.snapshot, np.uint8)
    return not (differs & kernel.fixed).any()


_families: dict[tuple[object, ...], _Family] = {}
_lock = threading.Lock()


def kernel_for(models: Sequence[mujoco.MjModel], wanted: Shape) -> tuple[Horizon, np.ndarray]:
    """The kernel for a model for each rollout, and its parameters. It raises `NotCoveredError`."""
    places: dict[int, int] = {}
    rows = [places.setdefault(id(model), len(places)) for model in models]
    distinct = list({id(model): model for model in models}.values())
    if not distinct[0].nv:
        raise NotCoveredError("nothing in the model moves")
    if len(kinds := set(map(_kind, distinct))) > 1:
        raise NotCoveredError("the models differ in their elements")
    with _lock:
        if (kind := kinds.pop()) not in _families:
            _families[kind] = _Family(distinct[0])
        horizon, params = _families[kind].kernel_for(distinct, wanted)
    return horizon, params[rows]


def _kind(model: mujoco.MjModel) -> tuple[object, ...]:
    """Equal for models whose fields have the same sizes."""
    return model.nbuffer, model._sizes.tobytes()
