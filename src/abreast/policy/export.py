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
from onnx import helper, numpy_helper

from abreast import __version__, storage, terms
from abreast.env import Env
from abreast.policy.actuators import describe_controls
from abreast.policy.network import Policy

log = logging.getLogger(__name__)

VERSION = 1
_TOLERANCE = 1e-4


def export(policy: Policy, env: Env, path: Path) -> float:
    """Writes the file once onnxruntime agrees with torch, and gives their largest relative difference."""
    if not all(values.isfinite().all() for values in policy.state_dict().values()):
        raise ValueError("the policy's weights are not all finite, so nothing was written")
    model = to_onnx(policy)
    helper.set_model_props(model, {name: json.dumps(value) for name, value in deployment_facts(env).items()})
    onnx.checker.check_model(model)
    content = model.SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    unusual = policy.mean + 2 * policy.std * torch.randn(63, len(policy.mean), generator=torch.Generator())
    obs = torch.cat([env.observe()["actor"], unusual])
    actual, expected = session.run(None, {"obs": obs.numpy()})[0], policy(obs).numpy()
    if not (error := np.abs(actual - expected).max() / (1 + np.abs(expected).max())) <= _TOLERANCE:
        raise ValueError(f"onnxruntime differs from torch by {error:.1e}, so nothing was written")
    storage.write_atomically(path, content)
    return float(error)


def to_onnx(policy: Policy) -> onnx.ModelProto:
    """From "obs" to "actions", each with any number of rows."""
    graph = _Graph()
    tensors = {name: graph.constant(values.numpy(), name) for name, values in _used(policy).items()}
    x = graph.node("Div", graph.node("Sub", "obs", tensors["mean"]), tensors["std"])
    for i in range(len(policy.layers)):
        if i > 0:
            x = _activated(graph, policy.activation, x)
        x = graph.node("Gemm", x, tensors[f"layers.{i}.weight"], tensors[f"layers.{i}.bias"], transB=1)
    if "squash" in tensors:
        graph.node("Mul", graph.node("Tanh", x), tensors["squash"])
    graph.nodes[-1].output[0] = "actions"
    inputs, outputs = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", size])]
        for name, size in (("obs", len(policy.mean)), ("actions", policy.num_actions))
    )
    # An old operator set, since a robot's runtime often is old too.
    return helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 13)],
        producer_name="abreast",
        producer_version=__version__,
    )


class _Graph:
    """The nodes and constants of an ONNX graph. Each method adds one, and gives the name of its value."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"x{len(self.nodes) + 1}"
        self.nodes.append(helper.make_node(operator, inputs, [output], None, **attributes))
        return output

    def constant(self, value: Any, name: str = "") -> str:
        name = name or f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, np.float32), name))
        return name


def _used(policy: Policy) -> dict[str, torch.Tensor]:
    """The tensors that the graph reads. Runtimes warn of any other."""
    unused = ["activation_name"] if policy.squash.any() else ["activation_name", "squash"]
    return {name: values for name, values in policy.state_dict().items() if name not in unused}


def _activated(graph: _Graph, activation: str, x: str) -> str:
    """Our operator set has no SiLU and no GELU, so those are spelled out."""
    if activation == "silu":
        return graph.node("Mul", x, graph.node("Sigmoid", x))
    if activation == "gelu":
        erf = graph.node("Erf", graph.node("Mul", x, graph.constant(0.5**0.5)))
        half = graph.constant(0.5)
        return graph.node("Mul", x, graph.node("Add", graph.node("Mul", erf, half), half))
    return graph.node(activation.title().replace("_", ""), x)


def deployment_facts(env: Env) -> dict[str, Any]:
    """Each list has an entry for each action, in order. See docs/deploy.md."""
    action, layout, start = env.task.action, [], 0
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
    for name in facts.keys() & env.task.metadata.keys():
        log.warning("The task's metadata %r is left out, since the file has a key of that name.", name)
    return {**env.task.metadata, **_stride(env), **facts}


def _stride(env: Env) -> dict[str, int]:
    """From the clock that the policy sees, which `--set` may have changed since the metadata was written."""
    seen = (entry.spec.term for entry in env.observer.entries if entry.group == "actor")
    clocks = [term for term in seen if isinstance(term, functools.partial) and term.func is terms.clock]
    return {"stride_steps": clocks[0].keywords["steps"]} if len(clocks) == 1 else {}
