"""Keeps all that a task is made from, as it is read, for a run folder to hold."""

from __future__ import annotations

import ast
import contextlib
import copy
import hashlib
import importlib.util
import itertools
import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from abreast import tasks, user_code
from abreast.env import Task
from abreast.policy import reads
from abreast.policy.source import BUILT_IN_FOLDER, SOURCE_FOLDER, TASK_FILE, Source, StoredFile, digest
from abreast.tasks import options as task_options
from abreast.tasks.registry import built, is_task_file, task_entries, task_function
from abreast.tasks.settings import settings, with_settings

log = logging.getLogger(__name__)

MOST_BYTES = 500 * 2**20
"""Of the files that one run holds. Of the rest it keeps a digest."""
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/")
_MACHINERY = {"__init__", "fitted", "options", "registry", "settings"}
"""The modules of `abreast.tasks` that are no task."""


class Recording:
    """Builds a task, and notes the options, the overrides, the modules and the data that went into it.

    Each file is kept as it is when first read, so an edit during the start of training is not in the run.
    """

    def __init__(self, task: str) -> None:
        """`task` is a task's name or its file."""
        self._name = task
        self._file = Path(task).expanduser().resolve() if is_task_file(task) else None
        self._working_folder = Path.cwd()
        self._reads_relative_paths = False
        self._contents: dict[Path, bytes] = {}
        self._too_large: dict[Path, str] = {}
        self._built_in: dict[str, bytes] = {}
        self._options: dict[str, Any] = {}
        self._overrides: dict[str, Any] = {}
        self.settings: dict[str, Any] | None = None
        """Those of the task as it was built, before any term has run."""
        if self._file is not None:
            self.add(self._file)

    def function(self) -> Callable[..., Task]:
        """Loads the function that builds the task."""
        if self._file is not None:
            user_code.forget_modules_beside(self._file)
        with self.listening():
            return task_function(self._name)

    def task(
        self, function: Callable[..., Task], options: Mapping[str, Any], overrides: Mapping[str, Any]
    ) -> Task:
        """Calls that function with these options, and then changes these settings."""
        self._options = task_options.to_stored(options)
        self._overrides = dict(overrides)
        for value in options.values():
            self._add_if_named(value)
        with self.listening():
            task = built(function, self._name, options)
        self._add_if_named(task.scene)
        task = with_settings(task, overrides)
        self.settings = settings(task)
        return task

    def with_overrides(self, task: Task, overrides: Mapping[str, Any]) -> Recording:
        """The recording of `task`, which is the one that was built with these settings changed."""
        changed = copy.copy(self)
        changed._overrides = self._overrides | dict(overrides)
        changed.settings = settings(task)
        return changed

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Within, whatever the task's own code reads or imports is kept."""
        with reads.noticing(self._notice):
            yield
        self._keep_built_in()

    def add(self, path: str | os.PathLike[str]) -> None:
        """Keeps a file, and with a module, those beside it that it imports anywhere."""
        file = reads.absolute(path)
        if not reads.is_file(file):
            return
        self._reads_relative_paths |= not Path(path).is_absolute()
        if file in self._contents or file in self._too_large:
            return
        if file.stat().st_size + sum(map(len, self._contents.values())) > MOST_BYTES:
            log.warning(
                "The run will not hold %s: its files are limited to %d MB.", file, MOST_BYTES // 2**20
            )
            self._too_large[file] = digest(file)
            return
        self._contents[file] = file.read_bytes()
        if file.suffix == ".py" and self._file is not None:
            for module in _imported_files(self._contents[file], file, self._file.parent):
                self.add(module)

    def write(self, folder: Path) -> Source:
        """Puts the copies into a new run's folder, and gives their index."""
        self._keep_built_in()
        beside = [self._file.parent] if self._file else []
        modules = user_code.users_modules().items()
        imports = [*beside, *(root for name, root in modules if self._holds_module(name))]
        working = [self._working_folder] * self._reads_relative_paths
        place = _placing([*imports, *working, *(file.parent for file in self._contents)])

        files = [StoredFile(str(file), None, sha256) for file, sha256 in self._too_large.items()]
        for file, content in self._contents.items():
            name = TASK_FILE if file == self._file else place(file)
            _write(folder / name, content)
            files.append(StoredFile(str(file), name, hashlib.sha256(content).hexdigest()))
        if self._file is not None and len(self._contents) > 1:
            # The others may be found by way of its folder, which must then exist.
            _write(folder / place(self._file), self._contents[self._file])
        for name, content in self._built_in.items():
            _write(folder / BUILT_IN_FOLDER / f"{name}.py", content)
        for needed in working:
            (folder / place(needed)).mkdir(parents=True, exist_ok=True)
        return Source(
            entry=place(self._file) if self._file else task_entries()[self._name].value,
            options=self._options,
            overrides=self._overrides,
            files=files,
            built_in=sorted(self._built_in),
            imports=[place(root) for root in dict.fromkeys(imports)],
            working_folder=place(working[0]) if working else None,
        )

    def _holds_module(self, name: str) -> bool:
        file = Path(getattr(sys.modules[name], "__file__", None) or "")
        return file in self._contents and file != self._file

    def _keep_built_in(self) -> None:
        for file in Path(tasks.__file__).parent.glob("*.py"):
            if f"{tasks.__name__}.{file.stem}" in sys.modules and file.stem not in _MACHINERY:
                self._built_in.setdefault(file.stem, file.read_bytes())

    def _add_if_named(self, value: object) -> None:
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, str | os.PathLike):
                self.add(os.path.expanduser(item))  # noqa: PTH111

    def _notice(self, path: str) -> None:
        if path.endswith(".pyc"):
            with contextlib.suppress(ValueError):
                path = importlib.util.source_from_cache(path)
        file = str(reads.absolute(path))
        if user_code.is_installed(file) or file.startswith(_SYSTEM) or self._is_hidden(Path(file)):
            return
        callers = (Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(None))
        if any(caller in self._contents for caller in callers):
            self.add(path)

    def _is_hidden(self, file: Path) -> bool:
        """Caches and credentials live in hidden files, and a run is often passed on."""
        known = set((self._file or self._working_folder).parts)
        return any(part.startswith(".") and part not in known for part in file.parts)


def _imported_files(source: bytes, file: Path, folder: Path) -> Iterator[Path]:
    """An import inside a function may not run until long after the start."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # Running it will say what is wrong.
        return
    for node in nodes:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level = getattr(node, "level", 0)
        root = file.parents[min(level, len(file.parents)) - 1] if level else folder
        for alias in node.names:
            parts = f"{getattr(node, 'module', None) or ''}.{alias.name}".strip(".*").split(".")
            found = (user_code.module_file(root, ".".join(parts[: i + 1])) for i in range(len(parts)))
            yield from (x for x in found if x and not user_code.is_installed(str(x)))


def _placing(folders: list[Path]) -> Callable[[Path], str]:
    """Where each path goes in a run. Files keep their places relative to each other."""
    levels = zip(*(folder.parts for folder in folders), strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))

    def place(path: Path) -> str:
        return "/".join([SOURCE_FOLDER, *(part.strip(":\\/") for part in path.parts[shared:])])

    return place


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
