import os
import subprocess
import sys

import imageio_ffmpeg
import numpy as np
import pytest
import torch
from disks import small_disk
from oracle import model_of, scene
from tasks import counting

import abreast
from abreast.cli import main
from abreast.env import Ball
from abreast.render import Camera, Renderer, State, write_video

RED_BALL = '<light pos="0 0 5"/><body pos="0 0 1"><freejoint/><geom size=".1" rgba="1 0 0 1"/></body>'
FROM_ABOVE = Camera(160, 120, "fixed", distance=2, azimuth=0, elevation=-90, spacing=1, shadows=False)


def where(frame, channel):
    """The columns of the pixels that have just this colour."""
    return np.nonzero((frame[..., channel] > 80) & (frame.sum(2, dtype=int) < 1.5 * frame[..., channel]))[1]


def test_each_environment_is_drawn_in_its_place_with_its_own_model(backend):
    sim = abreast.Sim(scene(RED_BALL), 2, backend, params=["geom_size"])
    sim.reset([1], params={"geom_size": 2 * sim.param("geom_size")[[1]]})
    state = State.of(sim)
    sim.step(substeps=300)
    with Renderer(sim.model, FROM_ABOVE) as renderer:
        columns = where(renderer.frame(state), 0)
    assert (columns < 80).sum() / (columns >= 80).sum() == pytest.approx(4, rel=0.25)


def test_a_camera_sees_what_is_close_by_in_a_large_scene():
    model = scene(f'{RED_BALL}<camera name="eye" pos="0 0 1.3"/><geom size="1" pos="200 0 0"/>')
    with abreast.Sim(model, 1, "mujoco") as sim, Renderer(sim.model, Camera(33, 33, "eye")) as renderer:
        assert renderer.frame_and_depth(State.of(sim))[1][16, 16] == pytest.approx(0.2, abs=1e-3)


def test_a_scene_with_no_geoms_is_drawn():
    model = model_of("""<mujoco><worldbody><body><joint/><site size=".2" rgba="1 0 0 1"/>
        <inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/></body></worldbody></mujoco>""")
    with Renderer(model, FROM_ABOVE) as renderer:
        assert len(where(renderer.frame(State.of(abreast.Sim(model, 1, "mujoco"))), 0)) > 100


def test_a_task_draws_its_overlays():
    goal = {"goal": lambda env: Ball(env.sim.qpos[:, :3] + torch.tensor([0, -0.5, 0]), 0.1, (0, 0, 1, 1))}
    env = abreast.Env(counting(scene=scene(RED_BALL), sensors=[], overlays=goal), 1, "mujoco")
    with Renderer(env.sim.model, FROM_ABOVE) as renderer:
        frame = renderer.frame(State.of(env))
    assert where(frame, 2).mean() - where(frame, 0).mean() == pytest.approx(36, abs=3)


@pytest.mark.parametrize("name", ["-my walk.mp4", "walk.gif"])
def test_play_records_a_video(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    main(
        [
            *[
                "play",
                "go2-walk",
                "--seconds",
                "0.4",
                "--width",
                "96",
                "--height",
                "64",
                "--num-envs",
                "2",
                "--no-shadows",
            ],
            f"--video={name}",
        ]
    )
    facts, *frames = imageio_ffmpeg.read_frames(tmp_path / name)
    assert (facts["size"], len(frames), len(set(frames))) == ((96, 64), 10, 10)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_video_that_ffmpeg_cannot_finish_is_an_error_and_leaves_the_old_one(tmp_path):
    (path := tmp_path / "old.mp4").write_text("old")
    noise = np.random.default_rng(0).integers(0, 255, (20, 64, 64, 3), np.uint8)
    with small_disk(3000), pytest.raises(OSError, match=r"could not write .*old\.mp4"):
        write_video(path, noise, 25)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ([], "at least one frame"),
        (np.ones((2, 16, 16, 3)), "is float64"),
        (np.ones((2, 16, 16, 4), np.uint8), r"of shape \(16, 16, 4\)"),
        ([np.ones((size, size, 3), np.uint8) for size in (16, 32)], r"of shape \(32, 32, 3\)"),
    ],
)
def test_frames_that_would_make_a_garbled_video_are_refused(tmp_path, frames, cause):
    with pytest.raises(ValueError, match=cause):
        write_video(tmp_path / "walk.mp4", frames, 25)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have OpenGL")
def test_without_opengl_training_works_and_video_says_what_to_install(tmp_path):
    (tmp_path / "OpenGL.py").write_text("raise ImportError('no OpenGL here')")
    bare = {name: value for name, value in os.environ.items() if name not in ("DISPLAY", "MUJOCO_GL")}

    def command(words):
        line = [sys.executable, "-m", "abreast", *words.split()]
        return subprocess.run(
            line, cwd=tmp_path, env=bare | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
        )

    assert command("train cartpole --iterations 1 --threads 1 --out run").returncode == 0
    refusal = command("play run --video out.mp4")
    assert (
        refusal.returncode == 1
        and "apt install libosmesa6" in refusal.stderr
        and "Traceback" not in refusal.stderr
    )
