"""From an episode's names and options to its parts, and to the model that it shares with others."""

import dataclasses
import functools
import hashlib
import os
import tempfile
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import mujoco
import numpy as np

from abreast.scene.load import compiled, read_scene
from abreast.scene.plain import binary
from abreast.trials import controllers, metrics, robots, sensors
from abreast.trials.data import Episode, Parts
from abreast.trials.parts import Controller, Metric, RobotType, Sensor
from abreast.trials.setup import MOST_GEOMS_TO_VARY, RobotSetup, Setup, pool
from abreast.user_code import load_object

BUILT_IN: dict[type, dict[str, type]] = {
    RobotType: {"go2": robots.Go2, "g1": robots.G1, "rover": robots.Rover, "arm": robots.Arm},
    Controller: {
        "joint_targets": controllers.JointTargets,
        "differential_drive": controllers.DifferentialDrive,
        "end_effector": controllers.EndEffector,
        "move_to": controllers.MoveTo,
        "follow_path": controllers.FollowPath,
    },
    Sensor: {
        "pose": sensors.Pose,
        "joints": sensors.Joints,
        "imu": sensors.Imu,
        "contact": sensors.Contact,
        "lidar": sensors.Lidar,
        "depth": sensors.Depth,
        "camera": sensors.Camera,
    },
    Metric: {
        "success": metrics.Success,
        "time": metrics.Time,
        "path_length": metrics.PathLength,
        "spl": metrics.Spl,
        "collisions": metrics.Collisions,
        "falls": metrics.Falls,
    },
}


class Job(NamedTuple):
    """An episode that is ready to run, on any machine."""

    episode: Episode
    setup: Setup
    metrics: dict[str, Metric]
    backend: str = "mujoco"


class FieldError(ValueError):
    """A mistake in an episode. `path` leads to the field, as in `["robots", "rex", "type"]`."""

    def __init__(self, path: list[str | int], problem: str) -> None:
        super().__init__(f"{'.'.join(map(str, path))}: {problem}" if path else problem)
        self.path = path
        self.problem = problem


