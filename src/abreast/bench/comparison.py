"""Two reports side by side."""

import math
from typing import Any, NamedTuple

from abreast.bench.report import Report, leaves

# Student's t for 95%, by the number of blocks that a standard error came from.
_STUDENT = {2: 12.71, 3: 4.3, 4: 3.18, 5: 2.78, 6: 2.57, 7: 2.45, 8: 2.36, 9: 2.31, 10: 2.26}


class Ratio(NamedTuple):
    """One figure's mean in two reports."""

    first: float
    second: float
    ratio: float
    """The second over the first."""
    noise: float | None
    """Half its 95% interval. A single sample gives none."""


class Comparison(NamedTuple):
    """What `compare` found, by the dotted names of the reports' fields."""

    ratios: dict[str, Ratio]
    differences: dict[str, tuple[Any, Any]]
    """In the settings, the hardware and the versions."""


def compare(first: Report, second: Report) -> Comparison:
    """The ratio of each figure that both reports have, and what else differs between them.

    The noise is that within each run. A machine's load may change by more between two runs.
    """
    if first["kind"] != second["kind"]:
        raise ValueError(f"a {first['kind']} report cannot be compared with a {second['kind']} report")
    ours, theirs = dict(leaves(first)), dict(leaves(second))
    ratios = {}
    differences = {}
    for name, a in ours.items():
        b = theirs.get(name)
        parts = name.split(".")
        if isinstance(a, dict) and isinstance(b, dict) and a["mean"] and b["mean"]:
            ratio = b["mean"] / a["mean"]
            own, other = map(_relative_noise, (a, b))
            noise = None if own is None or other is None else abs(ratio) * math.hypot(own, other)
            ratios[name] = Ratio(a["mean"], b["mean"], ratio, noise)
        elif a != b and {"run", "hardware", "versions", "config", "measurement_mode"} & {*parts}:
            differences[name] = (a, b)
    differences.pop("run.end_time_utc", None)
    return Comparison(ratios, differences)


def _relative_noise(figure: dict[str, Any]) -> float | None:
    if figure["stderr"] is None or figure["count"] < 2:
        return None
    return _STUDENT[min(figure["count"], max(_STUDENT))] * figure["stderr"] / figure["mean"]
