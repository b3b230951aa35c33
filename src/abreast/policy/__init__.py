"""Trained policies, and the run folders that hold them."""

from abreast.policy.network import Policy
from abreast.policy.run import Run, load_policy

__all__ = ["Policy", "Run", "load_policy"]
