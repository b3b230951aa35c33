"""Driving: a key acts while it is held, as in a game, and a slider sets a command that stays."""

import html
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import viser

from abreast.view.players import PolicyPlayer

Request = Callable[[Callable[[], None]], None]
"""Has something done on the thread that steps the player."""

_KEYS = (("W", "S"), ("A", "D"), ("Q", "E"))
"""More and less, for the first three axes."""


@dataclass
class _Axis:
    """One value of a command."""

    slider: Any
    keys: tuple[str, ...]
    cruise: float
    """Its value while no key acts."""

    @property
    def rest(self) -> float:
        return self.within(0)

    def within(self, value: float) -> float:
        return float(np.clip(value, self.slider.min, self.slider.max))


class Joystick:
    """Holds every robot at the command that the keys and the sliders give, while Drive is ticked.

    A key that goes against a slider's command cancels that, and so stops the robot. The next press reverses.
    """

    def __init__(self, server: viser.ViserServer, player: PolicyPlayer, request: Request) -> None:
        self._player = player
        self._held: set[str] = set()
        self._braking: set[str] = set()
        self._commands: dict[str, list[_Axis]] = {}
        gui = server.gui
        self._is_on: Any = gui.add_checkbox("Drive", bool(player.held), hint="With no time limit")
        self._is_on.on_update(lambda event: request(self._drive) if event.client else None)
        keys = iter(_KEYS)
        for name, ranges in player.axes.items():
            self._commands[name] = []
            for i, (label, (low, high)) in enumerate(ranges.items()):
                start = float(player.held[name][i] if name in player.held else np.clip(0, low, high))
                low, high = min(float(low), start), max(float(high), start)
                slider = gui.add_slider(label, low, high, 0.01, start, visible=low < high)
                self._commands[name].append(axis := _Axis(slider, next(keys, ()), start))
                slider.on_update(self._on_slide(axis, request))
        gui.add_button("Stop").on_click(lambda _: request(self._stop))

        field = gui.add_text("Held keys", "")

        # Run on the server's own loop, so that a key's release cannot overtake its press.
        async def on_keys(_: object) -> None:
            held = set(field.value.split())
            request(lambda: self._take_keys(held))

        field.on_update(on_keys)
        server.on_client_disconnect(lambda _: setattr(field, "value", ""))
        shown = [(axis.keys, axis.slider.label) for axis in self._axes() if axis.keys and axis.slider.visible]
        gui.add_html(_running(Path(__file__).with_name("keys.js"), AXES=shown, FIELD=field._impl.uuid))

    def _axes(self) -> list[_Axis]:
        return [axis for axes in self._commands.values() for axis in axes]

    def _on_slide(self, axis: _Axis, request: Request) -> Callable[[viser.GuiEvent], Any]:
        def cruise(value: float) -> None:
            axis.cruise = axis.within(value)
            self._is_on.value = True
            self._drive()

        async def on_slide(event: viser.GuiEvent) -> None:
            # Changes that `_drive` makes come with no client.
            if event.client:
                value = axis.slider.value
                request(lambda: cruise(value))

        return on_slide

    def _take_keys(self, held: set[str]) -> None:
        pressed, self._held = held - self._held, held
        self._braking &= held
        for axis in self._axes():
            for key, sign in zip(axis.keys, (1, -1), strict=False):
                if key in pressed and sign * (axis.cruise - axis.rest) < 0:
                    axis.cruise = axis.rest
                    self._braking.add(key)
        if "Space" in pressed:
            self._stop()
        elif pressed:
            self._is_on.value = True
        self._drive()

    def _stop(self) -> None:
        self._braking = set(self._held)
        for axis in self._axes():
            axis.cruise = axis.rest
        self._is_on.value = True
        self._drive()

    def _drive(self) -> None:
        acting = self._held - self._braking
        commands: dict[str, list[float]] = {}
        for name, axes in self._commands.items():
            for axis in axes:
                slider = axis.slider
                ends = [
                    end
                    for key, end in zip(axis.keys, (slider.max, slider.min), strict=False)
                    if key in acting
                ]
                value = ends[0] if len(ends) == 1 else axis.cruise
                if slider.value != value:
                    slider.value = value
                commands.setdefault(name, []).append(value)
        self._player.drive(commands if self._is_on.value else {})


def _running(script: Path, **constants: object) -> str:
    """HTML that runs a script. Viser sets it as `innerHTML`, where a script tag would stay idle."""
    code = "".join(f"const {name} = {json.dumps(value)};\n" for name, value in constants.items())
    return f'<img hidden src="data:," onerror="{html.escape(code + script.read_text("utf-8"))}">'
