"""A finite list of episodes, from Python or from a file. All are checked at once, and then read as needed."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, get_args

import msgspec

from abreast.episodes.resolve import FieldError, Job, Resolver
from abreast.episodes.yaml_file import Entry, yaml_entries
from abreast.trials.data import Episode, Robot, Shape

MANY = 20
"""With the backend "auto", this many episodes of one model make compiling it for lanes worth while."""

Episodes = str | os.PathLike[str] | Iterable[Episode | dict[str, Any]]


class EpisodeList:
    """Episodes that have been checked: a mistake raises `ValueError` at once, with its line and field.

    `episodes` is a file of JSON Lines or YAML, or `Episode`s or dictionaries. JSON Lines are read again as
    they are needed, so such a list need not fit in memory. `backend` is the engine to run them on.
    """

    def __init__(self, episodes: Episodes, backend: str = "auto") -> None:
        self._backend = backend
        self._entries = _entries(episodes)
        self._resolver = Resolver(
            Path(episodes).expanduser().parent if isinstance(episodes, str | os.PathLike) else None
        )
        self.digests: dict[str | int, str] = {}
        """By id. Each changes if its episode does."""
        self._sharing = Counter[str]()
        for job, where in self._checked():
            if job.episode.id in self.digests:
                raise ValueError(
                    f"{where(['id'])}: id: {job.episode.id!r} is the id of an earlier episode too"
                )
            self.digests[job.episode.id] = hashlib.sha256(repr(job.episode).encode()).hexdigest()[:12]
            if backend == "auto":
                self._sharing[job.setup.key] += 1

    def __len__(self) -> int:
        return len(self.digests)

    def __iter__(self) -> Iterator[Episode]:
        return (job.episode for job in self.jobs())

    def jobs(self) -> Iterator[Job]:
        """Each episode, ready to run. Its engine depends on the list alone, not on how that is shared out."""
        for job, _ in self._checked():
            is_rare = self._backend == "auto" and self._sharing[job.setup.key] < MANY
            yield job._replace(backend="mujoco" if is_rare else self._backend)

    def _checked(self) -> Iterator[tuple[Job, Callable[[list[str | int]], str]]]:
        for given, where in self._entries():
            try:
                yield self._resolver.job(_typed(given)), where
            except FieldError as error:
                raise ValueError(f"{where(error.path)}: {error}") from None


def _typed(given: Any) -> Episode:
    try:
        if isinstance(given, str):
            episode = msgspec.json.decode(given, type=Episode)
            _REPEAT_FINDER.decode(given)
            return episode
        return msgspec.convert(_plain(given), Episode)
    except RecursionError:
        raise FieldError([], "it is nested too deeply") from None
    except (msgspec.DecodeError, msgspec.ValidationError) as error:
        problem, _, at = str(error).partition(" - at `$")
        path = _path_to_robot(given, at) if "[...]" in at else at
        steps = [int(step) if step.isdigit() else step for step in re.findall(r"[^.\[\]`]+", path)]
        if unknown := re.search("unknown field `(.*)`", problem):
            steps = [*steps, unknown[1]]
            problem = "there is no such field"
        elif problem.startswith("Invalid enum value"):
            problem += f"; there are: {', '.join(get_args(Shape))}"
        elif isinstance(given, str) and given.lstrip().startswith("["):
            problem = "this is a JSON array, and JSON Lines has one episode on each line"
        raise FieldError(steps, problem) from None


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
    """msgspec would keep the last, and so lose a robot without a word."""
    if len(dict(pairs)) < len(pairs):
        raise FieldError([], f"{Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")


_REPEAT_FINDER = json.JSONDecoder(object_pairs_hook=_refuse_repeats)


def _plain(value: Any) -> Any:
    """A struct checks its fields only when it is converted to."""
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if hasattr(value, "tolist"):
        return value.tolist()
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def _path_to_robot(given: Any, at: str) -> str:
    """msgspec does not say which of a table's entries is at fault."""
    plain = msgspec.json.decode(given) if isinstance(given, str) else _plain(given)
    for name, robot in plain["robots"].items() if at.startswith(".robots") else ():
        try:
            msgspec.convert(robot, Robot)
        except msgspec.ValidationError:
            return at.replace("[...]", f".{name}", 1)
    return at


def _entries(episodes: Episodes) -> Callable[[], Iterable[Entry]]:
    if not isinstance(episodes, str | os.PathLike):
        listed = [(given, _constant(f"episode {number}")) for number, given in enumerate(episodes)]
        return lambda: listed
    path = Path(episodes).expanduser()
    if path.suffix.lower() not in (".yaml", ".yml"):
        return lambda: _json_lines(path)
    documents = list(yaml_entries(path))
    return lambda: documents


def _constant(text: str) -> Callable[[list[str | int]], str]:
    return lambda _: text


def _json_lines(path: Path) -> Iterator[Entry]:
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    yield line, _constant(f"{path}, line {number}")
    except UnicodeDecodeError:
        raise ValueError(f"{path} must be saved as UTF-8") from None
