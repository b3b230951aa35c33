import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import forwarded
from robots import arm, joint, link, robot, save, save_mesh

import abreast
from abreast.scene import load_model


@pytest.fixture
def load(tmp_path):
    return lambda text, **options: abreast.from_urdf(save(tmp_path / "bot.urdf", text), **options).compile()


def test_a_floating_and_a_fixed_base(load, caplog):
    floating, fixed = load(arm()), load(arm(), fixed_base=True)
    assert (floating.nq, floating.nv, floating.nu) == (9, 8, 2)
    assert (fixed.nq, fixed.nu, fixed.body(1).name) == (2, 2, "base")
    assert "added a free joint to the base: base" in caplog.text and "kept the base fixed" in caplog.text


@pytest.mark.parametrize(("kind", "nq"), [("fixed", 0), ("floating", 7), ("planar", 3)])
def test_a_link_named_world_decides_for_itself(load, kind, nq):
    assert load(robot('<link name="world"/>', link("base"), joint("world", "base", kind))).nq == nq


def test_the_dynamics_are_those_of_mujocos_own_reader(load):
    tilted = link("lower", '<cylinder radius=".02" length=".1"/>', 2, ".1 0 .05").replace(
        "<origin", '<origin rpy=".3 -.2 .9"'
    )
    text = robot(
        *(link("base"), link("upper", at="0 .1 0"), tilted, link("tool", '<sphere radius=".03"/>')),
        joint("base", "upper", "continuous", axis=".6 0 .8", rpy=".1 .2 .3", more='<dynamics damping=".4"/>'),
        joint("upper", "lower", "prismatic", rpy="-1 2 .5"),
        joint("lower", "tool", at=".3 0 0"),
    )
    ours, theirs = (
        forwarded(m, [0.3, 0.2, -1], [1, 2, 3], 0)
        for m in (load(text, fixed_base=True), mujoco.MjSpec.from_string(text).compile())
    )
    for field in ("M", "qfrc_bias", "qfrc_passive", "geom_xpos", "geom_xmat"):
        assert_allclose(getattr(ours, field), getattr(theirs, field), atol=1e-7, err_msg=field)


def test_servos_hold_a_pose_within_the_effort_limit(tmp_path):
    sim = abreast.Sim(abreast.from_urdf(save(tmp_path / "a.urdf", arm()), fixed_base=True), 1)
    sim.step([[0.4, -0.3]], 1000)
    assert_allclose(sim.qpos, [[0.4, -0.3]], atol=0.03)
    assert sim.model.jnt_actfrcrange.tolist() == [[-20, 20]] * 2


def test_it_starts_on_the_floor_and_within_its_limits(tmp_path):
    text = robot(link("base"), link("leg"), joint("base", "leg", at="0 0 -.3", limit="-2 -1"))
    sim = abreast.Sim(save(tmp_path / "a.urdf", text), 1, "mujoco")
    assert sim.qpos[0, 7] == -1 and sim.qpos[0, 2].item() == pytest.approx(0.37, abs=0.005)


def test_a_mimic_joint_follows(tmp_path):
    path = save(tmp_path / "a.urdf", arm('<mimic joint="upper_joint" multiplier="-1"/>'))
    sim = abreast.Sim(abreast.from_urdf(path, fixed_base=True), 1)
    sim.step([[0.3]], 1000)
    assert_allclose(sim.qpos, [[0.3, -0.3]], atol=0.03)


@pytest.mark.parametrize(
    "inertia", ['ixx="0" iyy="0" izz="0"', 'ixx=".1" iyy=".1" izz=".9"', 'ixx="1" iyy="1" izz="1" ixy="1"']
)
def test_an_impossible_inertia_is_repaired_aloud_and_the_mass_stays(load, caplog, inertia):
    model = load(
        robot(link("base", mass=3, inertia=inertia), link("cover", mass=0), joint("base", "cover", "fixed"))
    )
    assert model.body_mass.sum() == 3 and "until they are possible: base" in caplog.text


def test_links_that_overlap_at_rest_do_not_push_each_other(load):
    model = load(robot(link("base"), link("a"), link("b"), joint("base", "a"), joint("base", "b")))
    assert model.nexclude == 1 and not forwarded(model, model.key_qpos[0], 0, 0).ncon


def meshed(*references, kind="collision"):
    links = [link(f"l{i}", f'<mesh filename="{name}"/>', kind=kind) for i, name in enumerate(references)]
    return robot(*links, *(joint("l0", f"l{i}", at="0 0 1") for i in range(1, len(links))))


