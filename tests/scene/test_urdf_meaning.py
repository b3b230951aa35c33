"""All that a URDF says is carried over, or named in the notes."""

import itertools

import mujoco
import numpy as np
import pytest
import torch
import trimesh
from numpy.testing import assert_allclose
from oracle import forwarded
from robots import arm, joint, link, robot, save

import abreast
from abreast.scan import HeightScan


@pytest.fixture
def load(tmp_path):
    def compiled(*parts, **options):
        text = parts[0] if parts[0].startswith("<?xml") else robot(*parts)
        return abreast.from_urdf(save(tmp_path / "bot.urdf", text), **options).compile()

    return compiled


def at_rest(model):
    return forwarded(model, model.key_qpos[0], 0, 0)


@pytest.mark.parametrize("kind", ["revolute", "prismatic"])
@pytest.mark.parametrize("position", [0, -0.7])
def test_equal_limits_fix_a_joint_and_its_mimic_where_they_say(load, caplog, kind, position):
    def chain(limit):
        mimic = '<mimic joint="upper_joint" multiplier="2" offset=".1"/>'
        lower = joint("upper", "lower", more=mimic)
        upper = joint("base", "upper", kind, axis="0 3 4", rpy=".3 .2 .1", limit=limit)
        return load(lower, upper, link("base"), link("upper"), link("lower"), fixed_base=True)

    locked = chain(f"{position} {position}")
    moved = forwarded(chain("-2 2"), [position, 2 * position + 0.1], 0, 0)
    assert locked.nq == 0 and "no servo: upper_joint, lower_joint" in caplog.text
    assert_allclose(at_rest(locked).xpos, moved.xpos, atol=1e-12)
    assert_allclose(at_rest(locked).xmat, moved.xmat, atol=1e-12)


@pytest.mark.parametrize(
    "limit", ["", '<limit effort="3"/>', '<limit lower="0" upper="0" effort="0" velocity="0"/>']
)
def test_limits_that_were_never_filled_in_leave_a_joint_free_aloud(load, caplog, limit):
    hinge = f'<joint name="j" type="revolute"><parent link="a"/><child link="b"/>{limit}</joint>'
    model = load(link("a"), link("b"), hinge, fixed_base=True)
    assert model.jnt_limited.tolist() == [0] and "missing or all zero: j" in caplog.text
    assert ("no effort limit" in caplog.text) == (not model.jnt_actfrclimited[0]) == ("3" not in limit)


@pytest.mark.parametrize(
    ("before", "added", "said"),
    [
        ("</joint>", "", "velocity limits, which act only through a task's motors: upper_joint, lower_joint"),
        ("</joint>", '<safety_controller k_velocity="9"/>', "<safety_controller>: upper_joint"),
        ("</joint>", '<calibration rising=".1"/>', "<calibration>: upper_joint"),
        ("</joint>", '<dynamics spring_stiffness="9"/>', "spring_stiffness of <dynamics>: upper_joint"),
        ("</joint>", '<origin xyz="1 0 0"/>', "all but the first origin in <joint>: upper_joint"),
        ("</link>", '<contact><lateral_friction value="2"/></contact>', "<contact>: base"),
        ("</link>", '<collision><geometry><sphere radius="-1"/></geometry></collision>', "no size: base"),
        ("</link>", '<visual><material name="teal"/></visual>', "no colour for materials: teal"),
        ("</geometry>", '<sphere radius="1"/>', "all but the first shape in <geometry>: base"),
        ("</robot>", '<material name="oak"><texture filename="oak.png"/></material>', "<texture>: oak"),
        ("</robot>", '<transmission name="t"><joint name="upper_joint"/></transmission>', "<transmission>"),
        ("</robot>", '<gazebo reference="base"><mu1>2</mu1></gazebo>', "<gazebo>"),
        ("</robot>", '<mujoco><option timestep="1"/></mujoco>', "only meshdir"),
        ("<mass", "<mass>2</mass>", "the text in <mass>"),
        ("<mass", '<mass value="0"/>', "the inertia of links that have no mass: base"),
    ],
)
def test_what_is_left_out_is_named(load, caplog, before, added, said):
    load(arm().replace(before, added + before, 1))
    assert said in caplog.text


def test_a_urdf_that_loses_nothing_says_so_by_silence(load, caplog):
    load(arm('<dynamics damping="1" friction="1"/>').replace('velocity="9"', ""))
    assert "left out" not in caplog.text


def test_a_chain_of_mimics_starts_consistent_in_any_order(load):
    joints = [
        joint("base", "a", limit=".5 1"),
        joint("a", "b", more='<mimic joint="a_joint" multiplier="2"/>'),
        joint("b", "c", more='<mimic joint="b_joint" offset=".25"/>'),
    ]
    for order in itertools.permutations(joints):
        model = load(*order, *map(link, ["c", "b", "a", "base"]), fixed_base=True)
        assert model.key_qpos[0].tolist() == [0.5, 1, 1.25] and model.nu == 1


