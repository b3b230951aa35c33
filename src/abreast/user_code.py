"""Loads a user's own Python file. As a script can, it may import the modules beside it."""

import contextlib
import functools
import importlib
import importlib.util
import os
import pkgutil
import site
import sys
import sysconfig
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

MODULE_PREFIX = "abreast_user_"

_folders: list[str] = []
"""Those that users' modules were imported from, with the latest first."""


def load_file(path: Path, location: Path | None = None) -> ModuleType:
    """Runs a file anew. With a `location`, it runs as if it lay there."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    location = (location or path).resolve()
    # A name of its own, so that a file called random.py hides nothing.
    spec = importlib.util.spec_from_file_location(f"{MODULE_PREFIX}{uuid.uuid4().hex}", location)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Not through Python's cache, which misses an edit within the same second.
    code = compile(path.read_bytes(), str(path.resolve()), "exec", dont_inherit=True)
    with importing_from(location.parent):
        exec(code, vars(module))
    return module


@contextlib.contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Within, imports look in this folder first. Afterwards they look there last, to hide nothing."""
    entry = str(folder)
    was_searched = entry in sys.path and entry not in _folders
    displaced = {
        name: sys.modules.pop(name)
        for name, root in users_modules().items()
        if root != folder and module_file(folder, name.partition(".")[0])
    }
    # Another project's `helper` stays forgotten, but one that the caller imported comes back.
    callers = {name: x for name, x in displaced.items() if str(import_root(vars(x))) not in _folders}
    importlib.invalidate_caches()
    sys.path.insert(0, entry)
    try:
        yield
    finally:
        sys.modules.update(callers)
        with contextlib.suppress(ValueError):
            sys.path.remove(entry)
        if not was_searched:
            _folders[:] = dict.fromkeys([entry, *_folders])
            sys.path[:] = [*(x for x in sys.path if x not in _folders), *_folders]


def forget_modules_beside(path: Path) -> None:
    """Has the modules that an earlier `load_file` imported from beside a file be read anew."""
    for name, root in users_modules().items():
        if root == path.resolve().parent and str(root) in _folders:
            del sys.modules[name]


def users_modules() -> dict[str, Path]:
    """Each imported module that is neither installed nor ours, and the folder that it was found in."""
    roots = {name: import_root(getattr(x, "__dict__", {})) for name, x in list(sys.modules.items())}
    return {name: root for name, root in roots.items() if root and not name.startswith(("__", MODULE_PREFIX))}


def import_root(module_globals: Mapping[str, Any]) -> Path | None:
    """The entry of `sys.path` that a module came from, unless it is installed or ours."""
    name = str(module_globals.get("__name__"))
    is_package = "__path__" in module_globals
    file = module_globals.get("__file__")
    if file is None and type(module_globals.get("__path__")).__name__ == "_NamespacePath":
        file = next((str(Path(x, "__init__.py")) for x in module_globals["__path__"]._path), None)
    if not isinstance(file, str) or is_installed(file) or not Path(file).is_absolute():
        return None
    folders = Path(file).parents
    return folders[min(name.count(".") + is_package, len(folders) - 1)]


def is_installed(file: str) -> bool:
    """Whether a file belongs to Python, to an installed package or to Abreast."""
    return file.startswith(_installed_folders())


def is_users(module_globals: Mapping[str, Any]) -> bool:
    """Whether a module is a file that `load_file` ran, or came from beside one."""
    was_run = str(module_globals.get("__name__")).startswith(MODULE_PREFIX)
    return was_run or str(import_root(module_globals)) in _folders


def module_file(folder: Path, name: str) -> Path | None:
    """Where a module of this dotted name lies in a folder, if it does. A namespace package is its folder."""
    stem = folder.joinpath(*name.split("."))
    files = (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))
    return next((x for x in files if x.is_file()), stem if any(stem.glob("*.py")) else None)


@functools.cache
def _installed_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), site.getusersitepackages(), str(Path(__file__).parent)]
    # On Windows the list of site folders has the whole environment, which may be the user's project.
    folders += [x for x in site.getsitepackages() if x != sys.prefix]
    folders += [str(Path(sys.base_prefix, "DLLs"))]
    return tuple(form(x) + os.sep for x in folders for form in (os.path.abspath, os.path.realpath))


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
