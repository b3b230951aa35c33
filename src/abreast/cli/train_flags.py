"""The flags of `abreast train`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from tyro.conf import OmitArgPrefixes, Positional, arg

from abreast.cli.flags import Backend, Bridge, Checkpoint, Compile, Device, Overrides, Threads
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
    checkpoint_every: int = 0
    """Iterations between the numbered checkpoints. By default, a tenth of them all."""
    wandb: str | None = None
    """A project of Weights & Biases, to send the curves to as well."""
    cluster: OmitArgPrefixes[Cluster] = field(default_factory=Cluster)

    def __post_init__(self) -> None:
        if self.checkpoint_every < 0:
            raise ValueError(f"--checkpoint-every takes a number of iterations, not {self.checkpoint_every}")


@dataclass(frozen=True, kw_only=True)
class Train(Running):
    """Train a policy. Name the task before --help to see its defaults. To go on with a run: --resume RUN."""

    task: Positional[str]
    """A name from `abreast tasks`, or a Python file that defines task()."""
    seed: int = 0
    """The same seed gives the same policy. Several, as in --seed 0 1 2, train a run each."""
    out: Path | None = None
    """The run folder to make. By default, runs/TASK-TIME."""
    learner: LearnerName = "compiled"
    """Abreast's own PPO, or RSL-RL's. All but plain PPO on the CPU uses RSL-RL."""
    origin: Annotated[Path | None, arg(name="from", metavar="RUN")] = None
    """A run whose weights to start from. Its task may have had fewer observations."""
    teacher: Path | None = None
    """A run whose policy to imitate, which sees the task's group "teacher"."""
    checkpoint: Checkpoint = "latest"
    fitted: Path | None = None
    """A file from `abreast fit`. The robot's joints and motors are randomised around its values."""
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
    """The run folder, or a folder of several runs."""
    iterations: int | None = None
    """How many to have done in all. By default, as many as were first asked for."""
    learner: LearnerName | None = None
    """By default, the one that trained it so far."""
