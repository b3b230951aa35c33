"""Terms that turn other terms into rewards and terminations."""

from collections.abc import Sequence

import torch
from torch import Tensor

from abreast.terms.buffers import Term
from abreast.terms.context import Context
from abreast.terms.options import configurable


def _rows(values: Tensor) -> Tensor:
    return values.reshape(len(values), -1)


@configurable
def l2(env: Context, /, term: Term) -> Tensor:
    """The sum of the squares of a term's values."""
    return _rows(term(env)).square().sum(1)


@configurable
def l1(env: Context, /, term: Term) -> Tensor:
    """The sum of the sizes of a term's values."""
    return _rows(term(env)).abs().sum(1)


@configurable
def offset(env: Context, /, start: Term, end: Term) -> Tensor:
    """`end` less `start`, such as the way from a hand to an object."""
    return end(env) - start(env)


@configurable
def distance(env: Context, /, start: Term, end: Term) -> Tensor:
    """The length of that offset."""
    return _rows(offset(env, start, end)).norm(dim=1)


@configurable
def closeness(env: Context, /, error: Term, width: float) -> Tensor:
    """exp(-error / width): one at no error. Its sharp peak keeps rewarding the last bit of precision."""
    return torch.exp(error(env) / -width)


@configurable
def gaussian(env: Context, /, error: Term, std: float) -> Tensor:
    """exp(-error² / std²), summed over the error's values inside: one at no error, with a round peak."""
    return torch.exp(l2(env, error) / -(std**2))


@configurable
def above(env: Context, /, term: Term, limit: float) -> Tensor:
    """Whether any of a term's values is above a limit."""
    return (_rows(term(env)) > limit).any(1)


@configurable
def below(env: Context, /, term: Term, limit: float) -> Tensor:
    """Whether any of a term's values is below a limit."""
    return (_rows(term(env)) < limit).any(1)


@configurable
def any_of(env: Context, /, conditions: Sequence[Term]) -> Tensor:
    """Whether at least one of some conditions holds."""
    return torch.stack([condition(env).bool() for condition in conditions], 1).any(1)


@configurable
def none_of(env: Context, /, conditions: Sequence[Term]) -> Tensor:
    """Whether none of some conditions holds."""
    return ~any_of(env, conditions)


@configurable
def only_if(env: Context, /, term: Term, condition: Term) -> Tensor:
    """A term of one value for each environment where a condition holds, and zero elsewhere."""
    values = term(env)
    return torch.where(condition(env).bool(), values, torch.zeros_like(values))
