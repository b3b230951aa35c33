import pytest
from oracle import scene

import abreast
from abreast.engines.contract import UnsupportedSceneError

ARM = '<body name="arm" pos="0 0 1"><joint name="j" {}/><geom size=".1"/><site name="tip"/></body>'
PLAIN = ARM.format("")


@pytest.mark.parametrize(
    ("parts", "named"),
    [
        ({"option": 'integrator="implicit"'}, "integrator=implicit"),
        (
            {
                "body": '<body><freejoint/><geom name="fin" size=".1" fluidshape="ellipsoid"/></body>',
                "option": 'density="1" integrator="implicitfast"',
            },
            "implicitfast (geom 'fin')",
        ),
        ({"option": 'actuatorgroupdisable="1"'}, "disableactuator"),
        (
            {
                "body": PLAIN + '<geom name="wall" type="ellipsoid" size="1 1 1" conaffinity="1"/>',
                "flags": 'nativeccd="disable"',
            },
            "geom 'wall'",
        ),
        ({"flags": 'override="enable"'}, "flag override"),
        ({"body": ARM.format('stiffness="1 2"')}, "joint 'j'"),
        ({"rest": '<actuator><muscle name="biceps" joint="j" lengthrange="0 1"/></actuator>'}, "'biceps'"),
        (
            {
                "body": PLAIN + '<site name="hook"/>',
                "rest": '<actuator><motor name="rod" cranksite="tip" slidersite="hook" cranklength="2"/>'
                "</actuator>",
            },
            "trntype=slidercrank (actuator 'rod')",
        ),
    ],
)
def test_what_is_not_covered_is_refused_by_name(parts, named):
    with pytest.raises(UnsupportedSceneError) as refusal:
        abreast.Sim(scene(**{"body": PLAIN, **parts}), 1, "lanes")
    assert named in str(refusal.value)


def test_every_reason_is_given():
    with pytest.raises(UnsupportedSceneError, match=r"integrator=implicit.*flag override"):
        abreast.Sim(scene(PLAIN, option='integrator="implicit"', flags='override="enable"'), 1, "lanes")


def test_only_the_sensors_asked_for_must_be_covered():
    model = scene(PLAIN, rest='<sensor><e_kinetic name="energy"/></sensor>')
    abreast.Sim(model, 1, "lanes").close()
    with pytest.raises(UnsupportedSceneError, match="sensor 'energy'"):
        abreast.Sim(model, 1, "lanes", sensors=["energy"])


def test_a_scene_past_the_limit_is_refused_before_compiling():
    crowd = '<body><freejoint/><geom size=".1"/></body>' * 30
    with pytest.raises(UnsupportedSceneError, match=r"180 degrees of freedom \(the limit is 128\)"):
        abreast.Sim(scene(crowd), 1, "lanes")


@pytest.mark.parametrize(
    ("option", "named"), [('iterations="1"', "iterations=1"), ('solver="PGS"', "PGS"), ('solver="CG"', "CG")]
)
def test_a_solver_that_may_stop_short_is_not_passed_over_in_silence(caplog, option, named):
    abreast.Sim(scene(PLAIN, option=option), 1, "lanes")
    assert named in caplog.text


def test_a_contact_sensor_that_would_see_two_static_geoms_touch_is_refused():
    rest = """<contact><pair geom1="floor" geom2="rock"/></contact>
        <sensor><contact name="any" geom1="rock"/><contact name="arm" body1="arm"/></sensor>"""
    model = scene(PLAIN + '<geom name="rock" size=".1"/>', rest=rest)
    abreast.Sim(model, 1, "lanes", sensors=["arm"]).close()
    with pytest.raises(UnsupportedSceneError, match=r"two static geoms \(sensor 'any'"):
        abreast.Sim(model, 1, "lanes", sensors=["any"])
