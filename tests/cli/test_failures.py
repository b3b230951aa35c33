"""Commands that are stopped, or whose disk, folder or learner gives out."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from disks import small_disk

from abreast.episodes.results import FORMAT, open_results
from abreast.learn import Trainer, checkpoint, session
from abreast.policy import Run
from abreast.render import Renderer, write_video
from abreast.view import PolicyPlayer

TRAIN = "train cartpole --backend mujoco --threads 1 --num-envs 4 --rollout-steps 4 --out a"
RECORD = "play go2-walk --backend mujoco --threads 1 --num-envs 1 --width 32 --height 32 --no-shadows --video"


def before_call(monkeypatch, class_, method, number, act):
    original, calls = getattr(class_, method), []

    def counted(self, *arguments):
        calls.append(None)
        if len(calls) == number:
            act(self)
        return original(self, *arguments)

    monkeypatch.setattr(class_, method, counted)


def saved_iteration(folder):
    return checkpoint.read(Path(folder, checkpoint.FILE))["iteration"]


@pytest.mark.parametrize(
    "algo", ["ppo", "ppo --learner rsl_rl", "sac --updates 2 --batch-size 8 --replay-steps 999"]
)
def test_a_learner_that_diverges_leaves_its_last_good_checkpoint(run, monkeypatch, algo):
    def spoil(trainer):
        if trainer.learner == "compiled":
            trainer._learner.ppo.critic.layers[-1].bias.fill_(1e30)
            return
        for name, optimiser in vars(trainer.algorithm).items():
            if name.endswith("optimizer"):
                optimiser.param_groups[0]["params"][-1].data.fill_(1e30)

    monkeypatch.setattr(session, "SAVE_SECONDS", -1)
    before_call(monkeypatch, Trainer, "iterate", 3, spoil)
    with pytest.raises(SystemExit, match=r"diverged in iteration 3.*checkpoint of iteration 2"):
        run(f"{TRAIN} --iterations 3 --algo {algo}")
    assert saved_iteration("a") == 2
    assert all(values.abs().max() < 1e3 for values in Run.open("a").policy().state_dict().values())


def test_weights_that_are_finite_but_overflow_the_actions_are_not_saved(run):
    with pytest.raises(SystemExit, match="infinity in its actions"):
        run(f"{TRAIN} --iterations 1 --epochs 1 --minibatches 1 --learning-rate 1e30")
    assert saved_iteration("a") == 0


def test_a_run_that_is_moved_stops_and_resumes_where_it_now_is(run, monkeypatch):
    before_call(monkeypatch, Trainer, "iterate", 2, lambda _: Path("a").rename("b"))
    with pytest.raises(SystemExit, match="a was moved or deleted"):
        run(f"{TRAIN} --iterations 3")
    assert not Path("a").exists() and "trained on 48 steps" in run("train --resume b --threads 1")


def test_curves_that_cannot_be_written_lose_no_learning(run, monkeypatch):
    before_call(monkeypatch, Trainer, "iterate", 2, lambda _: shutil.rmtree("a/tensorboard"))
    with pytest.raises(SystemExit, match=r"No such file.*tensorboard"):
        run(f"{TRAIN} --iterations 3")
    assert saved_iteration("a") == 2


@pytest.mark.parametrize(("kind", "file"), [(signal.SIGTERM, "a.mp4"), (signal.SIGINT, "a.gif")])
def test_a_video_that_is_stopped_leaves_the_old_one_and_nothing_else(run, monkeypatch, kind, file):
    Path(file).write_text("old")
    before_call(monkeypatch, Renderer, "frame", 3, lambda _: signal.raise_signal(kind))
    with pytest.raises(SystemExit) as exit_:
        run(RECORD, file)
    assert exit_.value.code == 128 + kind
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(file, "old")]


def test_a_video_whose_folder_goes_is_named(tmp_path):
    def frames():
        yield from np.zeros((40, 128, 128, 3), np.uint8)
        (tmp_path / "videos").rename(tmp_path / "moved")

    with pytest.raises(OSError, match=r"a\.mp4"):
        write_video(tmp_path / "videos" / "a.mp4", frames(), 25)


@pytest.mark.parametrize(("words", "file"), [("export go2-walk --out", "a.onnx"), (RECORD, "a.mp4")])
def test_a_full_disk_names_the_file_and_leaves_no_part_of_it(run, words, file):
    with small_disk(1000), pytest.raises(SystemExit, match=file):
        run(words, file, *["--seconds", 0.2] * (words == RECORD))
    assert not any(Path().iterdir())


def test_results_that_cannot_be_kept_are_named(tmp_path):
    path = tmp_path / "results.jsonl"
    result = FORMAT.header | {"id": 1, "end": "success", "metrics": {}}
    with (
        small_disk(10),
        pytest.raises(OSError, match=r"too large.*results\.jsonl"),
        open_results(path) as results,
    ):
        results.add(result)
    with open_results(path) as results, pytest.raises(OSError, match="moved or deleted"):
        path.unlink()
        results.add(result)


def test_a_worker_that_dies_gets_one_line(run):
    python = Path("python")
    python.write_text("#!/bin/sh\nexit 3\n")
    python.chmod(0o755)
    with pytest.raises(SystemExit, match=r"^abreast train: the worker exited with status 3"):
        run(f"{TRAIN} --worker ./python")


def test_a_policy_that_is_not_finite_is_not_played(run):
    run(f"{TRAIN} --iterations 1")
    policy = Run.open("a").policy()
    policy.layers[0].weight[:] = np.nan
    Run.open("a").save_policy(policy)
    with pytest.raises(SystemExit, match="weights that are not finite"):
        run(RECORD.replace("go2-walk", "a"), "a.mp4")


def test_an_agent_that_cannot_be_called_fails_no_episode(run):
    Path("e.jsonl").write_text('{"id": 1, "robots": {"rex": {"type": "rover"}}}')
    with pytest.raises(SystemExit, match="math:pi is of type float"):
        run("episodes e.jsonl --agent math:pi")
    assert not Path("results.jsonl").exists()


def test_no_step_is_taken_after_the_last_frame(run, monkeypatch):
    monkeypatch.delattr(PolicyPlayer, "step")
    assert "Wrote a.gif" in run(RECORD, "a.gif", "--fps", 0.001)


@pytest.mark.parametrize("words", ["train cartpole", "eval go2-walk", "conform mujoco"])
def test_a_device_without_values_gets_one_line(run, words):
    with pytest.raises(SystemExit, match="'meta' holds no values"):
        run(words, "--device", "meta")


@pytest.mark.skipif(os.name == "nt", reason="Windows guesses any user's home folder")
def test_a_home_folder_without_its_slash_gets_one_line(run):
    with pytest.raises(SystemExit, match="your own home folder is ~/"):
        run("train cartpole --out ~runs/a")
