"""Short episodes, and parts of a user's own."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from abreast.episodes import Controller, Metric, Sensor, head_for_goal


def trip(id_, robot="rover", to=(0.8, 0.1), sensors=None, controllers=None, **fields):
    own = {"type": robot, "sensors": sensors, "controllers": controllers}
    return {"id": id_, "robots": {"bot": own}, "goal": {"pos": to}, "time_limit": 3, **fields}


def mixed(count):
    """Of two models and several lengths."""
    return [trip(i, ["rover", "go2"][i % 2], (0.6 + 0.1 * i, 0.2), ["pose", "lidar"]) for i in range(count)]


def play(env, agent=head_for_goal, each_step=lambda _: None):
    results, observations, step = [], env.reset()[0], 0
    while not env.finished:
        actions = [
            episode and agent(seen, episode)
            for seen, episode in zip(observations, env.active_episodes, strict=True)
        ]
        each_step(step := step + 1)
        infos = env.step(actions)[4]
        results += filter(None, infos)
        env.reset([slot for slot, info in enumerate(infos) if info])
        observations = env.observations()
    return by_id(results)


def by_id(results):
    results = list(results)
    assert len({result["id"] for result in results}) == len(results), "an episode was reported twice"
    return {result["id"]: result for result in results}


@dataclass
class Spin(Controller):
    gain: float = 1.0

    def control(self, robots, rows, arguments):
        return robots.control("velocity", rows, [(0, 0, self.gain * rate) for rate in arguments])


class Steps(Metric):
    count = 0

    def step(self, progress):
        self.count += 1

    def result(self, progress):
        return self.count


class OwnRay(Sensor):
    def read(self, robots, rows, name):
        return [robots.cast_rays(row, np.zeros(3), np.eye(3)[:1], 5) for row in rows]


class Pid(Sensor):
    def read(self, robots, rows, name):
        return np.full(len(rows), os.getpid())


class Slow(Sensor):
    def read(self, robots, rows, name):
        time.sleep(0.5)
        return rows


@dataclass
class Fatal(Sensor):
    """Kills its process at the tenth step: always, or only while there is no file at `once`."""

    once: str = ""

    def read(self, robots, rows, name):
        if (robots.steps[rows] == 10).any() and not (self.once and Path(self.once).exists()):
            if self.once:
                Path(self.once).touch()
            os._exit(1)
        return rows
