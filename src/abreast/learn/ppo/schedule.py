"""The stage that follows each minibatch's gradient: it notes the losses, and adapts the learning rate.

The rate falls by `_FACTOR` if the policy has moved by more than twice the recipe's `kl` since it acted, and
rises by as much if it has moved by less than half.
"""

from abreast.jit.flow import Index, when
from abreast.jit.pointers import Count, holds
from abreast.jit.values import Scalar, maximum, minimum, quotient, where
from abreast.learn.ppo.arrays import Scope
from abreast.learn.ppo.layout import STATISTICS

_FACTOR = 1.5
_MIN_RATE = 1e-5
_MAX_RATE = 1e-2


def review_step(scope: Scope, _: Index, step: Count, target_kl: Scalar) -> None:
    """`step` counts the gradient steps of an update. It has one chunk, and uses only the first lane."""
    layout = scope.layout
    arrays = scope.arrays
    means = {name: (arrays.gradient + layout.statistic(name)).broadcast() for name in STATISTICS}
    for i, mean in enumerate(means.values()):
        total = arrays.statistic_totals + i
        total.store(total.load(1) + mean, 1)

    # At first the policy is still the one that acted, and its KL is nothing but rounding.
    with when(holds("sgt", step, 0)):
        kl = means["kl"]
        rate = arrays.learning_rate.load(1)
        lower = maximum(quotient(rate, _FACTOR), _MIN_RATE)
        higher = minimum(rate * _FACTOR, _MAX_RATE)
        is_small = (kl > 0) & (kl < 0.5 * target_kl)
        arrays.learning_rate.store(where(kl > 2 * target_kl, lower, where(is_small, higher, rate)), 1)
