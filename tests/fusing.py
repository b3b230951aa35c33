"""Plain functions of tensors as kernels, with no environment around them."""

import torch

from abreast import fuse


class Compiled:
    """`functions` maps names to functions of the inputs. Each call gives their results by those names."""

    def __init__(self, functions, *examples, threads=1):
        self.inputs = [x.clone() for x in examples]
        self.results = {name: torch.zeros_like(f(*examples)).contiguous() for name, f in functions.items()}
        memory = fuse.Memory(torch.arange(len(examples[0])), lambda: [*self.inputs, *self.results.values()])
        self.compiler = fuse.Compiler(memory, threads, fuse.Scope(trusted=("abreast.scan.",)))
        self.phase = self.compiler.phase([self._stage(name, f) for name, f in functions.items()])

    def _stage(self, name, function):
        return fuse.Stage(name, lambda _: self.results[name].copy_(function(*self.inputs)), [function])

    def __call__(self, *inputs):
        """Straight through the kernels, so that no check against torch can hide a wrong result."""
        for own, given in zip(self.inputs, inputs, strict=True):
            own.copy_(given)
        for part in self.compiler.plan(self.phase):
            part.run(fuse.Chosen(self.compiler.everywhere))
        return {name: values.clone() for name, values in self.results.items()}

    @property
    def obstacles(self):
        return self.compiler.left_to_torch
