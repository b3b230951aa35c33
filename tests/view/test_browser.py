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

from abreast import terms
from abreast.cli import main
from abreast.policy import Run
from abreast.view import PolicyPlayer
from abreast.view.address import free_address
from abreast.view.browser import Viewer

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
needs_browser = pytest.mark.skipif(BROWSER is None, reason="needs Chromium or Chrome on the PATH")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def green_pixels(page):
    picture = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB"), int)
    red, green, blue = np.moveaxis(picture[:, :460], 2, 0)  # The panel has a green icon.
    return ((green > red + 20) & (green > blue + 10)).sum()


@contextlib.contextmanager
def watching(player, height=560):
    """Gives a viewer, its page, and a function that plays until something holds."""

    def until(holds, what):
        deadline = time.monotonic() + 30
        while not holds():
            assert time.monotonic() < deadline, what
            viewer.tick()
            page.wait_for_timeout(20)

    with Viewer(player, port=free_port()) as viewer, sync_playwright() as playwright:
        assert viewer.url.startswith("http://127.0.0.1:")
        browser = playwright.chromium.launch(
            executable_path=BROWSER, args=[*QUIET, ONLY_LOOPBACK, "--enable-unsafe-swiftshader"]
        )
        page = browser.new_page(viewport={"width": 800, "height": height})
        page.set_default_timeout(60_000)
        page.goto(viewer.url)
        until(lambda: viewer._server.get_clients() and page.get_by_label("Pause").count(), "it connects")
        yield viewer, page, until
        browser.close()


def field(page, label):
    """The number beside a slider."""
    return page.locator(f"xpath=//label[text()='{label}']/following::input[not(@type='hidden')][1]")


def type_into(page, label, text):
    field(page, label).click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(text, delay=60)


@needs_browser
@pytest.mark.slow
def test_the_viewer_drives_like_a_game_whatever_was_used_before():
    player = PolicyPlayer(Run.open("go2-walk"), 2)
    player.drive({"velocity": [0.8, 0, 0]})
    env = player.env
    with watching(player, height=700) as (viewer, page, until):

        def commanded(*goal):
            until(lambda: np.allclose(env.commands["velocity"], [goal] * 2), f"the command becomes {goal}")

        def play(seconds):
            for _ in range(round(30 * seconds)):
                viewer.tick()

        def velocity():
            readings = [(play(1 / 30), env.sim.sensor("velocity")[0].clone())[1] for _ in range(60)]
            # The task's shoves go on.
            return np.median(readings, axis=0)

        until(lambda: green_pixels(page) > 10, "the command arrows are drawn")
        [client] = viewer._server.get_clients().values()
        home = viewer._home[0]
        assert page.get_by_label("Drive").is_checked() and field(page, "forward").input_value() == "0.8"
        assert page.locator("#abreast-keys kbd").all_inner_texts() == [*"WSADQE", "Space"]
        assert not page.get_by_text("Held keys").is_visible()

        type_into(page, "forward", "-0.3")
        commanded(-0.3, 0, 0)
        type_into(page, "forward", "5")
        commanded(1, 0, 0)
        type_into(page, "forward", "0.57")
        commanded(0.57, 0, 0)
        page.keyboard.press("s")
        commanded(0, 0, 0)

        for use in (field(page, "turn"), page.get_by_label("Contacts"), page.get_by_label("Plot rewards")):
            use.click()
            page.keyboard.down("w")
            commanded(1, 0, 0)
            play(1)
            assert velocity()[0] > 0.6
            page.keyboard.up("w")
            commanded(0, 0, 0)
        assert page.locator(".u-title", has_text="slip").is_visible()
        page.keyboard.down("q")
        page.keyboard.down("d")
        commanded(0, -0.4, 0.8)
        page.keyboard.up("q")
        page.keyboard.up("d")
        type_into(page, "turn", "0.5")
        commanded(0, 0, 0.5)
        page.get_by_role("button", name="Stop").click()
        commanded(0, 0, 0)
        play(2)
        assert np.abs(velocity()).max() < 0.05
        np.testing.assert_allclose(client.camera.position, home, atol=1e-3)
        # The world moves under the robot that is followed.
        assert viewer._shapes._world.position[0] < -2

        page.get_by_label("Pause").click()
        until(lambda: (age := int(env.age[0]), viewer.tick(), age == env.age[0])[2], "it pauses")
        age = int(env.age[0])
        page.get_by_role("button", name="Step").click()
        until(lambda: env.age[0] == age + 1, "it takes one step")
        page.get_by_role("button", name="Left").click()
        until(lambda: env.sim.inputs()["wrench"].any(), "it pushes")
        first, second = env.sim.inputs()["wrench"][..., :3].sum(1)
        ahead, left, _ = terms.rotate_inverse(env.sim.qpos[:1, 3:7], first[None])[0]
        assert left > 10 * abs(ahead) and not second.any()

        page.get_by_label("Follow").click()
        page.mouse.move(200, 300)
        page.mouse.wheel(0, 2000)
        until(lambda: np.abs(client.camera.position - home).max() > 0.1, "the camera moves")
        page.get_by_role("button", name="Reset").click()
        until(lambda: not env.age.any() and np.allclose(client.camera.position, home, atol=1e-2), "it resets")
        assert np.abs(viewer._shapes._world.position).max() < 2

        page.get_by_label("Speed").first.click()
        page.get_by_role("option", name="1/10").click()
        page.get_by_label("Pause").click()
        until(lambda: env.age[0] > 0, "it plays on")
        age = int(env.age[0])
        play(2)
        assert env.age[0] - age == pytest.approx(10, abs=1) and not env.sim.inputs()["wrench"].any()


@needs_browser
@pytest.mark.slow
def test_the_viewer_offers_the_checkpoints_of_a_run_as_it_trains(tmp_path):
    flags = ["--checkpoint-every", "2", "--threads", "1", "--iterations"]
    main(["train", "cartpole", "--num-envs", "8", "--out", str(tmp_path), *flags, "2"])
    player = PolicyPlayer(Run.open(tmp_path), 1)
    first = Run.open(tmp_path).policy().layers[0].weight
    with watching(player) as (_, page, until):
        main(["train", "--resume", str(tmp_path), *flags, "6"])
        until(lambda: not player._policy.layers[0].weight.equal(first), "it takes the latest")
        page.get_by_label("Checkpoint").first.click()
        until(page.get_by_role("option", name="6").is_visible, "the list grows")
        page.get_by_role("option", name="2").click()
        until(lambda: player._policy.layers[0].weight.equal(first), "it goes back")


@needs_browser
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
        slider = page.get_by_role("slider").first
        until(lambda: slider.get_attribute("aria-valuemax") == "5", "the slider is as long as the clip")
        slider.press("End")
        until(lambda: player.place(0)[1] > 4.9, "it goes to that moment")
        np.testing.assert_allclose(player.env.sim.qpos[0, 7:], motions.frames(50)[249, 7:], atol=0.01)


def test_the_joystick_outlasts_resampling_and_the_time_limit(caplog):
    player = PolicyPlayer(Run.open("go2-walk"), 2)
    player.step()
    player.drive({"velocity": [0.5, 0, 0]})
    player.env.age += 990
    for _ in range(410):
        player.step()
        assert player.env.commands["velocity"].tolist() == [[0.5, 0, 0]] * 2
    assert (player.env.age == 1401).all() and "runs in torch" not in caplog.text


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
