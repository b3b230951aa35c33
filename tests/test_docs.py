import re
from pathlib import Path

import mujoco
import numpy as np
import onnxruntime
import pytest

import abreast
from abreast.cli import main
from abreast.episodes import EpisodeList
from abreast.tasks.registry import task_entries

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def anchors(page):
    headings = re.findall("^#+ (.*)", page.read_text("utf-8").lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_a_pages_code_runs_and_its_links_lead_somewhere(page, tmp_path):
    """A page's blocks of Python follow on from each other."""
    names = {}
    for code in blocks(page, "python"):
        exec(code, names)
    for text in blocks(page, "yaml"):
        (tmp_path / "episodes.yaml").write_text(text)
        assert len(EpisodeList(tmp_path / "episodes.yaml"))
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        assert (path := page.parent / target).exists()
        assert not anchor or anchor in anchors(path), f"{target} has no {anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_a_pages_commands_and_their_flags_exist(page, capsys):
    for line in "".join(blocks(page, "sh") + blocks(page, "console")).splitlines():
        if found := re.match(r"(?:\$ )?abreast (\w+) ?([\w-]*)([^#]*)", line):
            command, subject, rest = found.groups()
            has_own_flags = command == "bench" or (command == "train" and subject in task_entries())
            with pytest.raises(SystemExit, match="0"):
                main([command, *[subject] * has_own_flags, "--help"])
            known = re.findall(r"--[\w-]+", capsys.readouterr().out)
            # A task in a file has options of its own.
            if ".py" not in rest or command != "train":
                assert set(re.findall(r"--[\w-]+", f"{subject} {rest}")) <= set(known), line


class SimulatedRobot:
    """The driver that the robot tutorial leaves to its reader. It is told to walk at 0.6 m/s for 5 s."""

    def __init__(self, model):
        self.model = model
        self.data = mujoco.MjData(model)
        mujoco.mj_resetDataKeyframe(model, self.data, 0)

    def wait_for_tick(self):
        return self.data.time < 5

    def read(self):
        qpos, qvel = self.data.qpos, self.data.qvel
        joints = {"joint_pos": qpos[7:], "joint_vel": qvel[6:]}
        return {"quat": qpos[3:7], "gyro": qvel[3:6], "command": (0.6, 0, 0), **joints}

    def send_to_servos(self, target):
        self.data.ctrl = target
        mujoco.mj_step(self.model, self.data, round(0.02 / self.model.opt.timestep))


def test_the_robot_tutorials_loop_walks_a_robot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["export", "go2-walk", "--out", "mine/policy.onnx"])
    with abreast.make("go2-walk", 1, "mujoco", compile=False) as env:
        robot = SimulatedRobot(env.sim.model)
    [loop] = blocks(ROOT / "docs/tutorials/robot.md", "py")
    exec(loop, {"np": np, "onnxruntime": onnxruntime, "robot": robot})
    assert np.linalg.norm(robot.data.qpos[:2]) == pytest.approx(3, abs=0.6)
