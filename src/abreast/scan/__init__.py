"""Height scans, depth cameras and lidar for a whole batch, the same on every engine."""

from abreast.scan.heights import HeightScan, grid
from abreast.scan.patterns import Beams, Pinhole, fan
from abreast.scan.sensors import DepthCamera, Lidar

__all__ = ["Beams", "DepthCamera", "HeightScan", "Lidar", "Pinhole", "fan", "grid"]
