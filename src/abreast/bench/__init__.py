"""Measurements of speed, for our environments and for any Gym-style vector environment.

Each gives a report: plain data, which `write_report` stores as JSON and `compare` sets beside another.
"""

from abreast.bench.comparison import compare
from abreast.bench.engines import physics
from abreast.bench.launch import startup
from abreast.bench.learning import train
from abreast.bench.report import read_report, write_report
from abreast.bench.stepping import play, runtime
from abreast.bench.sweeps import plot, sweep
from abreast.bench.timing import profile, timed

__all__ = [
    "compare",
    "physics",
    "play",
    "plot",
    "profile",
    "read_report",
    "runtime",
    "startup",
    "sweep",
    "timed",
    "train",
    "write_report",
]
