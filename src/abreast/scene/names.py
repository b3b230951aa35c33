"""From a model's names to its ids, and back for messages."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

import mujoco
from mujoco import mjtObj

_COUNTS = {"joint": "njnt", "camera": "ncam", "material": "nmat", "texture": "ntex", "equality": "neq"}
"""The fields of `MjModel` whose names shorten the kind's."""


def find(model: mujoco.MjModel, type_: mjtObj, name: str | int) -> int:
    """An element's id, from its name. One with no name can be given by its id."""
    kind = mujoco.mju_type2Str(type_)
    if isinstance(name, int) and 0 <= name < len(names(model, type_)):
        return name
    if not isinstance(name, str):
        raise TypeError(f"a {kind} is given by its name, not by {name!r}")
    index = mujoco.mj_name2id(model, type_, name)
    if index < 0:
        raise ValueError(f"the scene has no {kind} named {name!r}; {_hint(model, type_, name)}")
    return index


def matching(model: mujoco.MjModel, type_: mjtObj, pattern: str) -> list[int]:
    """The elements whose whole name matches a regular expression, or is that very text."""
    try:
        found = [
            i for i, name in enumerate(names(model, type_)) if name == pattern or re.fullmatch(pattern, name)
        ]
    except re.error as error:
        raise ValueError(
            f"{pattern!r} is not a regular expression ({error}); '.*' matches any text"
        ) from None
    if not found:
        raise ValueError(
            f"no {mujoco.mju_type2Str(type_)} matches {pattern!r}; {_hint(model, type_, pattern)}"
        )
    return found


def _hint(model: mujoco.MjModel, type_: mjtObj, wanted: str) -> str:
    known = [name for name in names(model, type_) if name]
    close = difflib.get_close_matches(wanted, known) or known[:8]
    return f"try {', '.join(map(repr, close))}" if close else "the scene has none with a name"


def names(model: mujoco.MjModel, type_: mjtObj) -> list[str]:
    """The name of every element of a kind, in order. An element with no name gives an empty string."""
    kind = mujoco.mju_type2Str(type_)
    count = getattr(model, _COUNTS.get(kind, f"n{kind}"))
    return [mujoco.mj_id2name(model, type_, index) or "" for index in range(count)]


def describe(model: mujoco.MjModel, type_: mjtObj, index: int) -> str:
    """An element in words for a message, such as "body 'base'", or "body #3" if it has no name."""
    name = mujoco.mj_id2name(model, type_, index)
    # Few geoms of a URDF have a name, and a number alone says little.
    if not name and type_ == mjtObj.mjOBJ_GEOM and (body := model.body(model.geom_bodyid[index]).name):
        return f"geom #{index} of {body!r}"
    return f"{mujoco.mju_type2Str(type_)} {name!r}" if name else f"{mujoco.mju_type2Str(type_)} #{index}"


def twin_name(swaps: Mapping[str, str], name: str) -> str:
    """`name` in the mirror. A swap of the whole name comes before a swap of a part."""
    for one, other in sorted(swaps.items(), key=lambda pair: name not in pair):
        if one in name or other in name:
            return one.join(part.replace(one, other) for part in name.split(other))
    return name


def word(member: Any) -> str:
    """A member of one of MuJoCo's enumerations as a word: mjINT_RK4 gives rk4."""
    return member.name.partition("_")[2].lower()
