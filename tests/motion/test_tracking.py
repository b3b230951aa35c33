"""The tracking task: its reference, its starts, and what a run of it can do."""

import json
import shutil
from pathlib import Path

import motions
import mujoco
import numpy as np
import onnxruntime
import pytest
import torch
from motions import frames, g1
from robots import hexapod

import abreast
from abreast.cli import main
from abreast.motion import Clip, Reference, playhead_of
from abreast.policy import Run
from abreast.render import Camera, Renderer
from abreast.tasks import load_task
from abreast.terms import quat_from_euler, quat_multiply
from abreast.view import ClipPlayer, PolicyPlayer


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    motions.lafan(folder / "long", frames(30, seconds=4))
    motions.mjlab(folder / "short", frames(50)[100:151])
    return folder


@pytest.fixture(scope="module")
def run(folder, tmp_path_factory):
    """One that has hardly learned, and whose files are gone."""
    place = tmp_path_factory.mktemp("run")
    shutil.copytree(folder, place / "clips")
    flags = ["--iterations", "1", "--num-envs", "16", "--threads", "1", "--out", str(place / "run")]
    main(["train", "g1-track", "--motion", str(place / "clips"), *flags])
    shutil.rmtree(place / "clips")
    return place / "run"


def test_a_references_velocities_and_poses_are_mujocos():
    qpos = frames(50)
    qpos[:, 3:7] = quat_multiply(
        quat_from_euler(torch.linspace(0, 4, 301).double()[:, None] * torch.tensor([0.1, 0.2, 1])),
        torch.tensor(qpos[:, 3:7]),
    )
    reference = Reference(g1(), [Clip("other", qpos[:9]), Clip("turning", qpos)], 0.02, ["left_elbow"])
    data, qvel = mujoco.MjData(g1()), np.zeros(g1().nv)
    for frame in (1, 77, 200):
        row = reference.row(torch.tensor(1), torch.tensor(frame))
        data.qpos = qpos[frame]
        mujoco.mj_kinematics(g1(), data)
        changes = []
        for other in (frame - 1, frame + 1):
            mujoco.mj_differentiatePos(g1(), qvel, 0.04, qpos[frame], qpos[other])
            changes.append(qvel.copy())
        np.testing.assert_allclose(reference.qvel[row], changes[1] - changes[0], atol=1e-3)
        elbow = reference.body_pos[row][0] + reference.base_pos[row] * torch.tensor([1, 1, 0])
        np.testing.assert_allclose(elbow, data.body("left_elbow").xpos, atol=1e-5)
    assert reference.row(torch.tensor([0, 1]), torch.tensor([99, 999])).tolist() == [8, 309]


def test_the_task_compiles_whole_and_no_row_depends_on_another(folder):
    results = []
    for count in (3, 16):
        with abreast.make("g1-track", count, "lanes", motion=folder, threads=1) as env:
            env.is_training[:] = 1
            env.reset(seed=4)
            results.append([env.step(torch.ones(count, 29)).obs["actor"][:3] for _ in range(100)])
            assert not env.compiler.left_to_torch
    assert torch.equal(*map(torch.stack, results))


def test_the_actor_cannot_tell_where_it_is_or_how_fast_it_goes_but_can_its_heading(folder):
    with abreast.make("g1-track", 1, "mujoco", motion=folder / "long.csv", compile=False) as env:
        qpos, qvel = env.sim.qpos.clone(), env.sim.qvel.clone()

        def seen():
            env.sim.set_state(None, qpos=qpos, qvel=qvel)
            terms = env.task.observations["actor"].values()
            return torch.cat([getattr(term, "term", term)(env) for term in terms], 1)

        before = seen()
        qpos[:, :3] += 1
        qvel[:, :3] += 1
        assert torch.allclose(seen(), before, atol=1e-6)
        qpos[:, 3:7] = quat_multiply(quat_from_euler(torch.tensor([0, 0, 0.3])), qpos[:, 3:7])
        assert (seen() - before).abs().max() == pytest.approx(0.3, abs=0.01)
        assert env.task.metrics["body_error"](env) == pytest.approx(1, abs=1e-4)


def test_training_starts_anywhere_and_most_often_before_where_it_fails(folder):
    with abreast.make("g1-track", 256, "mujoco", motion=folder, compile=False) as env:
        playhead = playhead_of(env)
        clip, frame = playhead.place(env)
        assert clip.tolist() == [0, 1] * 128 and not frame.any()
        env.is_training[:] = 1
        env.reset()
        assert 0.7 < (clip == 0).float().mean() < 0.9 and len(frame.unique()) > 100
        assert torch.equal(env.commands["clip"][:, 0].long(), clip)

        env.is_training[:] = 0
        playhead.cue(env, 0, 179)
        env.reset()
        env.step(torch.zeros(256, 29))
        env.is_training[:] = 1
        env.reset()  # An episode that ends before its clip does has failed.
        assert ((clip == 0) & (frame > 100) & (frame <= 180)).float().mean() > 0.6


