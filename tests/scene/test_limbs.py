"""`walk` tells legs from arms, and feet from toes and wheels."""

import pytest
from robots import joint, link, robot, save

from abreast.scene.legged import RobotOptions, prepare

BALL = '<sphere radius=".03"/>'
CORNERS = {"a": ".2 .1 0", "b": ".2 -.1 0", "c": "-.2 .1 0", "d": "-.2 -.1 0"}


def limb(parent, name, at, length=0.2, rpy="0 0 0"):
    """Two links that hang down from `at`, the second with a ball at its end. No name gives it away."""
    down = f"0 0 {-length}"
    return [
        link(f"{name}1", BALL),
        link(f"{name}2", BALL, at=down),
        joint(parent, f"{name}1", at=at, rpy=rpy),
        joint(f"{name}1", f"{name}2", at=down),
    ]


def animal(*more):
    return [link("trunk"), *(part for name, at in CORNERS.items() for part in limb("trunk", name, at)), *more]


def roller(parent, name, at, shape=BALL, kind="continuous", limit="-2 2"):
    return [link(name, shape), joint(parent, name, kind, at, limit=limit)]


def humanoid(root, arms="0 0 0", lying="0 0 0"):
    """With a waist, which the arms hang on if `root` is the pelvis, and the legs if it is the chest."""
    other, waist = ("chest", "0 0 .1") if root == "pelvis" else ("pelvis", "0 0 -.1")
    parts = ['<link name="root"/>', joint("root", root, "fixed", "0 0 0", rpy=lying)]
    parts += [link("pelvis"), link("chest"), joint(root, other, at=waist, axis="0 0 1")]
    for side, y in {"l": 0.15, "r": -0.15}.items():
        parts += limb("pelvis", f"{side}_low", f"0 {y} -.2", 0.4)
        parts += limb("chest", f"{side}_high", f"0 {y} .2", 0.25, arms)
    return parts


@pytest.fixture
def feet_of(tmp_path):
    def found(parts, **options):
        path = save(tmp_path / "bot.urdf", robot(*parts))
        return prepare(RobotOptions(str(path), **options))[1].feet

    return found


@pytest.mark.parametrize("root", ["pelvis", "chest"])
@pytest.mark.parametrize("arms", ["0 0 0", "0 -1.57 0"])
@pytest.mark.parametrize("lying", ["0 0 0", "0 -1.5708 0"])
def test_a_humanoid_walks_on_its_legs_however_it_is_drawn(feet_of, caplog, root, arms, lying):
    assert feet_of(humanoid(root, arms, lying)) == ["l_low2", "r_low2"]
    assert "hands: l_high2, r_high2" in caplog.text


def test_long_arms_with_hands_do_not_hide_which_way_is_up(feet_of):
    parts = [
        '<link name="root"/>',
        link("trunk"),
        joint("root", "trunk", "fixed", "0 0 0", rpy="-1.5708 0 0"),
    ]
    for side, y in {"l": 0.15, "r": -0.15}.items():
        parts += limb("trunk", f"{side}_low", f"0 {y} -.2", 0.4)
        parts += limb("trunk", f"{side}_hand", f"0 {y} .4", 0.38, rpy="0 -1.57 0")
    assert feet_of(parts) == ["l_low2", "r_low2"]


def test_hands_that_are_named_as_feet_are_taken_with_a_note(feet_of, caplog):
    feet = ["l_low2", "r_low2", "l_high2", "r_high2"]
    assert feet_of(humanoid("pelvis"), feet=feet) == feet
    assert "as --feet asks, what look like hands: l_high2, r_high2" in caplog.text


def test_two_legs_with_two_toes_each_are_not_four_legs(feet_of):
    parts = [link("trunk"), *limb("trunk", "l", "0 .1 0", 0.4), *limb("trunk", "r", "0 -.1 0", 0.4)]
    for side in "lr":
        for toe, x in {"front": 0.05, "back": -0.05}.items():
            parts += [link(side + toe, BALL, at=f"{x} 0 0"), joint(f"{side}2", side + toe, at="0 0 -.4")]
    assert feet_of(parts) == ["l2", "r2"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("end", {}),
        ("end", {"kind": "revolute", "limit": "-999 999"}),
        ("wheel", {"kind": "revolute", "shape": '<box size=".1 .02 .02"/>'}),
    ],
)
def test_wheels_on_legs_are_found(feet_of, caplog, name, options):
    wheels = [part for leg in CORNERS for part in roller(f"{leg}2", f"{leg}_{name}", "0 0 -.2", **options)]
    feet_of(animal(*wheels))
    assert f"speed targets: a_{name}_joint, b_{name}_joint" in caplog.text


def test_a_car_is_told_about_its_wheels(feet_of):
    wheels = [part for name, at in CORNERS.items() for part in roller("trunk", name, at)]
    with pytest.raises(ValueError, match=r"found: none\. .* on legs, unlike a_joint, b_joint"):
        feet_of([link("trunk"), *wheels])


def test_wheels_beside_the_legs_are_noted(feet_of, caplog):
    wheels = [*roller("trunk", "l", "0 .2 0"), *roller("trunk", "r", "0 -.2 0")]
    assert feet_of(animal(*wheels)) == ["a2", "b2", "c2", "d2"]
    assert "as any other joint: l_joint, r_joint" in caplog.text


@pytest.mark.parametrize(
    "more",
    [
        [],
        limb("trunk", "arm", ".1 0 .5"),
        limb("trunk", "tail", "-.3 0 0", 0.15),
        [part for leg in CORNERS for part in roller(f"{leg}2", f"{leg}2_ankle", "0 0 -.2", kind="revolute")],
    ],
    ids=["plain", "arm", "hanging tail", "round feet on ankles"],
)
def test_an_animal_is_read_as_one(feet_of, caplog, more):
    assert [foot[:2] for foot in feet_of(animal(*more))] == ["a2", "b2", "c2", "d2"]
    assert "took for feet" not in caplog.text and "wheels" not in caplog.text


def test_knees_without_limits_are_no_wheels(feet_of):
    assert len(feet_of([part.replace("revolute", "continuous") for part in animal()])) == 4
