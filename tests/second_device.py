"""A stand-in for a GPU: tensors that say they are on another device, and refuse to mix with the CPU's.

Run as a script, it trains there. That shows which device each tensor is on, and nothing about CUDA.
"""

import contextlib
import sys

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
MAY_MIX = {aten.copy_, aten._to_copy, aten.index, aten.index_put_, aten._index_put_impl_}


class Elsewhere(torch.Tensor):
    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device="elsewhere:0", **layout)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return run(op, args, kwargs or {})

    __torch_function__ = torch._C._disabled_torch_function_impl

    def tolist(self):
        return self.held.tolist()

    def __repr__(self):
        return f"Elsewhere({self.held})"


def run(op, args, kwargs):
    if op.overloadpacket == aten.to:
        # Only in inference mode does this arrive whole, and not as the copy that it may make.
        with Factories():
            return op.decompose(*args, **kwargs)
    tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    is_here, asked = any(isinstance(x, Elsewhere) for x in tensors), kwargs.get("device")
    if not is_here and (asked is None or asked.type == "cpu"):
        return op(*args, **kwargs)
    if (
        is_here
        and op.overloadpacket not in MAY_MIX
        and any(not isinstance(x, Elsewhere) and x.ndim for x in tensors)
    ):
        raise RuntimeError(f"{op} got tensors on two devices")
    if op.overloadpacket in (aten.index, aten.index_put_) and not isinstance(args[0], Elsewhere):
        raise RuntimeError(f"{op} indexes a CPU tensor from another device")
    inner, named = tree_map(lambda x: x.held if isinstance(x, Elsewhere) else x, (args, kwargs))
    result = op(*inner, **named | ({"device": torch.device("cpu")} if asked else {}))
    if op.overloadpacket == aten.copy_:
        return args[0]
    if asked is not None and asked.type == "cpu":
        return result
    # As on a real device, a view is an inference tensor only if its base is.
    with torch.inference_mode(args[0].is_inference()) if op.is_view else contextlib.nullcontext():
        wrapped = tree_map(lambda x: Elsewhere(x) if isinstance(x, torch.Tensor) else x, result)
    return return_and_correct_aliasing(op, args, kwargs, wrapped)


class Factories(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return run(op, args, kwargs or {})


class Constructors(torch.overrides.TorchFunctionMode):
    """These two fill a tensor out of the dispatcher's sight."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function in (torch.tensor, torch.as_tensor) and (device := kwargs.pop("device", None)):
            return function(*args, **kwargs).to(device)
        if (
            function is torch.Tensor.__setitem__
            and isinstance(args[0], Elsewhere)
            and not torch.is_tensor(args[2])
        ):
            args = (*args[:2], torch.tensor(args[2], dtype=args[0].dtype).to(args[0].device))
        return function(*args, **kwargs)


@contextlib.contextmanager
def second_device():
    """Within it there is a device "elsewhere". A process can enter it only once."""
    _setup_privateuseone_for_python_backend("elsewhere")
    torch.elsewhere.get_amp_supported_dtype = lambda: [torch.bfloat16]
    torch.elsewhere.synchronize = lambda *_: None
    with Factories(), Constructors():
        yield


if __name__ == "__main__":
    from tasks import lively

    import abreast
    from abreast.cli import main

    with second_device():
        envs = [abreast.Env(lively(), 5, "mujoco", device, compile=False) for device in ("elsewhere", "cpu")]
        for _ in range(40):
            ours, reference = (env.step(torch.ones(5, 1)).obs["actor"] for env in envs)
            assert isinstance(ours, Elsewhere) and torch.equal(ours.cpu(), reference)
        main(sys.argv[1:])
