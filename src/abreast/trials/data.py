"""An episode, as its author writes it. Lengths are in metres, and angles in radians."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

MAX_ROBOTS, MAX_OBJECTS = 16, 1000

Number = Annotated[float, Meta(ge=-1e6, le=1e6)]
Positive = Annotated[float, Meta(gt=0, le=1e6)]
Name = Annotated[str, Meta(min_length=1)]
Shape = Literal["box", "sphere", "cylinder", "capsule"]
Place = Annotated[tuple[Number, ...], Meta(min_length=2, max_length=3)]
"""x and y on the ground, or x, y and z."""
Parts = list[Name] | dict[Name, Any]
"""Names; or for each name its options, or from Python the part itself. The option "type" picks the class."""


class _Data(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class Goal(_Data, frozen=True):
    """A circle on the ground. A robot has reached it while its base is within `radius` of `pos`."""

    pos: Place
    radius: Positive = 0.3
    shortest_path: Positive | None = None
    """To the goal's edge. By default it is worked out, around the obstacles and for the robot's width."""


class Object(_Data, frozen=True):
    """An obstacle, or with a `mass` a thing to push or lift. Without a z it stands on the ground."""

    shape: Shape
    size: Annotated[tuple[Positive, ...], Meta(min_length=1, max_length=3)]
    """As in MuJoCo: a box's three half sizes, a radius, or a radius and a half length."""
    pos: Place
    yaw: Number = 0.0
    mass: Positive | None = None
    """Without one, it is fixed."""
    rgba: tuple[Number, Number, Number, Number] = (0.8, 0.55, 0.3, 1.0)

    def __post_init__(self) -> None:
        if len(self.size) != (wanted := {"box": 3, "sphere": 1}.get(self.shape, 2)):
            raise ValueError(f"a {self.shape}'s size has {wanted} numbers")

    @property
    def half_height(self) -> float:
        """How far its middle is above the ground that it stands on."""
        return sum(self.size) if self.shape == "capsule" else self.size[-1]

    @property
    def centre(self) -> tuple[float, ...]:
        """The x, y and z of its middle."""
        return (*self.pos, self.half_height)[:3]


class Robot(_Data, frozen=True):
    """One of an episode's robots: its type, where it starts, what drives it and what it senses."""

    type: Any
    """A name, a run's folder, a table of options with a "type", or from Python a `RobotType`."""
    pos: Place = (0.0, 0.0)
    yaw: Number = 0.0
    controllers: Parts | None = None
    """By default, all that its type has."""
    sensors: Parts | None = None
    """By default, its pose."""
    goal: Goal | None = None
    """In the place of the episode's."""


class Episode(_Data, frozen=True):
    """One trial: robots in a scene, with a goal and a time limit. A dictionary of the same fields does too.

        Episode(id=1, robots={"rex": Robot("rover", sensors=["pose", "lidar"])}, goal=Goal((2, 0)))

    It ends when every robot that has a goal is within it, when one falls, or at the time limit.
    """

    id: Name | int
    robots: Annotated[dict[Name, Robot], Meta(min_length=1, max_length=MAX_ROBOTS)]
    scene: Any = "floor"
    """ "floor", an MJCF or a USD file, or from Python an `MjSpec`."""
    objects: Annotated[tuple[Object, ...], Meta(max_length=MAX_OBJECTS)] = ()
    goal: Goal | None = None
    time_limit: Positive = 20.0
    """In seconds."""
    seed: Annotated[int, Meta(ge=0)] = 0
    """For the sensors' noise."""
    metrics: Parts | None = None
    """By default, all that are built in."""

    def goal_of(self, robot: str) -> Goal | None:
        """The goal of the robot of this name: its own, or else the episode's."""
        return self.robots[robot].goal or self.goal
