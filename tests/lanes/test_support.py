import logging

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
        ({"option": 'solver="PGS"'}, "solver=pgs"),
        ({"option": 'noslip_iterations="3"'}, "noslip_iterations"),
        ({"option": 'viscosity="1"'}, "viscosity"),
        ({"option": 'density="1"'}, "density"),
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
        ({"rest": '<actuator><motor name="jet" site="tip"/></actuator>'}, "trntype=site (actuator 'jet')"),
        (
            {"rest": '<actuator><adhesion name="pad" body="arm" ctrlrange="0 1"/></actuator>'},
            "actuator 'pad'",
        ),
        (
            {
                "body": PLAIN + '<site name="hook"/>',
                "rest": '<tendon><spatial name="t"><site site="hook"/><site site="tip"/></spatial></tendon>',
            },
            "tendon 't'",
        ),
    ],
)
def test_what_is_not_covered_is_refused_by_name(parts, named):
    with pytest.raises(UnsupportedSceneError) as refusal:
        abreast.Sim(scene(**{"body": PLAIN, **parts}), 1, "lanes")
    assert named in str(refusal.value)


def test_every_reason_is_given():
    with pytest.raises(UnsupportedSceneError, match=r"solver=pgs.*viscosity"):
        abreast.Sim(scene(PLAIN, option='solver="PGS" viscosity="1"'), 1, "lanes")


def test_only_the_sensors_asked_for_must_be_covered():
    model = scene(PLAIN, rest='<sensor><e_kinetic name="energy"/></sensor>')
    abreast.Sim(model, 1, "lanes").close()
    with pytest.raises(UnsupportedSceneError, match="sensor 'energy'"):
        abreast.Sim(model, 1, "lanes", sensors=["energy"])


def test_a_scene_past_the_limit_is_refused_before_compiling():
    crowd = '<body><freejoint/><geom size=".1"/></body>' * 30
    with pytest.raises(UnsupportedSceneError, match=r"180 degrees of freedom \(the limit is 128\)"):
        abreast.Sim(scene(crowd), 1, "lanes")


def test_auto_says_why_in_one_line(caplog):
    caplog.set_level(logging.INFO, "abreast.engines")
    assert abreast.Sim(scene(PLAIN, option='solver="PGS"'), 1).backend == "mujoco"
    assert abreast.Sim(scene(PLAIN), 1).backend == "lanes"
    fallback, covered = (r.message for r in caplog.records if r.name.startswith("abreast.engines"))
    assert "solver=pgs" in fallback and "lanes" in covered


def test_a_solver_cut_short_is_not_passed_over_in_silence(caplog):
    abreast.Sim(scene(PLAIN, option='iterations="1"'), 1, "lanes")
    assert "iterations=1" in caplog.text


def test_a_contact_sensor_that_would_see_two_static_geoms_touch_is_refused():
    rest = """<contact><pair geom1="floor" geom2="rock"/></contact>
        <sensor><contact name="any" geom1="rock"/><contact name="arm" body1="arm"/></sensor>"""
    model = scene(PLAIN + '<geom name="rock" size=".1"/>', rest=rest)
    abreast.Sim(model, 1, "lanes", sensors=["arm"]).close()
    with pytest.raises(UnsupportedSceneError, match=r"two static geoms \(sensor 'any'"):
        abreast.Sim(model, 1, "lanes", sensors=["any"])
