"""The built-in metrics. Each covers all of an episode's robots."""

from abreast.trials.parts import Metric, Progress


class Success(Metric):
    """Every robot that has a goal is within it, at the same time."""

    def result(self, progress: Progress) -> float:
        """One or zero."""
        return float(progress.success)


class Time(Metric):
    """How long the episode lasted."""

    def result(self, progress: Progress) -> float:
        """The simulated seconds."""
        return progress.seconds


class PathLength(Metric):
    """How far the robots went along the ground."""

    def result(self, progress: Progress) -> float:
        """The metres of all robots together."""
        return sum(progress.path_lengths.values())


class Spl(Metric):
    """Success weighted by path length: the shortest path over the one taken, or zero on failure."""

    def result(self, progress: Progress) -> float:
        """From 0 to 1, over the robots that have a goal."""
        shortest = sum(progress.shortest_paths.values())
        taken = sum(progress.path_lengths[robot] for robot in progress.shortest_paths)
        return progress.success * (shortest / taken if taken > shortest else 1.0)


class Collisions(Metric):
    """How often a robot began to touch anything but the ground."""

    def result(self, progress: Progress) -> float:
        """The count for all robots together."""
        return sum(progress.collisions.values())


class Falls(Metric):
    """How many robots ended with their base tilted by more than 60 degrees."""

    def result(self, progress: Progress) -> float:
        """The count of robots."""
        return sum(progress.fallen.values())
