"""`Sim`: checks input once, picks an engine and a transport, and hands out tensors."""

from abreast.sim.checks import Ids, Values
from abreast.sim.sim import Body, SensorName, Sim, Snapshot
from abreast.sim.threads import usable_cpus

__all__ = ["Body", "Ids", "SensorName", "Sim", "Snapshot", "Values", "usable_cpus"]
