"""Which engine `auto` takes."""

import logging

import numpy as np
import pytest
from oracle import scene

import abreast
from abreast.arena import Request
from abreast.engines.estimate import Job
from abreast.engines.registry import choose
from abreast.env import Reward, Task, terms
from abreast.scene import load_model

BALL = '<body pos="0 0 1"><freejoint/><geom size=".1"/></body>'


def heap():
    """Stones on each other, whose contacts each take a search."""
    stone = " ".join(map(str, np.random.default_rng(0).uniform(-0.1, 0.1, 60)))
    body = '<body pos="0 0 {}"><freejoint/><geom type="mesh" mesh="stone" conaffinity="1"/></body>'
    bodies = "".join(body.format(0.1 + 0.15 * i) for i in range(4))
    return scene(bodies, rest=f'<asset><mesh name="stone" vertex="{stone}"/></asset>')


def test_what_lanes_does_not_cover_goes_to_mujoco_with_one_line(caplog):
    caplog.set_level(logging.INFO, "abreast.engines")
    assert abreast.Sim(scene(BALL, option='integrator="implicit"'), 1).backend == "mujoco"
    assert abreast.Sim(scene(BALL), 1).backend == "lanes"
    fallback, covered = (r.message for r in caplog.records if r.name.startswith("abreast.engines"))
    assert "integrator=implicit" in fallback and "lanes" in covered


def test_so_do_too_few_environments_to_fill_a_costly_vector(caplog):
    assert {abreast.Sim(heap(), 1, threads=threads).backend for threads in (1, 2)} == {"mujoco"}
    assert "no quicker with one environment" in caplog.text
    assert choose("auto", heap(), Request(), Job(256)) == "lanes"


def test_so_does_a_job_too_short_to_repay_compiling_even_with_the_kernel_in_the_cache(caplog):
    abreast.Sim("go2", 16, "lanes").close()
    assert abreast.Sim("go2", 16, expected_steps=100).backend == "mujoco"
    assert "100 steps would not repay" in caplog.text
    assert abreast.Sim("go2", 16, expected_steps=10**6).backend == "lanes"
    assert choose("auto", load_model("go2"), Request(), Job(65536, 100)) == "lanes"
    with pytest.raises(ValueError, match="expected_steps"):
        abreast.Sim("go2", 16, expected_steps=-1)


def test_a_tasks_engine_does_not_depend_on_the_number_of_its_rows():
    rewards = {"one": Reward(terms.one)}
    task = Task(scene=heap(), episode_seconds=1, observations={"actor": {"one": terms.one}}, rewards=rewards)
    with abreast.make(task, 1, compile=False) as env:
        assert env.sim.backend == "lanes"
