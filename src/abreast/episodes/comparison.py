"""Two files of results side by side. Each episode is compared with itself, which leaves far less noise."""

import json
import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from abreast import storage
from abreast.episodes.results import FORMAT
from abreast.policy.evaluate import Estimate, estimates

log = logging.getLogger(__name__)


class Paired(NamedTuple):
    """Over the episodes that every file has a result for, with no error."""

    episodes: int
    left_out: int
    means: list[dict[str, Estimate]]
    """For each file, by metric."""
    differences: list[dict[str, Estimate]]
    """Of each later file, from the first."""


def paired(paths: Sequence[Path]) -> Paired:
    """Raises if an id stands for different episodes in two files."""
    files = [_read(path) for path in paths]
    shared = [id_ for id_ in files[0] if all(id_ in own and own[id_]["end"] != "error" for own in files)]
    for id_ in shared:
        if len({own[id_].get("digest") for own in files} - {None}) > 1:
            raise ValueError(f"the files have different episodes under the id {id_!r}")
    if not shared:
        raise ValueError("no episode has a result in all of these files")
    metrics = [[own[id_]["metrics"] for id_ in shared] for own in files]
    names = [name for name in metrics[0][0] if all(name in each for own in metrics for each in own)]
    for path, own in zip(paths, files, strict=True):
        for name in names[:]:
            if bad := [id_ for id_ in shared if not math.isfinite(own[id_]["metrics"][name])]:
                log.warning(
                    "%s is left out, since in %s it is not finite for episode %r.", name, path, bad[0]
                )
                names.remove(name)
    first, *others = (
        {x: torch.tensor([each[x] for each in own], dtype=torch.float64) for x in names} for own in metrics
    )
    differences = [{name: _difference(name, own[name] - first[name]) for name in names} for own in others]
    left_out = len(set().union(*files)) - len(shared)
    return Paired(len(shared), left_out, [estimates(own) for own in (first, *others)], differences)


def _difference(name: str, values: torch.Tensor) -> Estimate:
    """For success it is Agresti and Min's interval, which has a width even if the two always agree."""
    if name != "success":
        return estimates({"": values})[""]
    count = len(values) + 2
    gained, lost = (float((values * sign > 0).sum()) + 0.5 for sign in (1, -1))
    reach = 1.96 * math.sqrt(gained + lost - (gained - lost) ** 2 / count) / count
    middle = (gained - lost) / count
    return Estimate(values.mean().item(), max(middle - reach, -1), min(middle + reach, 1))


def _read(path: Path) -> dict[str | int, dict[str, Any]]:
    results = {}
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        if line.strip():
            with storage.parsing(where := f"{path}, line {number}"):
                facts = json.loads(line)
            if FORMAT.checked(facts, where)["id"] in results:
                raise ValueError(f"{where} is a second result for episode {facts['id']!r}")
            results[facts["id"]] = facts
    return results
