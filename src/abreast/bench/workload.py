"""Seeded states and controls that make sense for any scene."""

import copy

import mujoco

from abreast.scene.typical import random_controls, starting_poses

__all__ = ["SUBSTEPS", "converged", "random_controls", "starting_poses"]

SUBSTEPS = 4
_ITERATIONS = 50


def converged(model: mujoco.MjModel) -> mujoco.MjModel:
    """The model with enough solver iterations for one right answer, to compare engines on."""
    model = copy.copy(model)
    model.opt.iterations = max(model.opt.iterations, _ITERATIONS)
    model.opt.ls_iterations = max(model.opt.ls_iterations, _ITERATIONS)
    return model
