"""A run holds everything that made it, as it was when training began."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import abreast
from abreast.cli import main
from abreast.policy import Run, recording
from abreast.tasks.settings import settings

SCENE = """<mujoco><option timestep=".01"/><worldbody><body><joint name="j" damping=".1"/>
<geom size=".1"/></body></worldbody><actuator><motor joint="j"/></actuator></mujoco>"""
TASK = f"""
import json, os, mujoco, numpy as np
from pathlib import Path
from abreast.env import Event, Every, Recipe, Reward, Task
HERE = Path(__file__).parent
PREAMBLE

def task(OPTIONS):
    BODY
    return Task(
        scene=mujoco.MjSpec.from_string({SCENE!r}), episode_seconds=0.05, randomise=EVENTS,
        observations={{"actor": {{"value": lambda env: 0 * env.sim.qpos + VALUE}}}},
        rewards={{"still": Reward(lambda env: -env.sim.qvel[:, 0].abs(), WEIGHT)}},
        recipe=Recipe(num_envs=4, iterations=1, rollout_steps=6),
    )
"""
DEFAULTS = {"PREAMBLE": "", "OPTIONS": "", "BODY": "pass", "VALUE": "value", "WEIGHT": "1.0", "EVENTS": "{}"}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def train(*flags, out="run", **parts):
    text = TASK
    for name, part in (DEFAULTS | parts).items():
        text = text.replace(name, part)
    write({"project/t.py": text})
    main(
        [
            "train",
            "project/t.py",
            "--backend",
            "mujoco",
            "--threads",
            "1",
            "--no-compile",
            "--out",
            out,
            *flags,
        ]
    )


def value_in(run):
    with Run.open(run).make_env(1, backend="mujoco") as env:
        return env.observe()["actor"].item()


MUJOCO = '<mujoco><option density="1.5"/></mujoco>'
READS = {
    "a module": ("from helper import value", {"project/helper.py": "value = 1.5"}),
    "a package": (
        "from parts.outer import value",
        {
            "project/parts/__init__.py": "",
            "project/parts/outer.py": "from .inner import value",
            "project/parts/inner.py": "value = 1.5",
        },
    ),
    "a folder of modules": ("from parts.inner import value", {"project/parts/inner.py": "value = 1.5"}),
    "a module from elsewhere": (
        "import sys; sys.path.insert(0, str(HERE.parent / 'lib')); from far import value",
        {"lib/far.py": "value = 1.5"},
    ),
    "a file beside": ("value = json.loads((HERE / 'c.json').read_text())", {"project/c.json": "1.5"}),
    "a file above": ("value = float(np.loadtxt(HERE / '../data/c.txt'))", {"data/c.txt": "1.5"}),
    "a relative path": ("value = float(np.loadtxt('c.txt'))", {"c.txt": "1.5"}),
    "an absolute path": ("value = json.load(open(r'CWD/data/c.json'))", {"data/c.json": "1.5"}),
    "a listing": (
        "value = sum(float(x.read_text()) for x in HERE.glob('clips/*'))",
        {"project/clips/a": "1.5", "project/clips/b": "0"},
    ),
    "a scene's include": (
        "value = mujoco.MjSpec.from_file(str(HERE / 'outer.xml')).option.density",
        {"project/outer.xml": '<mujoco><include file="in/ner.xml"/></mujoco>', "project/in/ner.xml": MUJOCO},
    ),
}


@pytest.mark.parametrize("name", READS)
def test_what_the_task_read_outlives_an_edit_a_move_and_the_originals(name, caplog, monkeypatch):
    preamble, files = READS[name]
    write(files)
    train(PREAMBLE=preamble.replace("CWD", str(Path.cwd())))
    assert all("Compiling" in line for line in caplog.messages)
    caplog.clear()
    assert value_in("run") == 1.5 and not caplog.messages

    [edited] = (Path(file) for file, text in files.items() if "1.5" in text)
    edited.write_text(edited.read_text().replace("1.5", "2.5"))
    assert value_in("run") == 1.5
    [line] = caplog.messages
    assert f"{edited.resolve()} has changed" in line

    shutil.move("run", "elsewhere/moved")
    for file in ["project/t.py", *files]:
        Path(file).unlink()
    monkeypatch.chdir("elsewhere")
    assert value_in("moved") == 1.5


def test_two_runs_keep_their_own_modules_of_one_name():
    for value in (1, 2):
        write({"project/helper.py": f"value = {value:.{value}f}"})
        train(out=f"run{value}", PREAMBLE="from helper import value")
    assert [value_in(run) for run in ("run1", "run2", "run1")] == [1, 2, 1]


def test_what_a_term_reads_or_imports_only_when_it_is_called():
    write({"project/late.py": "value = 1", "c.json": "0.5"})
    term = "def late():\n    import late\n    return late.value + json.load(open('c.json'))"
    train(PREAMBLE=term.replace("'c.json'", "HERE.parent / 'c.json'"), VALUE="late()")
    write({"project/late.py": "value = 70", "c.json": "7"})
    assert value_in("run") == 1.5


def test_the_task_is_kept_as_it_was_read_and_resume_says_so(caplog):
    edit = "value = 1.5; HERE.name == 'project' and (HERE / 't.py').write_text('edited')"
    train(BODY=edit)
    assert "value = 1.5" in Path("run/task.py").read_text()
    main(["train", "--resume", "run", "--iterations", "2", "--no-compile"])
    assert "t.py has changed" in caplog.text


def test_options_overrides_and_a_file_that_an_option_names():
    write({"clip.txt": "0.25"})
    options = "clip: Path, gain=1, offsets=(0.0, 0.0), seed=0, flip=False"
    body = "value = gain * float(clip.read_text()) + sum(offsets + (seed, flip))"
    flags = "--gain 2.0 --offsets 1 2 --task-seed 10 --flip --set rewards.still.weight=-3"
    train("--clip", str(Path("clip.txt").resolve()), *flags.split(), OPTIONS=options, BODY=body)
    Path("clip.txt").unlink()
    assert value_in("run") == 14.5 and Run.open("run").task().rewards["still"].weight == -3
    assert json.loads(Path("run/settings.json").read_text())["rewards.still.weight"] == -3


def test_a_number_from_where_no_copy_reaches_is_kept(monkeypatch, caplog):
    monkeypatch.setenv("HOW_MUCH", "2")
    train(VALUE="0", WEIGHT="float(os.environ['HOW_MUCH'])")
    monkeypatch.setenv("HOW_MUCH", "5")
    assert settings(Run.open("run").task())["rewards.still.weight"] == 2
    assert "other values for rewards.still.weight" in caplog.text


def test_a_changed_file_that_cannot_be_redirected_is_refused():
    write({"c.txt": "1.5"})
    train(PREAMBLE=f"value = float(np.loadtxt({str(Path('c.txt').resolve())!r}))")
    write({"c.txt": "2.5"})
    with pytest.raises(ValueError, match=r"c\.txt has changed.*Put that back"):
        value_in("run")


def test_a_file_that_is_read_unseen_comes_from_the_original_with_a_warning(caplog):
    Path("project").mkdir()
    save_file({"x": torch.tensor(1.5)}, "project/x.safetensors")
    train(PREAMBLE="import safetensors.numpy as s; value = float(s.load_file(HERE / 'x.safetensors')['x'])")
    assert value_in("run") == 1.5 and "The run lacks a file" in caplog.text


def test_hidden_files_stay_out_and_large_ones_are_only_checked(monkeypatch, caplog):
    monkeypatch.setattr(recording, "MOST_BYTES", 5000)
    write({"project/.token": "secret", "big.txt": "1.5" + " " * 5000})
    read = f"value = float(open({str(Path('big.txt').resolve())!r}).read())"
    train(PREAMBLE=f"{read}\nif (HERE / '.token').exists(): (HERE / '.token').read_text()")
    assert "will not hold" in caplog.text and not list(Path("run").rglob("*.t[ox]*"))
    assert value_in("run") == 1.5
    write({"big.txt": "2.5"})
    with pytest.raises(ValueError, match="too large for a copy"):
        value_in("run")


def test_a_run_keeps_its_built_in_task_when_that_changes(caplog):
    flags = "--iterations 1 --num-envs 4 --backend mujoco --no-compile --out run"
    main(["train", "cartpole", *flags.split()])
    # As if the run had been trained by a version whose task saw the state the other way round.
    copy = Path("run/built_in/cartpole.py")
    copy.write_text(copy.read_text().replace("[env.sim.qpos, env.sim.qvel]", "[env.sim.qvel, env.sim.qpos]"))
    with Run.open("run").make_env(1, backend="mujoco") as old, abreast.make("cartpole", 1, "mujoco") as new:
        assert torch.equal(old.observe()["actor"], new.observe()["actor"].roll(2, 1))
    assert "The built-in cartpole.py has changed" in caplog.text


def test_a_buffer_that_is_first_used_late_is_resumed():
    shove = "def shove(env, draw):\n    count = env.buffer('shoves', 1)\n    count[draw.ids] += 1\n"
    shove += "    env.sim.set_state(draw.ids, qvel=0.1 * count[draw.ids])"
    parts = {"PREAMBLE": shove, "VALUE": "env.sim.qvel", "EVENTS": "{'shove': Event(shove, Every(0.02))}"}
    train("--iterations", "3", out="whole", **parts)
    train("--iterations", "1", out="broken", **parts)
    main(["train", "--resume", "broken", "--iterations", "3", "--threads", "1", "--no-compile"])
    whole, broken = (load_file(f"{run}/policy.safetensors") for run in ("whole", "broken"))
    torch.testing.assert_close(broken, whole, rtol=0, atol=0)


def test_a_schedule_is_judged_where_training_left_it():
    train("--iterations", "2", VALUE="env.total_steps[:, None]")
    assert np.isclose(value_in("run"), 12)
