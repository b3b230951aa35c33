"""Writes a controller, once it has driven an episode as the environment would."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor

from abreast import storage
from abreast.env import Env
from abreast.policy.actuators import describe_controls
from abreast.policy.controller.step import ControlStep
from abreast.policy.export import check_finite, serialised, with_task_metadata
from abreast.policy.network import Policy

log = logging.getLogger(__name__)

VERSION = 1
REPLAYED_STEPS = 250
_STEPS_A_COMMAND = 40
_TOLERANCE = 1e-3


class Exported(NamedTuple):
    """What `export_controller` has written."""

    inputs: list[str]
    error: float
    """The largest relative difference from the environment, in an action or a target."""


class _Targets:
    """From controls to what servos are told: a joint's position, or its speed. Other controls stay."""

    def __init__(self, controls: dict[str, list[Any]]) -> None:
        each = [dict(zip(controls, values, strict=True)) for values in zip(*controls.values(), strict=True)]
        self.kinds = [_kind(control) for control in each]
        factors = [
            1.0 if kind == "control" else own["ctrl_gain"] / own["kp" if kind == "position" else "kd"]
            for kind, own in zip(self.kinds, each, strict=True)
        ]
        self._factors = torch.tensor(factors)
        self._low, self._high = torch.tensor([own["ctrl_range"] or [-np.inf, np.inf] for own in each]).T

    def __call__(self, ctrl: Tensor) -> Tensor:
        return ctrl.clamp(self._low, self._high) * self._factors


def _kind(control: dict[str, Any]) -> str:
    is_on_one_axis = isinstance(control["default_pose"], float)
    is_direct = control["ctrl_gain"] and control["inputs"] != "ff" and control["dynamics"] != "integrator"
    if not (is_on_one_axis and is_direct and (control["kp"] or control["kd"])):
        return "control"
    return "position" if control["kp"] and control["inputs"] != "vel" else "speed"


def export_controller(policy: Policy, env: Env, path: Path) -> Exported:
    """Writes `controller.onnx`. `env` has one row, `compile=False`, and a task from `as_deployed`.

    Raises a `ValueError`, and writes nothing, if the controller does not act as the environment does.
    """
    check_finite(policy)
    controls = describe_controls(env.sim.model, env.default_qpos.cpu().numpy())
    targets = _Targets(controls)
    step = ControlStep(env, policy, targets)
    inputs = {name: list(own.read().shape) for name, own in step.inputs.items()}
    inputs["state"] = [1, step.state_size]
    outputs = {"target": [1, env.sim.model.nu], "next_state": inputs["state"]}
    with_actions = step.graph.model("controller", inputs, outputs | {"actions": [1, env.num_actions]})
    error = _replay(with_actions, step, env, policy, targets)

    model = step.graph.model("controller", inputs, outputs)
    facts = {
        "format": "abreast-controller",
        "version": VERSION,
        "control_hz": 1 / env.dt,
        "target_kinds": targets.kinds,
        "command_axes": {name: dict(command.axes) for name, command in env.task.commands.items()},
        **controls,
    }
    storage.write_atomically(path, serialised(model, with_task_metadata(facts, env)))
    for name, own in step.inputs.items():
        if own.reason:
            log.warning("Your robot has to give the controller the input %r, since %s.", name, own.reason)
    return Exported(list(inputs), error)


def _replay(model: onnx.ModelProto, step: ControlStep, env: Env, policy: Policy, targets: _Targets) -> float:
    """The environment takes the controller's own actions, so that rounding cannot grow into a difference."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    env.autoreset = False
    largest = 0.0
    is_over = True
    for number in range(REPLAYED_STEPS):
        if is_over:
            obs = env.reset(seed=number)
            policy.reset()
            state = np.zeros((1, step.state_size), np.float32)
        for name in env.commands:
            if (steps_left := env.buffers.state.get(f"commands/{name}/due")) is not None:
                steps_left.clamp_(max=_STEPS_A_COMMAND)
        with torch.no_grad():
            readings = {name: own.read().float().numpy() for name, own in step.inputs.items()}
        target, state, actions = session.run(["target", "next_state", "actions"], readings | {"state": state})
        expected_actions = policy(obs)
        outcome = env.step(actions)
        for what, ours, theirs in (
            ("action", actions, expected_actions),
            ("target", target, targets(env.ctrl)),
        ):
            error = np.abs(ours - theirs.numpy()).max() / (1 + theirs.abs().max().item())
            if not error <= _TOLERANCE:
                raise ValueError(
                    f"in step {number + 1} of a replay, its {what} differs from the environment's by "
                    f"{error:.1e}. Does a term keep a memory outside its buffers?"
                )
            largest = max(largest, float(error))
        obs = outcome.obs
        is_over = bool(outcome.terminated | outcome.truncated)
    return largest
