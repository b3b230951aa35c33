import json
import math
import random

import pytest
import yaml
from trips import trip

from abreast.episodes import Episode, EpisodeList, Goal, Robot

YAML = """
- id: première
  goal: {pos: [1, 2], radius: 5e-1}
  robots: &team
    rex:
      type: go2
      sensors:
        lidar: {rays: 8}
- id: 2
  robots: *team
"""


def test_python_json_lines_and_yaml_give_the_same_episodes(tmp_path):
    team = {"rex": Robot("go2", sensors={"lidar": {"rays": 8}})}
    expected = [Episode("première", team, goal=Goal((1, 2), 0.5)), Episode(2, team)]
    lines = [
        json.dumps(episode, ensure_ascii=False) for episode in yaml.safe_load(YAML.replace("5e-1", "0.5"))
    ]
    for name, text in {"a b.YML": YAML, "a b.jsonl": "\n\n".join(lines)}.items():
        (tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
        assert list(EpisodeList(tmp_path / name)) == list(EpisodeList(expected)) == expected


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (trip(0), "id: 0 is the id of an earlier episode"),
        (trip(1, time_limit=-1), "time_limit: Expected `float` > 0"),
        (trip(1, timelimit=1), "timelimit: there is no such field"),
        (trip(1, to=[1]), r"goal\.pos: Expected `array` of length >= 2"),
        (trip(1, "tank"), r"robots\.bot\.type: 'tank' is none of go2, g1, rover"),
        (trip(1, sensors=5), r"robots\.bot\.sensors: Expected"),
        (trip(1, sensors=["sonar"]), r"robots\.bot\.sensors\.sonar: 'sonar' is none of pose"),
        (trip(1, sensors={"lidar": {"rays": 0}}), r"robots\.bot\.sensors\.lidar\.rays: Expected `int` >= 1"),
        (
            trip(1, sensors={"lidar": {"beams": 9}}),
            r".*lidar\.beams: there is no such option; there are: rays",
        ),
        (trip(1, sensors={"camera": {"fovy": 60}}), r".*camera\.fovy: Expected `float` < 3.14"),
        (trip(1, controllers={"move_to": {"via": "wings"}}), r".*move_to\.via: there is no other controller"),
        (trip(1, controllers={"move_to": {"via": "follow_path"}}), r".*via: .* circle: move_to, follow_path"),
        (trip(1, controllers={"move_to": {"sped": 1}}), r".*sped: there is no such option; there are: speed"),
        (trip(1, metrics=["mine.py:Joy"]), r"metrics\..*there is no file"),
        (trip(1, objects=[{"shape": "box", "size": [1], "pos": [0, 0]}]), r"objects\.0: a box's size has 3"),
        (trip(1, objects=[{"shape": "cube"}]), r"objects\.0\.shape: .*there are: box, sphere"),
        (trip(1, scene="room.xml"), r"scene: there is no scene file .*room\.xml"),
        ({"id": 1}, "Object missing required field `robots`"),
    ],
)
def test_a_mistake_names_the_line_and_the_field(tmp_path, bad, message):
    (path := tmp_path / "trips.jsonl").write_text(f"{json.dumps(trip(0))}\n\n{json.dumps(bad)}")
    with pytest.raises(ValueError, match=f"trips.jsonl, line 3: {message}"):
        EpisodeList(path)
    with pytest.raises(ValueError, match=f"episode 1: {message}"):
        EpisodeList([trip(0), bad])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rays: 8", "rays: many", r"line 8: robots\.rex\.sensors\.lidar\.rays"),
        ("type: go2", "type: go2\n      yaw: north", r"line 7: robots\.rex\.yaw"),
        ("type: go2", "type: go2\n      type: rover", "'type' is given twice"),
        ("[1, 2]", "[1, 2", "not valid YAML.*line 3"),
    ],
)
def test_in_yaml_the_line_is_the_fields_own(tmp_path, old, new, message):
    (tmp_path / "trips.yaml").write_text(YAML.replace(old, new), "utf-8")
    with pytest.raises(ValueError, match=message):
        EpisodeList(tmp_path / "trips.yaml")


def test_poses_and_goals_are_not_part_of_the_model_and_only_shared_models_go_to_lanes():
    box = {"shape": "box", "size": [1, 1, 1]}
    episodes = [trip(i, to=(i, 1), objects=[{**box, "pos": [i, 5]}]) for i in range(200)]
    jobs = list(EpisodeList([*episodes, trip("other")], "auto").jobs())
    assert len({job.setup.key for job in jobs}) == 2 and [job.backend for job in jobs[-2:]] == [
        "auto",
        "mujoco",
    ]


def places(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places(value)


@pytest.mark.parametrize("seed", range(4))
def test_any_value_anywhere_is_read_or_else_refused_with_its_line(tmp_path, seed):
    rng, path, refused = random.Random(seed), tmp_path / "trips.jsonl", 0
    box = {"shape": "box", "size": [1, 1, 1], "pos": [3, 3], "mass": 1}
    sound = trip(
        1,
        sensors={"lidar": {"rays": 4}},
        controllers={"move_to": {"speed": 1}, "velocity": {}},
        objects=[box],
    )
    junk = [
        None,
        True,
        -1,
        0,
        10**30,
        1e308,
        math.nan,
        "",
        "<a/>\0",
        [],
        [[]],
        [None] * 3,
        {},
        {"": {}},
        {"type": 1},
    ]
    for _ in range(60):
        episode = json.loads(json.dumps(sound | {"metrics": ["time"], "seed": 1, "scene": "floor"}))
        holder, key = rng.choice(list(places(episode)))
        holder[key] = rng.choice(junk)
        path.write_text(f"{json.dumps(trip('first'))}\n{json.dumps(episode)}")
        try:
            assert len(list(EpisodeList(path))) == 2
        except ValueError as error:
            assert "trips.jsonl, line 2: " in str(error)
            refused += 1
    assert 30 < refused < 60


def test_yaml_reads_no_octal_or_minutes_into_an_id(tmp_path):
    ids = ["010", "1_2", "1:30", 12]
    (path := tmp_path / "a.yaml").write_text(
        "".join(f"- {{id: {i}, robots: {{a: {{type: rover}}}}}}\n" for i in ids)
    )
    assert [episode.id for episode in EpisodeList(path)] == ids


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.jsonl",
            '{"id": 1, "robots": {"a": {"type": "rover"}, "a": {"type": "go2"}}}',
            "'a' is given twice",
        ),
        ("a.jsonl", '{"scene": ' + "[" * 10**5, "nested too deeply"),
        ("a.yaml", "- &a [*a]", "alias within itself"),
        (
            "a.yaml",
            "- &a0 [1]\n" + "".join(f"- &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)),
            "written out",
        ),
    ],
    ids=["repeat", "deep", "loop", "aliases"],
)
def test_an_ambiguous_or_endless_file_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        EpisodeList(tmp_path / name)
