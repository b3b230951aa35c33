"""The stages that give a minibatch's gradient.

The minibatch is cut into chunks by its size alone. Each chunk gets a gradient of its own, and those are added
in a fixed order. So the bits of the sum do not depend on which thread took which chunk, or on how many did.
"""

from abreast.jit.flow import Index, loop, when
from abreast.jit.memory import Variable
from abreast.jit.pointers import Count, holds, share
from abreast.jit.products import Matrix
from abreast.jit.trace import current
from abreast.jit.values import where
from abreast.learn.ppo.arrays import Scope
from abreast.learn.ppo.layout import LINE, pitch
from abreast.learn.ppo.losses import ActorLoss, CriticLoss, Minibatch


def transpose_weights(scope: Scope, part: Index) -> None:
    """Copies the weights into the form that the backward pass reads. It never reaches a first layer's."""
    layout, arrays, _ = scope
    for layer in (*layout.actor[1:], *layout.critic[1:]):
        source = Matrix(arrays.parameters + layer.start, pitch(layer.outputs))
        target = Matrix(arrays.transposed + layer.transposed_start, pitch(layer.inputs))
        first, count = share(layer.outputs, part, layout.parts)
        with loop(count) as j, loop(layer.inputs) as i:
            target.at(first + j, i).store_first(source.at(i, first + j).broadcast())


def chunk_gradients(scope: Scope, job: Index, minibatch: Minibatch) -> None:
    """One network's gradient over one chunk. The actor's jobs come first, since they are the longer."""
    with when(holds("slt", job, minibatch.chunks)):
        _chunk_gradient(scope, minibatch, job, ActorLoss(scope, minibatch))
    with when(holds("sge", job, minibatch.chunks)):
        chunk = job - minibatch.chunks
        _chunk_gradient(scope, minibatch, chunk, CriticLoss(scope))


def sum_gradients(scope: Scope, part: Index, chunks: Count) -> None:
    """Adds up the chunks' gradients and statistics, for one part of the vector."""
    layout, arrays, _ = scope
    columns = range(0, LINE, current().width)
    first, count = share(layout.size // LINE, part, layout.parts)
    with loop(count) as line:
        start = (first + line) * LINE
        totals = Variable([0.0 for _ in columns])
        with loop(chunks) as chunk:
            own = arrays.chunk_gradients + chunk * layout.size + start
            totals.value = [
                x + (own + column).load() for x, column in zip(totals.value, columns, strict=True)
            ]
        for total, column in zip(totals.value, columns, strict=True):
            (arrays.gradient + start + column).store(total)


def _chunk_gradient(scope: Scope, minibatch: Minibatch, chunk: Index, loss: ActorLoss | CriticLoss) -> None:
    layout, arrays, _ = scope
    tile = loss.tile
    gradient = arrays.chunk_gradients + chunk * layout.size
    first_tile, tiles = share((minibatch.size + tile.rows - 1) // tile.rows, chunk, minibatch.chunks)
    start = first_tile * tile.rows
    size = (minibatch.size - start).at_most(tiles * tile.rows)
    samples = arrays.order + minibatch.start + start

    with loop((size + tile.samples - 1) // tile.samples) as number:
        first = number * tile.samples

        def sample_in(row: Index) -> Index:
            """Rows beyond the chunk's end repeat its last sample, and get no weight."""
            return (samples + (first + row).at_most(size - 1)).index()

        tile.read(sample_in)
        # Shuffled samples lie all over memory, so each is asked for well before it is needed.
        with loop(tile.samples) as row:
            loss.prefetch(sample_in(row))
        tile.forward()
        with loop(tile.samples) as row:
            tile.prefetch(sample_in(row + tile.samples))
            loss.add(row, sample_in(row), where(holds("slt", first + row, size), minibatch.weight, 0.0))
        tile.backward(gradient, earlier=gradient.unless_zero(number, arrays.no_gradient))
    loss.finish(gradient)
