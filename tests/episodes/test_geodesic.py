"""Shortest paths, against geometry and against a search of a fine grid."""

import heapq
import json
import math

import mujoco
import numpy as np
import pytest
from trips import trip

from abreast.cli import main
from abreast.episodes import Goal, Object
from abreast.trials.geodesic import FloorPlan, Size

ROBOT = Size(width=0.4, height=0.4)
EMPTY = FloorPlan(mujoco.MjModel.from_xml_string("<mujoco/>"))


def box(x, y, half_x, half_y, **more):
    return Object(shape="box", size=(half_x, half_y, 0.5), pos=(x, y), **more)


def test_around_a_pillar_it_is_two_tangents_and_an_arc():
    pillar, grown = Object(shape="cylinder", size=(0.8, 1), pos=(2, 0)), 1.0
    exact = 2 * math.sqrt(4 - grown**2) + grown * (math.pi - 2 * math.acos(grown / 2)) - 0.3
    assert EMPTY.shortest_path((0, 0), Goal((4, 0)), ROBOT, [pillar]) == pytest.approx(exact, rel=0.005)


def test_a_door_is_for_robots_that_fit_and_some_things_are_not_in_the_way():
    walls = [box(2, 1.75, 0.1, 1.5), box(2, -1.75, 0.1, 1.5)]
    goal = Goal((4, 0))
    assert EMPTY.shortest_path((0, 0), goal, ROBOT, walls) == pytest.approx(3.7)
    assert EMPTY.shortest_path((0, 0), goal, Size(0.6, 0.4), walls) > 7.5
    sill, lintel = (
        Object(shape="box", size=(0.1, 5, half), pos=(2, 0, z)) for half, z in ((0.02, 0), (0.2, 0.7))
    )
    assert EMPTY.shortest_path(
        (0, 0), goal, ROBOT, [sill, lintel, box(2, 0, 0.1, 5, mass=1)]
    ) == pytest.approx(3.7)
    assert EMPTY.shortest_path((0, 0), goal, Size(0.4, 1.3), [lintel]) > 10


def by_grid(objects, goal, pitch=0.04):
    """Dijkstra's, with moves in 32 directions."""
    axis = np.arange(-2, 6, pitch)
    places = np.stack(np.meshgrid(axis, axis, indexing="ij"), 2)
    is_free = np.ones(places.shape[:2], bool)
    for each in objects:
        cos, sin = math.cos(each.yaw), math.sin(each.yaw)
        local = np.abs((places - each.pos) @ [[cos, -sin], [sin, cos]])
        is_free &= np.linalg.norm((local - each.size[:2]).clip(0), axis=2) > ROBOT.width / 2
    moves = [
        (i, j, pitch * math.hypot(i, j)) for i in range(-3, 4) for j in range(-3, 4) if math.gcd(i, j) == 1
    ]
    to_go = (np.linalg.norm(places - goal.pos, axis=2) - goal.radius).clip(0).tolist()
    queue, is_free = [(0, 0, 50, 50)], np.pad(is_free, (0, 3)).tolist()
    while queue:
        _, length, x, y = heapq.heappop(queue)
        if is_free[x][y]:
            if not to_go[x][y]:
                return length
            is_free[x][y] = False
            for i, j, step in (move for move in moves if is_free[x + move[0]][y + move[1]]):
                heapq.heappush(queue, (length + step + to_go[x + i][y + j], length + step, x + i, y + j))
    return math.inf


@pytest.mark.parametrize("seed", range(6))
def test_among_clutter_it_is_what_a_fine_grid_finds(seed):
    rng, goal = np.random.default_rng(seed), Goal((4, 4))
    objects = [
        box(*rng.uniform(1.2, 3.6, 2), rng.uniform(0.2, 1), 0.1, yaw=rng.uniform(0, 3)) for _ in range(6)
    ]
    length = EMPTY.shortest_path((0, 0), goal, ROBOT, objects)
    assert length > 5.4 and length == pytest.approx(by_grid(objects, goal), rel=0.02)


def test_spl_goes_by_it_and_a_goal_that_is_closed_off_is_reported(tmp_path, capsys):
    (tmp_path / "room.xml").write_text("""<mujoco><worldbody>
      <geom type="box" size="9 9 0.1" pos="0 0 -0.1"/>
      <geom type="box" size="0.1 0.6 0.5" pos="1 0 0.5"/>
      <body pos="0 5 0"><replicate count="4" euler="0 0 90"><geom type="box" size="0.1 1 0.5" pos="1 0 0.5"/>
      </replicate></body></worldbody></mujoco>""")
    (tmp_path / "agent.py").write_text(
        "def act(*_):\n    return {'bot': {'follow_path': [[0.9, 1.05], [1.4, 1], [2, 0]]}}"
    )
    episodes = [
        trip(name, to=to, scene="room.xml", time_limit=8) for name, to in (("open", (2, 0)), ("shut", (0, 5)))
    ]
    (tmp_path / "trips.jsonl").write_text("\n".join(map(json.dumps, episodes)))
    out = tmp_path / "results.jsonl"
    main(
        ["episodes", str(tmp_path / "trips.jsonl"), "--agent", f"{tmp_path}/agent.py:act", "--out", str(out)]
    )
    reached, shut = map(json.loads, out.read_text().splitlines())
    metrics = reached["metrics"]
    # By way of the wall's corners, for a rover that is 0.44 m wide.
    assert (
        metrics["spl"] * metrics["path_length"] == pytest.approx(2.36, abs=0.03) and not metrics["collisions"]
    )
    assert shut["unreachable"] == ["bot"] and "a goal cannot be reached: shut" in capsys.readouterr().out
