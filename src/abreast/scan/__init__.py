"""Height scans and lidar for a whole batch, the same on every engine."""

from abreast.scan.heights import HeightScan, grid
from abreast.scan.lidar import Lidar, fan

__all__ = ["HeightScan", "Lidar", "fan", "grid"]
