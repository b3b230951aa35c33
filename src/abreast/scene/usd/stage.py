"""Opens a stage, and gives its prims with their places in the world: in metres, with z up."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np
from pxr import Tf, Usd, UsdGeom, UsdPhysics, UsdUtils

from abreast.scene.editing.notes import Notes

MOST_PRIMS = 200_000
START = Usd.TimeCode.EarliestTime()
_Y_TO_Z = np.array([[1.0, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])


class Node(NamedTuple):
    """A prim, and the matrix from its own coordinates to the world's."""

    prim: Any
    matrix: np.ndarray
    is_copy: bool = False
    """Whether a point instancer has put it there."""


class Stage:
    """A file with all that it refers to. `metres` and `kilograms` are its units."""

    def __init__(self, path: Path, notes: Notes) -> None:
        # While this lives, USD's complaints go to it, and not to the terminal.
        self._listener = UsdUtils.CoalescingDiagnosticDelegate()
        try:
            self.usd = Usd.Stage.Open(str(path))
        except Tf.ErrorException as error:
            raise ValueError(f"it cannot be read as USD: {error.args[0].commentary}") from None
        for fault in self.usd.GetCompositionErrors():
            raise ValueError(f"a part of it is missing: {fault}")
        self.metres = UsdGeom.GetStageMetersPerUnit(self.usd)
        self.kilograms = UsdPhysics.GetStageKilogramsPerUnit(self.usd)
        if not (0 < self.metres < np.inf and 0 < self.kilograms < np.inf):
            raise ValueError("its metersPerUnit and kilogramsPerUnit must be above zero")
        if not UsdGeom.StageHasAuthoredMetersPerUnit(self.usd):
            notes.add("took lengths as centimetres, as USD does where there is no metersPerUnit")
        if not self.usd.HasAuthoredMetadata("upAxis"):
            notes.add("took y as up, as USD does where there is no upAxis")
        upright = _Y_TO_Z if UsdGeom.GetStageUpAxis(self.usd) == "Y" else np.eye(4)
        self.world = upright @ np.diag([self.metres] * 3 + [1])
        """From the stage's coordinates to ours."""
        self._transforms = UsdGeom.XformCache(START)
        self.nodes = list(itertools.islice(self._below(self.usd.GetPseudoRoot(), None), MOST_PRIMS + 1))
        if len(self.nodes) > MOST_PRIMS:
            raise ValueError(f"it has more than the {MOST_PRIMS:,} prims that a scene may have")
        self.prims = [node.prim for node in self.nodes]

    def prims_of(self, schema: type) -> list[Any]:
        """The prims of one type, such as `UsdPhysics.Joint`."""
        return [prim for prim in self.prims if prim.IsA(schema)]

    def matrix_of(self, prim: Any) -> np.ndarray:
        """From a prim's own coordinates to the world's."""
        matrix = self.world @ np.array(self._transforms.GetLocalToWorldTransform(prim)).T
        if not np.isfinite(matrix).all():
            raise ValueError(f"the transform of {prim.GetPath()} is not finite")
        return matrix

    def _below(self, root: Any, moved: np.ndarray | None) -> Iterator[Node]:
        """For a point instancer's copy, `moved` is the matrix that takes it from its prototype."""
        prims = iter(Usd.PrimRange(root, Usd.TraverseInstanceProxies()))
        for prim in prims:
            matrix = self.matrix_of(prim)
            yield Node(prim, matrix) if moved is None else Node(prim, moved @ matrix, is_copy=True)
            if prim.IsA(UsdGeom.PointInstancer):
                prims.PruneChildren()
                for prototype, own in self._copies(prim):
                    yield from self._below(prototype, own if moved is None else moved @ own)

    def _copies(self, prim: Any) -> Iterator[tuple[Any, np.ndarray]]:
        instancer = UsdGeom.PointInstancer(prim)
        prototypes = list(map(self.usd.GetPrimAtPath, instancer.GetPrototypesRel().GetTargets()))
        if not all(prototypes):
            raise ValueError(f"{prim.GetPath()} has a prototype that is missing")
        places = instancer.ComputeInstanceTransformsAtTime(
            START, START, instancer.IncludeProtoXform, instancer.IgnoreMask
        )
        is_shown = instancer.ComputeMaskAtTime(START) or [True] * len(places)
        matrix = self.matrix_of(prim)
        inverses = [np.linalg.pinv(self.matrix_of(prototype)) for prototype in prototypes]
        for number, place, shown in zip(value(prim, "protoIndices", []), places, is_shown, strict=False):
            if shown:
                yield prototypes[number], matrix @ np.array(place).T @ inverses[number]


def value(prim: Any, name: str, default: Any = None) -> Any:
    """An attribute's, as the stage begins. It is read even if this USD does not know its schema."""
    found = attribute.Get(START) if (attribute := prim.GetAttribute(name)) else None
    return default if found is None else found


def schemas(prim: Any) -> list[str]:
    """The names of those that are applied to a prim, known to this USD or not."""
    return list(prim.GetPrimTypeInfo().GetAppliedAPISchemas())


def rigid(matrix: np.ndarray) -> np.ndarray:
    """The nearest pose to a transform: without its scale, its shear and any mirroring."""
    left, _, right = np.linalg.svd(matrix[:3, :3])
    pose = matrix.copy()
    pose[:3, :3] = left @ right * np.sign(np.linalg.det(left @ right))
    return pose


def pose_of(pos: Any, quat: Any) -> np.ndarray:
    """The matrix of a position and one of USD's quaternions."""
    wxyz = np.array([quat.GetReal(), *quat.GetImaginary()])
    rot = np.zeros(9)
    pose = np.eye(4)
    mujoco.mju_normalize4(wxyz)
    mujoco.mju_quat2Mat(rot, wxyz)
    pose[:3] = np.column_stack([rot.reshape(3, 3), pos])
    return pose


def placement(pose: np.ndarray) -> dict[str, np.ndarray]:
    """The `pos` and `quat` of a pose's matrix."""
    mujoco.mju_mat2Quat(quat := np.zeros(4), pose[:3, :3].ravel())
    return {"pos": pose[:3, 3].copy(), "quat": quat}


class Names:
    """Gives prims their own short names, with a number where one is taken."""

    def __init__(self, *taken: str) -> None:
        self._counts = dict.fromkeys(taken, 1)

    def new(self, wanted: str) -> str:
        """One that has not been given yet."""
        name = wanted
        while name in self._counts:
            self._counts[wanted] += 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._counts[name] = 1
        return name
