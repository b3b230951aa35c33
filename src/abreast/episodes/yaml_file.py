"""Episodes in YAML, each with the means to find the line of a field."""

import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml

MAX_BYTES = 2 * 10**6
MAX_VALUES = 10**7
"""With every alias written out."""

Entry = tuple[Any, Callable[[list[str | int]], str]]
"""An episode as it was given, and a function that says where a field of it is."""


class _Loader(yaml.SafeLoader):
    """Reads 1e-3 as a number and 010 or 1:30 as text, and refuses a key that is given twice."""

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


def _number(loader: _Loader, node: Any) -> Any:
    if re.search(r"[:_]|^[-+]?0\d+$", node.value):
        return node.value
    return yaml.SafeLoader.yaml_constructors[node.tag](loader, node)


_Loader.add_constructor("tag:yaml.org,2002:int", _number)
_Loader.add_constructor("tag:yaml.org,2002:float", _number)
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?[\d.]*\d\.?[eE][-+]?\d+$"), list("-+0123456789.")
)


def yaml_entries(path: Path) -> Iterator[Entry]:
    """A list of episodes, or a document for each."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is over {MAX_BYTES // 10**6} MB, which is slow as YAML: use JSON Lines")
    try:
        loader = _Loader(path.read_bytes())
        values = 0
        while loader.check_node():
            root: Any = loader.get_node()
            if (values := values + _size(root, {})) > MAX_VALUES:
                raise ValueError(f"{path} has over {MAX_VALUES:,} values, once its aliases are written out")
            for node in root.value if isinstance(root, yaml.SequenceNode) else [root]:
                if (given := loader.construct_document(node)) is not None:
                    yield (
                        [given] if isinstance(given, str) else given,
                        functools.partial(_line_of, path, node),
                    )
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply, or has an alias within itself") from None
    except yaml.YAMLError as error:
        problem = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise ValueError(f"{path} is not valid YAML: {problem}") from None


def _size(node: yaml.Node, known: dict[yaml.Node, int]) -> int:
    if isinstance(node, yaml.ScalarNode):
        return 1
    if node not in known:
        parts = node.value if isinstance(node, yaml.SequenceNode) else [value for _, value in node.value]
        known[node] = 1 + sum(_size(part, known) for part in parts)
    return known[node]


def _line_of(path: Path, node: yaml.Node, steps: list[str | int]) -> str:
    for step in steps:
        if isinstance(node, yaml.MappingNode):
            node = next((value for key, value in node.value if key.value == str(step)), node)
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
    return f"{path}, line {node.start_mark.line + 1}"
