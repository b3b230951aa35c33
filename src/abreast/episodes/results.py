"""A file of results, a JSON line for each episode, which a later run carries on."""

import contextlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from abreast import storage
from abreast.episodes.slots import RESULT

_OPENING = json.dumps(RESULT)[:-1].encode()


class Results:
    """Keeps the ids and the sums, and not the results."""

    def __init__(self, file: IO[bytes], path: Path) -> None:
        self.ids: set[str | int] = set()
        self.ends, self.counts = Counter[str](), Counter[str]()
        self.sums: dict[str, float] = defaultdict(float)
        self.first_error, self._file = "", file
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
                self._count(_checked(result, f"{path}, line {number}"))
            if not line.endswith(b"\n"):
                file.write(b"\n")

    def add(self, result: dict[str, Any]) -> None:
        self._file.write(json.dumps(result).encode() + b"\n")
        self._file.flush()
        self._count(result)

    def _count(self, result: dict[str, Any]) -> None:
        self.ids.add(result["id"])
        self.ends[result["end"]] += 1
        if result["end"] == "error" and not self.first_error:
            self.first_error = f"episode {result['id']!r}: {result['error']}"
        for name, value in result["metrics"].items():
            self.sums[name] += value
            self.counts[name] += 1


@contextlib.contextmanager
def open_results(path: Path) -> Iterator[Results]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with storage.sole_writer(path.with_name(f".{path.name}.lock"), path), path.open("a+b") as file:
        yield Results(file, path)


def _checked(result: Any, where: str) -> dict[str, Any]:
    if not isinstance(result, dict) or result.get("format") != RESULT["format"]:
        raise ValueError(
            f"{where} is not an episode's result, so the file is left alone: choose another --out"
        )
    if result.get("version") != RESULT["version"]:
        raise ValueError(f"{where} has version {result.get('version')}; upgrade Abreast")
    return result
