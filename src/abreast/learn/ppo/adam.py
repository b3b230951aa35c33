"""The optimiser's step. Each network's gradient g is shortened to a length of at most `MAX_NORM`, and then

m = b1 m + (1 - b1) g
v = b2 v + (1 - b2) g^2
weights -= rate * (m / (1 - b1^t)) / (sqrt(v / (1 - b2^t)) + EPSILON)      at step t.
"""

import math
from typing import NamedTuple

from torch import Tensor

from abreast.jit.flow import Index, loop
from abreast.jit.pointers import Count, share
from abreast.jit.trace import current
from abreast.jit.values import Scalar, maximum, quotient, sqrt, where
from abreast.learn.ppo.arrays import Arrays, Scope
from abreast.learn.ppo.layout import Layout
from abreast.learn.ppo.stages import Stages

BETAS = (0.9, 0.999)
EPSILON = 1e-8
MAX_NORM = 1.0


class AdamStep(NamedTuple):
    """The numbers of one step."""

    parts: Count
    actor_scale: Scalar
    critic_scale: Scalar
    corrected_rate: Scalar
    root_correction: Scalar


class Adam:
    """Moves the parameters by the summed gradient.

    Another optimiser needs only `learning_rate` and `step`, and may use the views in each network's `layers`:
    the kernel keeps no copy of the weights from one step to the next.
    """

    def __init__(self, stages: Stages, layout: Layout, arrays: Arrays[Tensor], learning_rate: float) -> None:
        self.learning_rate = learning_rate
        self.steps = 0
        self._stages = stages
        self._parts = layout.parts
        self._gradients = [arrays.gradient[span] for span in (layout.actor_span, layout.critic_span)]

    def step(self) -> None:
        """Takes one step, and leaves the gradient as it is."""
        self.steps += 1
        norms = (math.sqrt(gradient.dot(gradient)) for gradient in self._gradients)
        actor_scale, critic_scale = (min(MAX_NORM / (norm + 1e-6), 1.0) for norm in norms)
        first, second = (1 - beta**self.steps for beta in BETAS)
        step = AdamStep(self._parts, actor_scale, critic_scale, self.learning_rate / first, second**-0.5)
        self._stages.run(adam_step, step, self._parts)


def adam_step(scope: Scope, step: AdamStep, part: Index) -> None:
    """The stage that moves one part of each network's parameters."""
    layout, arrays, _ = scope
    width = current().width
    for span, scale in ((layout.actor_span, step.actor_scale), (layout.critic_span, step.critic_scale)):
        first, count = share((span.stop - span.start) // width, part, step.parts)
        with loop(count) as vector:
            place = (first + vector) * width + span.start
            g = _flushed(scale * (arrays.gradient + place).load(), 1e-17)
            m = _flushed(BETAS[0] * (arrays.first_moment + place).load() + (1 - BETAS[0]) * g, 1e-25)
            v = _flushed(BETAS[1] * (arrays.second_moment + place).load() + (1 - BETAS[1]) * g * g, 1e-37)
            move = quotient(step.corrected_rate * m, sqrt(v) * step.root_correction + EPSILON)
            (arrays.first_moment + place).store(m)
            (arrays.second_moment + place).store(v)
            (arrays.parameters + place).store((arrays.parameters + place).load() - move)


def _flushed(x: Scalar, least: float) -> Scalar:
    """The moments of a unit that no longer fires would decay into subnormal numbers, which are very slow."""
    return where(maximum(x, -x) < least, 0.0, x)
