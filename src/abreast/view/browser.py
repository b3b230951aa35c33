"""A player in the browser, with its controls."""

import contextlib
import io
import queue
import time
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import viser

from abreast.render import Stage
from abreast.view.address import free_address
from abreast.view.joystick import Joystick
from abreast.view.panels import CameraViews, CheckpointChoice, RewardPlots, Timeline, add_pushes
from abreast.view.players import ClipPlayer, Player, PolicyPlayer
from abreast.view.shapes import Shapes

_FRAME_SECONDS = 1 / 30
_SPEEDS = {"1/10": 0.1, "1/4": 0.25, "1/2": 0.5, "1": 1.0, "2": 2.0}


class Viewer:
    """Serves a player to a browser at `url`, with its controls. It has no password.

    with Viewer(PolicyPlayer(Run.open("go2-walk"), 9)) as viewer:
        print(viewer.url)
        viewer.run()
    """

    def __init__(
        self, player: Player, host: str = "127.0.0.1", port: int = 8080, spacing: float | None = None
    ) -> None:
        """If the port is taken, it uses the next free one."""
        self._player = player
        self._stage = Stage(player.model, spacing)
        self._count = len(player.state().qpos)
        self._stage.offsets(self._count)  # Refuses too many, before a server is started.
        address, port = free_address(host, port)
        with contextlib.redirect_stdout(io.StringIO()):
            self._server = server = viser.ViserServer(address, port, label="Abreast", verbose=False)
        name = f"[{host}]" if ":" in host else host or address
        self.url = f"http://{name}:{server.get_port()}"
        self._shapes = Shapes(server.scene, self._stage)
        # Buttons are pressed on the server's threads, and only `tick` may touch the player.
        self._requests: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._seconds = 0.0
        self._owed = 0.0
        """The seconds that are due to be played, and do not make a whole step yet."""

        self._home = self._stage.size * np.array([[2.2, -2.2, 1.4], [0, 0, 0.3]])
        """Where a camera starts, and what it looks at."""
        server.initial_camera.position, server.initial_camera.look_at = map(tuple, self._home)
        self._has_centred = False
        self._add_controls(server.gui)

    def _add_controls(self, gui: viser.GuiApi) -> None:
        player = self._player
        request = self._requests.put
        gui.configure_theme(show_share_button=False, show_logo=False)
        self._views = CameraViews(gui, player.state().pictures)
        self._clock: Any = gui.add_text("Time", "", disabled=True)
        self._paused: Any = gui.add_checkbox("Pause", False)
        self._speed = gui.add_dropdown("Speed", list(_SPEEDS), initial_value="1")
        gui.add_button("Step").on_click(lambda _: request(self._step_once))
        gui.add_button("Reset").on_click(lambda _: request(self._reset))
        self._follows = gui.add_checkbox("Follow", True)
        last = max(1, self._count - 1)
        self._robot = gui.add_number("Robot", 0, min=0, max=last, step=1, visible=self._count > 1)
        self._shows_contacts = gui.add_checkbox("Contacts", False)
        self._timeline = self._checkpoint = self._rewards = None
        if isinstance(player, PolicyPlayer | ClipPlayer) and player.clips:
            self._timeline = Timeline(gui, player, request)
        if not isinstance(player, PolicyPlayer):
            return
        if player.axes:
            Joystick(self._server, player, request)
        add_pushes(gui, lambda *how: player.push(self._stage.subject, self._row, *how), request)
        if not player.run.ships_with_package:
            self._checkpoint = CheckpointChoice(gui, player)
        self._rewards = RewardPlots(gui, player)

    @property
    def _row(self) -> int:
        """The chosen robot. Any number can be typed into its field."""
        return int(np.clip(self._robot.value, 0, self._count - 1))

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
        if self._checkpoint:
            self._checkpoint.refresh()
        self._owed += 0 if self._paused.value else _FRAME_SECONDS * _SPEEDS[self._speed.value]
        while self._owed >= self._player.dt:
            self._owed -= self._player.dt
            self._step()
        state = self._player.state()
        row = self._row
        with self._server.atomic():
            self._clock.value = f"{self._seconds:.2f} s"
            if self._timeline:
                self._timeline.show(row)
            if self._rewards:
                self._rewards.show()
            self._views.show(state.pictures, row)
            followed = row if self._follows.value or not self._has_centred else None
            self._shapes.show(state, followed, row if self._shows_contacts.value else None)
            self._has_centred = True

    def close(self) -> None:
        """Stops the server."""
        with contextlib.redirect_stdout(io.StringIO()):
            self._server.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _step(self) -> None:
        self._player.step()
        self._seconds += self._player.dt
        if self._rewards:
            self._rewards.note(self._seconds, self._row)

    def _step_once(self) -> None:
        self._paused.value = True
        self._step()

    def _reset(self) -> None:
        """The robots go back to a start, and every camera to them."""
        self._player.reset()
        self._seconds = 0.0
        self._has_centred = False
        for client in self._server.get_clients().values():
            client.camera.position, client.camera.look_at = self._home
