import json
import re
from pathlib import Path

import onnx
import pytest

BRIEFLY = "--num-envs 4 --iterations 1 --rollout-steps 2 --backend mujoco --no-compile --threads 1"


def test_a_task_is_shown_with_its_options_sizes_weights_and_ranges(run):
    shown = " ".join(run("tasks go2-walk-robust").split())
    for part in ("--push 40", "size 47", "slip feet_slip weight=-0.1", "axes.forward=-0.6,1", "12 actions"):
        assert part in shown


@pytest.mark.parametrize(("task", "part"), [("walk", "12 actions"), ("track", "29 actions")])
def test_a_task_that_needs_a_robot_is_shown_on_a_built_in_one(run, task, part):
    assert part in run(f"tasks {task}")


def test_a_second_seed_flag_replaces_all_of_the_first(run):
    run(f"train cartpole {BRIEFLY} --seed 0 1 --seed 2 3 --out a")
    assert sorted(path.name for path in Path("a").iterdir()) == ["seed=2", "seed=3"]


def test_each_line_of_its_settings_is_what_set_takes(run):
    lines = run("tasks cartpole --settings").split()
    assert "rewards.off_centre.weight=-0.2" in lines
    lines = [re.sub(r"(recipe.(num_envs|iterations|rollout_steps))=.*", r"\1=4", line) for line in lines]
    flags = (word for line in lines for word in ("--set", line))
    run("train cartpole --backend mujoco --no-compile --threads 1 --out a", *flags)
    assert len(json.loads(Path("a/run.json").read_text())["source"]["overrides"]) == len(lines)


def test_options_and_overrides_reach_the_run_and_its_export(run):
    overrides = "--set action.scale=0.3 --set observations.actor.clock.steps=30 --set episode_seconds=0.1"
    run(f"train --lift 0.1 go2-walk {BRIEFLY} {overrides} --set recipe.gamma=0.5 --out a")
    assert json.loads(Path("a/settings.json").read_text())["rewards.lift_error.lift"] == 0.1
    assert json.loads(Path("a/run.json").read_text())["recipe"]["gamma"] == 0.5
    run("export a")
    facts = {x.key: json.loads(x.value) for x in onnx.load("a/policy.onnx").metadata_props}
    assert facts["action_scale"] == [0.3] * 12 and facts["stride_steps"] == 30


OWN_TASK = """
import dataclasses
from abreast.env import Reward
from abreast.tasks import load_task

def task(weight: float, seed: int = 1, mixing: bool = False):
    def lead(env):
        return env.sim.qpos[:, 0] - (env.sim.qpos[:, 0].mean() if mixing else 0)

    return dataclasses.replace(load_task("cartpole"), rewards={"lead": Reward(lead, weight * seed)})
"""


def test_a_task_is_shown_with_the_options_and_overrides_that_train_takes(run):
    Path("own.py").write_text(OWN_TASK)
    assert "To see its terms, give --weight." in run("tasks own.py")
    lines = run("tasks own.py --weight 2 --task-seed 3 --set episode_seconds=7 --settings").split()
    assert {"rewards.lead.weight=6", "episode_seconds=7"} <= set(lines)
    assert "weight=2" in run("tasks --weight 2 own.py")


def test_it_tells_whether_the_terms_compile(run, caplog):
    Path("own.py").write_text(OWN_TASK)
    assert run("tasks own.py --weight 1 --compiled") == "All the terms compile.\n"
    assert "but for rewards.lead." in run("tasks own.py --weight 1 --mixing --compiled")
    assert "across environments" in caplog.text


def test_a_file_without_its_suffix_is_pointed_out(run):
    Path("own.py").write_text(OWN_TASK)
    with pytest.raises(SystemExit, match=r"for the file, write own\.py"):
        run("train own")


def test_help_lists_a_tasks_options(run, capsys):
    with pytest.raises(SystemExit):
        run("train go2-walk-robust --help")
    assert "--push FLOAT" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train cartpole --set rewards.uprigt.weight=2", "nearest are rewards.upright.weight"),
        ("train cartpole --set rewards.upright.weight", "takes a path and a number"),
        ("train cartpole --set rewards.upright.weight=high", "takes a path and a number"),
        ("train cartpole --lift 0.1", "--lift"),
        ("train go2-walk --lift high", "--lift"),
        ("tasks nonsense", "there is no task"),
        ("tasks --settings", "--settings needs a task"),
        ("tasks cartpole --set rewards.uprigt.weight=2", "nearest are rewards.upright.weight"),
    ],
)
def test_a_mistake_gets_one_line_and_no_run(run, words, message):
    with pytest.raises(SystemExit, match=message):
        run(words)
    assert not Path("runs").exists()


@pytest.mark.parametrize("flags", ["--learner compiled", "--learner rsl_rl"])
def test_symmetry_without_a_rule_is_refused_before_a_run_is_made(run, tmp_path, flags):
    (tmp_path / "more.py").write_text(
        "from dataclasses import replace\n"
        "from abreast import terms\n"
        "from abreast.tasks import load_task\n"
        "def task():\n"
        "    return replace(load_task('cartpole'), observations={'actor': {'new': terms.joint_pos}})\n"
    )
    with pytest.raises(SystemExit, match="observation 'new' needs a rule"):
        run(f"train more.py --backend mujoco --num-envs 4 --out a --symmetry augment {flags}")
    assert not (tmp_path / "a").exists()


def test_resuming_says_that_a_run_keeps_its_settings(run):
    with pytest.raises(SystemExit, match=r"--set.*A run keeps the task, options and settings"):
        run("train --resume a --set rewards.alive.weight=2")


def test_help_has_plain_headings_and_no_python(run, capsys):
    with pytest.raises(SystemExit):
        run("train go2-walk --help")
    shown = capsys.readouterr().out
    assert " task options " in shown and "Cluster(" not in shown
