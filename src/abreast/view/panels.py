"""The viewer's panels: a clip's timeline, and a policy's checkpoint, rewards, cameras and pushes."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import viser

from abreast.policy import checkpoints
from abreast.render.pictures import enlarged
from abreast.view.joystick import Request
from abreast.view.players import ClipPlayer, PolicyPlayer

_PLOTTED_SECONDS = 5
_PLOT_REFRESH_SECONDS = 0.2
_FOLDER_REFRESH_SECONDS = 1.0


class Timeline:
    """A list of clips and a slider for time. They follow the player, and move it when a user sets them."""

    def __init__(self, gui: viser.GuiApi, player: ClipPlayer | PolicyPlayer, request: Request) -> None:
        self._player = player
        self._labels = [f"{number}: {name}" for number, (name, _) in enumerate(player.clips)]
        self._clip: Any = gui.add_dropdown("Clip", self._labels, visible=len(self._labels) > 1)
        self._second: Any = gui.add_slider("Second", 0, round(player.clips[0][1], 2), player.dt, 0.0)

        # Changes that `show` makes come with no client.
        def choose(event: viser.GuiEvent) -> None:
            if event.client:
                clip = self._labels.index(self._clip.value)
                request(lambda: player.seek(clip, 0))

        def scrub(event: viser.GuiEvent) -> None:
            if event.client:
                clip = self._labels.index(self._clip.value)
                second = max(self._second.value, 0)
                request(lambda: player.seek(clip, second))

        self._clip.on_update(choose)
        self._second.on_update(scrub)
        self._shown = 0, 0.0

    def show(self, row: int) -> None:
        """Sets the controls to where one robot is. While that stands still, they are left to the user."""
        if (place := self._player.place(row)) != self._shown:
            clip, second = self._shown = place
            self._clip.value = self._labels[clip]
            self._second.max = round(self._player.clips[clip][1], 2)
            self._second.value = round(second, 2)


class CheckpointChoice:
    """A list of the run's checkpoints. It keeps up with a run that is still training, as does "latest"."""

    def __init__(self, gui: viser.GuiApi, player: PolicyPlayer) -> None:
        self._player = player
        self._loaded: object = None
        self._looked_at = -np.inf
        first = "latest" if player.run.checkpoint is None else str(player.run.checkpoint)
        self._list: Any = gui.add_dropdown("Checkpoint", self._choices(), initial_value=first)
        self._fault: Any = gui.add_text("Not loaded", "", multiline=True, disabled=True, visible=False)
        self._chosen = first

    def refresh(self) -> None:
        """Gives the player the chosen policy, if that is another by now."""
        if self._list.value == self._chosen and time.monotonic() < self._looked_at + _FOLDER_REFRESH_SECONDS:
            return
        self._looked_at = time.monotonic()
        self._chosen = self._list.value
        if (choices := self._choices()) != self._list.options:
            self._list.options = choices
        try:
            run = self._player.run.at(self._chosen)
            if (version := (run.checkpoint, run.policy_path.stat().st_mtime_ns)) != self._loaded:
                self._player.load(run)
                self._loaded = version
            self._fault.visible = False
        except (OSError, ValueError) as error:
            self._fault.value = str(error)
            self._fault.visible = True

    def _choices(self) -> tuple[str, ...]:
        kept = checkpoints.numbers(self._player.run.folder)
        return "latest", *["best"] * bool(kept), *map(str, kept)


class RewardPlots:
    """A plot of each weighted reward of one robot, over the last seconds."""

    def __init__(self, gui: viser.GuiApi, player: PolicyPlayer) -> None:
        self._player = player
        self._is_on = gui.add_checkbox("Plot rewards", False)
        self._points: deque[list[float]] = deque(maxlen=max(round(_PLOTTED_SECONDS / player.dt), 2))
        self._shown_at = -np.inf
        options: dict[str, Any] = {"scales": {"x": {"time": False}}, "legend": {"show": False}, "height": 110}
        series: Any = {}, {"stroke": "#228be6", "points": {"show": False}}
        self._plots = [
            gui.add_uplot((np.zeros(1), np.zeros(1)), series, title=name, visible=False, **options)
            for name in player.env.task.rewards
        ]

    def note(self, seconds: float, row: int) -> None:
        """Takes in the step that has just been played."""
        if self._points and seconds < self._points[-1][0]:
            self._points.clear()
        self._points.append([seconds, *self._player.rewards[row].tolist()])

    def show(self) -> None:
        """Sends the plots, but not for every frame."""
        if time.monotonic() < self._shown_at + _PLOT_REFRESH_SECONDS:
            return
        self._shown_at = time.monotonic()
        for plot in self._plots:
            plot.visible = self._is_on.value
        if self._is_on.value and self._points:
            seconds, *columns = np.array(self._points).T.copy()
            for plot, values in zip(self._plots, columns, strict=True):
                plot.data = seconds, values


class CameraViews:
    """What each of one robot's cameras sees."""

    def __init__(self, gui: viser.GuiApi, pictures: Sequence[np.ndarray]) -> None:
        self._views = [
            gui.add_image(enlarged(own[0], 180), label="It sees", format="png") for own in pictures
        ]

    def show(self, pictures: Sequence[np.ndarray], row: int) -> None:
        """Sends those that have changed."""
        for view, own in zip(self._views, pictures, strict=True):
            if not np.array_equal(image := enlarged(own[row], 180), view.image):
                view.image = image


def add_pushes(gui: viser.GuiApi, push: Callable[[float, float], None], request: Request) -> None:
    """Buttons that call `push(angle, speed)`, with the angle from the robot's heading."""
    angles = {"Ahead": 0, "Back": np.pi, "Left": np.pi / 2, "Right": -np.pi / 2}
    buttons = gui.add_button_group("Push", list(angles))
    speed = gui.add_slider("by m/s", 0.1, 3.0, 0.1, 0.8)

    @buttons.on_click
    async def _(_: object) -> None:
        given = angles[buttons.value], float(np.clip(speed.value, speed.min, speed.max))
        request(lambda: push(*given))
