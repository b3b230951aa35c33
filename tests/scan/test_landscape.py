"""Ground from a user's image or mesh, and ground with pits."""

import mujoco
import numpy as np
import pytest
import trimesh
from PIL import ExifTags, Image

import abreast
from abreast.scene.landscape import Landscape
from abreast.scene.terrain import Gaps, SteppingStones, Terrain

RAMP = np.add.outer(np.linspace(2, 0, 41), np.linspace(0, 1, 81)) / 3
"""It rises by 1 to the right, and by 2 to the top."""
PLACES = [(-1.5, -0.5), (1.5, -0.5), (0.3, 0.8)]
HEIGHTS = [((x + 2) / 4 + (y + 1)) / 3 * 0.6 for x, y in PLACES]
OBJ = "v 0 0 0\nv 4 0 .2\nv 4 2 .6\nv 0 2 .4\nv 1 1 3\nf 1 2 3\nf 1 3 4\n"


def heights(ground, places):
    ground.add_to(spec := mujoco.MjSpec())
    data = mujoco.MjData(model := spec.compile())
    mujoco.mj_forward(model, data)
    return np.array(
        [9 - mujoco.mj_ray(model, data, [*xy, 9], [0, 0, -1], None, 1, -1, None) for xy in places]
    )


def ramp_mesh():
    corners = [(0, 0, 0), (4, 0, 0.2), (4, 2, 0.6), (0, 2, 0.4)]
    return trimesh.Trimesh(np.add(corners, [10, -3, 5]), [(0, 1, 2), (0, 2, 3)])


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.png", Image.fromarray(np.uint8(255 * RAMP + 0.5))),
        ("deep.png", Image.fromarray(np.uint16(65535 * RAMP))),
        ("opaque.PNG", Image.fromarray(np.uint8(255 * RAMP + 0.5)).convert("RGBA")),
        ("palette.png", Image.fromarray(np.uint8(255 * RAMP + 0.5)).convert("RGB").quantize()),
        ("metres.tif", Image.fromarray(np.float32(1200 + 30 * RAMP))),
    ],
)
def test_an_image_is_high_where_it_is_white(name, image, tmp_path):
    image.save(tmp_path / name)
    ground = Landscape.read(tmp_path / name, length=4, height=0.6)
    np.testing.assert_allclose(heights(ground, PLACES), HEIGHTS, atol=0.01)


@pytest.mark.parametrize("name", ["turned.jpg", "turned.tif"])
def test_an_image_that_is_stored_on_its_side_is_read_as_it_is_shown(name, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.uint8(255 * np.rot90(RAMP))).save(tmp_path / name, exif=exif)
    ground = Landscape.read(tmp_path / name, length=4, height=0.6)
    np.testing.assert_allclose(heights(ground, PLACES), HEIGHTS, atol=0.01)


@pytest.mark.parametrize(
    "text",
    ["\ufeff" + OBJ, OBJ.replace("v 4 0", "  v 4 0"), OBJ.replace(" ", "\t"), OBJ.replace("\n", "\r")],
    ids=["byte order mark", "indent", "tabs", "carriage returns"],
)
def test_an_obj_loses_no_vertex_to_the_way_it_was_typed(text, tmp_path):
    (tmp_path / "ramp.obj").write_bytes(text.encode())
    np.testing.assert_allclose(heights(Landscape.read(tmp_path / "ramp.obj"), PLACES), HEIGHTS, atol=0.003)


@pytest.mark.parametrize("suffix", ["stl", "obj", "ply", "glb"])
@pytest.mark.parametrize("turn", [0, -np.pi / 2], ids=["z up", "y up"])
def test_a_mesh_gives_its_top_surface(suffix, turn, tmp_path):
    mesh = ramp_mesh().apply_transform(trimesh.transformations.rotation_matrix(turn, [1, 0, 0]))
    mesh.export(file := tmp_path / f"ramp.{suffix}")
    np.testing.assert_allclose(heights(Landscape.read(file), PLACES), HEIGHTS, atol=0.003)


