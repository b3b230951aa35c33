"""The flags of `abreast train`."""

from dataclasses import dataclass, field
from pathlib import Path

from tyro.conf import OmitArgPrefixes, Positional

from abreast.cli.flags import Backend, Bridge, Compile, Device, Overrides, Threads
from abreast.cluster import Cluster
from abreast.env import Recipe
from abreast.learn.learner import LearnerName
from abreast.scene.legged import RobotOptions


@dataclass(frozen=True, kw_only=True)
class Running:
    """The flags that say where and how training runs."""

    backend: Backend = "auto"
    device: Device = "cpu"
    bridge: Bridge = False
    compile: Compile = True
    worker: str | None = None
    """The path of a Python to run the engine in."""
    threads: Threads = None
    dumps: int = 0
    """How many dumps of diverging environments to write into the run folder."""
    cluster: OmitArgPrefixes[Cluster] = field(default_factory=Cluster)


@dataclass(frozen=True, kw_only=True)
class Train(Running):
    """Train a policy. Name the task before --help to see its defaults. To go on with a run: --resume RUN."""

    task: Positional[str]
    """A name from `abreast tasks`, or a Python file that defines task()."""
    seed: int = 0
    """The same seed gives the same policy."""
    out: Path | None = None
    """The run folder to make. By default, runs/TASK-TIME."""
    learner: LearnerName = "compiled"
    """Abreast's own PPO, or RSL-RL's. SAC and CUDA always use RSL-RL."""
    set: Overrides = field(default_factory=list)
    recipe: OmitArgPrefixes[Recipe] = field(default_factory=Recipe)


@dataclass(frozen=True, kw_only=True)
class TrainWalk(Train):
    """Train your own legged robot to follow velocity commands."""

    config: Path | None = None
    """A TOML file of robot options, which flags override."""
    robot: OmitArgPrefixes[RobotOptions] = field(default_factory=RobotOptions)


@dataclass(frozen=True, kw_only=True)
class Resume(Running):
    """Go on with a run from its checkpoint, with the settings that it was started with."""

    resume: Path
    """The run folder."""
    iterations: int | None = None
    """How many to have done in all. By default, as many as were first asked for."""
    learner: LearnerName | None = None
    """By default, the one that trained it so far."""