@pytest.mark.parametrize("folder", ["bot", "bot-main"])
def test_two_meshes_of_one_name_from_any_working_folder(tmp_path, monkeypatch, folder):
    (
        save_mesh(tmp_path / folder / "a/link.stl", [0.2] * 3),
        save_mesh(tmp_path / folder / "b/link.stl", [0.4] * 3),
    )
    path = save(
        tmp_path / folder / "urdf/bot.urdf", meshed("package://bot/a/link.stl", "package://bot/b/link.stl")
    )
    for working, given in (("/", path), (path.parent, "bot.urdf")):
        monkeypatch.chdir(working)
        assert_allclose(load_model(given).geom_size[1:, 0], [0.1, 0.2], atol=1e-6)


@pytest.mark.parametrize(
    "reference", ["../m/ö 1.obj", r"..\m\ö 1.obj", "$(find bot)/m/ö 1.obj", "file://{}/m/ö%201.obj"]
)
def test_other_ways_to_name_a_mesh(tmp_path, reference):
    save_mesh(tmp_path / "bot/m/ö 1.obj")
    assert (
        load_model(save(tmp_path / "bot/urdf/bot.urdf", meshed(reference.format(tmp_path / "bot")))).nmesh
        == 1
    )


def test_a_package_on_the_ros_path(tmp_path, monkeypatch, load):
    save_mesh(tmp_path / "ros/share/parts/link.stl")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path / "ros"))
    assert load(meshed("package://parts/link.stl")).nmesh == 1


@pytest.mark.parametrize(
    ("name", "type_"), [("a.dae", "dae"), ("a.STL", "stl_ascii"), ("a.ply", "ply"), ("a.glb", "glb")]
)
def test_formats_that_mujoco_cannot_read_are_converted(tmp_path, load, name, type_):
    save_mesh(tmp_path / name, (0.2, 0.4, 0.6), file_type=type_)
    assert_allclose(np.sort(load(meshed(name)).geom_size[1]), [0.1, 0.2, 0.3], atol=1e-6)


def test_a_bad_visual_is_left_out_and_a_missing_collision_mesh_lists_the_places(tmp_path, load, caplog):
    (tmp_path / "broken.dae").write_text("<COLLADA")
    assert load(meshed("broken.dae", "gone.stl", kind="visual")).body_mass.sum() == 2
    assert "broken.dae cannot be read" in caplog.text and str(tmp_path / "gone.stl") in caplog.text
    with pytest.raises(FileNotFoundError, match=f"link 'l0'.*{tmp_path}/bot/a/link.stl"):
        load(meshed("package://bot/a/link.stl"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(tmp_path, encoding):
    text = arm().replace('"upper"', '"épaule &lt;&amp;"')
    text = text.replace("</robot>", '<gazebo><sensor:camera name="${x}"/></gazebo></robot>')
    path = tmp_path / "mon robot é.URDF"
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    model = load_model(path)
    assert (model.nq, model.body(2).name) == (9, "épaule <&")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (robot('<xacro:include filename="leg.xacro"/>'), r"xacro .*bot.urdf -o .*bot.expanded.urdf"),
        (robot(link("base", mass="${m}")), "is a xacro file"),
        (arm()[:-20], "not well-formed XML.*line"),
        (robot(), "no <robot> with a <link>"),
        (robot(link("a"), link("b")), "one root link, but this has a, b"),
        (robot(link("a"), joint("a", "b")), "joins link 'b', which is not there"),
        (robot(link("a", mass="1,5")), "link 'a'.*1,5.*should be a number"),
        (robot(link("a"), link("b"), joint("a", "b", "screw")), "joint 'b_joint'.*'screw'"),
        (arm('<mimic joint="nobody"/>'), "mimics 'nobody'"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(ValueError, match=message):
        load(text)


def test_a_menagerie_robot_by_name(tmp_path, monkeypatch):
    monkeypatch.setenv("MENAGERIE_ROOT", str(tmp_path))
    save(tmp_path / "unitree_go2/scene.xml", '<mujoco><worldbody><body name="mine"/></worldbody></mujoco>')
    assert load_model("menagerie:unitree_go2").body(1).name == "mine"
    with pytest.raises(ValueError, match="unitree_go2"):
        load_model("menagerie:unitree_go3")
