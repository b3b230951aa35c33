"""Logs come from plain MuJoCo, with values that the fit is not told."""

import contextlib
import dataclasses
import io
import shutil
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch
from robots import quadruped

import abreast
from abreast.cli import main
from abreast.env import Motors, Normal
from abreast.fit import replay
from abreast.fit.log import read_log
from abreast.fit.result import read_estimates
from abreast.fit.rig import held_still, set_servos
from abreast.fit.unknowns import unknowns_of
from abreast.policy import Run
from abreast.scene import load_model
from abreast.tasks.fitted import centred_on
from abreast.tasks.registry import load_task

GAINS = ["--fixed-base", "--kp", "20", "--kd", "0.8"]
DELAY = 0.012
RANGES = {
    "armature": (0.01, 0.04),
    "damping": (0.05, 0.4),
    "friction": (0.1, 0.6),
    "strength": (0.85, 1.1),
    "offset": (-0.04, 0.04),
}


def command(*words):
    with contextlib.redirect_stdout(io.StringIO()) as said:
        main(list(map(str, words)))
    return " ".join(said.getvalue().split())


def played(model, times, targets):
    data, positions = mujoco.MjData(model), []
    data.qpos = targets[0]
    for time, target in zip(times, targets, strict=True):
        while data.time < time - model.opt.timestep / 2:
            mujoco.mj_step(model, data)
        positions.append(data.qpos.copy())
        data.ctrl = target
    return np.array(positions)


@dataclasses.dataclass
class Trial:
    folder: Path
    joints: list
    truth: dict
    table: np.ndarray

    @property
    def header(self):
        return ["time", *(f"{x}.{signal}" for signal in ("target", "position") for x in self.joints)]

    def save(self, path, table=None, header=None, **options):
        header = options.get("delimiter", ",").join(header or self.header)
        table = self.table if table is None else table
        np.savetxt(path, table, **{"fmt": "%.6f", "delimiter": ",", **options}, header=header, comments="")
        return path


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("trial"), np.random.default_rng(0)
    command("excite", "go2", *GAINS, "--seconds", 12, "--out", folder / "sweep.csv")
    sweep = np.loadtxt(folder / "sweep.csv", delimiter=",", skiprows=1)
    spec = held_still("go2", fixed_base=True)
    spec.option.timestep = 0.0025
    truth = {("delay", ""): DELAY}
    for joint, servo in zip(spec.joints, spec.actuators, strict=True):
        own = {name: rng.uniform(*ends) for name, ends in RANGES.items()}
        joint.armature, joint.damping[0], joint.frictionloss = (
            own["armature"],
            own["damping"],
            own["friction"],
        )
        joint.ref = own["offset"]
        servo.set_to_position(kp=20 * own["strength"], kv=0.8 * own["strength"])
        servo.delay, servo.nsample, servo.interp = DELAY, 8, 1
        truth |= {(name, joint.name): value for name, value in own.items()}
    positions = played(spec.compile(), sweep[:, 0], sweep[:, 1:])
    noisy = positions + rng.normal(0, 0.002, positions.shape)
    made = Trial(folder, [joint.name for joint in spec.joints], truth, np.hstack([sweep, noisy]))
    made.save(folder / "log.csv")
    return made


@pytest.fixture(scope="module")
def fitted(trial):
    said = command("fit", "go2", trial.folder / "log.csv", *GAINS, "--out", trial.folder / "fitted.xml")
    assert "that were held out" in said and (trial.folder / "fitted.png").stat().st_size > 10_000
    return trial.folder / "fitted.xml"


def test_known_values_come_back_within_their_uncertainty(trial, fitted):
    estimates = {(x.quantity, x.of): x for x in read_estimates(fitted)}
    assert estimates.keys() == trial.truth.keys()
    misses = np.array([abs(x.value - trial.truth[place]) / x.uncertainty for place, x in estimates.items()])
    assert (misses < 1).mean() > 0.9 and misses.max() < 2 and np.median(misses) > 0.1
    assert estimates["delay", ""].uncertainty < 0.001
    assert all(x.is_determined for x in estimates.values() if x.quantity != "offset")


def test_the_file_follows_the_log_in_plain_mujoco(trial, fitted):
    times, targets, positions = np.split(trial.table, [1, 13], axis=1)
    errors = played(mujoco.MjModel.from_xml_path(str(fitted)), times[:, 0], targets) - positions
    assert np.sqrt(np.mean(errors**2)) < 0.0023


