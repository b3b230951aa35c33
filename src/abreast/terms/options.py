"""Terms with options."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from abreast.terms.context import Context


def configurable(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a function of the environment be called without it, to fix its options.

        @configurable
        def too_low(env, /, height=0.2):
            return env.sim.qpos[:, 2] < height

    `too_low(0.1)` is then a term, whose height `abreast tasks` shows and `--set` changes. `too_low` alone is
    the term with its defaults, and `too_low(env, 0.1)` is its value. What comes before the `/` is left open.
    """
    parameters = inspect.signature(function).parameters.values()
    left_open = max(1, sum(x.kind == x.POSITIONAL_ONLY for x in parameters))
    options = inspect.Signature(list(parameters)[left_open:])

    @functools.wraps(function)
    def term(*arguments: Any, **keywords: Any) -> Any:
        if arguments and isinstance(arguments[0], Context):
            return function(*arguments, **keywords)
        try:
            return functools.partial(term, **options.bind(*arguments, **keywords).arguments)
        except TypeError as error:
            raise TypeError(f"{function.__name__}({', '.join(options.parameters)}): {error}") from None

    return term


def unconfigured(term: Any) -> Any:
    """The function that `configurable` has made this term of. Any other term is given back as it is."""
    return term.__wrapped__ if getattr(term, "__globals__", None) is globals() else term
