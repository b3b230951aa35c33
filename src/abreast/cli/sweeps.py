"""The runs that several seeds, and several values for a setting, stand for."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from abreast.cli.flags import parse_overrides
from abreast.env import Task
from abreast.tasks.settings import takes_one_number

MOST_RUNS = 1000


class Combination(NamedTuple):
    """One run of a sweep. Its `name` has the values that vary."""

    name: str
    seed: int
    overrides: dict[str, Any]


def split_seeds(arguments: Sequence[str]) -> tuple[list[str], list[int]]:
    """The arguments without the further numbers after --seed, and those. A task's name may follow them."""
    kept: list[str] = []
    seeds: list[int] = []
    for word in arguments:
        if word.isdecimal() and (kept[-2:-1] == ["--seed"] or (kept and kept[-1].startswith("--seed="))):
            seeds.append(int(word))
        else:
            kept.append(word)
            if word.partition("=")[0] == "--seed":
                seeds.clear()  # As with any flag that is given twice, the last one counts.
    return kept, seeds


def combinations(task: Task, seeds: Sequence[int], words: Sequence[str]) -> list[Combination]:
    """Each value of each setting with each other, for each seed. `words` are those of --set.

    A setting has several values if it is given more than once, or given a list where it takes one number.
    """
    values: dict[str, list[Any]] = {}
    for word in words:
        [(path, value)] = parse_overrides([word]).items()
        is_several = isinstance(value, list) and "[" not in word and takes_one_number(task, path)
        own = values.setdefault(path, [])
        for candidate in value if is_several else [value]:
            if candidate not in own:
                own.append(candidate)
    seeds = list(dict.fromkeys(seeds))
    if (count := len(seeds) * math.prod(map(len, values.values()))) > MOST_RUNS:
        raise ValueError(
            f"these seeds and values make {count:,} runs, and one command trains at most {MOST_RUNS:,}"
        )

    runs = []
    for *chosen, seed in itertools.product(*values.values(), seeds):
        overrides = dict(zip(values, chosen, strict=True))
        varied = [f"{path}={x}" for path, x in overrides.items() if len(values[path]) > 1]
        name = ",".join([*varied, f"seed={seed}"] if len(seeds) > 1 else varied)
        runs.append(Combination(re.sub(r"[^\w.,=+-]+", "_", name), seed, overrides))
    return runs
