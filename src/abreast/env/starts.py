"""The part of a reset that concerns the physics: new parameters, and a new state."""

import torch
from torch import Tensor

from abreast.arena import initial_state
from abreast.env.parameters import Parameters
from abreast.env.schedule import on_engine
from abreast.fuse import Stage
from abreast.sim import checks
from abreast.terms.context import Context
from abreast.terms.starts import Start


class Starts:
    """Draws them into buffers, and then hands those to the engine."""

    def __init__(self, env: Context, start: Start | None, parameters: Parameters) -> None:
        self._env = env
        self._start = start
        self._parameters = parameters
        initial = initial_state(env.sim.model)
        drawn = () if start is None else ("qpos", "qvel")  # Otherwise the engine takes the keyframe's.
        self._defaults = {name: torch.tensor(initial[name], device=env.device) for name in drawn}
        self._state = {name: env.buffers.result(len(initial[name]), dtype=torch.float64) for name in drawn}
        self._varied = env.buffers.result(parameters.size, dtype=torch.float64)

    def stages(self, is_seeded: bool) -> list[Stage]:
        """The variations that happen at the "start" are drawn only with a seed."""
        env = self._env
        variations = self._parameters.due(is_seeded)
        changed = self._parameters.changed_by(variations)

        def draw_params(ids: Tensor) -> None:
            if variations:
                self._varied[ids] = self._parameters.redraw(variations, env.draw(ids))

        def reset_sim(ids: Tensor) -> None:
            state = {name: values[ids] for name, values in self._state.items()}
            env.sim.reset(ids, **state, params=self._parameters.whole(changed, self._varied[ids]))

        return [
            Stage("the randomised parameters", draw_params, self._parameters.uses),
            Stage("the clearing of buffers", lambda ids: env.buffers.clear(ids, "reset")),
            Stage("start", self._draw_state, [self._start]),
            on_engine(env, Stage("the engine's reset", reset_sim)),
        ]

    def _draw_state(self, ids: Tensor) -> None:
        if self._start is None:
            return
        drawn = self._start(self._env, self._env.draw(ids))
        if drawn is None or getattr(drawn, "ndim", None) in (1, 2):
            raise TypeError("start must give a pair, (qpos, qvel). Either may be None, for the keyframe's")
        for (name, default), values in zip(self._defaults.items(), drawn, strict=True):
            what = f"the {name} that start gives for draw.ids"
            given = default if values is None else checks.floats(what, values, (len(ids), len(default)))
            self._state[name][ids] = given.to(default)
