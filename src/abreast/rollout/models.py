"""Finds the kernel for a call's models. What differs among them, or from earlier calls, goes into the lanes.

Each call compares the models' bytes with those that the kernels were made from, so no edit goes unnoticed.
"""

import array
import copy
import ctypes
import functools
import operator
import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from abreast.engines.lanes import warn_if_cut_short
from abreast.jit.codegen import Target
from abreast.jit.kernel import Kernel
from abreast.lanes import build, support
from abreast.lanes.horizon import Arrays, Settings, horizon_program, physical_sensors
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
    actuator_acc0 actuator_length0 site_rgba tendon_rgba tree_sleep_policy""".split()  # noqa: SIM905
)
"""Likewise, by their whole names."""


class NotCoveredError(Exception):
    """Lanes cannot take a call, for the reason that this holds."""


class Horizon:
    """A model's rollout kernel, for any thread to call. It is compiled on the spot, or found in the cache."""

    def __init__(self, model: mujoco.MjModel, settings: Settings) -> None:
        self._target = Target.host().in_double() if settings.precision == "double" else Target.host()
        program = functools.partial(horizon_program, model, settings)
        self._code = build.compiled(program, model, settings, self._target, "this model's rollouts")
        self._idle: defaultdict[int, deque[Kernel]] = defaultdict(deque)
        """By their threads. Each has its own scratch memory, so callers at the same time need one each."""

    def __call__(self, arrays: Arrays[np.ndarray], threads: int) -> None:
        """Fills the outputs. All arrays must be C-contiguous, and of the right sizes."""
        addresses = [values.ctypes.data for values in arrays]
        try:
            kernel = self._idle[threads].pop()
        except IndexError:
            kernel = Kernel(self._code, self._target, addresses, threads)
        kernel.addresses[:] = [*addresses]
        rollouts, steps, _ = arrays.state.shape
        kernel(np.arange(rollouts), steps)
        self._idle[threads].append(kernel)


class _Layout:
    """Where in a model's one block of memory its fields lie. To read them one by one would take too long."""

    def __init__(self, model: mujoco.MjModel) -> None:
        fields = ((name, getattr(model, name)) for name in dir(model) if _is_read(name))
        places = sorted(
            (x.ctypes.data - _start(model), x.nbytes, name)
            for name, x in fields
            if isinstance(x, np.ndarray) and x.size
        )
        places = [place for place in places if 0 <= place[0] < model.nbuffer]
        self._spans: list[list[int]] = []
        self.columns: dict[str, slice] = {}
        """Of a snapshot, for each field and each option."""
        taken = 0
        for offset, size, name in places:
            if not self._spans or offset > self._spans[-1][1] + 4096:
                self._spans.append([offset, offset])
            taken += offset + size - self._spans[-1][1]
            self._spans[-1][1] = offset + size
            self.columns[name] = slice(taken - size, taken)

        # The options lie elsewhere, and `MjOption`'s own `==` takes as long as a small rollout.
        options = [name for name in dir(model.opt) if not name.startswith("_")]
        vectors = [name for name in options if np.ndim(getattr(model.opt, name))]
        numbers = [name for name in options if name not in vectors]
        self._vectors_of = operator.attrgetter(*vectors)
        self._numbers_of = operator.attrgetter(*numbers)
        for name in vectors + numbers:
            size = np.asarray(getattr(model.opt, name), float).nbytes
            self.columns[name] = slice(taken, taken + size)
            taken += size

    def snapshot(self, model: mujoco.MjModel) -> bytes:
        """All of a model's bytes that matter."""
        start = _start(model)
        spans = [ctypes.string_at(start + first, last - first) for first, last in self._spans]
        return b"".join([*spans, *self._vectors_of(model.opt), array.array("d", self._numbers_of(model.opt))])

    def differences(self, snapshots: Sequence[bytes]) -> set[str]:
        """The fields in which they are not all the same."""
        first, *others = (np.frombuffer(own, np.uint8) for own in snapshots)
        differs = np.zeros(len(first), bool)
        for other in others:
            differs |= first != other
        return {name for name, columns in self.columns.items() if differs[columns].any()}


