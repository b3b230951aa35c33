"""USD files that are written here, against MuJoCo's own model or against plain geometry."""

import json

import mujoco
import numpy as np
import pytest
import trimesh
from pxr import Sdf, Usd, UsdGeom, UsdPhysics, UsdShade, UsdUtils
from trips import trip
from usd_files import add_mesh, export, new_stage, place

from abreast.cli import main
from abreast.episodes import run_episodes
from abreast.scene import load_model


def at_rest(model):
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0 if model.nkey else -1)
    mujoco.mj_forward(model, data)
    return data


@pytest.mark.parametrize(
    "options",
    [{}, {"metres": 0.01, "kilograms": 0.001, "up": "Y"}, {"reverses": True}],
    ids=["SI", "centimetres and grams, y up", "joints from child to parent"],
)
def test_a_robot_moves_as_the_model_that_it_was_written_from(options, tmp_path):
    original = load_model("go2")
    original.dof_damping[:] = original.dof_frictionloss[:] = 0
    original.opt.timestep = 0.002
    original.actuator_forcelimited[:] = False
    original.jnt_actfrcrange[:], original.jnt_actfrclimited[1:] = (-20, 20), True
    model = load_model(export(original, tmp_path / "go2.usdc", **options))
    names = [original.joint(i).name for i in range(1, 13)]
    np.testing.assert_allclose([model.joint(x).range for x in names], original.jnt_range[1:], atol=1e-6)
    np.testing.assert_allclose(model.geom("FL_calf").size, original.geom("FL_calf").size, atol=1e-6)

    places = []
    for each in (original, model):
        data = at_rest(each)
        data.qpos[2] = 2
        for name, change in zip(names, np.linspace(-1, 1, 12), strict=True):
            data.actuator(name).ctrl += change
        mujoco.mj_step(each, data, 60)
        places.append([data.geom(f"{leg}_foot").xpos.copy() for leg in ("FL", "FR", "RL", "RR")])
    np.testing.assert_allclose(*places, atol=1e-4)


def test_references_instances_and_scales_put_each_copy_in_its_place(tmp_path):
    part = new_stage(tmp_path / "part.usda")
    UsdPhysics.CollisionAPI.Apply(UsdGeom.Cube.Define(part, "/root/crate").GetPrim())
    part.Save()
    stage = new_stage(tmp_path / "scene.usda", metres=0.1)
    for name, x, scale in (("a", 10, (1, 2, 3)), ("b", 30, (-2, 1, 1))):
        place(copy := UsdGeom.Xform.Define(stage, f"/root/{name}"), (x, 0, 0), scale=scale)
        copy.GetPrim().GetReferences().AddReference("./part.usda")
        copy.GetPrim().SetInstanceable(True)
    row = UsdGeom.PointInstancer.Define(stage, "/root/row")
    stage.DefinePrim("/root/row/kind").GetReferences().AddReference("./part.usda")
    row.CreatePrototypesRel().SetTargets(["/root/row/kind"])
    row.CreateProtoIndicesAttr([0, 0])
    row.CreatePositionsAttr([(0, 10, 0), (0, 20, 0)])
    stage.Save()
    UsdUtils.CreateNewUsdzPackage(str(tmp_path / "scene.usda"), str(tmp_path / "scene.usdz"))
    for name in ("scene.usda", "scene.usdz"):
        model = load_model(tmp_path / name)
        np.testing.assert_allclose(model.geom_pos, [(1, 0, 0), (3, 0, 0), (0, 1, 0), (0, 2, 0)], atol=1e-6)
        np.testing.assert_allclose(model.geom_size, [(0.1, 0.2, 0.3), (0.2, 0.1, 0.1), *[[0.1] * 3] * 2])

    del part, stage, copy, row
    (tmp_path / "part.usda").unlink()
    with pytest.raises(ValueError, match=r"a part of it is missing.*part\.usda"):
        load_model(tmp_path / "scene.usda")


