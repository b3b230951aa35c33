"""A file of results, a JSON line for each episode, which a later run carries on."""

import contextlib
import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, TypedDict

from abreast import storage


class _Result(TypedDict):
    id: str | int
    end: str
    metrics: dict[str, float]


FORMAT = storage.Format("episode-result", 1, _Result)
_OPENING = json.dumps(FORMAT.header)[:-1].encode()


class Origin(NamedTuple):
    """What a result came from. None is unknown, and fits anything."""

    digest: str | None
    agent: str | None
    backend: str | None


class Results:
    """An open file of results. In memory it keeps only their origins, and the sums of their metrics."""

    def __init__(self, file: IO[bytes], path: Path) -> None:
        self.origins: dict[str | int, Origin] = {}
        self.ends, self.counts = Counter[str](), Counter[str]()
        self.sums: dict[str, float] = defaultdict(float)
        self.unreachable: list[str] = []
        """The ids of the episodes in which obstacles close a goal off."""
        self.first_error = ""
        self._file = file
        self._path = path
        file.seek(0)
        for number, line in enumerate(file, 1):
            try:
                result = json.loads(line) if line.strip() else None
            except ValueError:
                # Only a line of our own that an interruption cut short may go.
                if not line.endswith(b"\n") and line.startswith(_OPENING[: len(line)]):
                    file.truncate(file.tell() - len(line))
                    break
                result = {}
            if result is not None:
                self._count_stored(result, f"{path}, line {number}")
            if not line.endswith(b"\n"):
                file.write(b"\n")

    def add(self, result: dict[str, Any]) -> None:
        """Appends a result to the file at once, and counts it."""
        with storage.writing(self._path):
            self._file.write(json.dumps(result).encode() + b"\n")
            self._file.flush()
        # Writes to a file that has been deleted still succeed.
        if not (self._path.exists() and os.path.samestat(self._path.stat(), os.fstat(self._file.fileno()))):
            raise FileNotFoundError(f"{self._path} was moved or deleted while the episodes ran")
        self._count(result)

    def check_origin(self, id_: str | int, wanted: Origin) -> None:
        """Raises `ValueError` if the stored result is from another episode, agent or engine than `wanted`."""
        origin = self.origins[id_]
        names = (
            "another version of it",
            f"another --agent ({origin.agent})",
            f"another --backend ({origin.backend})",
        )
        for name, stored, own in zip(names, origin, wanted, strict=True):
            if stored and own and stored != own:
                raise ValueError(f"{self._path} has episode {id_!r} from {name}: choose another --out")

    def _count_stored(self, result: Any, where: str) -> None:
        try:
            if FORMAT.checked(result, where)["id"] in self.origins:
                raise ValueError(f"{where} is a second result for episode {result['id']!r}")
        except ValueError as error:
            raise ValueError(f"{error}. The file is left alone: mend it, or choose another --out") from None
        self._count(result)

    def _count(self, result: dict[str, Any]) -> None:
        self.origins[result["id"]] = Origin(*map(result.get, Origin._fields))
        self.ends[result["end"]] += 1
        if result.get("unreachable"):
            self.unreachable.append(str(result["id"]))
        if result["end"] == "error" and not self.first_error:
            self.first_error = f"episode {result['id']!r}: {result.get('error')}"
        for name, value in result["metrics"].items():
            self.sums[name] += value
            self.counts[name] += 1


@contextlib.contextmanager
def open_results(path: Path) -> Iterator[Results]:
    """Opens the file to add to, or makes it. It refuses one that another process is writing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with storage.sole_writer(path.with_name(f".{path.name}.lock"), path):
        file = path.open("a+b")
        try:
            yield Results(file, path)
        finally:
            # After a write has failed, closing tries it again.
            with storage.writing(path):
                file.close()
