"""Groups of observation terms, each joined into one tensor."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from abreast.env.guard import sanitised
from abreast.env.readings import Reading
from abreast.env.signals import Channel
from abreast.env.task import Observation, Term
from abreast.terms.context import Context
from abreast.terms.random import Draw

Observations = dict[str, Tensor]
"""A tensor for each group, with a row for each environment."""


class Entry(NamedTuple):
    """One term of one group."""

    group: str
    name: str
    spec: Observation
    raw: Tensor
    """The term's values in this step, which its `Reading` writes."""
    channel: Channel

    @property
    def size(self) -> int:
        """How many values the term gives in one step."""
        return self.raw.shape[1]


class Observer:
    """`env.observer`. An observation goes from its term's `Reading`, through its `Channel`, into `latest`."""

    def __init__(self, env: Context, groups: Mapping[str, Mapping[str, Term | Observation]]) -> None:
        self._env = env
        self.entries: list[Entry] = []
        shared: dict[int, Reading] = {}  # A term that several groups have is worked out once.
        for group, terms in groups.items():
            if not terms:
                raise ValueError(f"the observation group {group!r} has no terms")
            for name, term in terms.items():
                spec = term if isinstance(term, Observation) else Observation(term)
                if id(spec.term) not in shared:
                    place = f"observations.{group}.{name}"
                    shared[id(spec.term)] = Reading(env, place, spec.term, columns=True)
                raw = shared[id(spec.term)].values
                channel = Channel(env, f"observations/{group}/{name}", spec, raw.shape[1], spec.history)
                self.entries.append(Entry(group, name, spec, raw, channel))
        self.readings = list(shared.values())
        self.latest: Observations = {
            group: env.buffers.declare(f"obs/{group}", sum(sizes.values()), when="start")
            for group, sizes in self.layout().items()
        }

    def layout(self) -> dict[str, dict[str, int]]:
        """How many columns each term takes in its group, in order."""
        groups: dict[str, dict[str, int]] = {}
        for entry in self.entries:
            groups.setdefault(entry.group, {})[entry.name] = entry.size * entry.spec.history
        return groups

    def advance(self, healthy: Tensor) -> None:
        """One more step. A row that is not `healthy` keeps its last good observation."""
        noisy = self._with_uniforms(self._env.draw())
        shown = [entry.channel.push(entry.raw, uniforms) for entry, uniforms in noisy]
        for group, latest in self.latest.items():
            torch.where(healthy[:, None], self._joined(shown, group), latest, out=latest)

    def restart(self, ids: Tensor) -> None:
        """The first observation of new episodes."""
        draw = self._env.draw(ids)
        for entry in self.entries:
            entry.channel.restart(draw)
        noisy = self._with_uniforms(draw)
        shown = [entry.channel.push_first(entry.raw[ids], uniforms, ids) for entry, uniforms in noisy]
        for group, latest in self.latest.items():
            latest[ids] = sanitised(self._joined(shown, group))

    def _with_uniforms(self, draw: Draw) -> list[tuple[Entry, Tensor]]:
        """Each entry, and its part of one draw for all the noise."""
        sizes = [entry.channel.noise_size for entry in self.entries]
        return list(zip(self.entries, draw.uniforms(sum(sizes)).split(sizes, 1), strict=True))

    def _joined(self, shown: list[Tensor], group: str) -> Tensor:
        """One group's values side by side. `shown` has a tensor for each entry."""
        own = [values for entry, values in zip(self.entries, shown, strict=True) if entry.group == group]
        return torch.cat(own, 1).float()
