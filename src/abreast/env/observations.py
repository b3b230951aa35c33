"""Groups of observation terms, each joined into one tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from abreast.env.random import Draw
from abreast.env.signals import Channel
from abreast.env.task import Observation, Term

if TYPE_CHECKING:
    from abreast.env.env import Env

Observations = dict[str, Tensor]


class Entry(NamedTuple):
    group: str
    name: str
    spec: Observation
    size: int
    """Of one step's values."""
    channel: Channel


class Observer:
    def __init__(self, env: Env) -> None:
        self._env, self.entries = env, []
        for group, terms in env.task.observations.items():
            if not terms:
                raise ValueError(f"the observation group {group!r} has no terms")
            for name, term in terms.items():
                spec = term if isinstance(term, Observation) else Observation(term)
                size = env.checked(f"observation {name!r}", spec.term(env), columns=True).shape[1]
                channel = Channel(env, f"observations/{group}/{name}", spec, size, spec.history)
                self.entries.append(Entry(group, name, spec, size, channel))
        self._noise_sizes = [entry.channel.noise_size for entry in self.entries]

    def layout(self) -> dict[str, dict[str, int]]:
        """How many columns each term takes in its group, in order."""
        groups = self._env.task.observations
        return {g: {e.name: e.size * e.spec.history for e in self.entries if e.group == g} for g in groups}

    def read(self) -> dict[Term, Tensor]:
        """Each term's raw values. One that several groups share is called once."""
        terms = dict.fromkeys(entry.spec.term for entry in self.entries)
        return {term: self._env.compiler.term(term).reshape(self._env.num_envs, -1).float() for term in terms}

    def advance(self, draw: Draw, raw: dict[Term, Tensor]) -> Observations:
        """One more step, for the environments in `draw`."""
        return self._push(draw, raw, first=False)

    def restart(self, draw: Draw) -> Observations:
        raw = self.read()
        for entry in self.entries:
            entry.channel.restart(draw)
        return self._push(draw, raw, first=True)

    def _push(self, draw: Draw, raw: dict[Term, Tensor], first: bool) -> Observations:
        rows = slice(None) if len(draw.ids) == self._env.num_envs else draw.ids
        if rows is draw.ids:
            raw = {term: values.index_select(0, draw.ids) for term, values in raw.items()}
        shares = draw.shares(sum(self._noise_sizes)).split(self._noise_sizes, 1)
        groups: dict[str, list[Tensor]] = {group: [] for group in self._env.task.observations}
        for entry, noise in zip(self.entries, shares, strict=True):
            groups[entry.group].append(entry.channel.push(raw[entry.spec.term], noise, rows, first))
        return {group: torch.cat(parts, 1) for group, parts in groups.items()}
