"""A row's result depends on its own inputs alone, bit for bit."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from oracle import random_states, scene
from scenes import controls, hopper, outputs

import abreast


def run(sim, sequence):
    for ctrl in sequence:
        sim.step(ctrl, 2)
    return outputs(sim)


def test_a_reset_row_equals_a_new_one_and_the_others_are_untouched(hoppers):
    used, undisturbed, later = hoppers(), hoppers(), controls(50, 4, seed=1)
    used.set_wrench("base", np.ones((1, 6)), [2])
    run(used, controls(100, 4)), run(undisturbed, controls(100, 4))
    used.reset([2])
    assert_array_equal(outputs(used)[2], outputs(hoppers())[2])
    assert_array_equal(run(used, later)[2], run(hoppers(), later)[2])
    assert_array_equal(outputs(used)[[0, 1, 3]], run(undisturbed, later)[[0, 1, 3]])


def test_a_reset_clears_the_control(hoppers):
    used, new = hoppers(1), hoppers(1)
    used.step([[1.0]])
    used.reset()
    assert_array_equal(run(used, [None]), run(new, [None]))


@pytest.mark.parametrize(("rows", "threads"), [([20], 1), ([5, 36, 0], 3), (list(range(36, -1, -1)), 1)])
def test_row_neighbours_batch_and_threads_do_not_matter(hoppers, rows, threads):
    (qpos, qvel, _), sequence = random_states(hopper(), 37), controls(40, 37)
    crowd, few = hoppers(37, threads=2), hoppers(len(rows), threads=threads)
    crowd.reset(None, qpos, qvel), few.reset(None, qpos[rows], qvel[rows])
    assert_array_equal(run(few, sequence[:, rows]), run(crowd, sequence)[rows])


def test_a_neighbour_on_the_rare_precise_path_does_not_matter(hoppers):
    plain, mixed = (hoppers(2, params=["geom_solimp"]) for _ in range(2))
    mixed.reset([1], params={"geom_solimp": np.tile([0.9999, 0.9999, 1e-3, 0.5, 2], (1, 3, 1))})
    assert_array_equal(run(mixed, controls(60, 2))[0], run(plain, controls(60, 2))[0])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e11, 1e300])
def test_a_bad_control_diverges_alone_until_its_reset(hoppers, bad):
    sim, sequence = hoppers(), controls(9, 4).astype(float)
    expected = run(hoppers(), sequence)
    sequence[3, 1] = bad
    actual = run(sim, sequence)
    assert sim.diverged.tolist() == [False, True, False, False] and np.isfinite(actual).all()
    assert_array_equal(actual[[0, 2, 3]], expected[[0, 2, 3]])
    sim.reset(sim.diverged)
    sim.step()
    assert not sim.diverged.any()


def test_an_exploding_state_diverges_alone(backend):
    spring = '<body name="b"><joint axis="1 0 0" stiffness="1e9"/><geom size=".1" contype="0"/></body>'
    sim = abreast.Sim(scene(spring), 2, backend, bodies=["b"])
    sim.reset([0], [[1.0]])
    for _ in range(30):
        sim.step(substeps=3)
        assert torch.cat([sim.qpos, sim.qvel, *sim.body("b")], 1).isfinite().all()
    assert sim.diverged.tolist() == [True, False]


def test_a_bad_state_under_a_mask_diverges(hoppers):
    sim = hoppers(3)
    sim.reset(np.array([True, False, True]), qvel=np.array([[np.nan], [np.nan], [0.5]]).repeat(7, 1))
    assert sim.diverged.tolist() == [True, False, False] and np.isfinite(outputs(sim)).all()
    assert sim.qvel[:, 0].tolist() == [0, 0, 0.5]


def test_a_paused_row_stands_still_until_its_reset(hoppers):
    sim = hoppers(2)
    before = run(sim, controls(20, 2))
    sim.pause([0])
    after = run(sim, controls(3, 2))
    assert (after[0] == before[0]).all() and (after[1] != before[1]).any()
    sim.reset([0])
    assert_array_equal(run(sim, controls(3, 2))[0], run(hoppers(2), controls(3, 2))[0])


def test_a_snapshot_continues_bit_for_bit_here_or_in_a_twin(hoppers):
    sim, twin = (hoppers(params=["body_mass"]) for _ in range(2))
    sim.reset(params={"body_mass": sim.param("body_mass") * torch.arange(1, 5)[:, None]})
    sim.set_wrench("leg", np.full((4, 6), 0.3))
    then = run(sim, controls(30, 4))
    snapshot, sequence = sim.snapshot(), [None, *controls(30, 4, seed=1)]
    expected = run(sim, sequence)
    sim.reset(params={"body_mass": sim.param("body_mass") * 2})
    for other in (sim, twin, sim):
        other.restore(snapshot)
        assert_array_equal(outputs(other), then)
        assert_array_equal(run(other, sequence), expected)
    with pytest.raises(ValueError, match="another"):
        hoppers(5).restore(snapshot)
