"""A tile of rows on its way through a network and back, in the thread's own cache.

With x the normalised observations and f the activation, each layer computes

    z = x W + b,    and the next layer's x = f(z).

Backwards, d is the loss's derivative by z:

    dW += x' d,    db += the sum of d's rows,    and the layer before has d = (d W') * f'(z).
"""

from collections.abc import Callable

from abreast.jit.flow import Index, loop
from abreast.jit.memory import Variable
from abreast.jit.pointers import Count, Pointer, for_each_vector
from abreast.jit.products import Matrix, multiply
from abreast.jit.values import Scalar
from abreast.learn.ppo.arrays import Image, Inputs, Scope
from abreast.learn.ppo.layout import LayerLayout, Layers, pitch
from abreast.policy.activations import ACTIVATIONS


def mirrored(row: Pointer, image: Image[Pointer], column: Count) -> Scalar:
    """One vector of a row's mirror image."""
    return row.gather(image.sources + column) * (image.signs + column).load()


class Tile:
    """Scratch memory for some `rows` in one network, and the passes over them."""

    def __init__(self, scope: Scope, layers: Layers, inputs: Inputs[Pointer], is_mirrored: bool) -> None:
        self.rows = scope.layout.tile
        self.samples = self.rows // 2 if is_mirrored else self.rows
        """How many samples it holds. If it `is_mirrored`, their images follow them."""
        self._scope = scope
        self._layers = layers
        self._inputs = inputs
        self._activation = ACTIVATIONS[scope.layout.activation]
        self._x = [self._scratch(layer.inputs) for layer in layers]
        hidden = self._x[1:]
        if self._activation.slope_takes_input:
            hidden = [self._scratch(layer.outputs) for layer in layers[:-1]]
        self._z = [*hidden, self._scratch(layers[-1].outputs)]
        self._d = [self._scratch(layer.outputs) for layer in layers]
        self.outputs = self._z[-1]
        """What `forward` gives."""
        self.output_slopes = self._d[-1]
        """What `backward` takes: the loss's derivative by each output, with zeros in the padding."""

    def read(self, sample_in: Callable[[Index], Index]) -> None:
        """Fills it with normalised observations. `sample_in` gives the number of the sample for a row."""
        inputs = self._inputs
        size = self._layers[0].inputs

        def read_columns(column: Count, count: int | None) -> None:
            mean = (inputs.mean + column).load()
            scale = 1 / (inputs.divisor + column).load()
            with loop(self.samples) as row:
                obs = inputs.obs + sample_in(row) * size
                self._x[0].at(row, column).store(((obs + column).load(count) - mean) * scale)
                if self.samples < self.rows:
                    image = mirrored(obs, inputs.image, column)
                    self._x[0].at(row + self.samples, column).store((image - mean) * scale)

        for_each_vector(size, read_columns)

    def prefetch(self, sample: Index) -> None:
        """Asks for what `read` will read of a sample."""
        size = self._layers[0].inputs
        (self._inputs.obs + sample * size).prefetch(size)

    def forward(self) -> None:
        """From the observations to `outputs`."""
        parameters = self._scope.arrays.parameters
        for i, layer in enumerate(self._layers):
            biases = Matrix(parameters + layer.bias_start, row_step=0)
            shape = self.rows, layer.inputs, layer.outputs
            multiply(
                self._z[i], self._x[i], _weights(parameters, layer), biases, shape, self._scope.registers
            )
            if layer is not self._layers[-1]:
                self._activate(i)

    def backward(self, gradient: Pointer, earlier: Pointer) -> None:
        """From `output_slopes` to each layer's gradient. It writes that, plus `earlier`, to `gradient`."""
        registers = self._scope.registers
        for i, layer in reversed(list(enumerate(self._layers))):
            self._finish_slopes(i, gradient + layer.bias_start, earlier + layer.bias_start)
            sums = _weights(gradient, layer)
            shape = layer.inputs, self.rows, layer.outputs
            multiply(sums, self._x[i].transposed(), self._d[i], _weights(earlier, layer), shape, registers)
            if i > 0:
                transposed = Matrix(
                    self._scope.arrays.transposed + layer.transposed_start, pitch(layer.inputs)
                )
                shape = self.rows, layer.outputs, layer.inputs
                multiply(self._d[i - 1], self._d[i], transposed, None, shape, registers)

    def _scratch(self, columns: int) -> Matrix:
        return Matrix(Pointer.scratch(self.rows * pitch(columns)), pitch(columns))

    def _activate(self, i: int) -> None:
        def activate_columns(column: Count, _: int | None) -> None:
            with loop(self.rows) as row:
                z = self._z[i].at(row, column).load()
                self._x[i + 1].at(row, column).store(self._activation.in_lanes(z))

        for_each_vector(self._layers[i].outputs, activate_columns)

    def _finish_slopes(self, i: int, bias_gradient: Pointer, earlier: Pointer) -> None:
        """Takes layer i's derivatives back through its activation, if it has one, and sums their rows."""

        def finish_columns(column: Count, _: int | None) -> None:
            total = Variable((earlier + column).load())
            with loop(self.rows) as row:
                d = self._d[i].at(row, column).load()
                if self._d[i] is not self.output_slopes:
                    # Where the slope takes the output, that has overwritten z.
                    d *= self._activation.slope(self._z[i].at(row, column).load())
                    self._d[i].at(row, column).store(d)
                total.value += d
            (bias_gradient + column).store(total.value)

        for_each_vector(self._layers[i].outputs, finish_columns)


def _weights(vector: Pointer, layer: LayerLayout) -> Matrix:
    return Matrix(vector + layer.start, pitch(layer.outputs))
