"""What a user can say about their robot, in flags or in a TOML file."""

from __future__ import annotations

import dataclasses
import math
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class RobotOptions:
    """Which robot `walk` trains, and what to use in place of the things that it would work out."""

    robot: str | None = None
    """An MJCF or URDF file, or menagerie:NAME. Whatever is not given below is worked out from it."""
    base: str | None = None
    """The body that carries the IMU."""
    feet: tuple[str, ...] = ()
    """A body or a geom for each foot."""
    pose: dict[str, float] = field(default_factory=dict)
    """Standing angles: a joint's name or pattern, then its angle in radians, and so on."""
    kp: float | None = None
    """Each servo's stiffness, in N m/rad."""
    kd: float | None = None
    """Each servo's damping, in N m s/rad."""
    armature: float | None = None
    """Each joint's rotor inertia, in kg m²."""
    mirror: dict[str, str] = field(default_factory=dict)
    """Parts of names that the left-right mirror swaps, such as FL FR RL RR."""
    fit_meshes: bool = True
    """Put primitives in the place of collision meshes."""
    self_collision: bool = False
    """Let the robot's parts collide with each other."""

    def __post_init__(self) -> None:
        def require(name: str, wanted: str, holds: bool) -> None:
            if not holds:
                raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}")

        for name in ("robot", "base"):
            require(name, "a name", isinstance(getattr(self, name), str | None))
        require("feet", "a list of names", isinstance(self.feet, list | tuple) and _are_names(self.feet))
        are_angles = isinstance(self.pose, dict) and all(map(_is_number, self.pose.values()))
        require("pose", "a table of angles", are_angles)
        require(
            "mirror", "a table of names", isinstance(self.mirror, dict) and _are_names(self.mirror.values())
        )
        for name in ("fit_meshes", "self_collision"):
            require(name, "true or false", isinstance(getattr(self, name), bool))
        for name in ("kp", "kd", "armature"):
            value = getattr(self, name)
            require(name, "a number, zero or more", value is None or (_is_number(value) and value >= 0))

    @staticmethod
    def read(path: Path) -> RobotOptions:
        """A robot's file that the TOML names is sought beside it."""
        try:
            given = tomllib.loads(path.read_text("utf-8-sig"))
            known = [option.name for option in dataclasses.fields(RobotOptions)]
            if unknown := sorted(given.keys() - known):
                raise ValueError(f"there is no option {unknown[0]!r}; the options are {', '.join(known)}")
            options = RobotOptions(**given)
        except UnicodeDecodeError:
            raise ValueError(f"{path} must be saved as UTF-8") from None
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        robot = options.robot
        if robot and (beside := path.parent / Path(robot).expanduser()).is_file():
            robot = str(beside)
        return dataclasses.replace(options, robot=robot, feet=tuple(options.feet))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _are_names(values: Iterable[object]) -> bool:
    return all(isinstance(name, str) for name in values)
