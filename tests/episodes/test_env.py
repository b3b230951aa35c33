import dataclasses
import functools
import math

import mujoco
import numpy as np
import pytest
import torch
from abreast.episodes.controllers import Go2Trot, MoveTo
from abreast.episodes.robots import Go2
from abreast.episodes.sensors import Contact, Imu, Joints, Lidar, Pose
from pettingzoo.test import parallel_api_test, parallel_seed_test
from trips import OwnRay, Spin, Steps, by_id, mixed, play, trip

from abreast import EpisodeEnv
from abreast.adapters.pettingzoo import ParallelEpisodeEnv
from abreast.env import Observation
from abreast.episodes import (
    Controller,
    EpisodeList,
    Metric,
    Sensor,
    TermController,
    TermSensor,
    batched,
    head_for_goal,
    run_episodes,
    slots,
)
from abreast.trials.task import TrialEnv

WALL = {"shape": "box", "size": [0.1, 2, 1], "pos": [1.1, 0]}


def driven(episode, action, steps):
    env = EpisodeEnv([episode])
    env.reset()
    return [env.step([{"bot": action}]) for _ in range(steps)]


def test_slots_get_their_episodes_in_the_order_asked_until_there_are_none():
    env = EpisodeEnv([trip(i) for i in range(5)], 4)
    assert [episode.id for episode in env.reset([3, 0, 2])[1]] == [0, 1, 2]
    observations, episodes = env.reset([1, 0, 3])
    assert [episode and episode.id for episode in episodes] == [3, 4, None] and observations[2] is None
    assert [episode and episode.id for episode in env.active_episodes] == [4, 3, 2, None]
    assert not env.finished and env.dt == 0.02


def test_results_do_not_depend_on_the_slots_or_on_who_drives():
    expected = play(EpisodeEnv(mixed(7), 1))
    assert all(result["end"] == "success" for result in expected.values()) and len(expected) == 7
    assert play(EpisodeEnv(mixed(7), 5)) == by_id(run_episodes(mixed(7), slots=40)) == expected


def test_only_so_many_models_run_at_once_and_the_others_wait(monkeypatch):
    monkeypatch.setattr("abreast.episodes.player._MOST_MODELS", 1)
    step, running = slots.Slots.move, []
    monkeypatch.setattr(slots.Slots, "move", lambda own, x: running.append(len(own.running)) or step(own, x))
    episodes = [trip(i, objects=[WALL | {"pos": [-2, 0]}] * (i % 2)) for i in range(3)]
    assert [result["end"] for result in run_episodes(episodes)] == ["success"] * 3 and max(running) == 1


def test_episodes_with_other_obstacles_share_a_model_and_each_has_its_own():
    walls = [{**WALL, "size": [0.1 * (1 + i), 2, 1], "rgba": [i % 2, 0, 1 - i % 2, 1]} for i in range(3)]
    behind = {**WALL, "pos": [-2.1, 0]}
    sensors = {"lidar": {"rays": 1}, "camera": {}, "depth": {}, "own": OwnRay()}
    lists = [[walls[0]], [behind, walls[1]], [walls[2]]]
    own = slots.Slots(3, 1)
    jobs = EpisodeList([trip(i, to=(3, 0), sensors=sensors, objects=x) for i, x in enumerate(lists)]).jobs()
    for slot, job in enumerate(jobs):
        seen, gap = own.start(slot, job)["bot"], 1 - 0.1 * slot
        assert [*seen["lidar"]["ranges"], *seen["own"]] == pytest.approx([gap] * 2, abs=1e-3)
        assert [seen[x]["depth"][20, 32] for x in ("camera", "depth")] == pytest.approx(
            [gap - 0.35] * 2, abs=0.01
        )
        red, _, blue = seen["camera"]["rgb"][20, 32]
        assert (red > blue) == slot % 2
    assert len(own.batches) == 1
    for _ in range(120):
        own.step({slot: {"bot": {"velocity": [0.5, 0, 0]}} for slot in range(3)})
    assert own.runs[0].batch.robots["bot"].pos[:, 0] == pytest.approx([0.82, 0.72, 0.62], abs=0.02)


