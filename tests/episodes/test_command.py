import json
import math
import subprocess
import sys
from pathlib import Path

import imageio_ffmpeg
import pytest
from trips import by_id, mixed, trip

from abreast.cli import main
from abreast.episodes import EpisodeList
from abreast.episodes.comparison import paired
from abreast.episodes.results import FORMAT

EXAMPLE = Path(__file__).parents[2] / "examples" / "episodes" / "navigation.jsonl"


@pytest.fixture(autouse=True)
def trips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("trips.jsonl").write_text("".join(json.dumps(episode) + "\n" for episode in mixed(4)))


def results(path="results.jsonl"):
    return by_id(map(json.loads, Path(path).read_text().splitlines()))


def test_it_carries_on_after_an_interruption_in_mid_line(capsys):
    main(["episodes", "trips.jsonl"])
    whole, lines = results(), Path("results.jsonl").read_text().splitlines(keepends=True)
    Path("results.jsonl").write_text(
        lines[0].replace('"success", "backend"', '"kept", "backend"') + lines[1][:70]
    )
    main(["episodes", "trips.jsonl"])
    first = json.loads(lines[0])["id"]
    assert results() == whole | {first: whole[first] | {"end": "kept"}}
    assert "4 episodes are in results.jsonl: 3 success, 1 kept" in capsys.readouterr().out


def test_a_file_that_holds_something_else_is_left_alone():
    for content in (Path("trips.jsonl").read_text(), "my notes"):
        Path("out").write_text(content)
        with pytest.raises(SystemExit, match="left alone"):
            main(["episodes", "trips.jsonl", "--out", "out"])
        assert Path("out").read_text() == content


def test_results_are_not_carried_on_from_other_episodes_agents_or_engines():
    Path("trips.jsonl").write_text(json.dumps(trip(0, time_limit=0.1)))
    Path("longer.jsonl").write_text(json.dumps(trip(0, time_limit=0.2)))
    Path("mine.py").write_text("act = lambda *_: {}")
    main(["episodes", "trips.jsonl"])
    Path("twice.jsonl").write_text(Path("results.jsonl").read_text() * 2)
    Path("empty.jsonl").touch()
    for words, message in {
        "longer.jsonl": "another version of it",
        "trips.jsonl --agent mine.py:act": r"another --agent \(abreast.episodes:head_for_goal\)",
        "trips.jsonl --backend lanes": r"another --backend \(mujoco\)",
        "trips.jsonl --out twice.jsonl": "line 2 is a second result",
        "empty.jsonl": "holds no episodes",
    }.items():
        with pytest.raises(SystemExit, match=message):
            main(["episodes", *words.split()])


def test_each_id_gets_a_video_of_its_own():
    ids = [1, "1", "x" * 300]
    Path("trips.jsonl").write_text("\n".join(json.dumps(trip(id_, time_limit=0.04)) for id_ in ids))
    main(["episodes", "trips.jsonl", "--videos", "films"])
    assert len(list(Path("films").iterdir())) == 3


def test_it_says_that_finished_episodes_are_not_filmed(capsys):
    Path("trips.jsonl").write_text(json.dumps(trip(0, time_limit=0.04)))
    main(["episodes", "trips.jsonl"])
    main(["episodes", "trips.jsonl", "--videos", "films"])
    assert "films only the others" in capsys.readouterr().out and not Path("films").exists()


def test_an_agent_class_from_a_file_and_videos_under_safe_names():
    Path("trips.jsonl").write_text(json.dumps(trip("../a b", time_limit=0.3)))
    Path("mine.py").write_text(
        "class Ahead:\n  def __call__(self, *_): return {'bot': {'velocity': [0.5, 0, 0]}}"
    )
    main(["episodes", "trips.jsonl", "--agent", "mine.py:Ahead", "--videos", "films"])
    [film] = Path("films").iterdir()
    assert (
        results()["../a b"]["metrics"]["path_length"] > 0.05
        and len(list(imageio_ffmpeg.read_frames(film))) == 1 + 4
    )


@pytest.mark.slow
def test_the_example_mostly_succeeds_and_ray_is_not_imported():
    assert sum(len(episode.robots) == 2 for episode in EpisodeList(EXAMPLE)) == 20
    Path("five.jsonl").write_text("\n".join(EXAMPLE.read_text().splitlines()[:5]))
    script = "from abreast.cli import main; main(['episodes', 'five.jsonl']); "
    script += "import sys; assert 'ray' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert sum(result["metrics"]["success"] for result in results().values()) >= 4


def test_more_workers_than_fit_fail_at_once_with_the_numbers():
    with pytest.raises(SystemExit, match=r"9999 workers with 1 CPUs .* this machine has \d+ CPUs"):
        main(["episodes", "trips.jsonl", "--workers", "9999"])


@pytest.mark.xdist_group("ray")
@pytest.mark.slow
def test_a_local_ray_keeps_to_loopback_and_takes_the_users_files_to_its_workers():
    Path("mine.py").write_text("""if True:
        import psutil
        from abreast.episodes import Metric

        class Loopback(Metric):
            def result(self, progress):
                driver = next(p for p in psutil.Process().parents() if "episodes" in p.cmdline())
                sockets = [s for p in [driver, *driver.children(True)] for s in p.net_connections()]
                ends = [end.ip for s in sockets for end in (s.laddr, s.raddr) if end]
                return len(ends) > 9 and all(ip.endswith(("127.0.0.1", "::1")) for ip in ends)
        """)
    Path("trips.jsonl").write_text(json.dumps(trip(0, metrics={"loopback": {"type": "mine.py:Loopback"}})))
    subprocess.run([sys.executable, "-m", "abreast", "episodes", "trips.jsonl", "--workers", "1"], check=True)
    assert results()[0]["metrics"] == {"loopback": 1}


def test_compare_pairs_two_agents_results_by_episode(tmp_path, capsys):
    def write(name, times, **changes):
        header = {"format": "abreast-episode-result", "version": 1, "end": "success", "digest": "a"}
        lines = [header | {"id": i, "metrics": {"success": 1, "time": x}} | changes for i, x in times.items()]
        (tmp_path / name).write_text("\n".join(map(json.dumps, lines)))
        return str(tmp_path / name)

    slow = write("slow.jsonl", {i: 10.0 * i for i in range(51)})
    quick = write("quick.jsonl", {i: 10.0 * i - 1 + 0.1 * (-1) ** i for i in reversed(range(50))})
    main(["compare", slow, quick, "--json"])
    report = json.loads(capsys.readouterr().out)
    time, success = (report["differences"][quick][name] for name in ("time", "success"))
    assert (report["episodes"], report["left_out"]) == (50, 1) and report["results"][slow]["time"][
        "low"
    ] < 210
    assert list(time.values()) == pytest.approx([-1, -1.028, -0.972], abs=0.001)
    assert success["low"] < success["mean"] == 0 < success["high"] < 0.05
    main(["compare", slow, quick])
    assert "-1 (-1.028 to -0.972)" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="different episodes under the id 0"):
        main(["compare", slow, write("other.jsonl", {0: 1}, digest="b")])


def test_a_metric_that_is_not_finite_is_left_out_of_a_comparison(tmp_path, caplog):
    for name, gap in (("a", 1.0), ("b", math.inf)):
        result = {**FORMAT.header, "id": 7, "end": "success", "metrics": {"time": 2.0, "gap": gap}}
        (tmp_path / name).write_text(json.dumps(result))
    assert list(paired([tmp_path / "a", tmp_path / "b"]).differences[0]) == ["time"]
    assert "gap is left out" in caplog.text and "episode 7" in caplog.text
