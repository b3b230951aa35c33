"""A finite list of episodes, from Python or from a file. All are checked at once, and then read as needed."""

import functools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import yaml

from abreast.episodes.data import Episode, Robot
from abreast.episodes.resolve import FieldError, Job, Resolver

MAX_YAML_BYTES = 2 * 10**6
MANY = 200
"""With the backend "auto", this many episodes of one model make compiling it for lanes worth while."""

Episodes = str | os.PathLike[str] | Iterable[Episode | dict[str, Any]]
_Entry = tuple[Any, Callable[[list[str | int]], str]]
"""An episode as it was given, and a function that says where a field of it is."""


class EpisodeList:
    def __init__(self, episodes: Episodes, backend: str = "mujoco") -> None:
        self._backend, self._entries = backend, _entries(episodes)
        self._resolver = Resolver(
            Path(episodes).expanduser().parent if isinstance(episodes, str | os.PathLike) else None
        )
        self.ids: set[str | int] = set()
        self._sharing = Counter[str]()
        for job, where in self._checked():
            if job.episode.id in self.ids:
                raise ValueError(
                    f"{where(['id'])}: id: {job.episode.id!r} is the id of an earlier episode too"
                )
            self.ids.add(job.episode.id)
            if backend == "auto":
                self._sharing[job.setup.key] += 1

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Episode]:
        return (job.episode for job in self.jobs())

    def jobs(self) -> Iterator[Job]:
        """The engine depends on the list alone, so that results do not depend on how it is shared out."""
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
            return msgspec.json.decode(given, type=Episode)
        return msgspec.convert(_plain(given), Episode)
    except (msgspec.DecodeError, msgspec.ValidationError) as error:
        problem, _, at = str(error).partition(" - at `$")
        path = _path_to_robot(given, at) if "[...]" in at else at
        steps = [int(step) if step.isdigit() else step for step in re.findall(r"[^.\[\]`]+", path)]
        if unknown := re.search("unknown field `(.*)`", problem):
            steps, problem = [*steps, unknown[1]], "there is no such field"
        raise FieldError(steps, problem) from None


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


def _entries(episodes: Episodes) -> Callable[[], Iterable[_Entry]]:
    if not isinstance(episodes, str | os.PathLike):
        listed = [(given, _constant(f"episode {number}")) for number, given in enumerate(episodes)]
        return lambda: listed
    path = Path(episodes).expanduser()
    if path.suffix.lower() not in (".yaml", ".yml"):
        return lambda: _json_lines(path)
    if path.stat().st_size > MAX_YAML_BYTES:
        raise ValueError(
            f"{path} is over {MAX_YAML_BYTES // 10**6} MB, which is slow as YAML: use JSON Lines"
        )
    documents = list(_yaml(path))
    return lambda: documents


def _constant(text: str) -> Callable[[list[str | int]], str]:
    return lambda _: text


def _json_lines(path: Path) -> Iterator[_Entry]:
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    yield line, _constant(f"{path}, line {number}")
    except UnicodeDecodeError:
        raise ValueError(f"{path} must be saved as UTF-8") from None


class _Loader(yaml.SafeLoader):
    """Reads 1e-3 as a number, as YAML 1.2 does, and refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        if len(set(keys)) < len(keys) and not getattr(node, "is_merged", False):
            raise yaml.MarkedYAMLError(
                problem=f"{max(keys, key=keys.count)!r} is given twice", problem_mark=node.start_mark
            )
        return super().construct_mapping(node, deep)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        node.is_merged = True  # type: ignore[attr-defined]


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?[\d.]*\d\.?[eE][-+]?\d+$"), list("-+0123456789.")
)


def _yaml(path: Path) -> Iterator[_Entry]:
    """A list of episodes, or a document for each."""
    try:
        loader = _Loader(path.read_bytes())
        while loader.check_node():
            root: Any = loader.get_node()
            for node in root.value if isinstance(root, yaml.SequenceNode) else [root]:
                if (given := loader.construct_document(node)) is not None:
                    yield (
                        [given] if isinstance(given, str) else given,
                        functools.partial(_line_of, path, node),
                    )
    except yaml.YAMLError as error:
        problem = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise ValueError(f"{path} is not valid YAML: {problem}") from None


def _line_of(path: Path, node: yaml.Node, steps: list[str | int]) -> str:
    for step in steps:
        if isinstance(node, yaml.MappingNode):
            node = next((value for key, value in node.value if key.value == str(step)), node)
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
    return f"{path}, line {node.start_mark.line + 1}"
