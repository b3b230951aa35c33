"""The state that rows restart from, which for free and mocap bodies depends on their parameters."""

from collections.abc import Collection, Mapping

import mujoco
import torch
from torch import Tensor

from abreast.arena import Arena, initial_state, nominal
from abreast.scene.load import Source
from abreast.scene.start import StartingPose, starting_poses
from abreast.sim.selection import Selection


class Start:
    """The first keyframe, else `qpos0`, of a model compiled with each row's `body_pos` and `body_quat`."""

    def __init__(self, source: Source, model: mujoco.MjModel, params: Collection[str], arena: Arena) -> None:
        device = arena["qpos"].device
        self._arena = arena
        self._initial = {name: torch.tensor(x, device=device) for name, x in initial_state(model).items()}
        self._poses = [p for p in starting_poses(source, model) if p.param in params and not p.is_keyed]
        self._own = {p.param: torch.tensor(nominal(model, p.param), device=device) for p in self._poses}

    def of(self, selection: Selection, given: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """`qpos`, `qvel` and the `mocap` poses, for rows that are about to take the parameters `given`."""
        count = len(selection.rows)
        start = dict(self._initial)
        for state in {pose.state for pose in self._poses}:
            start[state] = start[state].expand(count, *start[state].shape).clone()
        for pose in self._poses:
            values = (
                given[pose.param][..., pose.body, :] if pose.param in given else self._held(selection, pose)
            )
            kept = self._arena[pose.param].dtype
            # As a shift, so that a body that has not moved keeps the digits that float32 lacks.
            shift = values.to(kept).double() - self._own[pose.param][pose.body].to(kept)
            start[pose.state].flatten(1)[:, pose.columns] += shift
        return start

    def move_mocap_bodies(self, selection: Selection, given: Mapping[str, Tensor]) -> None:
        """In mid-episode, a mocap body whose parameter changes goes there at once, as a welded one does."""
        for pose in self._poses:
            if pose.state == "mocap" and pose.param in given:
                values = given[pose.param][:, pose.body].to(self._arena["mocap"].dtype)
                # A quaternion that is handed back unchanged has been made unit anew.
                stays = torch.isclose(values, self._held(selection, pose), 1e-6, 1e-7).all(1, keepdim=True)
                placed = self._arena["mocap"].flatten(1)[:, pose.columns]
                selection.write(placed, torch.where(stays, placed[selection.rows], values))

    def move_keyframe(self, model: mujoco.MjModel) -> None:
        """Makes the first keyframe of one environment's own model the state that it starts from."""
        for pose in self._poses if model.nkey else []:
            if pose.state == "qpos":
                keyed = model.key_qpos[0, pose.columns]
            else:
                poses = model.key_mpos if pose.param == "body_pos" else model.key_mquat
                keyed = poses[0].reshape(model.nmocap, -1)[model.body_mocapid[pose.body]]
            keyed[:] = nominal(model, pose.param)[pose.body]

    def _held(self, selection: Selection, pose: StartingPose) -> Tensor:
        return self._arena[pose.param][selection.rows, pose.body]