def test_what_the_log_cannot_tell_is_named(trial, tmp_path):
    """One leg is logged. A motor's gains and its link's mass can grow together, and nothing shows it."""
    kept = [0, 1, 2, 3, 13, 14, 15]
    log = trial.save(tmp_path / "leg.csv", trial.table[:, kept], [trial.header[i] for i in kept])
    said = command("fit", "go2", log, *GAINS, "--masses", "--gains", "--out", tmp_path / "leg.xml")
    assert "cannot determine the kd of any joint" in said and "cannot determine the mass of FL_hip" in said
    for quantity, joint, value, uncertainty, _ in read_estimates(tmp_path / "leg.xml"):
        truth = trial.truth.get(("strength" if quantity in ("kp", "kd") else quantity, joint), 1)
        assert abs(value - truth) < 1.5 * uncertainty
    model, plain = load_model(tmp_path / "leg.xml"), load_model("go2")
    scales = {x.of: x.value for x in read_estimates(tmp_path / "leg.xml") if x.quantity == "mass"}
    assert model.body("FL_calf").mass == pytest.approx(scales["FL_calf"] * plain.body("FL_calf").mass, 1e-4)
    assert model.joint("RR_calf").armature == plain.joint("RR_calf").armature
    with abreast.make("go2-walk", 2, backend="mujoco", compile=False, fitted=tmp_path / "leg.xml") as env:
        assert env.step(torch.zeros(2, 12)).reward.isfinite().all()


def test_training_is_centred_on_the_fit_and_the_run_keeps_it(trial, fitted, tmp_path):
    copied = shutil.copy(fitted, tmp_path)
    brief = ["--iterations", 1, "--num-envs", 8, "--backend", "mujoco", "--no-compile"]
    command("train", "go2-walk", "--fitted", copied, *brief, "--out", tmp_path / "run")
    Path(copied).unlink()
    with Run.open(tmp_path / "run").make_env(256, backend="mujoco", compile=False) as env:
        env.reset()
        drawn = {
            "armature": env.sim.param("dof_armature")[:, 6:],
            "friction": env.sim.param("dof_frictionloss")[:, 6:],
            "damping": env.sim.param("dof_damping")[:, 6:],
            "strength": env.motors.strength,
            "offset": env.motors.encoder_offset,
        }
        assert env.motors.delay.float().mean() == pytest.approx(1, abs=0.2)
    for estimate in (x for x in read_estimates(fitted) if x.of and x.is_determined):
        values = drawn[estimate.quantity][:, trial.joints.index(estimate.of)]
        assert abs(values.mean() - estimate.value) < 0.25 * values.std()
    with pytest.raises(ValueError, match="of another robot: the task's has no joint FL_hip"):
        abreast.make("cartpole", fitted=fitted)


def test_a_log_is_read_as_people_save_it(trial, tmp_path):
    model, rng, table = load_model("go2"), np.random.default_rng(0), trial.table
    clean = read_log(trial.folder / "log.csv", model)

    def assert_like_clean(path, tolerance=1e-5, **options):
        log = read_log(path, model, **options)
        order = [log.joints.index(name) for name in clean.joints]
        assert log.period == clean.period and log.is_known.all()
        for own, expected in ((log.positions, clean.positions), (log.targets, clean.targets)):
            assert np.sqrt(np.mean((own[:2390, order] - expected[:2390]) ** 2)) < tolerance

    file, order = tmp_path / "log.csv", rng.permutation(25)
    header = [trial.header[i].replace(".", "_joint/").upper() for i in order]
    assert_like_clean(trial.save(file, table[:, order], header, delimiter="\t", newline="\r\n"))
    file.write_text(trial.save(file, delimiter=";").read_text().replace(".", ",") + "12,005;0,1", "utf-8-sig")
    assert_like_clean(file)
    header = ["stamp_ms", *(f"{kind}[{i}]" for kind in ("goal", "q") for i in range(12))]
    trial.save(file, table * [1000, *[180 / np.pi] * 24] + np.eye(25)[0] * 1.8e12, header)
    assert_like_clean(file, columns={"position": "q[{index}]", "target": "goal[{index}]"}, degrees=True)
    assert_like_clean(trial.save(file, np.repeat(table, rng.integers(1, 3, len(table)), axis=0)))

    is_kept = (rng.random(len(table)) > 0.05) | (table[:, 0] == 0)
    uneven = table[is_kept] + np.eye(25)[0] * np.r_[0, rng.uniform(-5e-4, 5e-4, is_kept.sum() - 1)][:, None]
    assert_like_clean(trial.save(file, uneven), tolerance=0.002)
    alternating = np.repeat(table, 2, axis=0)
    alternating[::2, 1:13] = alternating[1::2, 13:] = np.nan
    file.write_text(trial.save(file, alternating).read_text().replace("nan", ""))
    assert_like_clean(file)
    file.write_text(trial.save(file, alternating).read_text().replace("nan", "NA"))
    assert_like_clean(file)
    gapped = read_log(trial.save(file, np.delete(table, slice(1000, 1100), 0)), model)
    assert 100 <= (~gapped.is_known).sum() <= 102 and not gapped.is_known[1000:1100].any()


