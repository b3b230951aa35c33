import struct

import numpy as np
import pytest

from abreast.jit.codegen import Target
from abreast.jit.flow import loop
from abreast.jit.kernel import Kernel
from abreast.jit.memory import Variable
from abreast.jit.phases import Phases, parameters
from abreast.jit.pointers import Pointer, chunk

CHUNKS = 7


def program(argument):
    """Each chunk adds one to what its neighbour wrote in the phase before. The higher ones dawdle first."""
    phase, delay = ((parameters(argument, "i64") + i).index() for i in range(2))
    before = Pointer.array(0) + phase * (CHUNKS + 1)
    value = Variable((before + chunk() + 1).broadcast())
    with loop(delay * chunk()):
        value.value = abs(value.value)
    (before + (CHUNKS + 1) + chunk()).store_first(value.value + 1)


@pytest.mark.parametrize("threads", [1, 2, 9])
def test_a_phase_sees_all_of_the_one_before_even_if_threads_tire_of_waiting(threads):
    target = Target.host()
    table = np.zeros((601, CHUNKS + 1), np.float32)
    table[:, -1] = np.arange(601)
    phases = Phases(
        Kernel(target.compile(program), target, [table.ctypes.data], threads), target.width, threads
    )
    for phase in range(600):
        phases.add(CHUNKS, struct.pack("2q", phase, 10**6 * (phase % 50 == 0)))
    phases.finish()
    assert (table == np.arange(601)[:, None]).all()
