import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from disks import small_disk
from robots import arm, quadruped, save
from tasks import counting
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import abreast
from abreast import shell
from abreast.env import Dumps

EXAMPLE = Path(__file__).parents[2] / "examples" / "hopper.py"
BRIEFLY = "--iterations 2 --num-envs 8 --threads 1"


def test_tasks_lists_each_with_what_it_is(run):
    assert "Balance a pole" in (said := run("tasks")) and "go2-walk-robust" in said


def test_train_then_eval_resume_and_export(run):
    assert f"abreast play {shell.quote('my run')}" in run(f"train cartpole {BRIEFLY} --out", "my run")
    assert "trained on 576 steps" in run("train --iterations 3 --threads 1 --resume", "my run")
    curves = EventAccumulator("my run/tensorboard").Reload()
    assert [point.step for point in curves.Scalars("step/reward")] == [192, 384, 576]

    report = json.loads(
        run(
            "eval",
            "my run",
            *["--backend", "lanes", "mujoco", "--episodes", "2", "--num-envs", "8", "--json"],
        )
    )
    lanes, mujoco = (report["results"][engine]["return"] for engine in ("lanes", "mujoco"))
    assert lanes["low"] < lanes["mean"] == pytest.approx(mujoco["mean"], rel=0.01)
    assert "success" in run("eval", "my run", "--num-envs", 1)
    assert str(Path("my run/policy.onnx")) in run("export", "my run")


@pytest.mark.slow
def test_the_example_task_learns_and_its_run_needs_no_original(run):
    shutil.copy(EXAMPLE, "random.py")
    run("train random.py --iterations 30 --threads 1 --out a")
    Path("random.py").unlink()
    results = json.loads(run("eval a --num-envs 16 --backend mujoco --json"))["results"]["mujoco"]
    assert results["success"]["mean"] > 0.7 and results["speed_error"]["mean"] < 0.4


def test_a_walking_run_opens_without_the_robots_files_or_this_mujoco(run):
    save(quadruped(Path("robot")).with_name("hund.toml"), 'robot = "hund.urdf"\nkp = 11\nkd = 0.3')
    run(f"train walk --config robot/hund.toml --kp 22 --backend mujoco {BRIEFLY} --out a")
    shutil.rmtree("robot")
    next(Path("a").glob("*.mjb")).unlink()
    with abreast.policy.Run.open(shutil.move("a", "b")).make_env(1, backend="mujoco") as env:
        assert env.sim.model.actuator_biasprm[0, 1:3].tolist() == [-22, -0.3] and env.sim.model.nmesh == 2


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_weights(run):
    flags = "train cartpole --num-envs 8 --rollout-steps 4 --threads 1 --epochs 1 --iterations 40 --out"
    run(flags, "whole")
    for name, wait_for in {"early": "run.json", "later": "policy.safetensors"}.items():
        with subprocess.Popen([sys.executable, "-m", "abreast", *flags.split(), name]) as process:
            while process.poll() is None and not Path(name, wait_for).exists():
                time.sleep(0.002)
            process.kill()
        assert process.returncode == (1 if sys.platform == "win32" else -9)
        run("train --threads 1 --resume", name)
        assert Path(name, "policy.safetensors").read_bytes() == Path("whole/policy.safetensors").read_bytes()


def test_an_empty_folder_may_be_the_run_and_a_full_one_is_left_alone(run):
    run(f"train cartpole {BRIEFLY} --out .")
    before = Path("policy.safetensors").read_bytes()
    with pytest.raises(SystemExit, match="is there already"):
        run(f"train cartpole {BRIEFLY} --seed 1 --out .")
    assert Path("policy.safetensors").read_bytes() == before


def test_a_full_disk_names_the_run_and_leaves_no_part_of_it(run):
    with small_disk(3000), pytest.raises(SystemExit, match="File too large: 'a'"):
        run(f"train cartpole {BRIEFLY} --backend mujoco --out a")
    assert not any(Path().iterdir())


def test_a_missing_extra_names_what_to_install(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises(SystemExit, match=r"pip install .imageio-ffmpeg>=.* .viser>="):
        run("play go2-walk --backend mujoco --num-envs 1 --video a.mp4")


def test_check_and_bench(run):
    checked = " ".join(run("check go2").split())
    assert "lanes: covers it, with error" in checked and "times as fast as MuJoCo" in checked
    assert "contacts with the world" in checked and "auto takes" not in checked
    save(Path("arm.xml"), '<mujoco><option integrator="implicit"/></mujoco>')
    assert "integrator=implicit" in run("check arm.xml")
    assert "3 kg, 2 degrees of freedom" in run("check --fixed-base", save(Path("arm.urdf"), arm()))
    assert "mujoco 1x" in run("bench physics go2 --num-envs 8 --steps 2 --blocks 1")


def test_replay_shows_the_first_bad_step(run):
    env = abreast.Env(counting(), 1, dumps=Dumps("dumps"))
    env.step([[0]]), env.step([[torch.inf]])
    said = run("replay dumps/dump-1 --backend mujoco --video dump.gif --width 64 --height 48")
    assert "the first bad step is 2: action 0 is inf" in said and Path("dump.gif").read_bytes().startswith(
        b"GIF"
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train go3-walk", "one of: arm-lift, cartpole"),
        ("train walk", "give --robot"),
        ("train cartpole --robot a.urdf", "for the tasks walk"),
        ("train cartpole --backend bullet", "lanes, mujoco"),
        ("train typo.py", "typo.py, line 2: NameError"),
        ("train --resume nowhere", "has no run.json"),
        ("train cartpole --num-envs 0", "num_envs must be above zero"),
        ("excite go2 --fixed-base --kd -1", "--kd must be finite, and not below zero"),
        ("excite go2 --fixed-base --kp 0", "--kp must be above zero"),
        ("train cartpole --sede 1", "--sede.*--seed"),
        ("eval go2-walk --task cartpole", "does not fit"),
        ("play go2-walk --video a.avi", ".mp4 or .gif"),
        ("play go2-walk --command 1", "forward, sideways, turn"),
        ("play go2-walk --backend mujoco --command nan 0 0 --video a.mp4", "command must be finite"),
        ("play go2-walk --backend mujoco --camera front --video a.mp4", "no camera named 'front'"),
        ("play go2-walk --distance nan --video a.mp4", "distance must be finite"),
        ("train cartpole --workers 1 --cpus-per-worker inf", "finite share"),
        ("conform json:Engine", "json has no engine 'Engine'"),
        ("conform json:JSONDecoder", "json has no engine 'JSONDecoder'"),
        ("bench sweep cartpole --num-envs", "at least one each"),
        ("check typo.py", "cannot load"),
        ("export go2-walk --out typo.py", "must end in .onnx"),
        ("compile go2 --out typo.py", "must end in .o"),
        ("bench physics go2 --out typo.py", "must end in .json"),
        ("train cartpole --backend mujoco --rollout-steps 9999999999999", "not enough memory"),
        ("replay .", "has no dump.json"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing_behind(run, words, message):
    Path("typo.py").write_text("def task():\n    return Tusk()\n")
    with pytest.raises(SystemExit, match=message) as exit_:
        run(words)
    assert "\n" not in exit_.value.code and not Path("runs").exists()