def test_a_log_that_cannot_be_right_gets_a_message(trial, tmp_path):
    table, file = trial.table, tmp_path / "log.csv"
    renamed = [name.replace("FL_calf", "left_knee") for name in trial.header]
    for given, why in [
        ((table * [1, *[180 / np.pi] * 24],), "in degrees.*--degrees"),
        ((table * [1, *[-1] * 24],), "another robot.*calf goes from"),
        ((table, renamed), "another robot.*left_knee.target"),
        ((table * [1000, *[1] * 24],), "5 s apart.*--time-unit"),
        ((table * [0.001, *[1] * 24],), "5e-06 s apart.*--time-unit"),
        ((np.vstack([table, table]),), "goes back from 12 to 0"),
        ((table[:, :-1], trial.header[:-1]), "no column RR_calf.position"),
        ((table[:, 1:], trial.header[1:]), "column named time"),
        ((table[:600],), "too short"),
    ]:
        with pytest.raises(SystemExit, match=why):
            command("fit", "go2", trial.save(file, *given), *GAINS, "--out", tmp_path / "fitted.xml")
    with pytest.raises(SystemExit, match="--fixed-base"):
        command("fit", "go2", trial.folder / "log.csv")
    assert not (tmp_path / "fitted.xml").exists()


def test_a_motor_becomes_a_servo_with_its_own_limit():
    spec = mujoco.MjSpec.from_string("""<mujoco>
      <worldbody><body><joint name="a"/><geom size="0.1"/></body></worldbody>
      <actuator><motor joint="a" gear="-4" ctrlrange="-1 2"/></actuator></mujoco>""")
    with pytest.raises(ValueError, match="no position servo on a"):
        set_servos(spec.copy(), ["a"], [], [])
    set_servos(spec, ["a"], [10], [0])
    data = mujoco.MjData(model := spec.compile())
    for target, torque in ((0.1, 1), (3, 4), (-3, -8)):
        data.ctrl = target
        mujoco.mj_forward(model, data)
        assert data.qfrc_actuator == pytest.approx(torque)


def test_a_urdf_with_meshes_gives_a_file_that_opens_elsewhere(tmp_path):
    urdf = quadruped(tmp_path / "robot")
    command("excite", urdf, *GAINS, "--seconds", 7, "--hz", 100, "--out", tmp_path / "sweep.csv")
    names = (tmp_path / "sweep.csv").read_text().partition("\n")[0].split(",")
    sweep = np.loadtxt(tmp_path / "sweep.csv", delimiter=",", skiprows=1)
    joints = [name.removesuffix(".target") for name in names[1:]]
    set_servos(spec := held_still(urdf, fixed_base=True), joints, [20], [0.8])
    spec.option.timestep = 0.0025
    table = np.hstack([sweep, played(spec.compile(), sweep[:, 0], sweep[:, 1:])])
    Trial(tmp_path, joints, {}, table).save(tmp_path / "log.csv")
    command("fit", urdf, tmp_path / "log.csv", *GAINS, "--out", tmp_path / "out" / "fitted.xml")
    brief = [
        "--iterations",
        1,
        "--num-envs",
        8,
        "--backend",
        "mujoco",
        "--no-compile",
        "--out",
        tmp_path / "run",
    ]
    command("train", "walk", "--robot", urdf, "--fitted", tmp_path / "out" / "fitted.xml", *brief)
    assert "fitted_friction" in Run.open(tmp_path / "run").task().randomise
    shutil.rmtree(tmp_path / "robot")
    model = load_model(Path(shutil.move(tmp_path / "out", tmp_path / "moved")) / "fitted.xml")
    assert (
        model.nmesh
        and np.abs(played(model, sweep[:, 0], sweep[:, 1:]) - table[:, len(names) :]).max() < 0.005
    )


