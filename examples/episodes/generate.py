"""Writes navigation.jsonl: rovers and Go2s cross a floor with obstacles, alone or in pairs."""

import json
import math
import random
from pathlib import Path

OBSTACLES = [{"shape": "box", "size": [0.25, 0.25, 0.3]}, {"shape": "cylinder", "size": [0.2, 0.3]}]
SENSORS = {"pose": {}, "lidar": {"rays": 48, "range": 3, "height": 0.05, "noise": 0.01}}
TEAMS = [["rover"], ["go2"], ["rover"], ["go2"], ["rover", "go2"]]


def episode(number):
    rng = random.Random(number)
    heading, length = rng.uniform(-math.pi, math.pi), rng.uniform(3.5, 5)

    def point(along, across):
        x, y = along * length, across + rng.uniform(-0.3, 0.3)
        return [
            round(x * math.cos(heading) - y * math.sin(heading), 2),
            round(x * math.sin(heading) + y * math.cos(heading), 2),
        ]

    team, robots = TEAMS[number % len(TEAMS)], {}
    for place, kind in enumerate(team):
        side = 1.4 * place - 0.7 * (len(team) - 1)
        robots[kind] = {
            "type": kind,
            "pos": point(0, side),
            "yaw": round(heading + rng.uniform(-1, 1), 2),
            "sensors": SENSORS,
        }
        if len(team) > 1:
            robots[kind]["goal"] = {"pos": point(1, side)}
    objects = [
        {**shape, "pos": point(along, rng.uniform(-0.5, 0.5))}
        for shape, along in zip(OBSTACLES, (0.35, 0.68), strict=True)
    ]
    goal = {} if len(team) > 1 else {"goal": {"pos": point(1, 0)}}
    return {
        "id": f"nav-{number:03}",
        "robots": robots,
        "objects": objects,
        **goal,
        "time_limit": 20,
        "seed": number,
    }


if __name__ == "__main__":
    lines = [json.dumps(episode(number)) + "\n" for number in range(100)]
    Path(__file__).with_name("navigation.jsonl").write_text("".join(lines))
