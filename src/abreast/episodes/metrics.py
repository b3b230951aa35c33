"""The built-in metrics. Each covers all of an episode's robots."""

from abreast.episodes.parts import Metric, Progress


class Success(Metric):
    """Every robot that has a goal is within it, at the same time."""

    def result(self, progress: Progress) -> float:
        return float(progress.success)


class Time(Metric):
    def result(self, progress: Progress) -> float:
        return progress.seconds


class PathLength(Metric):
    """Along the ground."""

    def result(self, progress: Progress) -> float:
        return sum(progress.path_lengths.values())


class Spl(Metric):
    """Success weighted by path length: the shortest path over the one taken, or zero on failure."""

    def result(self, progress: Progress) -> float:
        shortest = sum(progress.shortest_paths.values())
        taken = sum(progress.path_lengths[robot] for robot in progress.shortest_paths)
        return progress.success * (shortest / taken if taken > shortest else 1.0)


class Collisions(Metric):
    """How often a robot began to touch anything but the ground."""

    def result(self, progress: Progress) -> float:
        return sum(progress.collisions.values())


class Falls(Metric):
    def result(self, progress: Progress) -> float:
        return sum(progress.fallen.values())
