"""Each kind of motion file, as its makers write it and as people save it again."""

import os
import pickle

import motions
import numpy as np
import pytest
from motions import RATES, frames, g1, joint_names

from abreast.motion import ClipOptions, clips, read_clips
from abreast.motion.poses import poses_of


def read(path, **options):
    [clip] = read_clips(path, g1(), 0.02, ClipOptions(**options))
    return clip.qpos


@pytest.fixture
def path(tmp_path):
    return tmp_path / "clip"


@pytest.fixture(scope="module")
def expected():
    """At the control rate, at the origin and facing along x, with no reader involved."""
    qpos = frames(50, heading=0)
    qpos[:, :2] -= qpos[0, :2]
    return qpos


@pytest.mark.parametrize("heading", [0, 0.7, np.pi / 2, 3.1])
@pytest.mark.parametrize("save", RATES)
def test_every_format_gives_the_same_clip(save, heading, path, expected):
    actual = read(save(path, frames(RATES[save], heading)))
    np.testing.assert_allclose(actual, expected, atol=4e-3)


@pytest.mark.parametrize("protocol", [0, 2, 3, 5])
def test_so_does_every_protocol_of_pickle(protocol, path):
    qpos = frames(30, seconds=1)
    np.testing.assert_array_equal(read(motions.gmr(path, qpos, protocol)), read(motions.gmr(path, qpos)))


RESAVED = {
    "on Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "with semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "with tabs": lambda text: text.replace(",", "\t"),
    "with spaces": lambda text: text.replace(",", "  "),
    "with a title and empty rows": lambda text: "My dance,,\n\n" + text.replace("\n", ",,\n,,,\n"),
    "with quotes": lambda text: "\n".join('"' + line.replace(",", '","') + '"' for line in text.split()),
}


@pytest.mark.parametrize("save", [motions.lafan, motions.bones_seed])
@pytest.mark.parametrize("how", RESAVED)
def test_a_csv_file_that_is_saved_again_is_the_same(save, how, path):
    clean = read(file := save(path, frames(RATES[save], seconds=2)))
    file.write_bytes(RESAVED[how](file.read_text()).encode())
    np.testing.assert_array_equal(read(file), clean)


def test_a_header_settles_the_order_of_the_columns_and_times_the_rate(path, expected):
    qpos = frames(100)
    header = ",".join(["time", "x", "y", "z", "qx", "qy", "qz", "qw", *joint_names()[::-1]])
    rows = np.column_stack([np.arange(len(qpos)) / 100, qpos[:, [0, 1, 2, 4, 5, 6, 3]], qpos[:, :6:-1]])
    np.testing.assert_allclose(read(motions.save_csv(path, rows, header)), expected, atol=4e-3)


def test_named_columns_may_be_in_any_order_and_one_of_words_is_left_out(path, caplog):
    clean = read(file := motions.bones_seed(path, frames(120, seconds=1)))
    file.write_text(
        "\n".join(",".join(["remark", *line.split(",")[::-1]]) for line in file.read_text().split())
    )
    np.testing.assert_array_equal(read(file), clean)
    assert "left out: remark" in caplog.text


def test_a_spreadsheets_error_is_no_comment(path):
    file = motions.lafan(path, frames(30, seconds=1))
    file.write_text("#DIV/0!," + file.read_text().partition(",")[2])
    with pytest.raises(ValueError, match=r"line 1 \(frame 0\) has '#DIV/0!'"):
        read(file)


def test_the_g1_with_23_joints_has_the_rest_at_zero(path, expected, caplog):
    lacking = [13, 14, 20, 21, 27, 28]
    joints = read(motions.lafan(path, np.delete(frames(30), np.add(lacking, 7), 1)))[:, 7:]
    assert not joints[:, lacking].any() and "held at zero: waist_roll" in caplog.text
    np.testing.assert_allclose(np.delete(joints - expected[:, 7:], lacking, 1), 0, atol=4e-3)


def test_what_was_assumed_is_told_and_flags_override_it(path, caplog):
    file = motions.lafan(path, frames(60))
    assert len(read(file)) == 601
    assert all(told in caplog.text for told in ("30 Hz (--motion-fps", "are xyzw", "depth-first"))
    assert len(read(file, fps=60, quaternion="xyzw", joints=tuple(joint_names()))) == 301


def test_in_a_folder_flags_are_for_the_files_that_do_not_say(tmp_path, expected):
    for save, fps in ((motions.lafan, 60), (motions.mjlab, 50), (motions.gmr, 30), (motions.bones_seed, 60)):
        save(tmp_path / save.__name__, frames(fps))
    for clip in read_clips(tmp_path, g1(), 0.02, ClipOptions(fps=60, quaternion="xyzw")):
        np.testing.assert_allclose(clip.qpos, expected, atol=4e-3)


@pytest.mark.parametrize("first", ["", "timestep"])
def test_a_column_that_counts_the_rows_is_no_time(first, path, expected):
    rows = np.column_stack([range(181), frames(30)])
    names = map(str, range(36)) if not first else (f"q{i}" for i in range(36))
    file = motions.save_csv(path, rows, ",".join([first, *names]))
    np.testing.assert_allclose(read(file), expected, atol=4e-3)


def test_euler_angles_in_metres_and_radians_are_not_taken_for_bones_seed(path):
    rows = np.column_stack([range(181), np.delete(frames(30, heading=0), 3, axis=1)])
    with pytest.raises(ValueError, match="no BONES-SEED file either"):
        read(motions.save_csv(path, rows))


def test_a_pickle_with_w_first_is_not_read_upside_down(path, expected):
    file = motions.gmr(path, frames(30, heading=0)[:, [0, 1, 2, 6, 3, 4, 5, *range(7, 36)]])
    np.testing.assert_allclose(read(file), expected, atol=4e-3)