class Resolver:
    """Makes jobs of episodes. It remembers the scenes and parts that it made, since a list repeats them."""

    def __init__(self, folder: Path | None) -> None:
        """`folder` is that of the episodes' file, whose parts are plain data, and where files are sought."""
        self._folder = folder
        self._load = functools.cache(lambda reference: load_object(reference, folder or Path()))
        self._archive = functools.lru_cache(16)(self._read_archive)
        self._known: dict[str, Any] = {}

    def job(self, episode: Episode) -> Job:
        """The episode with its parts made and its scene read. Raises `FieldError` for a mistake in it."""
        with _At("scene"):
            digest, archive, geoms = self._archive(episode.scene)
        setups = {}
        for name, robot in episode.robots.items():
            with _At("robots", name):
                setups[name] = self._once(self._robot, robot.type, robot.controllers, robot.sensors)
        with _At("metrics"):
            chosen = self._once(self._metrics, episode.metrics)
        varies_sizes = geoms <= MOST_GEOMS_TO_VARY and any(each.mass is None for each in episode.objects)
        objects = pool(episode.objects) if varies_sizes else episode.objects
        shapes = [(each.shape, each.size, each.mass, each.rgba) for each in objects]
        described = repr((digest, shapes, [(name, setup.key) for name, setup in setups.items()]))
        key = _digest(described.encode())
        return Job(episode, Setup(key, archive, objects, setups, varies_sizes), chosen)

    def _once(self, make: Any, *arguments: Any) -> Any:
        """A long list repeats a few robots over and over."""
        key = repr((make.__name__, arguments if self._folder else _described(arguments)))
        if key not in self._known:
            if len(self._known) > 1000:
                self._known.clear()
            self._known[key] = make(*arguments)
        return self._known[key]

    def _robot(self, kind: Any, asked: Parts | None, sensed: Parts | None) -> RobotSetup:
        with _At("type"):
            type_ = self._part(RobotType, kind, {})
        own = type_.controllers()
        with _At("controllers"):
            offered = self._parts(Controller, list(own) if asked is None else asked, own)
            for name in offered:
                with _At(name, "via"):
                    _check_via(name, own | offered)
        with _At("sensors"):
            senses = self._parts(Sensor, ["pose"] if sensed is None else sensed, {})
        key = _digest(repr(_described((type_, own | offered, list(offered), senses))).encode())
        return RobotSetup(key, type_, own | offered, tuple(offered), senses)

    def _metrics(self, asked: Parts | None) -> dict[str, Metric]:
        return self._parts(Metric, list(BUILT_IN[Metric]) if asked is None else asked, {})

    def _parts(self, kind: type, given: Parts, own: Mapping[str, Any]) -> dict[str, Any]:
        parts = {}
        for name, options in (given if isinstance(given, dict) else dict.fromkeys(given)).items():
            with _At(name):
                if options is None or isinstance(options, dict):
                    options = {"type": name, **(options or {})}
                parts[name] = self._part(kind, options, own)
        return parts

    def _part(self, kind: type, given: Any, own: Mapping[str, Any]) -> Any:
        """`given` is the part, its name, or its options. A name may be one of the robot's `own` parts."""
        if isinstance(given, kind):
            return given
        options = dict(given) if isinstance(given, dict) else {"type": given}
        name = str(options.pop("type", ""))
        if name in own and not options:
            return own[name]
        if name in own:
            class_ = type(own[name])
            options = vars(own[name]) | options
        elif kind is RobotType and name not in BUILT_IN[kind] and self._path(name).is_dir():
            class_ = robots.Trained
            options = {"run": self._path(name), **options}
        elif ":" in name:
            class_ = self._load(name)
        elif (class_ := BUILT_IN[kind].get(name)) is None:  # type: ignore[assignment]
            known = ", ".join([*(dict(own) | BUILT_IN[kind]), *["a run's folder"] * (kind is RobotType)])
            raise ValueError(f"{name!r} is none of {known}, or file.py:Class")
        if not (isinstance(class_, type) and issubclass(class_, kind)):
            raise ValueError(f"{name} is not a subclass of abreast.episodes.{kind.__name__}")
        if not dataclasses.is_dataclass(class_):
            return class_(**options)
        hints = typing.get_type_hints(class_, include_extras=True)
        types = {field.name: hints[field.name] for field in dataclasses.fields(class_)}
        for option, value in options.items():
            with _At(option):
                if option not in types:
                    raise ValueError(f"there is no such option; there are: {', '.join(types) or 'none'}")
                options[option] = msgspec.convert(value, types[option])
        return class_(**options)

    def _path(self, name: str | os.PathLike[str]) -> Path:
        """Beside the episodes' file, or if it is not there, in the working folder."""
        path = Path(name).expanduser()
        beside = (self._folder or Path()) / path
        return path if path.exists() and not beside.exists() else beside

    def _read_archive(self, scene: Any) -> tuple[str, bytes | None, int]:
        """Its digest, its archive and how many geoms it has. Other machines may not have its files."""
        if scene == "floor":
            return "floor", None, 1
        spec = read_scene(self._path(scene) if isinstance(scene, str | os.PathLike) else scene)
        if not isinstance(spec, mujoco.MjSpec):
            raise ValueError("robots cannot be added to a compiled model: give MJCF or an MjSpec")
        model = compiled(spec, scene)
        with tempfile.TemporaryDirectory() as folder:
            spec.encode(str(path := Path(folder, "scene.mjz")), model)
            return _digest(binary(model).tobytes()), path.read_bytes(), model.ngeom


def _check_via(name: str, known: Mapping[str, Controller]) -> None:
    """Follows `via` from one controller to the next, which must come to an end."""
    chain = [name]
    while via := getattr(known[chain[-1]], "via", None):
        if via == chain[-1] or via not in known:
            raise ValueError(f"there is no other controller {via!r}")
        if via in chain:
            raise ValueError(f"these controllers drive one another in a circle: {', '.join(chain)}")
        chain.append(via)


def _described(value: Any) -> Any:
    """Parts by their class and options, since a repr may say too little, or give an address."""
    if isinstance(value, RobotType | Controller | Sensor | Metric):
        return type(value).__qualname__, id(type(value)), _described(vars(value))
    if isinstance(value, dict):
        return {name: _described(item) for name, item in value.items()}
    if isinstance(value, np.ndarray):
        return value.tolist()
    return [_described(item) for item in value] if isinstance(value, list | tuple) else value


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


class _At:
    """Puts a field's name on the mistakes made within. As a class, it is quick to enter."""

    def __init__(self, *path: str | int) -> None:
        self._path = list(path)

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, FieldError):
            raise FieldError(self._path + error.path, error.problem) from None
        if isinstance(error, ValueError | TypeError | OSError | msgspec.ValidationError):
            raise FieldError(self._path, str(error)) from None
