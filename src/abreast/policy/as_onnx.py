"""A policy's arithmetic as nodes of an ONNX graph."""

import io
import warnings

import numpy as np
import onnx
import torch
from torch import nn

from abreast.policy.graph import OPSET, Graph
from abreast.policy.network import Policy


def add_policy(graph: Graph, policy: Policy, obs: str, memory: str) -> tuple[str, str]:
    """`Policy.act` on the graph's values of these names. Gives those of the actions and the next memory."""
    own = {name: x for name, x in policy.state_dict().items() if not name.startswith("network")}
    tensors = {name: graph.constant(values.numpy(), f"policy/{name}") for name, values in own.items()}
    x = graph.node("Div", graph.node("Sub", obs, tensors["mean"]), tensors["std"])
    if policy.memory_size:
        x = memory = _gru(graph, tensors, x, memory, policy.memory_size)
    if policy.network is not None:
        return graph.include(_exported(policy.network, policy.memory_size or len(policy.mean)), x), memory
    for i in range(len(policy.layers)):
        if i > 0:
            x = _activated(graph, policy.activation, x)
        x = graph.node("Gemm", x, tensors[f"layers.{i}.weight"], tensors[f"layers.{i}.bias"], transB=1)
    if policy.squash.any():
        x = graph.node("Mul", graph.node("Tanh", x), tensors["squash"])
    return x, memory


def _gru(graph: Graph, tensors: dict[str, str], x: str, memory: str, size: int) -> str:
    """A GRU's step, spelled out, since small runtimes often lack ONNX's own."""
    node = graph.node

    def gates(values: str, which: str) -> list[str]:
        whole = node("Gemm", values, tensors[f"gru.weight_{which}"], tensors[f"gru.bias_{which}"], transB=1)
        thirds = np.arange(3 * size).reshape(3, size)
        return [node("Gather", whole, graph.constant(third, dtype=np.int64), axis=1) for third in thirds]

    seen, remembered = gates(x, "ih"), gates(memory, "hh")
    recalled, kept = (node("Sigmoid", node("Add", seen[i], remembered[i])) for i in (0, 1))
    new = node("Tanh", node("Add", seen[2], node("Mul", recalled, remembered[2])))
    return node("Add", new, node("Mul", kept, node("Sub", memory, new)))


def _activated(graph: Graph, activation: str, x: str) -> str:
    """Our operator set has no SiLU and no GELU, so those are spelled out."""
    if activation == "silu":
        return graph.node("Mul", x, graph.node("Sigmoid", x))
    if activation == "gelu":
        erf = graph.node("Erf", graph.node("Mul", x, graph.constant(0.5**0.5)))
        half = graph.constant(0.5)
        return graph.node("Mul", x, graph.node("Add", graph.node("Mul", erf, half), half))
    return graph.node(activation.title().replace("_", ""), x)


def _exported(network: nn.Module, inputs: int) -> onnx.ModelProto:
    """A task's own network, by torch's older exporter, since the newer one cannot write our operator set."""
    file = io.BytesIO()
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            torch.onnx.export(
                network,
                (torch.zeros(2, inputs),),
                file,  # type: ignore[arg-type]
                input_names=["x"],
                dynamic_axes={"x": {0: "batch"}},
                opset_version=OPSET,
                dynamo=False,
            )
    except RuntimeError as error:
        raise ValueError(f"the task's network has no form in ONNX: {error}") from None
    return onnx.load_from_string(file.getvalue())
