"""Training, on RSL-RL's algorithms."""

from abreast.learn.session import train
from abreast.learn.trainer import Trainer

__all__ = ["Trainer", "train"]
