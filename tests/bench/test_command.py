import json

import numpy as np
import pytest

from abreast import bench
from abreast.bench.report import new_report, rate
from abreast.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(words):
        main(["bench", *words.split()])
        return capsys.readouterr().out

    return run


def test_two_runs_are_stored_and_compared(run):
    assert "until each call returns" in run("runtime cartpole --num-envs 8 --steps 9 --out a.json")
    assert "Synchronised" in run("runtime cartpole --num-envs 16 --steps 9 --synchronise --out b.json")
    report = bench.read_report("a.json")
    assert report["run"]["config"].items() >= {"substeps": 2, "solver": "newton"}.items()
    assert report["resources"]["peak_ram_gb"] > 0.05 and report["hardware"]["lanes"] in (4, 8, 16)
    said = run("compare a.json b.json")
    assert "±" in said and "run.num_envs differs: 8 and 16" in said and "measurement_mode differs" in said
    assert "environment_step_fps" in run("runtime gym:CartPole-v1 --num-envs 2 --steps 3")


def test_a_difference_is_told_from_noise():
    rng = np.random.default_rng(0)
    first, same, slower = (
        new_report("runtime", {}, fps=rate(1, rng.normal(mean, 0.1, 200))) for mean in (1, 1, 1.25)
    )
    (*_, ratio, noise), (*_, real, its_noise) = (
        bench.compare(first, x).ratios["fps"] for x in (same, slower)
    )
    assert abs(ratio - 1) < noise < 0.05 and abs(real - 0.8) < its_noise < 0.05


def test_train_tells_the_time_to_a_score(run):
    run("train cartpole --num-envs 8 --iterations 3 --score -100 --out t.json")
    learning = bench.read_report("t.json")["learning"]
    run("train cartpole --num-envs 8 --iterations 2 --learner rsl_rl --out r.json")
    runs = [bench.read_report(name)["run"] for name in ("t.json", "r.json")]
    ran = [(own["framework"], own["config"]["learner"]) for own in runs]
    assert ran == [("abreast", "compiled"), ("rsl_rl", "rsl_rl")]
    assert learning["time_to_score_s"] == learning["elapsed_s"][0]
    assert len(learning["series_per_iter"]["step/reward"]) == 3
    assert "never reached 100" in run("train cartpole --num-envs 8 --iterations 2 --score 100")


def test_play_judges_the_shipped_policy(run):
    run("play go2-walk --num-envs 2 --out p.json")
    report = bench.read_report("p.json")
    assert (report["success_rate"], report["ep_length"]["mean"]) == (1, 1000)


@pytest.mark.slow
def test_startup_has_a_cold_start_and_a_cached_one(run):
    run("startup cartpole --num-envs 4 --repeats 1 --out s.json")
    for phases in bench.read_report("s.json")["startup_time_s"].values():
        assert list(phases) == ["python_imports", "scene", "env_creation", "first_step", "compile"]
        assert 0 < phases["compile"]["mean"] < phases["env_creation"]["mean"] + phases["first_step"]["mean"]


@pytest.mark.parametrize("subject", ["go2", "cartpole"])
def test_a_sweep_draws_a_plot(run, tmp_path, subject):
    run(f"sweep {subject} --num-envs 2 8 --threads 1 --steps 2 --plot s.png --out s.json")
    assert len(bench.read_report("s.json")["points"]) == 4
    assert (tmp_path / "s.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": "abreast-bench', "is damaged"),
        ("[]", "does not describe"),
        (json.dumps({"format": "abreast-benchmark", "version": 2}), "upgrade Abreast"),
    ],
)
def test_a_bad_report_is_named(run, tmp_path, content, message):
    (tmp_path / "bad.json").write_text(content)
    with pytest.raises(SystemExit, match=f"bad.json.*{message}"):
        run("compare bad.json bad.json")
