"""A policy as one ONNX file, with what a robot's own software needs to know to run it."""

import functools
import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper

from abreast import storage, terms
from abreast.env import Env
from abreast.policy.actuators import describe_controls
from abreast.policy.as_onnx import add_policy
from abreast.policy.graph import Graph
from abreast.policy.network import Policy

log = logging.getLogger(__name__)

VERSION = 1
_TOLERANCE = 1e-4
_CLOCKS = terms.clock, terms.gait_clock


def export(policy: Policy, env: Env, path: Path) -> float:
    """Writes the file once onnxruntime agrees with torch, and gives their largest relative difference."""
    check_finite(policy)
    content = serialised(to_onnx(policy), deployment_facts(env))

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    unusual = policy.mean + 2 * policy.std * torch.randn(63, len(policy.mean), generator=torch.Generator())
    obs = torch.cat([env.observe()["actor"], unusual])
    memory = torch.randn(len(obs), policy.memory_size, generator=torch.Generator()).tanh()
    given = {"obs": obs, "memory": memory}
    actual = session.run(None, {x.name: given[x.name].numpy() for x in session.get_inputs()})[0]
    expected = policy.act(obs, memory)[0].numpy()
    if not (error := np.abs(actual - expected).max() / (1 + np.abs(expected).max())) <= _TOLERANCE:
        raise ValueError(f"onnxruntime differs from torch by {error:.1e}, so nothing was written")
    storage.write_atomically(path, content)
    return float(error)


def check_finite(policy: Policy) -> None:
    """Refuses a policy that has diverged."""
    if not all(values.isfinite().all() for values in policy.state_dict().values()):
        raise ValueError("the policy's weights are not all finite, so nothing was written")


def serialised(model: onnx.ModelProto, facts: dict[str, Any]) -> bytes:
    """A checked file's content, with each of the facts as JSON in its metadata."""
    helper.set_model_props(model, {name: json.dumps(value) for name, value in facts.items()})
    onnx.checker.check_model(model)
    return model.SerializeToString()


def to_onnx(policy: Policy) -> onnx.ModelProto:
    """From "obs" to "actions", with any number of rows. A recurrent one has "memory" and "next_memory"."""
    graph = Graph()
    actions, memory = add_policy(graph, policy, "obs", "memory")
    graph.node("Identity", actions, output="actions")
    inputs: dict[str, list[int | str]] = {"obs": ["batch", len(policy.mean)]}
    outputs: dict[str, list[int | str]] = {"actions": ["batch", policy.num_actions]}
    if policy.memory_size:
        graph.node("Identity", memory, output="next_memory")
        inputs["memory"] = outputs["next_memory"] = ["batch", policy.memory_size]
    return graph.model("policy", inputs, outputs)


def deployment_facts(env: Env) -> dict[str, Any]:
    """Each list has an entry for each action, in order. See docs/deploy.md."""
    action = env.task.action
    layout = []
    start = 0
    for entry in env.observer.entries:
        if entry.group == "actor":
            shaping = {name: getattr(entry.spec, name) for name in ("history", "clip")}
            scale = np.broadcast_to(entry.spec.scale, entry.size).tolist()
            layout.append({"name": entry.name, "start": start, "size": entry.size, "scale": scale, **shaping})
            start += entry.size * entry.spec.history
    facts = {
        "format": "abreast-policy",
        "version": VERSION,
        "control_hz": 1 / env.dt,
        "observations": layout,
        "action_names": env.action_names,
        "action_clip": action.clip,
        "action_scale": np.broadcast_to(action.scale, env.num_actions).tolist(),
    }
    controls = describe_controls(env.sim.model, env.default_qpos.cpu().numpy())
    if action.to_ctrl is None:
        facts |= controls | {"default_ctrl": env.default_ctrl.tolist()}
    else:
        facts["controls"] = controls
    return with_task_metadata(facts, env)


def with_task_metadata(facts: dict[str, Any], env: Env) -> dict[str, Any]:
    """An exported file's own facts, and the task's `metadata` where that has other keys."""
    for name in facts.keys() & env.task.metadata.keys():
        log.warning("The task's metadata %r is left out, since the file has a key of that name.", name)
    return {**env.task.metadata, **_stride(env), **facts}


def _stride(env: Env) -> dict[str, int]:
    """From the clock that the policy sees, which `--set` may have changed since the metadata was written."""
    seen = (entry.spec.term for entry in env.observer.entries if entry.group == "actor")
    clocks = [term for term in seen if isinstance(term, functools.partial) and term.func in _CLOCKS]
    return {"stride_steps": clocks[0].keywords["steps"]} if len(clocks) == 1 else {}
