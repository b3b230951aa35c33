"""The memory that the learner's kernel works on. Python holds it as tensors, and the kernel as pointers."""

from collections.abc import Mapping
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from abreast.jit.pointers import Pointer
from abreast.learn.ppo.batch import Batch, zeros
from abreast.learn.ppo.layout import LINE, MAX_PARTS, STATISTICS, Layout, pitch

T = TypeVar("T")

MAX_CHUNKS = 32
"""Of a minibatch, for each network. Each has a gradient of its own to be summed, so more cost more."""
SURVEY_CHUNKS = 64
"""Of the work on the whole batch."""


class Image(NamedTuple, Generic[T]):
    """Element i of a row's mirror image is `signs[i]` times the row's element `sources[i]`."""

    sources: T
    signs: T


class Inputs(NamedTuple, Generic[T]):
    """What one network sees."""

    obs: T
    mean: T
    divisor: T
    image: Image[T]
    moments: T
    """For each chunk of the batch, the sum of its observations and that of their squares."""


class Arrays(NamedTuple, Generic[T]):
    """A sample's number is `step * envs + env`."""

    actor: Inputs[T]
    critic: Inputs[T]
    actions: T
    means: T
    rewards: T
    terminated: T
    truncated: T
    action_image: Image[T]

    valued_rows: T
    """The numbers of the critic's rows that need a value. The final observations count on from the others."""
    values: T
    advantages: T
    advantage_moments: T
    """For each environment, the sum of its advantages, and then for each that of their squares."""
    order: T
    """The samples' numbers, shuffled. A minibatch is a stretch of them."""

    parameters: T
    old_log_std: T
    transposed: T
    no_gradient: T
    """Zeros. To start a sum from these is quicker than to clear it first."""
    chunk_gradients: T
    gradient: T
    """With room at its end for whatever else workers have to exchange."""
    statistic_totals: T
    """The sum of each of the `STATISTICS` over an update's gradient steps."""

    learning_rate: T
    squared_norms: T
    """For each network, of each part of its gradient."""
    first_moment: T
    second_moment: T
    moved_by_adam: T
    """One for each parameter, or zero where Muon moves it."""


class Scope(NamedTuple):
    """What a stage is traced with."""

    layout: Layout
    arrays: Arrays[Pointer]
    registers: int


def allocate(layout: Layout, batch: Batch, images: Mapping[str, Tensor], spare: int) -> Arrays[Tensor]:
    """`images` has the mirror image of the row 1, 2, 3 ... for "actions" and each group, or nothing."""
    steps, envs = batch.rewards.shape

    def inputs(group: str) -> Inputs[Tensor]:
        size = batch.obs[group].shape[-1]
        return Inputs(
            obs=batch.obs[group],
            mean=zeros(pitch(size)),
            divisor=zeros(pitch(size)).fill_(1),
            image=_image(images.get(group), size),
            moments=zeros(SURVEY_CHUNKS, 2, pitch(size), dtype=torch.float64),
        )

    return Arrays(
        actor=inputs("actor"),
        critic=inputs(batch.critic_group),
        actions=batch.actions,
        means=batch.means,
        rewards=batch.rewards,
        terminated=batch.terminated,
        truncated=batch.truncated,
        action_image=_image(images.get("actions"), layout.actions),
        valued_rows=torch.arange((2 * steps + 1) * envs, device="cpu"),
        values=zeros(2 * steps + 1, envs),
        advantages=zeros(steps, envs),
        advantage_moments=zeros(2, envs, dtype=torch.float64),
        order=torch.arange(steps * envs, device="cpu"),
        parameters=zeros(layout.size),
        old_log_std=zeros(pitch(layout.actions)),
        transposed=zeros(layout.critic[-1].transposed_stop),
        no_gradient=zeros(layout.size),
        chunk_gradients=zeros(MAX_CHUNKS, layout.size),
        gradient=zeros(layout.size + spare),
        statistic_totals=zeros(len(STATISTICS), dtype=torch.float64),
        learning_rate=zeros(1, dtype=torch.float64),
        squared_norms=zeros(2, MAX_PARTS),
        first_moment=zeros(layout.size),
        second_moment=zeros(layout.size),
        moved_by_adam=zeros(layout.size).fill_(1),
    )


def _image(mirrored: Tensor | None, size: int) -> Image[Tensor]:
    image = Image(zeros(size + LINE, dtype=torch.int32), zeros(size + LINE))
    if mirrored is not None:
        image.sources[:size] = mirrored.abs() - 1
        image.signs[:size] = mirrored.sign()
    return image