def test_idle_models_are_dropped(monkeypatch):
    monkeypatch.setattr(slots, "IDLE_MODELS", 1)
    own = slots.Slots(2, 1)
    first, *others = EpisodeList([trip(i, objects=[{**WALL, "mass": 1 + i}]) for i in range(5)]).jobs()
    own.start(0, first)
    for job in others:
        own.start(1, job)
    assert len(own.batches) == 3


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ({"rex": {"velocity": [1, 0, 0]}}, "no robot 'rex'"),
        ({"bot": {"fly": []}}, "no controller 'fly'; it has joint_targets"),
        ({"bot": {"velocity": [1, 0]}}, "'velocity': it takes a forward"),
        ({"bot": {"move_to": [math.nan, 0]}}, "x and y"),
        ({"bot": [1, 0, 0]}, "takes one"),
    ],
)
def test_a_bad_action_is_an_error_and_nothing_moves(action, message):
    env, reference = (EpisodeEnv([trip(0, "go2"), trip(1)], 2) for _ in range(2))
    env.reset(), reference.reset()
    with pytest.raises(ValueError, match=f"episode 1: .*{message}"):
        env.step([{"bot": {"velocity": [1, 0, 0]}}, action])
    np.testing.assert_equal(env.step([None, None]), reference.step([None, None]))


@pytest.mark.parametrize("robot", ["rover", "go2"])
def test_each_controller(robot):
    def pose(action, steps):
        return driven(trip(0, robot, to=(99, 0), time_limit=30), action, steps)[-1][0][0]["bot"]["pose"]

    assert pose({"velocity": [0.5, 0, 0]}, 150)["pos"][0] == pytest.approx(1.5, abs=0.2)
    assert pose({"velocity": [0, 0, 0.6]}, 100)["yaw"] == pytest.approx(1.2, abs=0.15)
    assert pose({"move_to": [-1, 1]}, 350)["pos"][:2] == pytest.approx([-1, 1], abs=0.15)
    steps = driven(
        trip(0, robot, to=(99, 0), time_limit=30), {"follow_path": [[1.5, 0], [1.5, 1.5], [0, 1.5]]}, 600
    )
    path = np.array([step[0][0]["bot"]["pose"]["pos"][:2] for step in steps])
    assert all(np.linalg.norm(path - corner, axis=1).min() < 0.3 for corner in ([1.5, 0], [1.5, 1.5]))
    assert path[-1] == pytest.approx([0, 1.5], abs=0.15)


def test_sensors_and_a_collision():
    sensors = {
        "pose": {},
        "joints": {},
        "imu": {},
        "contact": {},
        "lidar": {"rays": 3, "fov": 3 * math.pi / 4},
        "camera": {},
    }
    env = EpisodeEnv([trip(0, to=(3, 0), sensors=sensors, objects=[WALL], time_limit=2.5)])
    env.reset()
    seen = env.warm_up(20)[0]["bot"]
    assert seen["lidar"]["ranges"] == pytest.approx([2**0.5, 1, 2**0.5], abs=0.01)
    assert seen["imu"]["accelerometer"] == pytest.approx([0, 0, 9.81], abs=0.2)
    assert seen["contact"] == {"ground": True, "obstacle": False}
    (red, _, blue), depth = seen["camera"]["rgb"][20, 32], seen["camera"]["depth"][20, 32]
    assert red > 1.5 * blue and depth == pytest.approx(0.65, abs=0.01)

    steps = [env.step([{"bot": {"velocity": [0.6, 0, 0]}}]) for _ in range(126)]
    assert steps[40][0][0]["bot"]["joints"]["vel"] == pytest.approx([7.5, 7.5], rel=0.05)
    *_, terminated, truncated, [result] = steps[124]
    assert (terminated, truncated, steps[125][4], steps[125][3]) == (
        [False],
        [True],
        [{}],
        [True],
    ) and env.finished
    assert result["metrics"] == {
        "success": 0,
        "time": 2.5,
        "path_length": pytest.approx(0.84, abs=0.05),
        "spl": 0,
        "collisions": 1,
        "falls": 0,
    }


def test_success_weighted_by_path_length_and_the_reward():
    steps = driven(trip(0, to=(0, 1.3), time_limit=20), {"follow_path": [[1.2, 0], [0, 1.3]]}, 400)
    [metrics] = [step[4][0]["metrics"] for step in steps if step[4][0]]
    assert metrics["path_length"] > 2 and metrics["spl"] == pytest.approx(1 / metrics["path_length"])
    assert sum(step[1][0] for step in steps) == pytest.approx(1 + 1)


def test_a_fall_ends_the_episode():
    tipping = [0, 0.8, -0.9, 0, 1.5, -2.7] * 2
    [result] = [
        s[4][0]
        for s in driven(trip(0, "go2", to=(9, 0)), {"joint_targets": np.add(tipping, [-1, 0, 0] * 4)}, 150)
        if s[4][0]
    ]
    assert (result["end"], result["metrics"]["falls"]) == ("fall", 1)


