import json
import shutil
from pathlib import Path

import pytest
import torch

from abreast.policy import stress

RELEASED = Path(__file__).parents[1] / "stored" / "release-0.1" / "trained"


def test_the_go2_holds_under_mild_stress_and_breaks_under_severe(run):
    report = json.loads(run("eval go2-walk --stress --trials 4 --json --set episode_seconds=5"))
    rows = {(row["sweep"], row["value"]): row for row in report["outcomes"]}
    nominal = rows["nominal", None]
    assert nominal["success"] == 1 and 5 < nominal["peak_torque"] < 45.5 and nominal["peak_effort"] <= 1
    assert 0.1 < nominal["cost_of_transport"] < 3 and 3 < nominal["peak_speed"] < 30
    assert rows["latency", 10]["cost_of_transport"] == pytest.approx(nominal["cost_of_transport"], rel=0.2)
    assert rows["latency", 40]["terminated"] == 0
    assert rows["strength", 25]["success"] < 0.5 and report["breaks_at"]["strength"] < 85
    assert rows["noise", 16]["jitter"] > 2 * nominal["jitter"]
    assert rows["payload", 50]["peak_torque"] > nominal["peak_torque"]
    for severe in [("latency", 80), ("friction", 0.1), ("pushes", 2.5)]:
        assert rows[severe]["metrics"]["speed_error"] > 1.3 * nominal["metrics"]["speed_error"]
    assert Path("stress.png").read_bytes().startswith(b"\x89PNG")


def test_a_policy_that_only_stays_up_does_not_succeed(run):
    """This one has hardly been trained, and the success of its own task is not to fall."""
    shutil.copytree(RELEASED / "ppo", "old")
    report = json.loads(run("eval old --stress --trials 8 --json --set episode_seconds=0.5"))
    assert report["outcomes"][0]["terminated"] == 0 and report["outcomes"][0]["success"] < 0.5


@pytest.mark.parametrize("is_relative", [False, True])
def test_a_run_that_was_trained_around_a_fit_is_stressed_on_the_fitted_robot(run, monkeypatch, is_relative):
    values = {"armature": 0.07, "mass": 1.5, "strength": 0.8, "offset": 0.03}
    found = [(quantity, "FL_hip", value, True) for quantity, value in values.items()]
    found += [("delay", "", 0.02, True), ("strength", "FL_thigh", 0.5, False)]
    keys = "quantity", "of", "value", "is_determined"
    facts = {"version": 1, "estimates": [dict(zip(keys, x, strict=True), uncertainty=0.001) for x in found]}
    file = Path("fitted.xml") if is_relative else Path("fitted.xml").resolve()
    file.write_text(
        f"<mujoco><custom><text name='abreast_fit' data='{json.dumps(facts)}'/></custom></mujoco>"
    )
    briefly = "--iterations 1 --num-envs 4 --backend mujoco --no-compile"
    run(f"train go2-walk --fitted {file.as_posix()} {briefly} --out a")
    file.unlink()

    envs = []
    record = stress.Record
    monkeypatch.setattr(stress, "Record", lambda env: (envs.append(env), record(env))[1])
    report = json.loads(run("eval a --stress --trials 1 --json --set episode_seconds=0.1"))
    rows = [(row["sweep"], row["value"]) for row in report["outcomes"]]
    [env] = envs
    model = env.sim.model
    hip = model.joint("FL_hip")
    for drawn, expected in [
        (env.sim.param("dof_armature")[:, hip.dofadr[0]], 0.07),
        (env.sim.param("body_mass")[:, hip.bodyid[0]], 1.5 * model.body_mass[hip.bodyid[0]]),
        (env.motors.encoder_offset[:, :2], [0.03, 0]),
        (env.motors.strength[[0, rows.index(("strength", 25))], :2], [[0.8, 1], [0.2, 0.25]]),
        (env.motors.delay[[0, rows.index(("latency", 40))]] * model.opt.timestep, [0.02, 0.06]),
    ]:
        torch.testing.assert_close(drawn, torch.tensor(expected).to(drawn).expand_as(drawn))


def test_a_robot_with_no_free_base_is_spared_what_needs_one(run, caplog):
    run("train cartpole --iterations 1 --out pole")
    said = run("eval pole --stress --trials 2 --set episode_seconds=0.2 --plot pole.svg")
    assert "latency 40 ms" in said and "payload" not in said and "no payload and no pushes" in caplog.text
    assert Path("pole.svg").is_file()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--stress --backend lanes", "takes no --backend"),
        ("--plot a.png", "go with --stress"),
        ("--stress --plot a.py", ".png"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(run, flags, message):
    with pytest.raises(SystemExit, match=message):
        run(f"eval go2-walk {flags}")
