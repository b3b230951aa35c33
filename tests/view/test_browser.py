import contextlib
import errno
import io
import shutil
import socket
import time

import motions
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from abreast.cli import main
from abreast.policy import Run
from abreast.view import PolicyPlayer
from abreast.view.address import free_address
from abreast.view.browser import Viewer

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def green_pixels(page):
    picture = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB"), int)
    red, green, blue = np.moveaxis(picture[:, :460], 2, 0)  # The panel has a green icon.
    return ((green > red + 20) & (green > blue + 10)).sum()


@contextlib.contextmanager
def watching(player):
    """Gives a viewer, its page, and a function that plays until something holds."""

    def until(holds, what):
        deadline = time.monotonic() + 60
        while not holds():
            assert time.monotonic() < deadline, what
            viewer.tick()
            page.wait_for_timeout(20)

    with Viewer(player, port=free_port()) as viewer, sync_playwright() as playwright:
        assert viewer.url.startswith("http://127.0.0.1:")
        browser = playwright.chromium.launch(
            executable_path=BROWSER, args=[*QUIET, ONLY_LOOPBACK, "--enable-unsafe-swiftshader"]
        )
        page = browser.new_page(viewport={"width": 800, "height": 560})
        page.set_default_timeout(60_000)
        page.goto(viewer.url)
        yield viewer, page, until
        browser.close()


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium or Chrome on the PATH")
@pytest.mark.slow
def test_the_viewer_shows_robots_and_obeys_its_controls():
    player = PolicyPlayer(Run.open("go2-walk"), 2)
    env = player.env
    with watching(player) as (viewer, page, until):
        until(lambda: green_pixels(page) > 10, "the command arrows are drawn")

        page.get_by_label("Pause").click()
        until(lambda: (age := int(env.age[0]), viewer.tick(), age == env.age[0])[2], "it pauses")
        page.get_by_role("button", name="Reset").click()
        until(lambda: not env.age.any(), "it resets")
        page.get_by_role("button", name="Push").click()
        until(lambda: env.sim.inputs()["wrench"].any(), "it pushes")
        page.keyboard.press("w")
        until(lambda: np.allclose(env.commands["velocity"], [[0.2, 0, 0]] * 2), "the joystick drives")
        page.get_by_label("Pause").click()
        until(
            lambda: env.age[0] > 10 and not env.sim.inputs()["wrench"].any(), "it plays on, and the push ends"
        )


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium or Chrome on the PATH")
@pytest.mark.slow
def test_the_viewer_shows_a_clips_ghost_and_its_timeline_moves_the_robot(tmp_path):
    (clips := tmp_path / "clips").mkdir()
    for name, seconds in (("first", 2), ("<b>second", 5)):
        motions.kimodo(clips / f"{seconds}{name}", motions.frames(30, seconds=seconds))
    flags = ["--iterations", "1", "--num-envs", "8", "--backend", "mujoco", "--out", str(tmp_path / "run")]
    main(["train", "g1-track", "--motion", str(clips), *flags])
    player = PolicyPlayer(Run.open(tmp_path / "run"), 1, backend="mujoco")
    with watching(player) as (_, page, until):
        page.get_by_label("Pause").click()
        until(lambda: green_pixels(page) > 50, "the ghost is drawn")
        page.get_by_label("Clip").first.click()
        page.get_by_role("option", name="1: 5<b>second").click()
        until(lambda: player.place(0) == (1, 0), "it goes to the other clip")
        slider = page.get_by_role("slider")
        until(lambda: slider.get_attribute("aria-valuemax") == "5", "the slider is as long as the clip")
        slider.press("End")
        until(lambda: player.place(0)[1] > 4.9, "it goes to that moment")
        np.testing.assert_allclose(player.env.sim.qpos[0, 7:], motions.frames(50)[249, 7:], atol=0.01)


def test_the_joystick_outlasts_resampling_and_the_time_limit():
    player = PolicyPlayer(Run.open("go2-walk"), 2)
    player.drive({"velocity": [0.5, 0, 0]})
    player.env.age += 990
    for _ in range(410):
        player.step()
        assert player.env.commands["velocity"].tolist() == [[0.5, 0, 0]] * 2
    assert (player.env.age == 1400).all()


@pytest.mark.parametrize(
    ("call", "error", "told"),
    [
        ("getaddrinfo", socket.gaierror(socket.EAI_NONAME, "Name not known"), "which is unknown"),
        ("create_server", OSError(errno.EADDRNOTAVAIL, "Cannot assign"), "an address of this machine"),
    ],
)
def test_a_host_that_is_not_this_machine_ends_play_with_one_line(call, error, told, monkeypatch):
    def refuse(*_, **__):
        raise error

    monkeypatch.setattr(socket, call, refuse)
    monkeypatch.delattr("viser.ViserServer")
    with pytest.raises(SystemExit, match=f"host '127.0.0.1'.*{told}"):
        main(["play", "go2-walk", "--backend", "mujoco", "--num-envs", "1", "--host", "127.0.0.1"])


def test_a_port_that_is_taken_gives_way_to_the_next_and_one_out_of_range_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        address, chosen = free_address("127.0.0.1", port)
    assert address == "127.0.0.1" and port < chosen < port + 100
    with pytest.raises(ValueError, match="port must be from 0 to 65,535"):
        free_address("127.0.0.1", 80800)
