import dataclasses

import mujoco
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from robots import arm, hexapod, quadruped, save, save_mesh, wheeled
from tasks import idle

import abreast
from abreast.scene import g1, go2
from abreast.scene.legged import RobotOptions, prepare


def prepared(path, **options):
    spec, walker = prepare(RobotOptions(str(path), **options))
    return spec.compile(), walker


def test_the_built_in_go2_is_found_to_be_what_it_says():
    model, walker = prepared("go2")
    for name, known in dataclasses.asdict(go2.WALKER).items():
        assert getattr(walker, name) == (
            pytest.approx(known, rel=0.04) if isinstance(known, float) else known
        )
    assert_allclose(model.actuator_biasprm[:, 1:3], [[-30, -0.7]] * 12, rtol=0.01)
    assert model.jnt_actfrcrange[1:4, 1].tolist() == [23.7, 23.7, 45.43]


@pytest.mark.parametrize(
    ("rpy", "axes"),
    [
        ("0 0 0", []),
        ("-1.5708 0 0", ["its +x is forward, and its +y is up"]),
        ("0 0 1.5708", ["its +y is forward, and its +z is up"]),
    ],
    ids=["0 0 0", "-1.5708 0 0", "0 0 1.5708"],
)
def test_a_urdf_stands_on_its_feet_on_lanes(tmp_path, caplog, rpy, axes):
    env = abreast.make("walk", 8, "lanes", robot=str(quadruped(tmp_path, rpy=rpy)))
    touching = [not idle(env).terminated.any() and env.contacts["feet"].touching for _ in range(30)]
    assert torch.stack(touching)[10:].float().mean() > 0.8
    assert env.sim.model.body_mass.sum() == pytest.approx(11.1)
    for said in (
        "feet: vorn_links_wade",
        "mirror: links rechts",
        "gains: kp",
        "fitted",
        "self-collision off",
        *axes,
    ):
        assert said in caplog.text
    assert torch.equal(env.mirror.actions(torch.arange(13.0))[:4], torch.tensor([0, -4, 5, 6.0]))


@pytest.mark.parametrize(
    ("knee", "signs"), [("-2.7 -.6", [-1] * 4), (".6 2.7", [1] * 4), ("-9 9", [-1, -1, 1, 1])]
)
def test_knees_bend_as_their_limits_allow_and_else_inwards(tmp_path, knee, signs):
    model, walker = prepared(quadruped(tmp_path, knee))
    assert_allclose(model.key_qpos[0, 10::3], [1.5 * sign for sign in signs], atol=0.1)
    assert walker.trot == [1, -1, -1, 1]


def test_the_built_in_g1_is_found_to_be_what_it_says():
    model, walker = prepared("g1")
    for name in ("feet", "trot", "steady", "upper", "knees"):
        assert sorted(getattr(walker, name)) == sorted(getattr(g1.WALKER, name))
    assert walker.knees == g1.WALKER.knees and walker.height == pytest.approx(g1.WALKER.height, abs=0.01)
    assert_allclose(model.geom("left_foot").size[:2], [0.09, 0.03], atol=1e-3)


def test_a_humanoid_without_a_pose_stands_on_level_soles_under_its_weight(tmp_path):
    spec = g1.g1()
    spec.delete(spec.keys[0])
    model, walker = prepared(save(tmp_path / "g1.xml", spec.to_xml()))
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_forward(model, data)
    assert 0.3 < data.joint("left_knee").qpos[0] < 0.8
    for foot in map(data.geom, walker.feet):
        assert foot.xmat[8] > 0.9999 and foot.xpos[0] == pytest.approx(data.subtree_com[1, 0], abs=0.01)


@pytest.mark.parametrize(("robot", "trot"), [(hexapod, [1, -1, -1, 1, 1, -1]), (wheeled, [1, -1, -1, 1])])
def test_a_hexapod_and_a_robot_on_wheels_stand_on_all_their_feet(tmp_path, robot, trot):
    env = abreast.make("walk", 8, "mujoco", robot=str(robot(tmp_path)))
    touching = [not idle(env).terminated.any() and env.contacts["feet"].touching for _ in range(30)]
    assert torch.stack(touching)[10:].float().mean() > 0.8
    assert env.task.metadata["robot"]["trot"] == trot


def test_wheels_roll_at_the_speed_that_they_are_given(tmp_path):
    model, walker = prepared(wheeled(tmp_path))
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    is_wheel = np.isin([model.actuator(i).name for i in range(model.nu)], walker.wheels)
    data.ctrl[is_wheel] = 5
    # With no policy to hold them, soft legs let their wheels roll apart.
    model.actuator_gainprm[~is_wheel] *= 5
    model.actuator_biasprm[~is_wheel] *= 5
    mujoco.mj_step(model, data, 150)
    speeds = [data.joint(name).qvel[0] for name in walker.wheels]
    assert_allclose(speeds, 5, rtol=0.1)
    assert data.qvel[0] == pytest.approx(0.08 * sum(speeds) / 4, rel=0.1)


