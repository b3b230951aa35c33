"""Builds a run's task again from the run's own copies, and says where the originals have changed."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import pkgutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

from abreast import tasks, user_code
from abreast.env import Task
from abreast.policy import reads
from abreast.tasks.options import from_stored
from abreast.tasks.registry import built, function_in

log = logging.getLogger(__name__)

TASK_FILE = "task.py"
SOURCE_FOLDER = "source"
BUILT_IN_FOLDER = "built_in"


def digest(file: Path) -> str:
    """The SHA-256 of a file's content."""
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


@dataclass(frozen=True)
class StoredFile:
    """A file that went into a task."""

    original: str
    copy: str | None
    """Within the run's folder. None for one that was too large."""
    sha256: str

    def has_changed(self) -> bool:
        """Whether the original is still there, with another content."""
        return reads.is_file(self.original) and digest(Path(self.original)) != self.sha256


@dataclass(frozen=True)
class Source:
    """The index, in `run.json`, of what a run's task was made from. Paths are within the run's folder."""

    entry: str
    """The task's function, as module:name, or else where its file lay among the other copies."""
    options: dict[str, Any]
    overrides: dict[str, Any]
    """What `--set` changed."""
    files: list[StoredFile]
    built_in: list[str]
    """The modules of `abreast.tasks` that the run has copies of."""
    imports: list[str]
    """The folders that modules were imported from."""
    working_folder: str | None
    """If the task read any file by a relative path."""

    def report_changes(self, folder: Path) -> None:
        """Logs a line for each original that is no longer what the run was trained with."""
        for file in filter(StoredFile.has_changed, self.files):
            if file.copy is None:
                raise ValueError(f"{file.original} has changed since training, and was too large for a copy")
            copy = folder / file.copy
            log.warning(
                "%s has changed since training began. The run uses its copy, %s.", file.original, copy
            )
        for name in self._changed_built_ins(folder):
            log.warning("The built-in %s.py has changed since training began. The run uses its copy.", name)

    def build(self, folder: Path, function: Callable[[], Task] | None = None) -> Task:
        """The task, before its overrides. A `function` builds it in the place of the entry."""
        folder = folder.resolve()
        copies = self._copies(folder)
        working_folder = folder / self.working_folder if self.working_folder else Path.cwd()
        with self.reading_copies(folder), self._importing_built_ins(folder), contextlib.chdir(working_folder):
            if function is not None:
                fitted = _copy_of(self.options.get("fitted"), copies)
                return built(function, self.entry, {"fitted": fitted} if fitted else {})
            if self.entry.endswith(".py"):
                path = folder / TASK_FILE
                entry = function_in(user_code.load_file(path, folder / self.entry), path)
            else:
                entry = pkgutil.resolve_name(self.entry)
            options = {name: _copy_of(value, copies) for name, value in self.options.items()}
            return built(entry, self.entry, from_stored(options, entry))

    @contextlib.contextmanager
    def reading_copies(self, folder: Path) -> Iterator[None]:
        """Within, imports and reads of the run's files get its copies."""
        folder = folder.resolve()
        copies = self._copies(folder)
        changed = {file.original for file in self.files if file.copy and file.has_changed()}

        def refuse_if_changed(path: str) -> None:
            if (original := str(reads.absolute(path))) in changed:
                raise ValueError(
                    f"{path} has changed since training, and the task reads it in a way that cannot be led "
                    f"to the run's copy. Put that back: it is {copies[original]}"
                )

        with contextlib.ExitStack() as stack:
            for root in reversed(self.imports):
                stack.enter_context(user_code.importing_from(folder / root))
            if copies:
                stack.enter_context(reads.noticing(refuse_if_changed))
                stack.enter_context(reads.redirecting(copies))
            yield

    def file_named_by(self, option: str, folder: Path) -> Path | None:
        """The run's copy of the file that one of the task's options names, if it names any."""
        value = _copy_of(self.options.get(option), self._copies(folder.resolve()))
        if not isinstance(value, str):
            return None
        file = Path(folder, self.working_folder or "", value)
        return file if reads.is_file(file) else None

    def _copies(self, folder: Path) -> dict[str, str]:
        return {file.original: str(folder / file.copy) for file in self.files if file.copy}

    def _changed_built_ins(self, folder: Path) -> list[str]:
        def text(parent: Path, name: str) -> list[bytes] | None:
            file = parent / f"{name}.py"
            return file.read_bytes().splitlines() if file.is_file() else None

        installed = Path(tasks.__file__).parent
        return [
            name for name in self.built_in if text(folder / BUILT_IN_FOLDER, name) != text(installed, name)
        ]

    @contextlib.contextmanager
    def _importing_built_ins(self, folder: Path) -> Iterator[None]:
        """Within, `abreast.tasks.walk` and the like are the run's copies, if the installed ones differ."""
        if not self._changed_built_ins(folder):
            yield
            return
        installed = {name: _swap_built_in(name, None) for name in self.built_in}
        try:
            with mock.patch.object(tasks, "__path__", [str(folder / BUILT_IN_FOLDER), *tasks.__path__]):
                yield
        finally:
            for name, module in installed.items():
                _swap_built_in(name, module)


def _swap_built_in(name: str, module: ModuleType | None) -> ModuleType | None:
    """Puts a module of `abreast.tasks` in its place, or with None has it imported anew. Gives the old one."""
    vars(tasks).pop(name, None)
    old = sys.modules.pop(f"{tasks.__name__}.{name}", None)
    if module is not None:
        vars(tasks)[name] = sys.modules[module.__name__] = module
    return old


def _copy_of(value: Any, copies: dict[str, str]) -> Any:
    """An option, with the copy in the place of a file that it names."""
    if isinstance(value, list):
        return [_copy_of(item, copies) for item in value]
    return copies.get(os.path.expanduser(value), value) if isinstance(value, str) else value  # noqa: PTH111
