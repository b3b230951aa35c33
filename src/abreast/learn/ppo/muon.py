"""Muon's step, for the weight matrices. Adam keeps the biases, the noise and the critic's last layer.

A gradient is large in a few directions and small in the rest. Muon moves equally far in all of them: it
takes Adam's first moment m, and brings each singular value of the step near to one.

    X = b1 m + (1 - b1) g,  scaled to a norm of one
    five times:  A = X'X,  X = X (a + b A + c A A)
    weights -= rate * STEP_SIZE * sqrt(the longer side) * X

The method and its coefficients are those of Jordan and others, "Muon: an optimizer for hidden layers in
neural networks" (2024).
"""

import math

from abreast.jit.flow import Index, loop, when
from abreast.jit.memory import Variable
from abreast.jit.pointers import Pointer, across_lanes, holds
from abreast.jit.products import Matrix, multiply
from abreast.jit.trace import current
from abreast.jit.values import Scalar, sqrt
from abreast.learn.ppo.adam import BETAS, Adam, clipping, flushed, learning_rate
from abreast.learn.ppo.arrays import Arrays, Scope
from abreast.learn.ppo.layout import LayerLayout, Layout, pitch
from abreast.learn.ppo.stages import Stages

COEFFICIENTS = (3.4445, -4.775, 2.0315)
ROUNDS = 5
STEP_SIZE = 0.2
"""With this an element moves about as far as under Adam, so one learning rate serves both."""
EPSILON = 1e-12


class Muon(Adam):
    """Adam, but for the matrices."""

    def __init__(self, stages: Stages, layout: Layout, arrays: Arrays, learning_rate: float) -> None:
        super().__init__(stages, layout, arrays, learning_rate)
        self._matrices = _matrices(layout)
        for _, layer in self._matrices:
            arrays.moved_by_adam[layer.start : layer.bias_start] = 0

    def step(self) -> None:
        """Queues one step, which leaves the gradient as it is."""
        super().step()
        self.stages.queue(muon_step, (), len(self._matrices))


def muon_step(scope: Scope, job: Index) -> None:
    """The stage that moves one matrix. It follows `adam_step`, which has updated the moments."""
    for number, (network, layer) in enumerate(_matrices(scope.layout)):
        with when(holds("eq", job, number)):
            _move(scope, layer, clipping(scope, network))


def _matrices(layout: Layout) -> list[tuple[int, LayerLayout]]:
    """Each with its network's number. The largest come first, so that no thread starts one last."""
    layers = [(number, layer) for number, own in enumerate((layout.actor, layout.critic)) for layer in own]
    matrices = [(number, layer) for number, layer in layers if min(layer.inputs, layer.outputs) > 1]
    return sorted(matrices, key=lambda matrix: -matrix[1].inputs * matrix[1].outputs)


def _move(scope: Scope, layer: LayerLayout, clipped: Scalar) -> None:
    arrays = scope.arrays
    short, long = sorted((layer.inputs, layer.outputs))

    def upright(vector: Pointer) -> Matrix:
        """With the longer side down, so that X'X is the smaller square."""
        matrix = Matrix(vector + layer.start, pitch(layer.outputs))
        return matrix if layer.inputs == long else matrix.transposed()

    gradient, moment, weights = map(upright, (arrays.gradient, arrays.first_moment, arrays.parameters))
    x = _scratch(long, short)
    with loop(long) as i, loop(short) as j:
        step = (
            BETAS[0] * moment.at(i, j).broadcast() + (1 - BETAS[0]) * clipped * gradient.at(i, j).broadcast()
        )
        x.at(i, j).store_first(flushed(step, 1e-17))

    _normalise(x, long)
    with loop(ROUNDS):
        _improve(x, long, short, scope.registers)

    size = learning_rate(scope) * (STEP_SIZE * math.sqrt(long))
    with loop(long) as i, loop(short) as j:
        weights.at(i, j).store_first(weights.at(i, j).broadcast() - size * x.at(i, j).broadcast())


def _normalise(x: Matrix, rows: int) -> None:
    squares = Variable(0.0)
    with loop(rows * x.row_step // current().width) as vector:
        values = (x.start + vector * current().width).load()
        squares.value += values * values
    _scale(x, x, rows, 1 / (sqrt(across_lanes(squares.value)) + EPSILON))


def _improve(x: Matrix, long: int, short: int, registers: int) -> None:
    """One round, with the polynomial by Horner's rule."""
    a, b, c = COEFFICIENTS
    square, inner, factor = (_scratch(short, short) for _ in range(3))
    product = _scratch(long, short)
    multiply(square, x.transposed(), x, None, (short, long, short), registers)
    _scale(inner, square, short, c)
    _add_to_diagonal(inner, short, b)
    multiply(factor, square, inner, None, (short, short, short), registers)
    _add_to_diagonal(factor, short, a)
    multiply(product, x, factor, None, (long, short, short), registers)
    _scale(x, product, long, 1.0)


def _scratch(rows: int, columns: int) -> Matrix:
    """Its padding starts as zero, and stays so."""
    return Matrix(Pointer.scratch(rows * pitch(columns)), pitch(columns))


def _scale(out: Matrix, given: Matrix, rows: int, factor: Scalar) -> None:
    """What is far below rounding becomes zero, since its products would be subnormal, and very slow."""
    width = current().width
    with loop(rows * out.row_step // width) as vector:
        (out.start + vector * width).store(flushed(factor * (given.start + vector * width).load(), 1e-9))


def _add_to_diagonal(matrix: Matrix, size: int, value: float) -> None:
    with loop(size) as i:
        matrix.at(i, i).store_first(matrix.at(i, i).broadcast() + value)
