"""Motion in files of arrays: the npz files of BeyondMimic, mjlab and Holosoma, and GMR's pickles."""

import codecs
import io
import pickle
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from abreast.motion.contents import MOST_BYTES, Contents


def read_npz(path: Path) -> Contents:
    """The base is the first body after the world, unless `joint_pos` is a whole `qpos`, as Holosoma's is."""
    content = path.read_bytes()
    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MOST_BYTES:
            raise ValueError(f"it unpacks to more than {MOST_BYTES // 2**20} MB")
        with np.load(io.BytesIO(content), allow_pickle=False) as stored:
            wanted = ("fps", "joint_pos", "joint_names", "body_pos_w", "body_quat_w")
            arrays = {name: stored[name] for name in wanted if name in stored}
            objects = tuple(name for name in stored if name.startswith("object_"))
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"it is no whole npz file: {error}") from None
    joint_pos = _numbers(arrays, "joint_pos", (None, None))
    frames = len(joint_pos)
    body_pos = _numbers(arrays, "body_pos_w", (frames, None, 3))
    names = arrays["joint_names"].astype(str).ravel().tolist() if "joint_names" in arrays else None
    if names and joint_pos.shape[1] == 7 + len(names):
        kind = "a Holosoma file"
        base_pos, base_quat, joint_pos = np.split(joint_pos, [3, 7], axis=1)
    else:
        kind = "a BeyondMimic or mjlab file"
        body_quat = _numbers(arrays, "body_quat_w", (frames, body_pos.shape[1], 4))
        begins_with_world = body_pos.shape[1] > 1 and not body_pos[:, 0].any()
        base = 1 if begins_with_world else 0
        base_pos, base_quat = body_pos[:, base], body_quat[:, base]
    if names is not None and len(names) != joint_pos.shape[1]:
        raise ValueError(f"it has {len(names)} joint_names for {joint_pos.shape[1]} columns of joint_pos")
    return Contents(
        kind=kind,
        base_pos=base_pos,
        base_quat=base_quat,
        joint_pos=joint_pos,
        usual_quaternion="wxyz",
        fps=_rate(arrays),
        usual_fps=50,
        joint_names=names,
        body_pos=body_pos,
        ignored=objects,
    )


def read_pickle(path: Path) -> Contents:
    """Nothing that the file names is imported or called, so it cannot run code."""
    try:
        stored = _Unpickler(io.BytesIO(path.read_bytes())).load()
    except (pickle.UnpicklingError, EOFError, TypeError, LookupError, AttributeError, MemoryError) as error:
        raise ValueError(f"it is no plain pickle of NumPy arrays: {error}") from None
    if not isinstance(stored, dict):
        raise ValueError("it must hold a dictionary of fps, root_pos, root_rot and dof_pos")
    arrays = {name: x.values if isinstance(x, _Array) else x for name, x in stored.items()}
    base_pos = _numbers(arrays, "root_pos", (None, 3))
    return Contents(
        kind="a GMR pickle",
        base_pos=base_pos,
        base_quat=_numbers(arrays, "root_rot", (len(base_pos), 4)),
        joint_pos=_numbers(arrays, "dof_pos", (len(base_pos), None)),
        usual_quaternion="xyzw",
        fps=_rate(arrays),
    )


def _numbers(arrays: Mapping[str, Any], name: str, shape: tuple[int | None, ...]) -> np.ndarray:
    """None in `shape` stands for any size above zero."""
    if name not in arrays:
        raise ValueError(f"it has no {name}")
    # A pickle's nested lists may share their parts, and unfold to any size.
    if not isinstance(values := arrays[name], np.ndarray) or values.dtype.kind not in "fiu":
        raise ValueError(f"its {name} must be an array of numbers")
    fits = all(wanted in (size, None) for size, wanted in zip(values.shape, shape, strict=False))
    if not (fits and values.ndim == len(shape) and values.size):
        wanted = ", ".join(str(size or "any") for size in shape)
        raise ValueError(f"its {name} has the shape {values.shape}, and not ({wanted})")
    return values.astype(float)


def _rate(arrays: Mapping[str, Any]) -> float | None:
    if (fps := arrays.get("fps")) is None:
        return None
    if isinstance(fps, np.ndarray) and fps.size == 1:
        fps = fps.item()
    if not isinstance(fps, int | float):
        raise ValueError("its fps must be one number")
    return float(fps)


class _Dtype:
    """Stands in for NumPy's, which would take any state that a pickle gives it."""

    def __init__(self, code: str, *_: object) -> None:
        self._code, self._byte_order = code, "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._byte_order = state[1]

    def unpack(self, content: bytes, shape: tuple[int, ...] = (), order: Any = "C") -> np.ndarray | None:
        """An array of numbers. Any other is of no use here."""
        if self._code[:1] not in ("f", "i", "u"):
            return None
        return np.frombuffer(content, self._byte_order + self._code).reshape(shape, order=order)


class _Array:
    """Stands in for NumPy's, which could be made to take bytes for the addresses of objects."""

    def __init__(self, *_: object) -> None:
        self.values: np.ndarray | None = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, is_fortran, content = state[-4:]
        self.values = _Dtype.unpack(dtype, content, shape, "F" if is_fortran else "C")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_ins: dict[tuple[str, str], Any] = {
            ("numpy", "dtype"): _Dtype,
            ("numpy", "ndarray"): None,
            ("numpy", "_reconstruct"): _Array,
            ("numpy", "scalar"): lambda dtype, content: _Dtype.unpack(dtype, content),
            ("numpy", "_frombuffer"): lambda content, dtype, *how: _Dtype.unpack(dtype, content, *how[:2]),
            ("_codecs", "encode"): lambda text, _: codecs.latin_1_encode(text)[0],
            ("collections", "OrderedDict"): lambda: {},
        }
        if (key := (module.partition(".")[0], name)) not in stand_ins:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which could run code")
        found = stand_ins[key]
        # A new function each time, since a pickle can also set attributes on what it is given.
        return found and (lambda *arguments: found(*arguments))