def test_a_weak_robot_stands_taller_and_one_too_weak_is_told_where(tmp_path, caplog):
    def with_torque(effort):
        text = quadruped(tmp_path).read_text("utf-8").replace('effort="20"', f'effort="{effort}"')
        return prepared(save(tmp_path / "weak.urdf", text))[1]

    assert with_torque(6).height > 1.1 * with_torque(20).height and "too weak" not in caplog.text
    with_torque(3)
    assert "may be too weak to walk" in caplog.text
    # A quarter of 11 kg, 8 cm from the knee, less what the shin weighs.
    with pytest.raises(ValueError, match=r"cannot hold itself up.*wade_joint' needs 1\.9\d N m and has 1\b"):
        with_torque(1)


def test_a_robot_that_is_refused_is_told_what_was_assumed(tmp_path, caplog):
    with pytest.raises(ValueError, match="cannot hold itself up"):
        prepared(mjcf(tmp_path, '<default><general gear=".01"/></default>' + key("home", 0.9, -1.8)))
    assert "stands as in key 'home'" in caplog.text


def test_each_thing_can_be_overridden(tmp_path):
    feet = tuple(f"{end}_{side}_wade" for side in ("rechts", "links") for end in ("vorn", "hinten"))
    options = {"base": "trunk", "feet": feet, "pose": {".*wade.*": -1.2}, "kp": 44, "kd": 2, "armature": 0.03}
    model, walker = prepared(quadruped(tmp_path), mirror={"_l": "_r"}, self_collision=True, **options)
    assert (tuple(walker.feet), walker.mirror) == (feet, {"_l": "_r"})
    assert model.key_ctrl[0, 3::3].tolist() == [-1.2] * 4 and model.actuator_biasprm[0, 1:3].tolist() == [
        -44,
        -2,
    ]
    assert model.dof_armature[6] == 0.03 and model.geom(feet[0]).conaffinity == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feet": ("vorn_links_wad",)}, "try 'vorn_links_wade'"),
        ({"feet": ("trunk",)}, "not at the end of a leg"),
        ({"base": "tail"}, "free joint"),
        ({"pose": {"vorn_links_wade_joint": 1}}, "its range is -2.7 to -0.6"),
        ({"pose": {"knee": 1}}, "no joint matches 'knee'"),
        ({"kp": -1}, "kp must be a number"),
    ],
)
def test_a_bad_option_is_named(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        prepared(quadruped(tmp_path), **options)


def test_an_arm_is_no_quadruped(tmp_path):
    with pytest.raises(ValueError, match=r"two or more legs.*found: lower"):
        prepared(save(tmp_path / "arm.urdf", arm()))


def test_a_config_file_as_people_save_it(tmp_path):
    urdf, path = quadruped(tmp_path / "mein Hund"), tmp_path / "größe 1.toml"
    text = 'robot = "mein Hund/hund.urdf"\r\nkp = 25\r\n[pose]\r\n"vorn_links_hüfte_joint" = 0.1\r\n'
    path.write_bytes(text.encode("utf-8-sig"))
    assert RobotOptions.read(path) == RobotOptions(str(urdf), kp=25, pose={"vorn_links_hüfte_joint": 0.1})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"kq = 1", "no option 'kq'"),
        (b'kp = "25"', "kp must be a number"),
        (b'feet = "FL"', "feet must be a list"),
        (b"\nkp = 2,5", "line 2"),
        ('base = "ü"'.encode("cp1252"), "UTF-8"),
    ],
)
def test_a_mistake_in_a_config_file_is_named(tmp_path, content, message):
    (tmp_path / "bot.toml").write_bytes(content)
    with pytest.raises(ValueError, match=f"bot.toml.*{message}"):
        RobotOptions.read(tmp_path / "bot.toml")


def mjcf(folder, more="", world=""):
    """With torque motors, no floor, and no names on its geoms."""
    legs, motors, bone = "", "", '<geom type="capsule" fromto="0 0 0 0 0 -.2" size=".02"/>'
    for leg, at in {"FL": ".2 .1", "FR": ".2 -.1", "RL": "-.2 .1", "RR": "-.2 -.1"}.items():
        legs += f"""<body pos="{at} 0"><joint name="{leg}_hip" axis="0 1 0"/>{bone}
            <body name="{leg}_shin" pos="0 0 -.2">{bone}
            <joint name="{leg}_knee" axis="0 1 0" range="-150 -30"/></body></body>"""
        motors += f'<general joint="{leg}_hip"/><general joint="{leg}_knee" ctrlrange="-9 9"/>'
    trunk = f'<body pos="0 0 .5"><freejoint/><geom type="box" size=".2 .1 .04"/>{legs}</body>'
    text = f"<mujoco>{more}<worldbody>{world}{trunk}</worldbody><actuator>{motors}</actuator></mujoco>"
    return save(folder / "dog.xml", text)