def test_masses_come_from_densities_and_what_is_left_out_is_named(tmp_path, caplog):
    stage = new_stage(tmp_path / "things.usda")
    material = UsdShade.Material.Define(stage, "/root/rubber")
    physics = UsdPhysics.MaterialAPI.Apply(material.GetPrim())
    physics.CreateDensityAttr(300), physics.CreateDynamicFrictionAttr(0.4), physics.CreateRestitutionAttr(0.9)
    for name in ("plain", "rubber_box", "weighed"):
        place(cube := UsdGeom.Cube.Define(stage, f"/root/{name}"), (len(name), 0, 1), scale=[0.1] * 3)
        UsdPhysics.RigidBodyAPI.Apply(cube.GetPrim()), UsdPhysics.CollisionAPI.Apply(cube.GetPrim())
    binding = UsdShade.MaterialBindingAPI.Apply(stage.GetPrimAtPath("/root/rubber_box"))
    binding.Bind(material, materialPurpose="physics")
    UsdPhysics.MassAPI.Apply(cube.GetPrim()).CreateMassAttr(3)
    UsdGeom.BasisCurves.Define(stage, "/root/cable")
    stage.Save()
    model = load_model(tmp_path / "things.usda")
    assert model.body_mass[1:] == pytest.approx([8, 2.4, 3]) and model.geom("rubber_box").friction[
        0
    ] == pytest.approx(0.4)
    assert model.body("weighed").inertia == pytest.approx([3 * 0.2**2 / 6] * 3)
    assert "left out restitution: rubber" in caplog.text and "left out each BasisCurves: cable" in caplog.text

    rope = UsdPhysics.DistanceJoint.Define(stage, "/root/rope")
    rope.CreateBody1Rel().SetTargets(["/root/plain"])
    stage.Save()
    with pytest.raises(ValueError, match="/root/rope: MuJoCo has nothing for a PhysicsDistanceJoint"):
        load_model(tmp_path / "things.usda")
    (tmp_path / "text.usda").write_text("no stage")
    with pytest.raises(ValueError, match=r"text\.usda: it cannot be read as USD"):
        load_model(tmp_path / "text.usda")


def test_a_loop_holds_and_a_general_joint_has_its_free_axes(tmp_path):
    stage = new_stage(tmp_path / "linkage.usda")
    for name, pos in {
        "left": (0, 0, -0.5),
        "bar": (0.5, 0, -1),
        "right": (1, 0, -0.5),
        "cart": (5, 0, 0),
    }.items():
        place(body := UsdGeom.Xform.Define(stage, f"/root/{name}"), pos)
        UsdPhysics.RigidBodyAPI.Apply(body.GetPrim())
    pins = [(None, "left", (0, 0, 0), (0, 0, 0.5)), ("left", "bar", (0, 0, -0.5), (-0.5, 0, 0))]
    pins += [(None, "right", (1, 0, 0), (0, 0, 0.5)), ("right", "bar", (0, 0, -0.5), (0.5, 0, 0))]
    for number, (first, second, here, there) in enumerate(pins):
        pin = UsdPhysics.RevoluteJoint.Define(stage, f"/root/pin{number}")
        pin.CreateBody0Rel().SetTargets([f"/root/{first}"] * bool(first))
        pin.CreateBody1Rel().SetTargets([f"/root/{second}"])
        pin.CreateLocalPos0Attr(here), pin.CreateLocalPos1Attr(there), pin.CreateAxisAttr("Y")
    rail = UsdPhysics.Joint.Define(stage, "/root/rail")
    rail.CreateBody1Rel().SetTargets(["/root/cart"])
    for axis, ends in {
        "transX": (-1, 6),
        "transY": (1, -1),
        "transZ": (0, 0),
        "rotX": (1, -1),
        "rotY": (1, -1),
    }.items():
        limit = UsdPhysics.LimitAPI.Apply(rail.GetPrim(), axis)
        limit.CreateLowAttr(ends[0]), limit.CreateHighAttr(ends[1])
    stage.Save()
    model = load_model(tmp_path / "linkage.usda")
    data = at_rest(model)
    assert model.body("cart").dofnum == 2 and data.joint("rail_transX").qpos == 5
    assert model.joint("rail_transX").range.tolist() == [-1, 6] and model.joint("rail_rotZ").axis[2] == 1
    data.body("bar").xfrc_applied[0] = 10
    mujoco.mj_step(model, data, 400)
    assert data.joint("pin0").qpos < -0.3 and data.joint("pin2").qpos == pytest.approx(
        data.joint("pin0").qpos, abs=0.01
    )


def test_an_articulation_may_not_touch_itself_and_a_taper_is_named(tmp_path, caplog):
    stage = Usd.Stage.Open(str(export(load_model("go2"), tmp_path / "go2.usdc")))
    base = stage.GetPrimAtPath("/root/base")
    base.CreateAttribute("physxArticulation:enabledSelfCollisions", Sdf.ValueTypeNames.Bool).Set(False)
    UsdPhysics.RigidBodyAPI.Apply((cup := UsdGeom.Cylinder_1.Define(stage, "/root/cup")).GetPrim())
    cup.CreateRadiusTopAttr(2)
    stage.Save()
    assert load_model(tmp_path / "go2.usdc").nexclude == 13 * 12 / 2
    assert "the larger radius: cup" in caplog.text


def l_shaped_room(path, as_solid):
    """From (-1, -1) to (3, 3), without the quarter past x = 1 and below y = 1."""
    outline = np.array([(1, -1), (1, 1), (3, 1), (3, 3), (-1, 3), (-1, -1)])
    points = [(*xy, z) for z in (0, 2.5) for xy in outline]
    faces = [range(6), *([(i + 1) % 6, i, i + 6, (i + 1) % 6 + 6] for i in range(6))]
    if as_solid:
        faces = [list(face)[::-1] for face in [*faces, range(11, 5, -1)]]
    stage = new_stage(path)
    add_mesh(stage, "/root/room", points, faces)
    crate = trimesh.creation.box([0.4] * 3, trimesh.transformations.euler_matrix(0, 0, 0.5))
    add_mesh(stage, "/root/crate", np.add(crate.vertices, [-0.5, 2.5, 0.2]), crate.faces)
    stage.Save()
    return path


