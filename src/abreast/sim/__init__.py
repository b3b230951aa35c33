"""`Sim`: checks input once, picks an engine and a transport, and hands out tensors."""

from abreast.cpus import usable_cpus
from abreast.sim.checks import Ids, Values
from abreast.sim.sim import Body, SensorName, Sim, Snapshot

__all__ = ["Body", "Ids", "SensorName", "Sim", "Snapshot", "Values", "usable_cpus"]