def test_a_run_holds_its_clips_and_eval_says_where_it_falls(run, capsys):
    main(["eval", str(run), "--num-envs", "4", "--backend", "mujoco", "--json"])
    long, short = json.loads(capsys.readouterr().out)["clips"]["mujoco"]
    assert [(x["clip"], x["seconds"], x["trials"]) for x in (long, short)] == [
        ("long", 4, 2),
        ("short", 1, 2),
    ]
    assert len(long["falls"]) == 2 and long["completed"] == pytest.approx(np.mean(long["falls"]) / 4)
    assert 0.005 < long["metrics"]["body_error"] < 0.5
    main(["eval", str(run), "--num-envs", "1", "--backend", "mujoco"])
    assert "1 of 1: 1 near" in capsys.readouterr().out
    main(["train", "--resume", str(run), "--iterations", "2", "--threads", "1"])


def test_the_controller_carries_the_clips_and_starts_each_from_the_robots_own_heading(run):
    main(["export", str(run)])
    session = onnxruntime.InferenceSession(run / "controller.onnx", providers=["CPUExecutionProvider"])
    shapes = {each.name: each.shape for each in session.get_inputs()}
    assert shapes.keys() == {"quat", "gyro", "joint_pos", "joint_vel", "clip", "state"}
    clips = json.loads(session.get_modelmeta().custom_metadata_map["clips"])
    assert [clip["name"] for clip in clips] == ["long", "short"]

    def targets(*steps):
        """For each step, a clip and a heading."""
        given, results = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}, []
        for given["clip"][:], heading in steps:
            given["quat"][:] = np.cos(heading / 2), 0, 0, np.sin(heading / 2)
            target, given["state"] = session.run(["target", "next_state"], given)
            results.append(target[0])
        return np.array(results)

    # Another clip begins in the step after it is asked for.
    ahead = targets(*[(0, 0)] * 79, *[(1, 0)] * 71)
    np.testing.assert_allclose(targets(*[(0, 2.5)] * 79, (1, 2.5), *[(1, -1)] * 70), ahead, atol=1e-3)
    assert np.abs(targets((0, 0), (0, 1))[1] - ahead[1]).max() > 1e-3
    # The policy has hardly learned, so its targets are near the clip's own angles.
    shoulder = frames(50)[:, 7 + 15]
    assert np.corrcoef(ahead[:80, 15], shoulder[3:83])[0, 1] > 0.95
    assert np.corrcoef(ahead[80:, 15], shoulder[np.arange(103, 173).clip(max=150)])[0, 1] > 0.95


def test_a_player_shows_a_ghost_and_seeks(run):
    player = PolicyPlayer(Run.open(run), 2, backend="mujoco")
    player.seek(0, 2.5)
    assert player.place(1) == (0, 2.5)
    np.testing.assert_allclose(player.state().qpos[1, 7:], frames(50)[125, 7:], atol=4e-3)

    def green_pixels(state):
        red, green, blue = np.moveaxis(renderer.frame(state).astype(int), 2, 0)
        return ((green > red + 25) & (green > blue + 5)).sum()

    with Renderer(player.model, Camera(160, 120, shadows=False)) as renderer:
        assert green_pixels(player.state()) > 30 > 3 > green_pixels(player.state()._replace(overlays=()))


def test_a_clip_can_be_watched_before_any_training(folder, tmp_path):
    flags = ["--video", str(tmp_path / "a.gif"), "--fps", "1", "--width", "64", "--height", "64"]
    main(["play", "--motion", str(folder), *flags])
    assert (tmp_path / "a.gif").stat().st_size > 1000
    player = ClipPlayer(g1(), [Clip("a", frames(50)[:3]), Clip("b", frames(50)[50:60])], 0.02)
    for _ in range(4):
        player.step()
    assert player.place(0) == (1, 0.02) and np.array_equal(player.state().qpos[0], frames(50)[51])
    with pytest.raises(SystemExit, match=r"give a run .* or --motion"):
        main(["play"])


def test_another_robot_tracks_its_own_clip(tmp_path):
    robot = Path(hexapod(tmp_path))
    model = load_task("walk", robot=str(robot)).scene.compile()
    qpos = np.tile(model.key_qpos[0], (60, 1))
    qpos[:, 7] += 0.3 * np.sin(np.arange(60) / 10)
    given = ["--robot", str(robot), "--motion", str(motions.gmr(tmp_path / "wave", qpos))]
    flags = ["--iterations", "1", "--num-envs", "4", "--backend", "mujoco", "--no-compile"]
    main(["train", "track", *given, *flags, "--out", str(tmp_path / "run")])
    robot.unlink()
    with Run.open(tmp_path / "run").make_env(1, backend="mujoco", compile=False) as env:
        for _ in range(26):
            step = env.step(torch.zeros(1, model.nu))
        assert not step.terminated and env.sim.qpos[0, 7] - qpos[0, 7] == pytest.approx(0.3, abs=0.08)


@pytest.mark.slow
def test_the_g1_learns_the_built_in_clip(tmp_path, capsys):
    main(["train", "g1-track", "--iterations", "200", "--threads", "1", "--out", str(tmp_path)])
    capsys.readouterr()
    main(["eval", str(tmp_path), "--backend", "mujoco", "--num-envs", "32", "--json"])
    [sway] = json.loads(capsys.readouterr().out)["clips"]["mujoco"]
    assert sway["completed"] > 0.9 and sway["metrics"]["body_error"] < 0.05