@pytest.mark.parametrize("as_solid", [False, True], ids=["seen from inside", "closed, and seen from outside"])
def test_a_room_collides_as_a_room(as_solid, tmp_path):
    model = load_model(l_shaped_room(tmp_path / "room.usda", as_solid))
    data, only_colliders = at_rest(model), np.array([0, 0, 0, 1, 1, 0], np.uint8)

    def reach(start, direction):
        return mujoco.mj_ray(model, data, start, direction, only_colliders, 1, -1, None)

    ways = [(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, 0, -1)]
    assert [reach((0, 0, 1), way) for way in ways] == pytest.approx([1, 1, 3, 1], abs=0.051 * as_solid + 1e-5)
    assert reach((2, 2, 1), (0, 0, -1)) > 0 > reach((2, 0, 1), (0, 0, -1))
    assert model.geom("crate").size == pytest.approx([0.2] * 3) and model.ngeom < 16


def test_a_fixed_mesh_may_be_fine_if_it_is_convex(tmp_path):
    def scene(name, mesh):
        add_mesh(stage := new_stage(tmp_path / name), "/root/thing", mesh.vertices, mesh.faces)
        stage.Save()
        return tmp_path / name

    assert load_model(scene("ball.usdc", trimesh.creation.icosphere(5, 0.3))).geom_contype.sum() == 1
    with pytest.raises(ValueError, match="/root/thing: it has 22,000 triangles"):
        load_model(scene("ring.usdc", trimesh.creation.torus(3, 1, 110, 100)))


def test_mujocos_own_actuators_are_read_in_the_place_of_drives(tmp_path, caplog):
    stage = Usd.Stage.Open(str(export(load_model("go2"), tmp_path / "go2.usdc")))
    kinds = Sdf.ValueTypeNames
    servo = {
        "gear": (kinds.DoubleArray, [2, 0, 0, 0, 0, 0]),
        "gainPrm": (kinds.DoubleArray, [10]),
        "biasType": (kinds.Token, "affine"),
        "biasPrm": (kinds.DoubleArray, [0, -10, -1]),
        "ctrlRange:max": (kinds.Double, 3),
        "forceRange:min": (kinds.Double, -5),
    }
    for name, settings in {"servo": servo, "muscle": {"dynType": (kinds.Token, "muscle")}}.items():
        prim = stage.DefinePrim(f"/root/{name}", "MjcActuator")
        prim.CreateRelationship("mjc:target").SetTargets(["/root/joints/FR_calf"])
        for key, (kind, given) in settings.items():
            prim.CreateAttribute(f"mjc:{key}", kind).Set(given)
    stage.Save()
    model = load_model(tmp_path / "go2.usdc")
    data, own = at_rest(model), model.actuator("servo")
    assert model.nu == 12 and own.ctrlrange.tolist() == [0, 3] and own.forcerange.tolist() == [-5, 0]
    data.joint("FR_calf").qpos = 0.6
    data.actuator("servo").ctrl = 1
    mujoco.mj_forward(model, data)
    assert data.joint("FR_calf").qfrc_actuator == pytest.approx(2 * 10 * (1 - 2 * 0.6))
    assert "no motor or servo on a joint: muscle" in caplog.text


def test_an_episode_runs_in_a_room(tmp_path):
    room = str(l_shaped_room(tmp_path / "room.usda", as_solid=False))
    episodes = [
        trip(0, to=(2.4, 2), scene=room, time_limit=10),
        trip(1, to=(2.4, 0), scene=room, time_limit=3),
    ]
    paths = [[(0.4, 1.6), (2.4, 2)], [(2.4, 0)]]
    results = run_episodes(episodes, lambda _, episode: {"bot": {"follow_path": paths[episode.id]}})
    inside, outside = sorted(results, key=lambda result: result["id"])
    assert (
        inside["end"] == "success"
        and inside["metrics"]["collisions"] == 0
        and inside["metrics"]["spl"] > 0.85
    )
    assert outside["unreachable"] == ["bot"] and outside["metrics"]["path_length"] < 0.9


@pytest.mark.slow
def test_a_quadruped_in_usd_learns_to_walk(tmp_path, capsys):
    robot = export(load_model("go2"), tmp_path / "dog.usd", metres=0.01, up="Y")
    main(["train", "walk", "--robot", str(robot), "--out", str(tmp_path / "run")])
    capsys.readouterr()
    main(["eval", str(tmp_path / "run"), "--backend", "mujoco", "--num-envs", "64", "--json"])
    results = json.loads(capsys.readouterr().out)["results"]["mujoco"]
    assert results["success"]["mean"] > 0.9 and results["speed_error"]["mean"] < 0.2