def test_an_order_of_quaternions_that_is_not_certain_names_the_flag(path):
    gliding = np.tile(g1().key_qpos[0], (30, 1))
    gliding[:, 0] = np.linspace(0, 1, 30)
    with pytest.raises(ValueError, match="--quaternion xyzw"):
        read(file := motions.lafan(path, gliding))
    assert read(file, quaternion="xyzw")[-1, 0] > 0.9 > -0.9 > read(file, quaternion="wxyz")[-1, 0]


@pytest.mark.parametrize("offset", [-0.04, 0.03])
def test_feet_go_on_the_floor_and_a_jump_stays(offset, path):
    qpos = frames(50)
    qpos[:, 2] += offset + np.clip(0.2 - 5 * (np.arange(len(qpos)) / 50 - 3) ** 2, 0, None)
    lowest = poses_of(g1(), read(motions.holosoma(path, qpos))).lowest
    assert (
        lowest.min() > -1e-6 and np.median(lowest) < 0.002 and lowest.max() == pytest.approx(0.2, abs=0.005)
    )


def changed(frame, column, value):
    qpos = frames(30, seconds=2)
    qpos[frame, column] = value
    return qpos


@pytest.mark.parametrize("save", [motions.kimodo, motions.gmr])
@pytest.mark.parametrize(
    ("qpos", "told"),
    [
        (lambda: changed(17, 9, np.nan), "gap in frame 17"),
        (lambda: changed(17, slice(None), 0), "frame 17 its quaternion"),
        (lambda: changed(slice(23, None), 0, 5), "jumps in frame 23, where the base"),
        (lambda: changed(23, 19, 2.5), "jumps in frame 23, where waist_yaw"),
        (lambda: changed(slice(31, None), 10, -0.6), "frame 31, left_knee is at -0.6"),
        (lambda: frames(30) * np.repeat([1, 57.3], [7, 29]), "degrees"),
        (lambda: frames(30)[:, :26], "19 joints and the robot has 29"),
        (lambda: frames(30)[:1], "only one frame"),
    ],
)
def test_a_clip_that_cannot_be_followed_is_refused_with_its_frame(save, qpos, told, path):
    with pytest.raises(ValueError, match=f"clip.*{told}"):
        read(save(path, qpos()))


def test_asking_for_an_order_does_not_hide_that_a_clip_is_for_another_robot(path):
    with pytest.raises(ValueError, match="19 joints and the robot has 29"):
        read(motions.kimodo(path, frames(30)[:, :26]), joints=("depth-first",))


def test_a_little_beyond_a_limit_is_held_to_it_and_told(path, caplog):
    assert read(motions.kimodo(path, changed(slice(12, 14), 12, 0.3)))[:, 12].max() == pytest.approx(0.262)
    assert "left_ankle_roll (0.04 beyond in frame 12)" in caplog.text


@pytest.mark.parametrize(
    ("edit", "told"),
    [
        (lambda lines: lines[:41] + lines[43:], "gap at frame 40, where the number goes from 39 to 42"),
        (lambda lines: [*lines[:9], lines[9][:300], *lines[10:]], r"line 10 \(frame 8\) has 1\d values"),
        (lambda lines: [*lines[:9], lines[9].replace(",", ",x", 1), *lines[10:]], "no number, in column 2"),
        (lambda lines: [lines[0].replace("waist", "neck"), *lines[1:]], "another robot: it has neck_yaw"),
        (lambda lines: lines[:1], "no rows of numbers"),
    ],
)
def test_so_is_a_damaged_table(edit, told, path):
    file = motions.bones_seed(path, frames(120, seconds=1))
    file.write_text("\n".join(edit(file.read_text().split())))
    with pytest.raises(ValueError, match=told):
        read(file)


def test_an_npz_file_of_another_robot_with_as_many_joints_is_refused(path):
    stored = dict(np.load(file := motions.mjlab(path, frames(50, seconds=1))))
    np.savez(file, **stored | {"body_pos_w": 1.3 * stored["body_pos_w"]})
    with pytest.raises(ValueError, match=r"in frame \d+ its bodies .* another robot"):
        read(file)


@pytest.mark.parametrize("save", [motions.mjlab, motions.gmr])
def test_half_a_file_is_refused(save, path):
    file = save(path, frames(30, seconds=1))
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(ValueError, match=r"no whole npz|no plain pickle"):
        read(file)


@pytest.mark.parametrize("suffix", [".pkl", ".npz"])
def test_a_file_cannot_run_code(suffix, path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(path),)

    file = path.with_suffix(suffix)
    if suffix == ".pkl":
        file.write_bytes(pickle.dumps({"root_pos": Trap()}))
    else:
        np.savez(file, joint_pos=np.array([Trap()]))
    with pytest.raises(ValueError, match=r"could run code|allow_pickle"):
        read(file)
    assert not path.exists()


def test_a_folder_gives_its_clips_by_name_and_tells_what_it_passes_over(tmp_path, caplog, monkeypatch):
    motions.gmr(tmp_path / "b", frames(30, seconds=1))
    motions.mjlab(tmp_path / "a", frames(50, seconds=2))
    (tmp_path / "notes.txt").touch()
    found = read_clips(tmp_path, g1(), 0.02)
    assert [(clip.name, len(clip.qpos)) for clip in found] == [("a", 101), ("b", 51)]
    assert "no motion file: notes.txt" in caplog.text
    monkeypatch.setattr(clips, "MOST_SECONDS", 2.5)
    with pytest.raises(ValueError, match=r"b\.pkl: with it, the clips last more than"):
        read_clips(tmp_path, g1(), 0.02)
