"""The levels of its curricula that a run has visited, and those at which to judge it."""

import itertools
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from abreast import storage
from abreast.env import Curriculum, Task
from abreast.learn import checkpoint
from abreast.policy import Run

log = logging.getLogger(__name__)

NoteLevels = Callable[[Mapping[str, Tensor]], None]
"""Is told of levels that environments have been at, for each curriculum."""

MAX_REMEMBERED = 1000
"""How many levels of one curriculum a checkpoint keeps. Levels may be any real numbers."""
MAX_JUDGED = 20
"""How many of the levels that a run visited are judged, in one curriculum."""
MAX_COMBINATIONS = 64
"""Up to this many, every combination of several curricula's levels is judged."""


def levels_to_judge(
    run: Run, task: Task, chosen: Mapping[str, Sequence[float]] | None = None
) -> list[dict[str, float]]:
    """Combinations of a level for each curriculum, from the initial levels to the furthest from them.

    A curriculum's levels are those in `chosen`, or else those that it lists, or else those that the run
    visited. A task without a curriculum has no combinations.
    """
    if unknown := (chosen := chosen or {}).keys() - task.curricula.keys():
        raise ValueError(
            f"the task has no curriculum {min(unknown)!r}; it has {', '.join(task.curricula) or 'none'}"
        )
    levels = {}
    for name, curriculum in task.curricula.items():
        listed = [float(level) for level in curriculum.levels]
        own = chosen.get(name) or listed or _visited_by(run, name, curriculum)
        if listed and not set(own) <= set(listed):
            raise ValueError(f"the levels of {name!r} are {', '.join(f'{level:g}' for level in listed)}")
        levels[name] = sorted(
            map(float, set(own)), key=lambda level: (abs(level - curriculum.initial), level)
        )
    return _combinations(levels) if levels else []


def visited(state: Mapping[str, Any], name: str, curriculum: Curriculum) -> list[float]:
    """The levels that any environment has been at, from a trainer's state."""
    shards = [state, *state.get("other_workers", [])]
    if "levels" in state:
        return sorted({level for shard in shards for level in shard["levels"].get(name, [])})
    # This checkpoint has only the levels at its end. Whole numbers are taken to have come one at a time.
    ends = [shard["buffers"][key] for shard in shards if (key := f"levels/{name}") in shard["buffers"]]
    levels = thinned([curriculum.initial, *(level for end in ends for level in end.tolist())], MAX_REMEMBERED)
    if all(level.is_integer() for level in levels):
        count = min(int(levels[-1] - levels[0]) + 1, MAX_REMEMBERED)
        return np.linspace(levels[0], levels[-1], count).round().tolist()
    return levels


def thinned(levels: Sequence[float], most: int) -> list[float]:
    """The distinct finite levels in order, or if there are too many, `most` from over their range."""
    distinct = np.unique(np.asarray(levels, np.float32))
    distinct = distinct[np.isfinite(distinct)]
    if len(distinct) > most:
        marks = np.linspace(distinct[0], distinct[-1], most, dtype=np.float32)
        distinct = np.unique(distinct[distinct.searchsorted(marks)])
    return distinct.tolist()


def _visited_by(run: Run, name: str, curriculum: Curriculum) -> list[float]:
    levels: list[float] = []
    if (path := run.folder / checkpoint.FILE).is_file():
        state = checkpoint.read(path)
        with storage.parsing(path):
            levels = visited(state, name, curriculum)
    if not levels:
        log.warning("The run has no record of %r, so only its initial level is used: see --levels.", name)
    elif len(levels) > MAX_JUDGED:
        log.warning(
            "The run visited over %d levels of %r, so only some are used: see --levels.", MAX_JUDGED, name
        )
    # By way of text, float32's 0.1 stays 0.1.
    return [float(str(np.float32(level))) for level in thinned([curriculum.initial, *levels], MAX_JUDGED)]


def _combinations(levels: Mapping[str, list[float]]) -> list[dict[str, float]]:
    if math.prod(map(len, levels.values())) <= MAX_COMBINATIONS:
        return [dict(zip(levels, values, strict=True)) for values in itertools.product(*levels.values())]
    furthest = {name: own[-1] for name, own in levels.items()}
    return [*(furthest | {name: level} for name, own in levels.items() for level in own[:-1]), furthest]