@pytest.mark.parametrize(("up", "turn", "guess"), [("z", 0, "y"), ("y", -np.pi / 2, "z")])
def test_a_tall_and_narrow_mesh_can_be_told_which_way_is_up(up, turn, guess, tmp_path, caplog):
    mesh = ramp_mesh().apply_scale([1, 1, 8 if up == "z" else 5])
    mesh.apply_transform(trimesh.transformations.rotation_matrix(turn, [1, 0, 0])).export(
        tmp_path / "tall.stl"
    )
    ground = Landscape.read(tmp_path / "tall.stl", height=0.6, up=up)
    np.testing.assert_allclose(heights(ground, PLACES), HEIGHTS, atol=0.003)
    assert "taken to be up" not in caplog.text
    Landscape.read(tmp_path / "tall.stl")
    assert f"{guess} is taken to be up. If {up} is" in caplog.text


def test_a_collada_mesh_has_the_unit_that_it_states(tmp_path, caplog):
    text = ramp_mesh().apply_scale(100).export(file_type="dae").decode()
    (tmp_path / "ramp.dae").write_text(text.replace("</asset>", '<unit name="cm" meter="0.01"/></asset>', 1))
    np.testing.assert_allclose(heights(Landscape.read(tmp_path / "ramp.dae"), PLACES), HEIGHTS, atol=0.003)
    assert "taken to be up" not in caplog.text


def test_what_cannot_be_ground_is_refused(tmp_path):
    Image.new("RGB", (8, 8), "red").save(tmp_path / "red.png")
    ramp_mesh().apply_scale(1000).export(tmp_path / "millimetres.stl")
    (tmp_path / "text.png").write_text("no image")
    Image.new("1", (9001, 9001)).save(tmp_path / "huge.png")
    for name, mark, tags in [("tagged.tif", -9999, {42113: "-9999"}), ("untagged.tif", -3.4e38, {})]:
        Image.fromarray(np.float32(np.where(RAMP < 0.1, mark, RAMP))).save(tmp_path / name, tiffinfo=tags)
    for name, sizes, why in [
        ("huge.png", (4, 1), "more than 81,000,000 pixels"),
        ("tagged.tif", (4, 1), "marked as no data"),
        ("untagged.tif", (4, 1), "marked as no data"),
        ("red.png", (), "has no size"),
        ("red.png", (4, 1), "in colour"),
        ("red.png", (-4, 1), "above zero"),
        ("text.png", (4, 1), "cannot be read as a height image"),
        ("red.png", (4, 1, 0.05, "y"), "only a mesh has an axis"),
        ("millimetres.stl", (4, 1, 0.05, "x"), "cannot take 'x'"),
        ("millimetres.stl", (), "4000 by 2000 m"),
    ]:
        with pytest.raises(ValueError, match=why):
            Landscape.read(tmp_path / name, *sizes)


def test_robots_start_on_a_users_ground(tmp_path):
    Image.fromarray(np.uint8(255 * RAMP)).save(tmp_path / "ramp.png")
    options = {"terrain": tmp_path / "ramp.png", "terrain_length": 16, "terrain_height": 1.5}
    with abreast.make("go2-rough", 8, backend="mujoco", compile=False, **options) as env:
        env.reset()
        base = env.sim.qpos[:, :3].numpy()
        above = base[:, 2] - heights(Landscape.read(*options.values()), base[:, :2])
    assert ((above > 0.25) & (above < 0.5)).all()


@pytest.mark.parametrize("kind", [Gaps(), SteppingStones()], ids=["gaps", "stones"])
def test_pits_widen_with_the_level(kind):
    terrain = Terrain([kind], levels=2)
    line = np.linspace([0, 0.03], [3.9, 0.13], 800)
    easy, hard = ((heights(terrain, middle + line) < -0.15).mean() for middle in terrain.middles[:, 0])
    assert 0 < easy < hard < 0.6
