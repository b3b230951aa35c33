"""Task definitions, each a short file. Other packages add theirs to the `abreast.tasks` entry points."""

from abreast.tasks.registry import load_task, make, task_summaries

__all__ = ["load_task", "make", "task_summaries"]
