"""Runs a function of lane values as a kernel."""

import dataclasses

import numpy as np

from abreast.jit.codegen import Target
from abreast.jit.kernel import Kernel
from abreast.jit.rows import Rows


def run_compiled(function, inputs, sizes, width=None, in_double=False):
    """`function` takes a row of each input, and gives a dictionary of results with these `sizes`."""

    def program(_):
        kinds = ["double" if x.dtype == float else "float" for x in inputs]
        results = function(*(Rows(i, x.shape[1], kinds[i]).read() for i, x in enumerate(inputs)))
        for i, (name, size) in enumerate(sizes.items(), len(inputs)):
            Rows(i, size).write(np.ravel(results[name]))

    count, target = len(inputs[0]), Target.host()
    target = dataclasses.replace(target, width=width or target.width)
    target = target.in_double() if in_double else target
    outputs = {name: np.zeros((count, size), np.float32) for name, size in sizes.items()}
    arrays = [*map(np.ascontiguousarray, inputs), *outputs.values()]
    kernel = Kernel(target.compile(program), target, [x.ctypes.data for x in arrays], threads=2)
    kernel(np.arange(count), 0)
    kernel.close()
    return outputs
