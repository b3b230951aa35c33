"""Recurrent policies, users' networks, students, and runs that start from others."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

from abreast import load_policy
from abreast.cli import main
from abreast.policy import Run
from abreast.policy.run import runs_in
from abreast.view import PolicyPlayer

RECALL = Path(__file__).with_name("recall.py")


def train(out, *flags):
    main(["train", str(RECALL), "--backend", "mujoco", "--threads", "1", "--out", *map(str, (out, *flags))])
    return out


def success(folder, capsys):
    capsys.readouterr()
    main(["eval", str(folder), "--backend", "mujoco", "--num-envs", "64", "--episodes", "2", "--json"])
    return json.loads(capsys.readouterr().out)["results"]["mujoco"]["success"]["mean"]


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    return train(tmp_path_factory.mktemp("teacher") / "run", "--shows-cue")


@pytest.fixture(params=["recurrent", "own network", "both", "student"])
def flags(request, teacher):
    return {
        "recurrent": ["--memory", 8],
        "own network": ["--own-network", "--shows-cue"],
        "both": ["--own-network", "--memory", 8],
        "student": ["--teacher", teacher, "--memory", 8],
    }[request.param]


def test_without_a_memory_a_policy_can_only_guess(tmp_path, capsys):
    assert 0.3 < success(train(tmp_path / "run"), capsys) < 0.7


def test_each_kind_of_policy_learns_plays_and_exports(flags, tmp_path, capsys):
    folder = train(tmp_path / "run", *flags)
    assert success(folder, capsys) > 0.95

    player = PolicyPlayer(Run.open(folder), 16, backend="mujoco")
    for _ in range(2 * 8 + 7):
        player.step()
    assert player.env.task.success(player.env).all()

    main(["export", str(folder)])
    session = onnxruntime.InferenceSession(folder / "controller.onnx")
    for cue in (1, -1):
        given = {tensor.name: np.zeros(tensor.shape, np.float32) for tensor in session.get_inputs()}
        for name in given.keys() & {"command", "cue"}:
            given[name] += cue
        for _ in range(8):
            target, given["state"] = session.run(["target", "next_state"], given)
        assert target.item() * cue > 0.3


def test_each_kind_of_policy_resumes_as_if_it_had_not_stopped(flags, tmp_path):
    # An iteration ends in the middle of the episodes.
    flags = [*flags, "--rollout-steps", 5, "--kl-decay-iterations", 4]
    whole = train(tmp_path / "whole", *flags, "--iterations", 4)
    parts = shutil.move(train(tmp_path / "parts", *flags, "--iterations", 2), tmp_path / "moved")
    main(["train", "--resume", str(parts), "--iterations", "4", "--threads", "1"])
    torch.testing.assert_close(*(Run.open(run).policy().state_dict() for run in (whole, parts)))


def test_a_teacher_must_fit_the_students_group(tmp_path):
    blind = train(tmp_path / "blind", "--iterations", 1)
    with pytest.raises(SystemExit, match=r'does not fit the group "teacher".*cue'):
        train(tmp_path / "student", "--teacher", blind)
    assert not (tmp_path / "student").exists()


def test_a_run_starts_from_another_that_saw_less(tmp_path, capsys):
    source = train(tmp_path / "source", "--iterations", 10)
    capsys.readouterr()
    still = ["--learning-rate", 1e-9, "--epochs", 1, "--minibatches", 1, "--iterations", 1]
    grown = train(tmp_path / "grown", "--shows-cue", "--from", source, *still)
    assert "with its weights for glimpse; new weights of zero for cue" in " ".join(
        capsys.readouterr().out.split()
    )
    seen = torch.tensor([[1.0, 1], [-1, 1], [0, -1]])
    before = load_policy(source)(seen[:, :1])
    assert before[0] - before[1] > 0.5
    torch.testing.assert_close(load_policy(grown)(seen), before, atol=0.03, rtol=0)

    with pytest.raises(SystemExit, match=r"actor_layers must be \(16,\)"):
        train(tmp_path / "wider", "--from", source, "--actor-layers", 32)


@pytest.mark.parametrize("seeds", [[0], [0, 1]])
def test_a_network_that_does_not_fit_the_one_to_start_from_makes_no_run(tmp_path, seeds):
    source = train(tmp_path / "source", "--own-network", "--iterations", 1)
    renamed = tmp_path / "renamed.py"
    renamed.write_text(RECALL.read_text().replace("self.wide", "self.first"))
    flags = [
        "--backend",
        "mujoco",
        "--own-network",
        "--from",
        source,
        "--out",
        tmp_path / "new",
        "--seed",
        *seeds,
    ]
    with pytest.raises(SystemExit, match=r"wide.weight of shape \(16, 1\), and this task's has none"):
        main(["train", str(renamed), *map(str, flags)])
    assert not (tmp_path / "new").exists()


def test_a_sweep_changes_what_a_student_takes_by_default(teacher, tmp_path):
    train(tmp_path / "sweep", "--teacher", teacher, "--iterations", 1, "--set", "recipe.action_std=0.2,0.5")
    assert [run.recipe.action_std for run in runs_in(tmp_path / "sweep")] == [0.2, 0.5]
    with pytest.raises(SystemExit, match=r"folder of runs: name one, such as .*action_std=0.2"):
        main(["eval", str(tmp_path / "sweep")])


def test_a_sweep_that_cannot_be_trained_as_asked_makes_nothing(teacher, tmp_path):
    mistakes = {
        "no other takes one": ["--teacher", teacher, "--algo", "ppo"],
        "SAC cannot train a task's own network": ["--algo", "sac", "--own-network"],
        "--gamma and --set recipe.gamma give different": ["--gamma", 0.7, "--set", "recipe.gamma=0.5,0.6"],
    }
    for message, flags in mistakes.items():
        with pytest.raises(SystemExit, match=message):
            train(tmp_path / "sweep", *flags, "--seed", 0, 1)
        assert not any(tmp_path.iterdir())


def test_resuming_for_fewer_iterations_than_were_done_keeps_their_count(tmp_path):
    folder = train(tmp_path / "run", "--iterations", 3)
    main(["train", "--resume", str(folder), "--iterations", "2", "--threads", "1"])
    assert Run.open(folder).recipe.iterations == 3