@pytest.mark.parametrize(
    "defaults",
    [
        '<site pos="0 0 .1" euler="0 90 0"/>',
        '<geom solref=".1 1" condim="1" euler="0 0 0" friction=".1" fromto="0 0 0 0 0 .1" type="capsule"/>',
        '<general dyntype="filter" actrange="-1 1" ctrlrange="-9 9" gear="2" armature=".01"/>',
    ],
)
def test_the_scenes_defaults_do_not_shape_what_is_added(tmp_path, defaults):
    model, _ = prepared(mjcf(tmp_path, f"<default>{defaults}</default>"))
    assert_allclose([*model.site("imu").pos, *model.site("imu").quat], [0, 0, 0, 1, 0, 0, 0])
    for geom in (model.geom("floor"), model.geom("FL_shin")):
        assert geom.solref[0] == 0.02 and geom.condim == 3
    assert not model.na and not model.actuator_ctrllimited.any() and (model.actuator_gear[:, 0] == 1).all()


def test_an_actuators_rotor_outlasts_it(tmp_path):
    model, _ = prepared(mjcf(tmp_path, '<default><general gear="3" armature=".01"/></default>'))
    assert_allclose(model.dof_armature[6:], 0.09)


@pytest.mark.parametrize(
    ("defaults", "limit"),
    [
        ('<joint actuatorfrcrange="-7 7"/>', 7),
        ('<joint actuatorfrcrange="-70 70"/>', 9),
        ('<general forcerange="-70 70"/>', 9),
        ('<general forcerange="-8 8" gear="2"/>', 16),
    ],
)
def test_the_tightest_of_a_joints_torque_limits_stays(tmp_path, defaults, limit):
    model, _ = prepared(mjcf(tmp_path, f"<default>{defaults}</default>"))
    assert model.jnt_actfrcrange[model.joint("FL_knee").id].tolist() == [-limit, limit]


def key(name, hip, knee, quat="1 0 0 0"):
    return f'<keyframe><key name="{name}" qpos="0 0 .3 {quat} {f"{hip} {knee} " * 4}"/></keyframe>'


@pytest.mark.parametrize(
    ("keys", "knee"),
    [
        ('<size nkey="2"/>', -1.55),
        (key("straight", 0.1, 0), -1.55),
        (key("lie", 1.2, -2.6) + key("home", 0.9, -1.8), -1.8),
        (key("turned", 0.9, -1.8, ".8 0 0 .6"), -1.8),
    ],
)
def test_only_a_standing_keyframe_is_stood_in_and_facing_forwards(tmp_path, keys, knee):
    model, walker = prepared(mjcf(tmp_path, keys))
    assert_allclose(model.key_ctrl[0, 1::2], knee, atol=0.1)
    assert_allclose([model.key_qpos[0, 3:7], model.site("imu").quat], [[1, 0, 0, 0]] * 2, atol=1e-9)
    assert walker.trot == [1, -1, -1, 1] and walker.mirror == {"FL": "FR", "RL": "RR"}


def test_a_robot_that_is_driven_unevenly_has_no_mirror(tmp_path):
    model, walker = prepared(mjcf(tmp_path, '<equality><joint joint1="FL_hip" joint2="FR_hip"/></equality>'))
    assert model.nu == 7 and walker.mirror is None


@pytest.mark.parametrize("name", ["scene.mjcf", "SCENE.XML", "scene"])
def test_mjcf_under_another_name_still_finds_its_files(tmp_path, name):
    save_mesh(tmp_path / "Hünd" / "assets" / "ball.stl")
    mjcf(tmp_path / "Hünd", '<compiler meshdir="assets"/><asset><mesh file="ball.stl"/></asset>')
    model, _ = prepared(save(tmp_path / "Hünd" / name, '<mujoco><include file="dog.xml"/></mujoco>'))
    assert (model.nu, model.nmesh) == (8, 1)


def test_a_ground_of_any_shape_is_replaced(tmp_path):
    model, _ = prepared(mjcf(tmp_path, world='<geom name="slab" type="box" size="5 5 .1"/>'))
    assert not model.geom("slab").contype and not model.geom("slab").conaffinity


def test_a_tendon_or_an_inactive_equality_is_not_taken_for_a_joint(tmp_path):
    tendons = "".join(f'<fixed name="{name}"><joint joint="RR_hip" coef="1"/></fixed>' for name in "st")
    more = f"""<tendon>{tendons}</tendon><actuator><motor tendon="t" ctrlrange="-1 1"/></actuator>
        <equality><joint joint1="FL_hip" joint2="FR_hip" active="false"/></equality>"""
    model, _ = prepared(mjcf(tmp_path, more))
    assert model.nu == 8 and model.jnt_actfrcrange[1:3, 1].tolist() == [0, 9]
