"""A player in the browser, with its controls."""

import contextlib
import functools
import io
import queue
import time
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import viser

from abreast.render import Stage
from abreast.view.address import free_address
from abreast.view.players import ClipPlayer, Player, PolicyPlayer
from abreast.view.shapes import Shapes
from abreast.view.timeline import Timeline

_FRAME_SECONDS = 1 / 30
_KEYS: list[tuple[Any, Any]] = [("S", "W"), ("D", "A"), ("E", "Q")]
"""Down and up, for a command's first three axes."""


class Viewer:
    """Serves a player to a browser at `url`, with pause, reset, pushes and a joystick. It has no password.

    with Viewer(PolicyPlayer(Run.open("go2-walk"), 9)) as viewer:
        print(viewer.url)
        viewer.run()
    """

    def __init__(
        self, player: Player, host: str = "127.0.0.1", port: int = 8080, spacing: float | None = None
    ) -> None:
        """If the port is taken, it uses the next free one."""
        self._player, self._stage = player, Stage(player.model, spacing)
        count = len(player.state().qpos)
        self._stage.offsets(count)
        address, port = free_address(host, port)
        with contextlib.redirect_stdout(io.StringIO()):
            self._server = server = viser.ViserServer(address, port, label="Abreast", verbose=False)
        name = f"[{host}]" if ":" in host else host or address
        self.url = f"http://{name}:{server.get_port()}"
        self._shapes = Shapes(server.scene, self._stage)
        # Buttons are pressed on the server's threads, and only `tick` may touch the player.
        self._requests: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._seconds = self._owed = 0.0

        size, gui = self._stage.size, server.gui
        server.initial_camera.position = tuple(size * np.array([2.2, -2.2, 1.4]))
        server.initial_camera.look_at = (0, 0, 0.3 * size)
        gui.configure_theme(show_share_button=False, show_logo=False)
        self._clock: Any = gui.add_text("Time", "", disabled=True)
        self._paused = gui.add_checkbox("Pause", False)
        self._follows = gui.add_checkbox("Follow", True)
        self._followed = gui.add_number("Robot", 0, min=0, max=max(1, count - 1), step=1, visible=count > 1)
        self._add_button("Reset", self._reset)
        if isinstance(player, PolicyPlayer):
            self._add_button("Push", functools.partial(player.push, self._stage.subject))
            if player.axes:
                self._add_joystick(player)
        has_clips = isinstance(player, PolicyPlayer | ClipPlayer) and player.clips
        self._timeline = Timeline(gui, player, self._requests.put) if has_clips else None  # type: ignore[arg-type]

    def run(self) -> None:
        """Plays in real time, or as near as the machine can, until interrupted."""
        while True:
            began = time.monotonic()
            self.tick()
            time.sleep(max(0, _FRAME_SECONDS - (time.monotonic() - began)))

    def tick(self) -> None:
        """Obeys the controls, plays a thirtieth of a second, and sends that frame."""
        while not self._requests.empty():
            self._requests.get()()
        self._owed += _FRAME_SECONDS * (not self._paused.value)
        while self._owed >= self._player.dt:
            self._player.step()
            self._owed, self._seconds = self._owed - self._player.dt, self._seconds + self._player.dt
        with self._server.atomic():
            self._clock.value = f"{self._seconds:.2f} s"
            if self._timeline:
                self._timeline.show(self._followed.value)
            self._shapes.show(self._player.state(), self._followed.value if self._follows.value else None)

    def close(self) -> None:
        """Stops the server."""
        with contextlib.redirect_stdout(io.StringIO()):
            self._server.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _reset(self) -> None:
        self._player.reset()
        self._seconds = 0.0

    def _add_button(self, label: str, act: Callable[[], None]) -> None:
        self._server.gui.add_button(label).on_click(lambda _: self._requests.put(act))

    def _add_joystick(self, player: PolicyPlayer) -> None:
        gui = self._server.gui
        with gui.add_folder("Joystick"):
            is_on: Any = gui.add_checkbox(
                "Drive", False, hint="W and S, A and D, Q and E move the first three sliders"
            )
            sliders = {
                name: [
                    gui.add_slider(axis, float(low), float(high), 0.01, float(np.clip(0, low, high)))
                    for axis, (low, high) in axes.items()
                ]
                for name, axes in player.axes.items()
            }

        def drive() -> None:
            held = {name: [float(slider.value) for slider in row] for name, row in sliders.items()}
            player.drive(held if is_on.value else {})

        def moved(_: object) -> None:
            is_on.value = True
            self._requests.put(drive)

        def nudge(slider: Any, sign: int, _: object) -> None:
            slider.value = round(
                min(max(slider.value + sign * (slider.max - slider.min) / 8, slider.min), slider.max), 2
            )

        is_on.on_update(lambda _: self._requests.put(drive))
        every = [slider for row in sliders.values() for slider in row]
        for slider in every:
            slider.on_update(moved)
        for slider, keys in zip(every, _KEYS, strict=False):
            for sign, word, key in zip((-1, 1), ("Less", "More"), keys, strict=True):
                gui.add_command(f"{word} {slider.label}", hotkey=key).on_trigger(
                    functools.partial(nudge, slider, sign)
                )
