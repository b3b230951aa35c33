"""What users stored with a release must open in every later one. Add samples to stored/, and change none."""

import json
import re
import shutil
from pathlib import Path

import pytest
import torch

import abreast
from abreast.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("stored"), tmp_path / "stored"))

    def run(words):
        main(words.split())
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("mujoco_is_newer", [False, True])
def test_a_run_and_its_checkpoint(run, mujoco_is_newer):
    for compiled in list(Path("run-1").glob("*.mjb")) * mujoco_is_newer:
        compiled.unlink()
    assert abreast.load_policy("run-1")(torch.tensor([0.1, 0.2, 0.3, 0.4])).item() == pytest.approx(
        -0.185803, 1e-4
    )
    assert "trained on 288 steps" in run("train --resume run-1 --iterations 3 --threads 1")


def test_a_dump(run):
    assert "the first bad step is 2: action 0 is nan" in run("replay dump-1")


def test_episode_results(run):
    assert "2 episodes are in results-1.jsonl: 2 success" in run(
        "episodes episodes.jsonl --out results-1.jsonl"
    )


def test_a_benchmark_report(run):
    run("bench runtime cartpole --num-envs 8 --steps 3 --out new.json")
    assert "run.num_envs differs: 4 and 8" in run("bench compare benchmark-1.json new.json")


@pytest.mark.parametrize(
    ("file", "field", "words"),
    [
        ("run-1/run.json", "observations", "eval run-1"),
        ("run-1/run.json", "recipe", "train --resume run-1"),
        ("dump-1/dump.json", "first_step", "replay dump-1"),
        ("benchmark-1.json", "run", "bench compare benchmark-1.json benchmark-1.json"),
        ("results-1.jsonl", "metrics", "episodes episodes.jsonl --out results-1.jsonl"),
    ],
)
def test_a_field_of_the_wrong_type_is_named(run, file, field, words):
    facts = json.JSONDecoder().raw_decode(Path(file).read_text())[0]
    Path(file).write_text(json.dumps(facts | {field: "oops"}))
    with pytest.raises(SystemExit, match=f"{re.escape(str(Path(file)))}.* is damaged: .*{field}"):
        run(words)