def test_a_fitted_file_is_no_scene_for_another_fit(trial, fitted, tmp_path):
    with pytest.raises(SystemExit, match="is the result of a fit"):
        command("fit", fitted, trial.folder / "log.csv", "--out", tmp_path / "again.xml")


def test_a_sweep_keeps_to_the_pose_that_is_given(tmp_path):
    sweep = ["excite", "go2", *GAINS, "--seconds", 6, "--out", tmp_path / "sweep.csv", "--pose"]
    command(*sweep, "FL_calf=-1.05")
    calf = np.loadtxt(tmp_path / "sweep.csv", delimiter=",", skiprows=1)[:, 3]
    assert calf[0] == -1.05 and calf.max() < load_model("go2").joint("FL_calf").range[1]
    with pytest.raises(SystemExit, match=r"FL_calf goes from -2.72 to -0.838, not to 3"):
        command(*sweep, "FL_calf=3")


@pytest.fixture
def two_legs(tmp_path):
    """Each hip overlaps the torso, as MuJoCo allows a link and its parent to."""
    legs = "".join(
        f"""<body pos="0 {y} 0"><joint name="{name}" axis="1 0 0" armature="0.01"/>
        <geom pos="0 0 -0.03" size="0.04" mass="0.1"/>
        <geom fromto="0 0 0 0 0 -0.3" type="capsule" size="0.01"/>
        </body>"""
        for name, y in (("left", 0.1), ("right", -0.1))
    )
    (path := tmp_path / "legs.xml").write_text(
        f"""<mujoco><worldbody><body name="torso"><freejoint/>
        <body name="shell"><geom type="box" size="0.1 0.1 0.05"/></body>{legs}</body></worldbody>
        <actuator><motor joint="right" gear="-9" ctrlrange="-1 1"/>
        <motor joint="left" gear="9" ctrlrange="-1 1"/>
        </actuator></mujoco>"""
    )
    return path


def test_a_base_that_is_held_does_not_begin_to_rub_on_its_hips(two_legs):
    model = held_still(two_legs, fixed_base=True).compile()
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    assert data.ncon == 0


def test_a_sweep_is_judged_from_its_own_pose(two_legs, tmp_path):
    sweep = ["excite", two_legs, *GAINS, "--seconds", 6, "--out", tmp_path / "sweep.csv"]
    said = command(*sweep, "--amplitude", 0.01, "--pose", "left=1.57")
    model = load_model(two_legs)
    weight = 9.81 * model.body_mass[-1] * -model.body_ipos[-1, 2]
    assert float(said.split("takes up to ")[1].split()[0]) == pytest.approx(weight, rel=0.5)
    with pytest.raises(SystemExit, match="touches"):
        command(*sweep, "--pose", "left=-0.31", "right=0.31")


def test_windows_give_the_same_errors_in_several_calls_as_in_one(trial, monkeypatch):
    set_servos(spec := held_still("go2", fixed_base=True), trial.joints, [20], [0.8])
    spec.option.timestep = 0.0025
    model = spec.compile()
    unknowns = unknowns_of(model, trial.joints, masses=False, gains=False)
    player = replay.Replay(model, read_log(trial.folder / "log.csv", model), unknowns, threads=1)
    candidates = np.array([[x.guess + share * x.spread for x in unknowns] for share in (0, 0.1)])
    at_once = player.errors(candidates, player.starts)
    monkeypatch.setattr(replay, "_MOST_BYTES", 2**19)
    np.testing.assert_array_equal(player.errors(candidates, player.starts), at_once)


def test_training_counts_a_motors_own_armature_once_and_keeps_the_spread_of_what_is_unknown(fitted):
    model = load_model("go2")
    model.actuator_armature[0] = 0.005
    motors = Motors(encoder_offset=Normal(0, 0.1))
    task = centred_on(fitted, dataclasses.replace(load_task("go2-walk"), scene=model, motors=motors))
    estimates = read_estimates(fitted)
    draw = task.randomise["fitted_armature"].distribution
    [whole] = (x.value for x in estimates if (x.quantity, x.of) == ("armature", "FL_hip"))
    assert np.mean([draw.low[0], draw.high[0]]) == pytest.approx(whole - 0.005)
    unknown = [x.is_determined for x in estimates if x.quantity == "offset"].index(False)
    assert task.motors.encoder_offset.high[unknown] == pytest.approx(0.1 * 3**0.5, rel=0.01)
