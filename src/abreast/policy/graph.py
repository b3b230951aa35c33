"""An ONNX graph, as it is built."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from abreast import __version__

OPSET = 13
"""An old operator set, since a robot's runtime often is old too."""
Shapes = Mapping[str, Sequence[int | str]]
"""Float32 tensors, by name."""


class Graph:
    """Nodes and constants. `node` and `constant` each add one, and give the name of its value."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._count = 0
        self._constant_names: dict[object, str] = {}

    def node(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        """One of ONNX's operators, on the values of these names."""
        self._count += 1
        output = output or f"x{self._count}"
        self.nodes.append(helper.make_node(operator, inputs, [output], None, **attributes))
        return output

    def constant(self, value: Any, name: str = "", dtype: type = np.float32) -> str:
        """A number or an array. One that is given twice is stored once."""
        values: np.ndarray = np.asarray(value, dtype)
        content = name, values.dtype, values.shape, hashlib.sha256(values.tobytes()).digest()
        if content not in self._constant_names:
            self._constant_names[content] = name or f"constant{len(self.constants)}"
            self.constants.append(numpy_helper.from_array(values, self._constant_names[content]))
        return self._constant_names[content]

    def include(self, model: onnx.ModelProto, given: str) -> str:
        """Adds all of a model that has one input and one output, and gives the name of that output."""
        self._count += 1
        own = onnx.compose.add_prefix(model, f"x{self._count}/").graph
        self.node("Identity", given, output=own.input[0].name)
        self.nodes += own.node
        self.constants += own.initializer
        return own.output[0].name

    def needed_for(self, outputs: Iterable[str]) -> set[str]:
        """The names of all the values that go into some."""
        needed = set(outputs)
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.output):
                needed.update(node.input)
        return needed

    def model(self, name: str, inputs: Shapes, outputs: Shapes) -> onnx.ModelProto:
        """The finished model. It has only what the outputs need, since runtimes warn of anything else."""
        needed = self.needed_for(outputs)

        def described(tensors: Shapes) -> list[onnx.ValueInfoProto]:
            return [
                helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
                for name, shape in tensors.items()
                if name in needed
            ]

        nodes = [node for node in self.nodes if not needed.isdisjoint(node.output)]
        constants = [constant for constant in self.constants if constant.name in needed]
        return helper.make_model_gen_version(
            helper.make_graph(nodes, name, described(inputs), described(outputs), constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="abreast",
            producer_version=__version__,
        )
