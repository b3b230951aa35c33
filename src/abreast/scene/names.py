"""From a model's names to its ids, and back for messages."""

import difflib

import mujoco
from mujoco import mjtObj


def find(model: mujoco.MjModel, type_: mjtObj, name: str) -> int:
    kind = mujoco.mju_type2Str(type_)
    if not isinstance(name, str):
        raise TypeError(f"a {kind} is given by its name, not by {name!r}")
    index = mujoco.mj_name2id(model, type_, name)
    if index < 0:
        known = [name for name in names(model, type_) if name]
        close = difflib.get_close_matches(name, known) or known[:8]
        hint = f"try {', '.join(map(repr, close))}" if close else "it has none with a name"
        raise ValueError(f"the scene has no {kind} named {name!r}; {hint}")
    return index


def names(model: mujoco.MjModel, type_: mjtObj) -> list[str]:
    """Of every element of a kind, in order. An element with no name gives an empty string."""
    kind = mujoco.mju_type2Str(type_)
    count = getattr(model, "njnt" if kind == "joint" else f"n{kind}")
    return [mujoco.mj_id2name(model, type_, index) or "" for index in range(count)]


def describe(model: mujoco.MjModel, type_: mjtObj, index: int) -> str:
    name = mujoco.mj_id2name(model, type_, index)
    return f"{mujoco.mju_type2Str(type_)} {name!r}" if name else f"{mujoco.mju_type2Str(type_)} #{index}"
