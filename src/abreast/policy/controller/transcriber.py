"""Watches torch work on one environment, and writes the same work as an ONNX graph.

Each element of memory has a tag: zero for a constant, which is read from the tensor itself; a positive number
for an element of one of the graph's values; and a negative one for what the graph cannot know. A view shares
its base's tags, and an operation that only moves values is done to the tags too, so neither adds a node.
In the graph all floats are float32, and whole numbers and truths are int64.
"""

import bisect
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor

from abreast.fuse import UntraceableError
from abreast.fuse.interception import FACTORIES, TAKES_VALUES_OUT, accepts, following, tensors_in, unfollowed
from abreast.policy.controller.operations import COMPARISONS, IN_TORCH, MOVES, POINTWISE, PRODUCTS, REDUCTIONS
from abreast.policy.graph import Graph


class _Value(NamedTuple):
    """One of the graph's values. Its elements have the tags from `first` on."""

    first: int
    name: str
    shape: tuple[int, ...]


class Transcriber:
    """Use it with `fuse.interception.following`. What has no form in ONNX comes out as unknown."""

    def __init__(self) -> None:
        self.graph = Graph()
        self._values: list[_Value] = []
        self._next_tag = 1
        self._reasons: list[str] = []
        self._bytes: WeakKeyDictionary[Any, Tensor] = WeakKeyDictionary()

    def bind(self, tensor: Tensor, name: str) -> Tensor:
        """Takes a tensor, from now on, to hold the graph's value of this name."""
        with unfollowed():
            self._values.append(_Value(self._next_tag, name, tuple(tensor.shape)))
            self._tag(tensor, self._next_tag + torch.arange(tensor.numel()).view(tensor.shape))
            self._next_tag += max(tensor.numel(), 1)
        return tensor

    def forget(self, tensor: Tensor, reason: str) -> None:
        """Takes a tensor to hold what the graph cannot know. `reason` completes "since ..."."""
        with unfollowed():
            self._reasons.append(reason)
            self._tag(tensor, torch.tensor(-len(self._reasons)))

    def why_unknown(self, tensor: Tensor) -> str | None:
        """The reason for one of a tensor's elements that is unknown, if any is."""
        with unfollowed():
            least = self._least_tag([tensor])
        return self._reasons[-least - 1] if least < 0 else None

    def name_of(self, tensor: Tensor, dtype: torch.dtype | None = None) -> str:
        """The graph's value for what a tensor now holds, as if converted to `dtype`."""
        with unfollowed():
            name = self._assembled(tensor)
        if dtype == torch.bool and tensor.dtype != torch.bool:
            name = self.graph.node("Cast", name, to=TensorProto.BOOL)
        elif dtype is None or dtype.is_floating_point == tensor.is_floating_point():
            return name
        return self.graph.node(
            "Cast", name, to=TensorProto.FLOAT if dtype.is_floating_point else TensorProto.INT64
        )

    def let_out(self, tensor: Tensor) -> None:
        """A tensor's values are about to become Python's, and so constants of the graph."""
        if self._tags(tensor).any():
            raise UntraceableError(TAKES_VALUES_OUT)

    def require(self, holds: Tensor, complaint: str) -> None:
        """A graph checks nothing."""

    def on_lanes(self, *_: Any) -> Tensor:
        """What a height scan calls."""
        raise UntraceableError("it scans the ground")

    def leave_to_calls(self, outputs: Sequence[Tensor]) -> None:
        """What a camera or a lidar calls."""
        raise UntraceableError("it is what a camera or a lidar sees")

    def run(self, operation: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
        """Every operation of torch's comes through here."""
        name = operation.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in operation.tags:
            raise UntraceableError("it draws random numbers")
        tensors = tensors_in([arguments, list(options.values())])
        is_view = operation.is_view or name == "_unsafe_view" or torch.Tag.inplace_view in operation.tags
        if is_view or name in FACTORIES or not any(self._tags(x).any() for x in tensors):
            return operation(*arguments, **options)
        if name == "_local_scalar_dense":
            self.let_out(arguments[0])

        own = dict(options)
        target = own.pop("out", arguments[0]) if operation._schema.is_mutable else None
        if target is None:
            return self._result(name, operation, arguments, own)
        name = name.removesuffix("_")
        result = self._result(name, getattr(torch.ops.aten, name), arguments, own)
        self._tag(target, self._tags_as(result, target.dtype))
        return target.copy_(result)

    def _result(self, name: str, operation: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
        """Does an operation that changes none of its arguments, and tags its result."""
        result = operation(*arguments, **options)
        if name.startswith("bitwise") and result.dtype == torch.bool:
            name = name.replace("bitwise", "logical")
        if name == "_to_copy" or (name in ("floor", "ceil", "round") and not result.is_floating_point()):
            self._tag(result, self._tags_as(arguments[0], result.dtype))
        elif self._only_moves(name, arguments):
            given = [
                self._tags_as(x, result.dtype) if i in MOVES[name] else x for i, x in enumerate(arguments)
            ]
            self._tag(result, operation(*given, **options))
        elif name in IN_TORCH and accepts(IN_TORCH[name], arguments, options):
            with following(self):
                spelled_out = IN_TORCH[name](*arguments, **options)
            for ours, theirs in zip(tensors_in(spelled_out), tensors_in(result), strict=True):
                self._tag(theirs, self._tags_as(ours, theirs.dtype))
        elif not (
            self._pointwise(name, arguments, options, result)
            or self._mixing(name, arguments, options, result)
        ):
            for tensor in tensors_in(result):
                self.forget(tensor, f"ONNX is not told how to do torch's {name} in that form")
                if (least := self._least_tag(tensors_in(arguments))) < 0:
                    self._tag(tensor, torch.tensor(least))
        return result

    def _only_moves(self, name: str, arguments: Sequence[Any]) -> bool:
        if name not in MOVES or (name == "index_put" and any(arguments[3:])):
            return False
        others = [x for i, x in enumerate(arguments) if i not in MOVES[name]]
        return not any(self._tags(x).any() for x in tensors_in(others))

    def _pointwise(self, name: str, arguments: Sequence[Any], options: dict[str, Any], result: Any) -> bool:
        """Adds an elementwise operation, if this is one. An element is unknown only if its operands are."""
        is_integer = isinstance(result, Tensor) and not result.is_floating_point()
        is_known = name in (*COMPARISONS, *POINTWISE, "where", "remainder")
        if not is_known or (options and not (is_integer and options == {"rounding_mode": "trunc"})):
            return False
        node = self.graph.node
        dtype = torch.result_type(*arguments) if name in COMPARISONS else result.dtype
        numbers = arguments[1:] if name == "where" else arguments
        operands = [self.name_of(torch.as_tensor(x), dtype) for x in numbers]
        if name in COMPARISONS:
            value = node("Cast", node(COMPARISONS[name], *operands), to=TensorProto.INT64)
        elif name == "where":
            value = node("Where", node("Cast", self.name_of(arguments[0]), to=TensorProto.BOOL), *operands)
        elif name == "remainder" and is_integer:
            value = node("Mod", *operands)
        elif name == "remainder":
            value = node("Sub", operands[0], node("Mul", node("Floor", node("Div", *operands)), operands[1]))
        else:
            value = node("Max" if (name, dtype) == ("add", torch.bool) else POINTWISE[name], *operands)
        tags = self._tags(self.bind(result, value))
        for operand in map(self._tags, tensors_in(arguments)):
            tags = torch.where(operand < 0, operand, tags)
        self._tag(result, tags)
        return True

    def _mixing(self, name: str, arguments: Sequence[Any], options: dict[str, Any], result: Any) -> bool:
        """Adds an operation in which any element may go into any other, and gives whether it could."""
        tensors = tensors_in(arguments)
        if options or self._least_tag(tensors) < 0 or not isinstance(result, Tensor):
            return False
        node = self.graph.node
        x, *rest = arguments
        if name in REDUCTIONS:
            axes = np.ravel(rest[0]).tolist() if rest and rest[0] not in (None, []) else list(range(x.ndim))
            source = self.name_of(x, result.dtype)
            if name == "sum":
                value = node("ReduceSum", source, self._integers(axes))
            else:
                value = node(REDUCTIONS[name], source, axes=axes)
        elif name in ("argmax", "argmin") and rest and rest[0] is not None:
            value = node(f"Arg{name[3:].title()}", self.name_of(x, torch.float32), axis=rest[0])
        elif name == "cumsum":
            value = node("CumSum", self.name_of(x, result.dtype), self._integers(rest[0]))
        elif name in PRODUCTS:
            value = node("MatMul", *map(self.name_of, tensors))
        elif name in ("gather", "index_select"):
            operator = "GatherElements" if name == "gather" else "Gather"
            value = node(operator, *map(self.name_of, tensors), axis=rest[0])
        elif name == "index" and all(i is not None and i.dtype != torch.bool for i in rest[0]):
            with following(self):
                indices = torch.stack(torch.broadcast_tensors(*rest[0]), -1)
            value = node("GatherND", self.name_of(x), self.name_of(indices))
        else:
            return False
        self.bind(result, node("Reshape", value, self._integers(result.shape)))
        return True

    def _assembled(self, tensor: Tensor) -> str:
        """Gathers a tensor from its constants and the values that its tags name. Unknowns are constants."""
        graph = self.graph
        tags = self._tags(tensor).numpy()
        values = tensor.numpy(force=True)
        dtype = np.float32 if tensor.is_floating_point() else np.int64
        if (tags <= 0).all():
            return graph.constant(values, dtype=dtype)
        firsts = [value.first for value in self._values]
        sources = [self._values[i] for i in sorted({bisect.bisect(firsts, x) - 1 for x in tags[tags > 0]})]
        only = sources[0]
        if tags.shape == only.shape and np.array_equal(tags.ravel(), only.first + np.arange(tags.size)):
            return only.name

        parts = []
        places = np.zeros(tags.shape, int)
        length = 0
        for source in sources:
            parts.append(graph.node("Reshape", source.name, self._integers([-1])))
            places = np.where(tags >= source.first, length + tags - source.first, places)
            length += int(np.prod(source.shape))
        if (is_constant := tags <= 0).any():
            parts.append(graph.constant(values[is_constant], dtype=dtype))
            places[is_constant] = length + np.arange(is_constant.sum())
        joined = graph.node("Concat", *parts, axis=0) if len(parts) > 1 else parts[0]
        return graph.node("Gather", joined, self._integers(places))

    def _tags_as(self, value: Any, dtype: torch.dtype) -> Any:
        """The tags of a tensor, of a list of them, or of a number, once that is converted to a type."""
        if isinstance(value, list | tuple):
            return [self._tags_as(part, dtype) for part in value]
        if not isinstance(value, Tensor):
            return 0
        tags = self._tags(value)
        is_alike = dtype.is_floating_point == value.is_floating_point() and dtype != torch.bool
        if is_alike or dtype == value.dtype or (tags <= 0).all():
            return tags
        converted = self.bind(value.to(dtype, copy=True), self.name_of(value, dtype))
        return torch.where(tags > 0, self._tags(converted), tags)

    def _integers(self, values: Any) -> str:
        return self.graph.constant(values, dtype=np.int64)

    def _least_tag(self, tensors: Sequence[Tensor]) -> int:
        return min((int(self._tags(x).min()) for x in tensors if x.numel()), default=0)

    def _tags(self, tensor: Tensor) -> Tensor:
        if tensor.untyped_storage() not in self._bytes or not tensor.numel():
            return torch.zeros(tensor.shape, dtype=torch.long)
        return self._tags_of_bytes(tensor)[..., 0].clone()

    def _tag(self, tensor: Tensor, tags: Tensor) -> None:
        storage = tensor.untyped_storage()
        if storage not in self._bytes:
            self._bytes[storage] = torch.zeros(storage.nbytes(), dtype=torch.long)
        if tensor.numel():
            self._tags_of_bytes(tensor).copy_(tags[..., None])

    def _tags_of_bytes(self, tensor: Tensor) -> Tensor:
        """Each byte has its element's tag, since the `Sim`'s arrays of several types share one storage."""
        size = tensor.itemsize
        strides = [*(stride * size for stride in tensor.stride()), 1]
        tags = self._bytes[tensor.untyped_storage()]
        return tags.as_strided([*tensor.shape, size], strides, tensor.storage_offset() * size)