def test_two_robots_collide_and_push_objects_in_a_scene_of_ones_own():
    room = mujoco.MjSpec.from_string(
        '<mujoco><worldbody><geom type="plane" size="0 0 1"/></worldbody></mujoco>'
    )
    robots = {
        "a": {"type": "rover", "sensors": ["pose", "contact"]},
        "b": {"type": "go2", "pos": [0.9, 0.14]},
    }
    episode = {"id": 0, "scene": room, "robots": robots, "time_limit": 1.5}
    [result] = run_episodes([episode], lambda *_: {"a": {"velocity": [0.8, 0, 0]}})
    assert result["metrics"]["collisions"] >= 2
    light = {"shape": "sphere", "size": [0.1], "pos": [0.5, 0], "mass": 0.1}
    assert (
        driven(trip(0, to=(9, 0), objects=[light]), {"velocity": [0.5, 0, 0]}, 100)[-1][0][0]["bot"]["pose"][
            "pos"
        ][0]
        > 0.8
    )


def test_noise_follows_the_episodes_seed():
    env = EpisodeEnv(
        [trip(i, sensors={"imu": {"noise": 1}}, seed=seed) for i, seed in enumerate([5, 5, 6])], 3
    )
    first, same, other = (seen["bot"]["imu"]["gyro"].tolist() for seen in env.reset()[0])
    assert first == same != other


def test_parts_of_ones_own():
    episode = trip(0, controllers={"spin": Spin(2)}, metrics={"steps": Steps(), "time": {}}, time_limit=1)
    *_, last = driven(episode, {"spin": 0.5}, 50)
    assert last[0][0]["bot"]["pose"]["yaw"] == pytest.approx(1, abs=0.1)
    assert last[4][0]["metrics"] == {"steps": 50, "time": 1}


def test_parts_of_ones_own_as_terms_are_compiled_with_the_rest(caplog):
    @dataclasses.dataclass
    class Whirl(TermController):
        takes = 1, "a rate of turn"
        via: str = "velocity"

        def drive(self, robot, arguments, is_on, via):
            return via(self.via, arguments * robot.constant((0, 0, 1)))

    class Height(TermSensor):
        def terms(self, robot, name):
            return {"z": Observation(lambda _: robot.frame.pos[:, 2])}

    sensors = {"height": Height(), **dict.fromkeys(["pose", "joints", "imu", "contact", "lidar"])}
    *_, last = driven(trip(0, "go2", sensors=sensors, controllers={"whirl": Whirl()}), {"whirl": [0.6]}, 100)
    seen = last[0][0]["bot"]
    assert (
        seen["pose"]["yaw"] == pytest.approx(1.2, abs=0.15) and seen["height"]["z"] == seen["pose"]["pos"][2]
    )
    assert "runs in torch" not in caplog.text


def test_a_subclass_of_a_built_in_part_is_heeded():
    class Backwards(MoveTo):
        def control(self, robots, rows, arguments):
            return super().control(robots, rows, [-own for own in arguments])

    class Nearest(Lidar):
        def read(self, robots, rows, name):
            return [own["ranges"].min() for own in super().read(robots, rows, name)]

    episode = trip(0, sensors={"nearest": Nearest()}, controllers={"away": Backwards()}, objects=[WALL])
    *_, last = driven(episode | {"goal": None}, {"away": [-0.5, 0]}, 140)
    assert last[0][0]["bot"]["nearest"] == pytest.approx(0.55, abs=0.02)


def test_built_in_sensors_read_the_same_from_within_ones_own():
    parts = {"pose": Pose(), "joints": Joints(), "imu": Imu(), "contact": Contact(), "lidar": Lidar(8)}

    class All(Sensor):
        def attach(self, spec, base, name):
            Imu().attach(spec, base, name)

        def read(self, robots, rows, name):
            return [{label: own.read(robots, rows, name)[0] for label, own in parts.items()}]

    class Raised(Lidar):
        def read(self, robots, rows, name):
            return Lidar(8, height=3).read(robots, rows, name)

    episode = trip(0, sensors={**parts, "all": All(), "raised": Raised(8)}, objects=[WALL])
    seen = driven(episode, {"velocity": [0.5, 0, 0.3]}, 10)[-1][0][0]["bot"]
    for label in parts:
        for field, values in seen[label].items():
            np.testing.assert_allclose(seen["all"][label][field], values, atol=1e-4, strict=True)
    assert seen["lidar"]["ranges"].min() < 1.5 and seen["raised"]["ranges"].min() == 5


@dataclasses.dataclass(frozen=True)
class Slower(Go2Trot):
    share: float = 0.5

    def control(self, robots, rows, arguments):
        return super().control(robots, rows, np.multiply(arguments, self.share))


class CallsTheTrot(Controller):
    def control(self, robots, rows, arguments):
        return Go2Trot().control(robots, rows, np.multiply(arguments, 0.5))