def _is_read(field: str) -> bool:
    """A material's colour counts, since a rangefinder sees through what is transparent."""
    return field == "mat_rgba" or not (field.startswith(("_", *_UNREAD)) or field in _DERIVED)


def _start(model: mujoco.MjModel) -> int:
    return int(model.qpos0.ctypes.data)


class _Compiled(NamedTuple):
    """A model as it was when it was compiled."""

    snapshot: bytes
    params: tuple[str, ...]
    fixed: np.ndarray
    """Which of the snapshot's bytes are compiled in."""
    horizon: Horizon | str
    """Its kernel, or why there is none."""

    def fits(self, snapshot: bytes) -> bool:
        if snapshot == self.snapshot:
            return True
        differs = np.frombuffer(snapshot, np.uint8) != np.frombuffer(self.snapshot, np.uint8)
        return not (differs & self.fixed).any()


class _Family:
    """The kernels of models that have the same elements, for one kind of control and one precision."""

    def __init__(self, model: mujoco.MjModel, settings: Settings) -> None:
        self._layout = _Layout(model)
        self._settings = settings
        self._compiled: list[_Compiled] = []

    def kernel_for(self, models: Sequence[mujoco.MjModel]) -> tuple[Horizon, np.ndarray]:
        """The kernel, and a row of its parameters for each model."""
        snapshots = [self._layout.snapshot(model) for model in models]
        distinct = list(dict.fromkeys(snapshots)) if len(snapshots) > 1 else snapshots
        compiled = next((x for x in reversed(self._compiled) if all(map(x.fits, distinct))), None)
        compiled = compiled or self._compile(copy.copy(models[0]), distinct)
        if isinstance(compiled.horizon, str):
            raise NotCoveredError(compiled.horizon)
        columns = [self._layout.columns[name] for name in compiled.params]
        values = b"".join(own[place] for own in snapshots for place in columns)
        return compiled.horizon, np.frombuffer(values).reshape(len(models), -1)

    def _compile(self, model: mujoco.MjModel, snapshots: list[bytes]) -> _Compiled:
        varying = self._layout.differences(snapshots)
        if not varying <= VARIABLE:
            raise NotCoveredError(f"the models differ in {', '.join(sorted(varying - VARIABLE))}")
        if len(self._compiled) >= _MOST_KERNELS:
            raise NotCoveredError(f"this model has been compiled after {_MOST_KERNELS} edits already")
        if self._compiled:
            # What has been edited once will be again.
            last = self._compiled[-1]
            varying |= {*last.params, *self._layout.differences([last.snapshot, snapshots[0]])} & VARIABLE

        params = tuple(sorted(varying))
        fixed = np.zeros(len(snapshots[0]), bool)
        for name, columns in self._layout.columns.items():
            fixed[columns] = name not in params
        reasons = support.unsupported(model, physical_sensors(model), params)
        if model.nhistory and not reasons:
            reasons = ["a sensor's history"]
        if not reasons:
            warn_if_cut_short(model)
        horizon = "; ".join(reasons) or Horizon(model, self._settings._replace(params=params))
        self._compiled.append(_Compiled(snapshots[0], params, fixed, horizon))
        return self._compiled[-1]


_families: dict[tuple[object, ...], _Family] = {}
_lock = threading.Lock()


def kernel_for(models: Sequence[mujoco.MjModel], settings: Settings) -> tuple[Horizon, np.ndarray]:
    """The kernel for a model for each rollout, and its parameters. It raises `NotCoveredError`."""
    places: dict[int, int] = {}
    rows = [places.setdefault(id(model), len(places)) for model in models]
    distinct = list({id(model): model for model in models}.values())
    if not distinct[0].nv:
        raise NotCoveredError("nothing in the model moves")
    sizes = {(model.nbuffer, model._sizes.tobytes()) for model in distinct}
    if len(sizes) > 1:
        raise NotCoveredError("the models differ in their elements")
    with _lock:
        if (key := (*sizes, settings)) not in _families:
            _families[key] = _Family(distinct[0], settings)
        horizon, params = _families[key].kernel_for(distinct)
    return horizon, params[rows]
