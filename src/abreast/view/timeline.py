"""The viewer's controls for motion clips: which one, and where in it."""

from typing import Any

import viser

from abreast.view.joystick import Request
from abreast.view.players import ClipPlayer, PolicyPlayer


class Timeline:
    """A list of clips and a slider for time. They follow the player, and move it when a user sets them."""

    def __init__(
        self,
        gui: viser.GuiApi,
        player: ClipPlayer | PolicyPlayer,
        request: Request,
    ) -> None:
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