@pytest.mark.parametrize("controller", [Slower, CallsTheTrot])
def test_the_go2s_trot_serves_a_controller_of_ones_own(controller):
    class Own(Go2):
        def controllers(self):
            return {"velocity": controller()}

    steps = driven(trip(0, Own(), to=(9, 0)), {"velocity": [1, 0, 0]}, 100)
    assert steps[-1][0][0]["bot"]["pose"]["pos"][:2] == pytest.approx([0.95, 0], abs=0.12)


def test_the_built_in_controllers_of_the_go2_are_compiled():
    setup = next(EpisodeList([trip(0, "go2")]).jobs()).setup
    assert TrialEnv(setup, 1, "mujoco", 1).pilots["bot"].compiled == ["joint_targets", "velocity", "move_to"]


def test_a_parts_memory_is_zero_as_each_episode_begins():
    class Count(Sensor):
        def read(self, robots, rows, name):
            robots.memory("readings")[rows] += 1
            return robots.memory("readings")[rows]

    env = EpisodeEnv([trip(i, sensors={"count": Count()}) for i in range(2)])
    assert [env.reset()[0][0]["bot"]["count"] for _ in range(2)] == [1, 1]


def test_a_decorator_around_a_batched_agent_is_called():
    @functools.wraps(head_for_goal)
    def stay(observations, episode):
        return None

    [result] = run_episodes([trip(0)], stay)
    assert result["end"] == "time_limit"


def test_a_model_that_many_episodes_share_runs_on_lanes():
    results = list(run_episodes([trip(i, to=(0.35, 0)) for i in range(20)]))
    assert {(result["backend"], result["end"]) for result in results} == {("lanes", "success")}


def test_a_batched_agent_gets_many_episodes_at_once_and_acts_as_for_each():
    sizes = []

    @batched
    def agent(many):
        sizes.append(len(many.slots))
        assert many.observations["bot"]["lidar"]["ranges"].shape == (len(many.episodes), 32)
        spoiled = np.where([[episode.id == 2] for episode in many.episodes], np.nan, 1)
        return {"bot": {"move_to": torch.tensor(many.goals["bot"] * spoiled)}}

    together = by_id(run_episodes(mixed(7), agent))
    alone = by_id(run_episodes(mixed(7), lambda _, episode: {"bot": {"move_to": episode.goal.pos}}))
    assert "it takes x and y" in together.pop(2)["error"] and alone.pop(2) and together == alone
    assert max(sizes) == 4


def test_an_agents_mistake_fails_only_its_episode():
    def agent(observations, episode):
        return {"bot": {"move_to": [1 / (episode.id - 1) + 2, 0]}}

    results = by_id(run_episodes([trip(i, time_limit=0.1) for i in range(3)], agent))
    assert [results[i]["end"] for i in range(3)] == ["time_limit", "error", "time_limit"]
    assert "ZeroDivisionError" in results[1]["error"] and "test_env.py, line" in results[1]["error"]


def test_a_batched_agent_that_gives_one_command_for_all_is_told_what_to_give():
    [result] = run_episodes([trip(0)], batched(lambda _: {"bot": {"velocity": (1, 0, 0)}}))
    assert "an entry for each episode" in result["error"]


def test_a_metric_that_gives_no_number_is_named():
    class Place(Metric):
        def result(self, progress):
            return progress.observations["bot"]["pose"]["pos"]

    with pytest.raises(TypeError, match="episode 0: the metric 'place' must give one number"):
        list(run_episodes([trip(0, time_limit=0.04, metrics={"place": Place()})]))


def test_a_sensor_that_raises_as_its_episode_starts_fails_only_that():
    class Unplugged(Sensor):
        def read(self, robots, rows, name):
            raise OSError("no signal")

    results = by_id(run_episodes([trip(0, sensors={"own": Unplugged()}), trip(1)]))
    assert "OSError: no signal" in results[0]["error"] and results[1]["end"] == "success"


def test_episodes_run_with_one_torch_thread_and_the_caller_keeps_its_own():
    within = set()

    def agent(observations, episode):
        within.add(torch.get_num_threads())

    torch.set_num_threads(3)
    between = {torch.get_num_threads() for _ in run_episodes([trip(0, time_limit=0.1)], agent)}
    assert (within, between, torch.get_num_threads()) == ({1}, {3}, 3)


@pytest.mark.filterwarnings("error")
def test_pettingzoos_own_tests_pass():
    robots = {
        "a": {"type": "rover", "sensors": ["pose", "lidar", "contact"]},
        "b": {"type": "go2", "pos": [0, 2]},
    }
    episodes = [{"id": i, "robots": robots, "time_limit": 0.4} for i in range(2)]
    parallel_api_test(env := ParallelEpisodeEnv(episodes), 50)
    parallel_seed_test(lambda: ParallelEpisodeEnv(episodes))
    assert all(seen in env.observation_space(name) for name, seen in env.reset()[0].items())
