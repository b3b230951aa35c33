"""Loads a user's own Python file."""

import importlib.util
import pkgutil
import sys
import uuid
from pathlib import Path
from types import ModuleType
from typing import Any

MODULE_PREFIX = "abreast_user_"


def load_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    # A name of its own, so that a file called random.py hides nothing.
    spec = importlib.util.spec_from_file_location(f"{MODULE_PREFIX}{uuid.uuid4().hex}", path.resolve())
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load_object(reference: str, folder: Path = Path()) -> Any:
    """From "file.py:name", with the file sought from `folder`, or from "module:name"."""
    where, _, name = reference.rpartition(":")
    try:
        if where.endswith(".py"):
            return getattr(load_file(folder / Path(where).expanduser()), name)
        return pkgutil.resolve_name(f"{where}:{name}")
    except (AttributeError, ModuleNotFoundError, ValueError) as error:
        raise ValueError(
            f"cannot find {reference!r}, which should be file.py:name or module:name ({error})"
        ) from None
