"""The share of one core's peak arithmetic that lanes reaches: python tests/arithmetic.py SCENE...

A second build of the kernel counts its additions and multiplications, those of idle lanes too.
"""

import os
import re
import sys
import tempfile
import timeit
from unittest import mock

import numpy as np

from abreast import bench
from abreast.jit.codegen import Target, lowered
from abreast.jit.flow import loop
from abreast.jit.kernel import Kernel
from abreast.jit.memory import Variable
from abreast.jit.rows import Rows

ENVS, STEPS, BLOCKS, SUBSTEPS = 1024, 25, 5, 4
OPERATION = re.compile(r"= f(?:add|sub|mul) [a-z ]*<(\d+) x")
done = np.zeros(1, np.int64)


class Counting(Target):
    def source(self, program):
        """Each block adds its operations to `done`, just before its last instruction."""
        with lowered(super().source(program), self.machine()) as module:
            lines, counted, operations = str(module).splitlines(), [], 0
        total = f"ptr inttoptr (i64 {done.ctypes.data} to ptr)"
        for i, line in enumerate(lines):
            operations += sum(map(int, OPERATION.findall(line)))
            if operations and line.split()[0] in ("br", "ret"):
                counted += [f"%done{i} = atomicrmw add {total}, i64 {operations} monotonic"]
                operations = 0
            counted += [line]
        return "\n".join(counted)


def peak(chains=12, passes=10**7):
    """Operations a second, in a loop of independent multiply-adds that touches no memory."""

    def program(count):
        sums = Variable((rows := Rows(0, chains)).read())
        with loop(count):
            sums.value = sums.value * 0.5 + 0.5
        rows.write(sums.value)

    target = Target.host()
    values = np.ones((target.width, chains), np.float32)
    kernel = Kernel(target.compile(program), target, [values.ctypes.data], threads=1)
    seconds = min(timeit.repeat(lambda: kernel(np.arange(target.width), passes), number=1, repeat=20))
    return 2 * chains * passes * target.width / seconds


def steps_a_second(scene):
    report = bench.physics(scene, ["lanes"], ENVS, 1, STEPS, BLOCKS)
    return report["engines"]["lanes"]["physics_step_fps"]["mean"]


def operations_a_step(scene):
    done[:] = 0
    with mock.patch.object(Target, "host", return_value=Counting(**vars(Target.host()))):
        steps_a_second(scene)
    return done[0] / (ENVS * BLOCKS * (STEPS + 1) * SUBSTEPS)


if __name__ == "__main__":
    # A counting kernel holds an address in this process, so no other may find it in the cache.
    with tempfile.TemporaryDirectory() as os.environ["ABREAST_CACHE"]:
        for scene in sys.argv[1:]:
            operations, most = operations_a_step(scene), peak()
            rate = operations * steps_a_second(scene)
            print(f"{scene}: {operations:,.0f} operations a step, {rate / 1e9:.1f} GFLOP/s", end=", ")
            print(f"{rate / most:.0%} of the peak of {most / 1e9:.0f}")
