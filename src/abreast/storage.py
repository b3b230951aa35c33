"""What every stored format shares: a versioned JSON file in a folder, and writes that are whole or absent."""

from __future__ import annotations

import json
import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor

_PARTIAL = ".partial-"
_BUSY_SECONDS = 5


class Format(NamedTuple):
    """A kind of JSON file. In a folder that it describes, it is `<name>.json`."""

    name: str
    version: int
    fields: type
    """A `TypedDict` of what such a file must hold, in this version and in each earlier one."""

    @property
    def header(self) -> dict[str, Any]:
        """The two fields that say what a file is."""
        return {"format": f"abreast-{self.name}", "version": self.version}

    def write(self, folder: Path, facts: dict[str, Any]) -> None:
        """Writes the folder's file."""
        self.write_file(folder / f"{self.name}.json", facts)

    def write_file(self, path: Path, facts: dict[str, Any]) -> None:
        """Writes such a file, whole or not at all."""
        write_atomically(path, json.dumps(self.header | facts, indent=2).encode() + b"\n")

    def read(self, folder: Path) -> dict[str, Any]:
        """The content of the folder's file, checked."""
        path = folder / f"{self.name}.json"
        if not path.is_file():
            raise FileNotFoundError(f"{folder} is not a {self.name} folder: it has no {path.name}")
        return self.read_file(path)

    def read_file(self, path: Path) -> dict[str, Any]:
        """The content of such a file, checked."""
        with parsing(path):
            facts = json.loads(path.read_bytes())
        return self.checked(facts, path)

    def checked(self, facts: Any, path: Path | str) -> dict[str, Any]:
        """`facts`, once they are known to be of this format. `path` is for the error."""
        import msgspec

        if not isinstance(facts, dict) or facts.get("format") != f"abreast-{self.name}":
            raise ValueError(f"{path} does not describe an Abreast {self.name}")
        if facts.get("version") not in range(1, self.version + 1):
            raise ValueError(
                f"{path} has version {facts.get('version')}; upgrade Abreast, which reads {self.version}"
            )
        with parsing(path):
            msgspec.convert(facts, self.fields)
        return facts


@contextmanager
def parsing(path: Path | str) -> Iterator[None]:
    """What goes wrong within is the file's fault."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks {error}") from None
    except (ValueError, TypeError, AttributeError, IndexError, RuntimeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def check_suffix(path: Path, *suffixes: str) -> None:
    """So that a slip cannot write over a file of another kind."""
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"the file to write must end in {' or '.join(suffixes)}, and {path} does not")


def read_tensors(path: Path) -> dict[str, Tensor]:
    """The tensors of a safetensors file. It holds only numbers, so a stranger's runs none of their code."""
    import safetensors.torch

    try:
        # Not mapped, since Windows cannot replace a file while a tensor still lies in it.
        return safetensors.torch.load(path.read_bytes())
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old content or the new, even after a crash."""
    with new_file(path) as partial, partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """A file to write in the place of `path`. Readers see the old one or the new one, never a part."""
    partial = _beside(path)
    try:
        with writing(path):
            yield partial
            _move(partial, path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which takes the name `path` once it is whole. Only an empty folder may be there."""
    # An empty folder may be a mount point or someone's working folder, so that is filled and not replaced.
    fills = path.is_dir() and not any(path.iterdir())
    partial = _beside(path / "folder" if fills else path)
    try:
        with writing(path):
            partial.mkdir()
            yield partial
        if not fills:
            with writing(path):
                _move(partial, path)
        elif len(list(path.iterdir())) > 1:
            raise FileExistsError(f"{path} is being written by another process")
        else:
            for file in sorted(partial.iterdir(), key=lambda file: file.suffix == ".json"):
                _move(file, path / file.name)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Has an error such as a full disk name this file."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or _PARTIAL in str(error.filename)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


@contextmanager
def sole_writer(lock: Path, subject: Path) -> Iterator[None]:
    """The lock goes with its process, however that ends."""
    import filelock

    try:
        held = filelock.FileLock(lock).acquire(timeout=0)
    except filelock.Timeout:
        raise OSError(f"{subject} is being written by another process") from None
    with held:
        yield


def _move(source: Path, target: Path) -> None:
    """Windows refuses while a reader or a virus scanner has either open, so there this waits a while."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if sys.platform != "win32":
                raise
            if time.monotonic() > deadline:
                raise PermissionError(f"cannot replace {target}: is it open in another program?") from error
            time.sleep(0.02)


def _beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f"{_PARTIAL}{uuid.uuid4().hex}{path.suffix}")
