"""Groups of observation terms, each joined into one tensor."""

from collections.abc import Iterator, Mapping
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
    size: int
    """Of one step's values."""


class Observer:
    """Takes the terms' raw values through their channels, into `latest`."""

    def __init__(self, env: Context, groups: Mapping[str, Mapping[str, Term | Observation]]) -> None:
        self._env = env
        self.entries: list[Entry] = []
        self._channels: list[tuple[str, Tensor, Channel]] = []
        shared: dict[int, Reading] = {}  # A term that several groups have is worked out once.
        for group, terms in groups.items():
            if not terms:
                raise ValueError(f"the observation group {group!r} has no terms")
            for name, term in terms.items():
                spec = term if isinstance(term, Observation) else Observation(term)
                if id(spec.term) not in shared:
                    shared[id(spec.term)] = Reading(
                        env, f"observations.{group}.{name}", spec.term, columns=True
                    )
                raw = shared[id(spec.term)].values
                self.entries.append(Entry(group, name, spec, raw.shape[1]))
                channel = Channel(env, f"observations/{group}/{name}", spec, raw.shape[1], spec.history)
                self._channels.append((group, raw, channel))
        self.readings = list(shared.values())
        sizes = {group: sum(layout.values()) for group, layout in self.layout().items()}
        self.latest = {g: env.buffers.declare(f"obs/{g}", size, when="start") for g, size in sizes.items()}

    def layout(self) -> dict[str, dict[str, int]]:
        """How many columns each term takes in its group, in order."""
        groups: dict[str, dict[str, int]] = {}
        for entry in self.entries:
            groups.setdefault(entry.group, {})[entry.name] = entry.size * entry.spec.history
        return groups

    def advance(self, healthy: Tensor) -> None:
        """One more step. A row that is not `healthy` keeps its last good observation."""
        parts: dict[str, list[Tensor]] = {group: [] for group in self.latest}
        for group, raw, channel, uniforms in self._with_noise(self._env.draw()):
            parts[group].append(channel.push(raw, uniforms))
        for group, latest in self.latest.items():
            torch.where(healthy[:, None], torch.cat(parts[group], 1).float(), latest, out=latest)

    def restart(self, ids: Tensor) -> None:
        """The first observation of new episodes."""
        draw = self._env.draw(ids)
        for *_, channel in self._channels:
            channel.restart(draw)
        parts: dict[str, list[Tensor]] = {group: [] for group in self.latest}
        for group, raw, channel, uniforms in self._with_noise(draw):
            parts[group].append(channel.push_first(raw[ids], uniforms, ids))
        for group, latest in self.latest.items():
            latest[ids] = sanitised(torch.cat(parts[group], 1).float())

    def _with_noise(self, draw: Draw) -> Iterator[tuple[str, Tensor, Channel, Tensor]]:
        sizes = [channel.noise_size for *_, channel in self._channels]
        for (group, raw, channel), uniforms in zip(
            self._channels, draw.uniforms(sum(sizes)).split(sizes, 1), strict=True
        ):
            yield group, raw, channel, uniforms
