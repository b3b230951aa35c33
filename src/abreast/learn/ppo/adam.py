"""The optimiser's step. Each network's gradient g is shortened to a length of at most `MAX_NORM`, and then

m = b1 m + (1 - b1) g
v = b2 v + (1 - b2) g^2
weights -= rate * (m / (1 - b1^t)) / (sqrt(v / (1 - b2^t)) + EPSILON)      at step t.
"""

from collections.abc import Iterator

from torch import Tensor

from abreast.jit.flow import Index, loop
from abreast.jit.memory import Variable
from abreast.jit.pointers import Count, across_lanes, share
from abreast.jit.trace import current
from abreast.jit.values import Scalar, maximum, minimum, quotient, single, sqrt, where
from abreast.learn.ppo.arrays import Arrays, Scope
from abreast.learn.ppo.layout import MAX_PARTS, Layout
from abreast.learn.ppo.stages import Stages

BETAS = (0.9, 0.999)
EPSILON = 1e-8
MAX_NORM = 1.0


class Adam:
    """Moves the parameters by the summed gradient."""

    def __init__(self, stages: Stages, layout: Layout, arrays: Arrays[Tensor], learning_rate: float) -> None:
        self.stages = stages
        self.steps = 0
        self._parts = layout.parts
        self._rate = arrays.learning_rate.numpy()
        self.learning_rate = learning_rate

    @property
    def learning_rate(self) -> float:
        """The rate of the next step. `schedule.py` adapts it."""
        self.stages.finish()
        return self._rate.item()

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        self.stages.finish()
        self._rate[0] = rate

    def step(self) -> None:
        """Queues one step, which leaves the gradient as it is."""
        self.steps += 1
        corrections = 1 / (1 - BETAS[0] ** self.steps), (1 - BETAS[1] ** self.steps) ** -0.5
        self.stages.queue(measure_gradient, (), self._parts)
        self.stages.queue(adam_step, corrections, self._parts)


def measure_gradient(scope: Scope, part: Index) -> None:
    """The stage that sums the squares in one part of each network's gradient."""
    layout = scope.layout
    for network, span in enumerate((layout.actor_span, layout.critic_span)):
        total = Variable(0.0)
        for place in _vectors(span, part, layout.parts):
            g = flushed((scope.arrays.gradient + place).load(), 1e-17)
            total.value += g * g
        (scope.arrays.squared_norms + network * MAX_PARTS + part).store_first(across_lanes(total.value))


def adam_step(scope: Scope, part: Index, first_correction: Scalar, root_correction: Scalar) -> None:
    """The stage that moves one part of each network's parameters.

    At step t, the corrections are 1 / (1 - b1^t) and 1 / sqrt(1 - b2^t).
    """
    layout, arrays, _ = scope
    rate = learning_rate(scope) * first_correction
    for network, span in enumerate((layout.actor_span, layout.critic_span)):
        scale = clipping(scope, network)
        for place in _vectors(span, part, layout.parts):
            g = flushed(scale * (arrays.gradient + place).load(), 1e-17)
            m = flushed(BETAS[0] * (arrays.first_moment + place).load() + (1 - BETAS[0]) * g, 1e-25)
            v = flushed(BETAS[1] * (arrays.second_moment + place).load() + (1 - BETAS[1]) * g * g, 1e-37)
            move = quotient(rate * m, sqrt(v) * root_correction + EPSILON)
            move *= (arrays.moved_by_adam + place).load()
            (arrays.first_moment + place).store(m)
            (arrays.second_moment + place).store(v)
            (arrays.parameters + place).store((arrays.parameters + place).load() - move)


def learning_rate(scope: Scope) -> Scalar:
    """The present rate, in every lane."""
    return across_lanes(single(scope.arrays.learning_rate.load(1)))


def clipping(scope: Scope, network: int) -> Scalar:
    """The factor that shortens the gradient of the actor (0) or the critic (1), once it has been measured."""
    squares = scope.arrays.squared_norms + network * MAX_PARTS
    norm = sqrt(across_lanes(sum((squares + i).load() for i in range(0, MAX_PARTS, current().width))))
    return minimum(1.0, MAX_NORM / (norm + 1e-6))


def _vectors(span: slice, part: Index, parts: Count) -> Iterator[Index]:
    """Gives a vector's place once, inside a run-time loop over one part of a span."""
    width = current().width
    first, count = share((span.stop - span.start) // width, part, parts)
    with loop(count) as vector:
        yield (first + vector) * width + span.start


def flushed(x: Scalar, least: float) -> Scalar:
    """The moments of a unit that no longer fires would decay into subnormal numbers, which are very slow."""
    return where(maximum(x, -x) < least, 0.0, x)