@pytest.mark.parametrize("root", ["odom", "world"])
@pytest.mark.parametrize(("fixed_base", "nv"), [(None, 6), (True, 0)])
def test_a_floating_joint_below_empty_links_is_the_free_joint(load, root, fixed_base, nv):
    frames = (
        f'<link name="{root}"/><link name="map"/>',
        joint(root, "map", "fixed", "1 0 1", rpy="0 0 1.5708"),
    )
    model = load(joint("map", "base", "floating", "2 0 0"), link("base"), *frames, fixed_base=fixed_base)
    assert model.nv == nv
    assert_allclose(at_rest(model).body("base").xpos, [1, 2, 1], atol=2e-3)


def test_a_floating_link_on_a_robot_is_a_loose_body(load):
    text = arm().replace("</robot>", link("cube") + joint("lower", "cube", "floating", "1 0 0") + "</robot>")
    free, fixed = load(text), load(text, fixed_base=True)
    assert (free.nv, fixed.nv, fixed.nu) == (14, 8, 2)
    assert_allclose(fixed.body("cube").pos, [1, 0, 0.4])


@pytest.mark.parametrize("root", ["odom", "world"])
def test_a_planar_joint_slides_along_x_and_y(load, root):
    model = load(f'<link name="{root}"/>', link("base"), joint(root, "base", "planar", axis="0 0 1"))
    assert_allclose(model.jnt_axis, np.eye(3))


def test_the_world_link_keeps_its_shapes(load):
    model = load(link("world", mass=0, at="1 0 0"), link("a"), joint("world", "a"), fixed_base=False)
    assert model.nv == 1 and at_rest(model).geom_xpos[0].tolist() == [1, 0, 0]


def test_a_quaternion_names_and_colours_are_carried_over(load):
    ball = '<geometry><sphere radius="1"/></geometry>'
    model = load(
        '<material name="m"><color rgba="1 0 0 1"/></material>',
        f"""<link name="a"><visual>{ball}<material name="m"/></visual>
        <visual>{ball}<material name="m"><color rgba="0 1 0 1"/></material></visual>
        <collision name="tip"><origin quat_xyzw="0 .6 0 .8"/>{ball}</collision></link>""",
        fixed_base=True,
    )
    assert model.geom_rgba[:2, :2].tolist() == [[1, 0], [0, 1]]
    assert_allclose(model.geom("tip").quat, [0.8, 0, 0.6, 0])


def box(low, high):
    return trimesh.creation.box(bounds=[low, high])


def tops(load, name, scale="1 1 1"):
    model = load(link("a", f'<mesh filename="{name}" scale="{scale}"/>'), fixed_base=True)
    return HeightScan(model, [(-0.45, 0.1), (0, 0.1), (0.45, 0.1)])(torch.zeros(3))


@pytest.mark.parametrize("name", ["u.obj", "u.dae", "u.glb", "u.stl", "u.ply"])
@pytest.mark.parametrize("mirrored", [False, True])
def test_the_pieces_of_a_collision_mesh_stay_apart(tmp_path, load, caplog, name, mirrored):
    pieces = [box((-0.5, 0, 0), (-0.4, 1, 0.6)), box((-0.4, 0, 0), (0.4, 1, 0.1))]
    pieces.append(box((0.401, 0, 0), (0.5, 1, 0.3)))
    if name in ("u.stl", "u.ply"):
        pieces[0].apply_translation((-0.001, 0, 0))
    if name == "u.dae":
        (tmp_path / name).write_bytes(trimesh.exchange.dae.export_collada(pieces))
    else:
        trimesh.Scene(pieces).export(tmp_path / name)
    expected = [0.3, 0.1, 0.6] if mirrored else [0.6, 0.1, 0.3]
    assert_allclose(tops(load, name, "-1 1 1" if mirrored else "1 1 1"), expected, atol=1e-6)
    assert "concave" not in caplog.text


def test_a_concave_mesh_is_said_to_be_its_hull(tmp_path, load, caplog):
    trimesh.creation.annulus(0.3, 0.6, 0.2).export(tmp_path / "ring.stl")
    assert_allclose(tops(load, "ring.stl"), 0.1, atol=1e-6)
    assert "convex hulls: ring.stl" in caplog.text


def test_flat_objects_that_make_one_solid_stay_together(tmp_path, load):
    cube = box((-1, -1, 0), (1, 1, 0.5))
    trimesh.Scene(cube.submesh(np.arange(12)[:, None])).export(tmp_path / "sides.obj")
    model = load(link("a", '<mesh filename="sides.obj"/>'), fixed_base=True)
    assert model.geom_type.tolist() == [mujoco.mjtGeom.mjGEOM_MESH.value]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (arm('<mimic joint="lower_joint"/>'), "in a loop"),
        (arm().replace('<axis xyz="0 1 0"', '<axis xyz="0 0 0"'), "'upper_joint': its axis is zero"),
        (arm().replace('name="upper_joint"', ""), "needs a name"),
        (arm().replace("rpy=", 'quat_xyzw="0 0 0 1" rpy='), "either rpy"),
    ],
)
def test_what_has_no_meaning_is_refused(load, text, message):
    with pytest.raises(ValueError, match=message):
        load(text)
