"""A few steps on two engines, to see whether one can stand in for the other."""

from typing import Any

import mujoco
import numpy as np
import torch

from abreast.arena import initial_state
from abreast.engines.contract import Engine

_ROUNDS, _SUBSTEPS, _FALLING = 4, 2, 30
_TYPICAL, _RARE = 1e-3, 5e-2
"""Bounds on the median error and on the 90th percentile. Rounding can decide whether a contact exists."""

Running = tuple[Engine, Any]
"""An engine, and its arena as tensors."""


def difference(model: mujoco.MjModel, subject: Running, reference: Running) -> str:
    """What differs and by how much, or nothing. Both start each round from the reference's state."""
    rng, (leader, shown) = np.random.default_rng(0), reference
    count, resting = shown.num_envs, model.key_ctrl[0] if model.nkey else 0
    state = {
        "qpos": torch.tensor(initial_state(model)["qpos"]),
        "qvel": torch.tensor(rng.normal(0, 0.5, (count, model.nv))),
    }
    for round_ in range(_ROUNDS):
        given = {
            "reset_ids": torch.arange(count),
            **{f"reset_{name}": values for name, values in state.items()},
        }
        given["ctrl"] = torch.tensor(resting + rng.uniform(-0.25, 0.25, (count, model.nu)))
        # On a GPU, rows that sit a step out leave holes in each warp, at its first lane too.
        given["paused"] = torch.arange(count) % 4 < round_ % 2
        for engine, arena in (subject, reference):
            for name, values in given.items():
                arena[name].copy_(values)
            engine.set_rows(count, list(state), restart=True)
            engine.step(_SUBSTEPS)
        for name in ("qpos", "qvel", "bodies", "sensors", "diverged"):
            actual, expected = (
                arena[name].cpu().double().flatten().numpy().reshape(count, shown[name][0].numel())
                for _, arena in (subject, reference)
            )
            errors = np.abs(actual - expected).max(1, initial=0) / (1 + np.abs(expected).max(1, initial=0))
            typical, rare = np.percentile(errors, [50, 90])
            if not (typical <= _TYPICAL and rare <= _RARE):
                return f"{name} differs by {typical:.0e} (median) and {rare:.0e} (90th percentile)"
        leader.step(_FALLING)
        state = {name: shown[name].clone() for name in state}
    return ""
