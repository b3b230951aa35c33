"""Checkpoints, sweeps, comparisons, and what training shows."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

from abreast import load_policy
from abreast.cluster import Cluster
from abreast.learn.comparison import over_seeds
from abreast.policy import Run
from abreast.policy.evaluate import Estimate

SMALL = "train cartpole --num-envs 32 --threads 1"


def weights(folder, **options):
    return load_policy(folder, **options).state_dict()


def test_a_run_keeps_checkpoints_that_eval_and_export_take(run):
    said = run(f"{SMALL} --iterations 30 --checkpoint-every 10 --out long")
    assert all(word in said for word in ("upright", "off_centre", "fell", "success"))
    run(f"{SMALL} --iterations 10 --out short")
    torch.testing.assert_close(weights("long", checkpoint=10), weights("short"))
    torch.testing.assert_close(weights("long", checkpoint="best"), weights("long", checkpoint=30))

    early, same, late = (
        json.loads(run(f"eval {which} --num-envs 16 --json"))["results"]["lanes"]["return"]["mean"]
        for which in ("long --checkpoint 10", "short", "long")
    )
    assert early == same < late

    run("export long --checkpoint 10")
    [file] = Path("long").glob("policy*.onnx")
    obs = np.full((1, 4), 0.1, np.float32)
    [actions] = onnxruntime.InferenceSession(file).run(None, {"obs": obs})
    np.testing.assert_allclose(actions, load_policy("short")(torch.tensor(obs)), atol=1e-5)

    with pytest.raises(SystemExit, match="no checkpoint '15'; it has latest, best, 10, 20, 30"):
        run("eval long --checkpoint 15")


def test_a_sweep_trains_each_combination_and_compare_sets_them_side_by_side(run):
    run(f"{SMALL} --iterations 12 --seed 0 1 --set rewards.upright.weight=1,-1 --out sweep")
    run(f"{SMALL} --iterations 12 --seed 1 --set rewards.upright.weight=-1 --out alone")
    torch.testing.assert_close(weights("sweep/rewards.upright.weight=-1,seed=1"), weights("alone"))

    groups = json.loads(run("compare sweep --task cartpole --num-envs 16 --json"))["groups"]
    by_weight = {group["options"]["rewards.upright.weight"]: group for group in groups}
    assert [(len(group["runs"]), len(group["options"])) for group in groups] == [(2, 1), (2, 1)]
    assert by_weight[1]["results"]["return"]["mean"] > 1.5 * by_weight[-1]["results"]["return"]["mean"]

    assert "own rewards, which differ" in run("compare sweep --num-envs 4")
    colours = {colour[:3] for _, colour in Image.open("sweep/compare.png").getcolors(10**6)}
    assert {(31, 119, 180), (255, 127, 14)} <= colours


def test_no_iterations_are_refused_before_any_worker_starts(run, monkeypatch):
    run(f"{SMALL} --iterations 1 --seed 0 1 --out sweep")
    monkeypatch.delattr(Cluster, "connected")
    with pytest.raises(SystemExit, match="iterations must be above zero"):
        run("train --resume sweep --workers 1 --iterations 0")


def test_an_interval_over_seeds_is_students():
    figures = [{"return": Estimate(x, x - 0.01, x + 0.01)} for x in (1, 2, 3)]
    assert over_seeds(figures)["return"] == pytest.approx((2, 2 - 2.484, 2 + 2.484), abs=0.01)


def test_a_sweep_that_is_too_large_or_has_a_mistake_makes_nothing(run):
    with pytest.raises(SystemExit, match="1,001 runs"):
        run(f"{SMALL} --out a --seed", *range(1001))
    with pytest.raises(SystemExit, match="uprigt"):
        run(f"{SMALL} --out a --seed 0 1 --set rewards.uprigt.weight=1,2")
    assert not any(Path().iterdir())


@pytest.mark.slow
def test_the_curves_go_to_weights_and_biases(run, monkeypatch, tmp_path):
    quiet = {"MODE": "offline", "ERROR_REPORTING": "false", "SILENT": "true"}
    folders = dict.fromkeys(["CONFIG_DIR", "CACHE_DIR", "DATA_DIR"], str(tmp_path / "wandb"))
    for name, value in (quiet | folders).items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    run(f"{SMALL} --iterations 3 --wandb balancing --out a")
    [log] = Path("a/wandb").glob("offline-*/*.wandb")
    assert b"balancing" in log.read_bytes() and log.read_bytes().count(b"step/reward") >= 3


def test_a_student_with_no_teacher_has_the_tasks_own_trained_first(run):
    Path("student.py").write_text(
        "from dataclasses import replace\n"
        "from abreast.tasks import load_task\n"
        "def task():\n"
        "    plain = load_task('cartpole')\n"
        "    groups = {**plain.observations, 'teacher': plain.observations['actor']}\n"
        "    return replace(plain, observations=groups, teacher='cartpole')\n"
    )
    run("train student.py --algo distill --num-envs 8 --iterations 2 --threads 1 --seed 4 --out a")
    assert Run.open("a").facts["lineage"] == {"teacher": "a-teacher"}
    assert Run.open("a-teacher").facts["seed"] == 4 and Run.open("a-teacher").has_policy
