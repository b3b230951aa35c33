"""Warns of terms in `Task.randomise` that would do nothing to an element, or not what they seem to."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping

import mujoco
import numpy as np
import torch
from mujoco import mjtObj
from torch import Tensor

from abreast.scene import describe, find
from abreast.scene.caveats import Caveat
from abreast.scene.inert import overridden, unread
from abreast.scene.params import element_names
from abreast.scene.start import starting_poses
from abreast.terms.context import Context
from abreast.terms.events import Event, Every
from abreast.terms.randomise import (
    COMBINE,
    Change,
    Kick,
    Push,
    Randomise,
    ScaleGain,
    Variants,
    Variation,
    first_free_dof,
)

_EXTREMES = (0.01, 0.99)
"""The quantiles that stand for a distribution's range."""


def check_terms(
    env: Context,
    terms: Mapping[str, Variation | Event],
    has_start: bool,
    own: Mapping[str, Tensor],
    changes: Mapping[str, list[Change]],
    shapes: Mapping[str, tuple[int, ...]],
) -> None:
    """`terms` is `Task.randomise`, and `has_start` whether the task has a `start`.

    `own` has the values that draws start from, and `shapes` the shape of each variation's draw.
    """
    caveats = env.sim.caveats.take()
    # Each parameter at either extreme of the draws, as the terms so far leave it.
    ranges = {param: values.flatten().repeat(2, 1) for param, values in own.items()}
    for name, term in terms.items():
        complaints = list(_of_whole_term(env, terms, name, changes))
        for change in changes.get(name, []):
            places = torch.tensor(change.places)
            values = ranges[change.param]
            is_zero = (values == 0).all(0).cpu().numpy()
            quantiles = torch.stack([torch.full(shapes[name], extreme) for extreme in _EXTREMES])
            drawn = term.values(quantiles, change)  # type: ignore[union-attr]
            values[:, places] = COMBINE[change.how](values[:, places], drawn.double())
            if isinstance(term, Randomise):
                own_caveats = [*caveats[change.param], *_of_free_bodies(env, term, change.param, has_start)]
                complaints += _of_change(env, term, change, values.cpu().numpy(), is_zero, own_caveats)
        for complaint in dict.fromkeys(complaints):
            warnings.warn(f"{name!r} {complaint}", stacklevel=1)


def _of_change(
    env: Context,
    term: Randomise,
    change: Change,
    extremes: np.ndarray,
    is_zero: np.ndarray,
    caveats: list[Caveat],
) -> Iterator[str]:
    model = env.sim.model
    param = change.param
    rows = 1 if param == "gravity" else len(getattr(model, param))
    chosen = np.isin(np.arange(len(is_zero)), change.places).reshape(rows, -1)
    elements = chosen.any(1)

    reasons = list(unread(model, param, env.sim.params))
    if change.how == "scale":
        reasons.append(Caveat(is_zero.reshape(rows, -1), "that is zero, and scaling leaves it so"))
    acts = chosen.copy()
    inert = []
    for caveat in reasons:
        had_effect = acts.any(1)
        acts &= ~caveat.places.reshape(len(caveat.places), -1)
        inert.append(Caveat(np.asarray(had_effect & ~acts.any(1)), caveat.reason))
    acting = acts.any(1)
    # "Every geom" or "every body" means those that it applies to. Every actuator is there to act.
    if term.names == ".*" and acting.any() and not param.startswith("actuator"):
        inert = []

    low = extremes.min(0).reshape(rows, -1)
    high = extremes.max(0).reshape(rows, -1)
    partial = [*caveats, *overridden(model, param, acts, low, high)]
    for among, found in ((elements, inert), (acting, partial)):
        for caveat in found:
            if (concerned := among & caveat.places).any():
                yield f"varies {caveat.told(model, param, concerned)}"


def _of_free_bodies(env: Context, term: Randomise, param: str, has_start: bool) -> Iterator[Caveat]:
    """A free body's pose is only where it starts."""
    poses = starting_poses(env.sim.source, env.sim.model)
    bodies = [pose.body for pose in poses if pose.param == param and pose.state == "qpos"]
    if not bodies:
        return
    free = np.isin(np.arange(env.sim.model.nbody), bodies)
    if has_start:
        yield Caveat(free, "the qpos from Task.start says where a free body starts: draw it there")
    elif isinstance(term.when, Every):
        yield Caveat(free, "a free body goes there only as an episode starts")


def _of_whole_term(
    env: Context, terms: Mapping[str, Variation | Event], name: str, changes: Mapping[str, list[Change]]
) -> Iterator[str]:
    model = env.sim.model
    term = terms[name]
    if isinstance(term, Kick):
        first_free_dof(model, term.body)
    if isinstance(term, Push):
        yield from _of_push(env, terms, name, term)
    if isinstance(term, Variants) and not term.params:
        yield "has variants that differ in no parameter"
    if isinstance(term, ScaleGain):
        yield from _of_gain(model, term)
    if isinstance(term, Randomise) and term.params == ["gravity"] and term.names != ".*":
        yield f"varies gravity for the whole world, and not just for {term.names!r}"
    if name in changes:
        yield from _overwritten(name, changes)


def _of_gain(model: mujoco.MjModel, term: ScaleGain) -> Iterator[str]:
    skipped = np.isin(np.arange(model.nactuator), [a for a, own in term.columns(model).items() if not own])
    if skipped.any():
        actuators = element_names(model, "actuator_gainprm", skipped)
        if "actuator_gainprm" in term.params:
            yield f"finds no {term.gain} to scale in {actuators}: leave those out, or vary actuator_gainprm"
        else:
            yield f"finds no position servo's kv to scale in {actuators}: leave those out, or try pd_gains"


def _of_push(env: Context, terms: Mapping[str, Variation | Event], name: str, push: Push) -> Iterator[str]:
    model = env.sim.model
    body = find(model, mjtObj.mjOBJ_BODY, push.body)
    pushes = f"pushes {describe(model, mjtObj.mjOBJ_BODY, body)}"
    if model.body_treeid[body] < 0:
        yield f"{pushes}, but no joint moves it"
    if push.lasts < env.dt / 2:
        yield f"{pushes} for a whole step of {env.dt:g} s, and not for {push.lasts:g} s"
    for other, term in terms.items():
        if other == name:
            break
        if isinstance(term, Push) and term.body == push.body:
            yield f"{pushes}, as {other!r} does: where they overlap, one replaces or ends the other"


def _overwritten(name: str, changes: Mapping[str, list[Change]]) -> Iterator[str]:
    """Setting some of an earlier term's elements makes an exception. Setting them all undoes it."""
    names = list(changes)
    for later in names[names.index(name) + 1 :]:
        setting = [change for change in changes[later] if change.how == "set"]
        for ours in changes[name]:
            if any(x.param == ours.param and np.isin(ours.places, x.places).all() for x in setting):
                yield f"varies {ours.param}, but {later!r} comes after it and sets the same values anew"
