"""A row's result depends on its own inputs alone: through resets, divergence, pauses and snapshots."""

import numpy as np

from abreast.conformance.scenes import scene
from abreast.conformance.subject import Subject, array, controls, near, outputs, run


def a_reset_row_equals_a_new_one_and_the_others_are_untouched(subject: Subject) -> None:
    used, undisturbed, new = (subject.hoppers() for _ in range(3))
    used.set_wrench("base", np.ones((1, 6)), [2])
    before = run(used, controls(50, 4))
    run(undisturbed, controls(50, 4))
    used.reset([2])
    near(outputs(used)[[0, 1, 3]], before[[0, 1, 3]], 0)
    subject.same(outputs(used)[2], outputs(new)[2])
    later = [None, *controls(25, 4, seed=1)]
    subject.same(run(used, later)[2], run(new, later)[2])
    subject.same(outputs(used)[[0, 1, 3]], run(undisturbed, later)[[0, 1, 3]])


def row_neighbours_batch_and_threads_do_not_matter(subject: Subject) -> None:
    qvel = np.random.default_rng(0).normal(size=(19, 7))
    sequence = controls(15, 19)
    crowd = subject.hoppers(19, threads=2)
    crowd.reset(None, qvel=qvel)
    expected = run(crowd, sequence)
    for rows, threads in (([17], 1), ([5, 18, 0], 3)):
        few = subject.hoppers(len(rows), threads=threads)
        few.reset(None, qvel=qvel[rows])
        subject.same(run(few, sequence[:, rows]), expected[rows])


def ids_come_in_any_order_or_as_a_mask(subject: Subject) -> None:
    sim = subject.hoppers()
    sim.reset([3, 0, 2], qvel=np.array([[3], [9], [2]]).repeat(7, 1))
    sim.reset([])
    near(sim.qvel[:, 0], [9, 0, 2, 3], 0)
    sim.reset(np.array([False, True, True, False]), qvel=np.arange(4, 8)[:, None].repeat(7, 1))
    near(sim.qvel[:, 0], [9, 5, 6, 3], 0)


def a_bad_control_diverges_alone_until_its_reset(subject: Subject) -> None:
    sim, sequence = subject.hoppers(5), controls(6, 5).astype(float)
    expected = run(subject.hoppers(5), sequence)
    sequence[3, :4, 0] = np.nan, np.inf, -1e11, 1e300
    actual = run(sim, sequence)
    near(sim.diverged, [True] * 4 + [False], 0)
    near(np.isfinite(actual), True, 0)
    subject.same(actual[4], expected[4])
    sim.reset(sim.diverged)
    sim.step()
    near(sim.diverged, False, 0)


def an_exploding_state_diverges_alone(subject: Subject) -> None:
    slider = '<body name="b"><joint type="slide" axis="1 0 0"/><geom size=".1" contype="0"/></body>'
    sim = subject.sim(scene(slider), 2, bodies=["b"])
    sim.reset([0], [[0.99999e10]], [[9e9]])
    for _ in range(3):
        sim.step(substeps=3)
        near(np.isfinite(array(sim.qpos, sim.qvel, *sim.body("b"))), True, 0)
    near(sim.diverged, [True, False], 0)


def a_bad_state_under_a_mask_diverges(subject: Subject) -> None:
    sim = subject.hoppers(3)
    sim.reset(np.array([True, False, True]), qvel=np.array([[np.nan], [np.nan], [0.5]]).repeat(7, 1))
    near(sim.diverged, [True, False, False], 0)
    near(sim.qvel[:, 0], [0, 0, 0.5], 0)
    near(np.isfinite(run(sim, [None])), True, 0)


def a_paused_row_stands_still_until_its_reset(subject: Subject) -> None:
    sim = subject.hoppers(2)
    before = run(sim, controls(10, 2))
    sim.pause([0])
    near((run(sim, controls(3, 2)) == before).all(1), [True, False], 0)
    sim.reset([0])
    subject.same(run(sim, controls(3, 2))[0], run(subject.hoppers(2), controls(3, 2))[0])


def a_snapshot_continues_here_or_in_a_twin(subject: Subject) -> None:
    sim, twin = (subject.hoppers(params=["body_mass"]) for _ in range(2))
    sim.reset(params={"body_mass": array(sim.param("body_mass")) * np.arange(1, 5)[:, None]})
    sim.set_wrench("leg", np.full((4, 6), 0.3))
    then = run(sim, controls(10, 4))
    snapshot, sequence = sim.snapshot(), [None, *controls(10, 4, seed=1)]
    expected = run(sim, sequence)
    sim.reset(params={"body_mass": sim.param("body_mass") * 2})
    for other in (sim, twin):
        other.restore(snapshot)
        near(outputs(other), then, 0)
        subject.same(run(other, sequence), expected)
