"""Each feature matches MuJoCo, and matters: with it left out, the same comparison fails.

In a scene, `[with|without]` marks the feature.
"""

import re

import numpy as np
import pytest
from oracle import assert_close, errors, random_states, scene, stepped, stepped_on


def arm(joint="", body="", **parts):
    link = '<geom type="capsule" size=".03" fromto="0 0 0 .3 .1 0"/>'
    return {"body": f'<body pos="0 0 2" {body}><joint name="j" {joint}/>{link}</body>', **parts}


def driven(actuator, joint="", **parts):
    return arm(joint, rest=f'<actuator><{actuator} joint="j"/></actuator>', **parts)


def ball(geom="", **parts):
    return {
        "body": f'<body name="b" pos="0 0 .09"><freejoint/><geom name="g" size=".1" {geom}/></body>',
        **parts,
    }


def shape(type_):
    geom = f'<geom type="[{type_}|sphere]" size=".1 .06 .08" mass="1"/>'
    return {"body": f'<body pos="0 0 .09"><freejoint/>{geom}</body>'}


def meeting(first, second, joint="<freejoint/>", **parts):
    """Two shapes that touch each other, and not the floor. Without a joint the second is static."""
    geom = '<geom type="{}" size=".1 .07 .08" mass="1" contype="2" conaffinity="[2|0]" {}/>'
    bodies = [
        ("0 0 1", "<freejoint/>", geom.format(first, GRIPPY)),
        (".03 .02 1.12", joint, geom.format(second, 'condim="4"')),
    ]
    return {"body": "".join(f'<body pos="{pos}">{own}{shape}</body>' for pos, own, shape in bodies), **parts}


def geared(equality):
    other = '<body pos="1 0 2"><joint name="k" axis="0 1 0" ref=".1"/><geom size=".1" pos=".2 0 0"/></body>'
    return {"body": arm()["body"] + other, "rest": f"<equality>{equality}</equality>"}


def held(equality):
    part = '<body name="{0}" pos="{1}"><freejoint/><geom size=".1"/>'
    part += '<site name="{0}" pos=".1 0 0" euler="{1}"/></body>'
    bodies = (
        part.format("a", "0 0 2")
        + part.format("b", ".3 .1 2")
        + '<body name="hook" mocap="true" pos="0 0 2"/>'
    )
    return {"body": bodies, "rest": f'<equality><{equality} active="[true|false]"/></equality>'}


def tied(tendon, actuator="", across=True, **parts):
    """A fixed tendon over a shoulder, an elbow, and if `across` a joint of another tree."""
    elbow = '<body pos=".3 0 0"><joint name="e" axis="0 1 0"/><geom size=".05" pos=".2 0 0"/></body></body>'
    joints = '<joint joint="j" coef="1"/><joint joint="e" coef="-.5"/>'
    joints += '<joint joint="k" coef=".3"/>' * across
    rest = f'<tendon><fixed name="t" {tendon}>{joints}</fixed></tendon><actuator>{actuator}</actuator>'
    return {"body": geared("")["body"].replace("</body>", elbow, 1), "rest": rest, **parts}


def strung(path, tendon='stiffness="[30|0]" springlength=".1"', rest="", **parts):
    """A spatial tendon between sites on the world, an arm and a loose ball, maybe round their geoms."""
    body = """<site name="hook" pos="-.4 .05 2.05"/><site name="over" pos="0 0 2.3"/>
        <site name="in" pos="0 0 2.01"/>
        <body pos="0 0 2"><joint name="j" axis="0 1 .2"/><site name="tip" pos=".4 0 0"/>
          <geom name="drum" type="cylinder" size=".15 .2" zaxis="0 1 0"/>
          <geom name="globe" size=".16"/></body>
        <body pos=".6 .1 1.8"><freejoint/><geom size=".1"/><site name="load" pos="0 0 .1"/></body>"""
    return {
        "body": body,
        "rest": f'<tendon><spatial name="t" {tendon}>{path}</spatial></tendon>{rest}',
        **parts,
    }


def through(*sites):
    return "".join(f'<site site="{site}"/>' for site in sites)


def wrapped(geom):
    return strung(f"{through('hook')}[<geom {geom}/>|]{through('load')}", 'stiffness="30" springlength=".1"')


def at_site(actuator, **parts):
    body = """<site name="base" pos="0 0 2" euler=".3 0 0"/>
        <body pos="0 0 2"><freejoint/><geom size=".05"/><site name="hull" euler="0 .4 0"/>
          <body pos=".1 0 0"><joint axis="0 1 0"/><joint/><geom size=".04" pos=".1 0 0"/>
            <site name="s" pos=".1 .02 0" euler=".2 0 .5"/></body></body>"""
    return {"body": body, "rest": f'<actuator><{actuator} site="s"/></actuator>', **parts}


def swimming(option, geom=""):
    fin = f'<body pos=".2 0 0"><joint/><geom type="capsule" size=".02 .1" euler="0 1 0" {geom}/></body>'
    body = f'<body pos="0 0 2"><freejoint/><geom type="box" size=".1 .05 .02" {geom}/>{fin}</body>'
    return {"body": body, "option": option}


def sticky(body):
    return f'<actuator><adhesion body="{body}" ctrlrange="0 1" gain="[200|0]"/></actuator>'


NOSLIP = 'noslip_iterations="[5|0]"'
TILTED, GRIPPY = 'axis="0 1 .3"', 'friction="1 .05 .05"'
FEATURES = {
    "second tree": {"body": arm(TILTED)["body"] + ball('contype="[1|0]"')["body"]},
    "slide": arm('type="[slide|hinge]"'),
    "ball joint": arm('type="ball" [range="0 .3"|]'),
    "two joints on a body": arm('axis="1 0 0"/><joint axis="[0 1 0|1 0 .1]" armature=".01"'),
    "anchor": arm(f'{TILTED} [pos=".1 0 .1"|]'),
    "reference": arm(f'{TILTED} [ref="1"|]'),
    "spring": arm('[stiffness="5"|]'),
    "spring reference": arm('stiffness="5" [springref=".5"|]'),
    "damping": arm('[damping=".5"|]'),
    "armature": arm(f'{TILTED} [armature=".1"|]'),
    "limit": arm('[range="-.1 .1"|]'),
    "limit margin": arm('range="-.3 .3" [margin=".25"|]'),
    "friction loss": arm('[frictionloss=".1"|]'),
    "welded body": arm(f'{TILTED}/><body pos="[-.3|0] 0 0"><geom size=".1"/></body><site'),
    "gravity compensation": arm(TILTED, '[gravcomp=".7"|]'),
    "motor": driven('motor gear="[2|1]"'),
    "position servo": driven('position kp="[9|1]"'),
    "velocity servo": driven('velocity kv="[2|1]"'),
    "affine gain": driven('general gaintype="[affine|fixed]" gainprm="1 2 -.5"'),
    "affine bias": driven('general biastype="[affine|none]" biasprm=".5 -1 -.2"'),
    "control range": driven('motor [ctrlrange="-.2 .1"|]'),
    "actuator force range": driven('motor [forcerange="-.2 .1"|]'),
    "joint force range": driven("motor", '[actuatorfrcrange="-.2 .1"|]'),
    "implicitfast": driven('velocity kv="8"', option='integrator="[implicitfast|Euler]"'),
    "RK4": ball('pos=".05 0 0"', option='integrator="[RK4|Euler]"'),
    "RK4 in a fast spin": {**shape("box"), "option": 'timestep=".05" gravity="0 0 9" integrator="RK4"'},
    **{
        f"{kind} activation": driven(f'general dyntype="[{kind}|none]" dynprm=".003"')
        for kind in ("integrator", "filter", "filterexact")
    },
    "activation under RK4": driven('general dyntype="filter" dynprm="[.01|.1]"', option='integrator="RK4"'),
    "activation range": driven('general dyntype="filter" dynprm=".003" [actrange="-.2 .1"|]'),
    "early activation": driven('general dyntype="filter" dynprm=".01" actearly="[true|false]"'),
    "tendon spring": tied('[stiffness="9"|] springlength="-.2 .1"'),
    "tendon damping": tied('[damping="2"|]'),
    "explicit tendon damping across trees": tied('[damping="2"|]', option='integrator="implicitfast"'),
    "implicit tendon damping": tied('damping="2"', across=False, option='integrator="[implicitfast|Euler]"'),
    "tendon limit": tied('[range="-.1 .1"|] margin=".02"'),
    "tendon friction loss": tied('[frictionloss=".3"|]'),
    "tendon actuator": tied(
        "", '<position tendon="t" gear="2" kp="[3|1]" kv=".1"/>', option='integrator="implicitfast"'
    ),
    "tendon actuator at a joint's force limit": {
        **tied("", '<velocity tendon="t" kv="8"/>', across=False, option='integrator="implicitfast"'),
        "body": tied("")["body"].replace('name="e"', 'name="e" [actuatorfrcrange="-.5 .5"|]'),
    },
    "tendon damping on a body whose mass matrix is diagonal": {
        "body": '<body pos="0 0 2"><joint name="j" type="slide"/><joint name="e"/><geom size=".1"/></body>',
        "rest": tied('damping="2"', across=False)["rest"],
        "option": 'integrator="[implicitfast|Euler]"',
    },
    "spatial tendon": strung(through("hook", "tip", "load")),
    "spatial tendon's limit": strung(through("hook", "tip", "load"), '[range="0 .9"|]'),
    "spatial tendon's implicit damping": strung(
        through("over", "tip"), 'damping="900"', option='integrator="[implicitfast|Euler]"'
    ),
    "spatial tendon's actuator": strung(
        through("tip", "load"), "", '<actuator><position tendon="t" kp="[50|1]"/></actuator>'
    ),
    "pulley": strung(
        f'{through("hook", "tip")}<pulley divisor="[2|1]"/>{through("over", "load")}',
        'stiffness="30" springlength=".1"',
    ),
    **{
        f"tendon around a {geom} {way}": wrapped(f'geom="{geom}" {side}')
        for geom in ("drum", "globe")
        for way, side in {"either way": "", "on one side": 'sidesite="over"'}.items()
    },
    **{
        f"tendon through a {geom}": strung(
            f'{through("over")}[<geom geom="{geom}" sidesite="in"/>|]{through("load")}',
            'stiffness="30" springlength=".1"',
        )
        for geom in ("drum", "globe")
    },
    "tendon held by an equality": strung(
        through("tip", "load"), "", '<equality><tendon tendon1="t" active="[true|false]"/></equality>'
    ),
    "tendon that follows another": strung(
        through("hook", "tip")
        + '</spatial><fixed name="u"><joint joint="j" coef=".2"/></fixed><spatial name="v">'
        + through("tip", "load"),
        "",
        '<equality><tendon tendon1="v" tendon2="u" polycoef=".01 [-2|1] .3 .2 .1"/></equality>',
    ),
    "thrust at a site": at_site('motor gear="[1|0] 2 3 .1 .2 -.1"'),
    "implicit damping at a site": at_site(
        'velocity kv="30" gear="1 0 1"', option='integrator="[implicitfast|Euler]"'
    ),
    **{
        f"servo to the site {name}": at_site(f'position kp="3" gear="1 2 0 .1 0 .2" [refsite="{name}"|]')
        for name in ("base", "hull")
    },
    "adhesion": ball('gap=".05"', rest=sticky("b")),
    "adhesion of a static body": ball(rest=sticky("world")),
    "adhesion between two bodies": {
        "body": meeting("sphere", "box")["body"].replace("<body", '<body name="b"', 1),
        "rest": sticky("b"),
    },
    "viscosity": swimming('viscosity="[2|0]"'),
    "density": swimming('density="[900|0]"'),
    "wind": swimming('density="20" wind="[3|0] -2 1"'),
    "implicit drag": swimming('density="9000" viscosity="30" integrator="[implicitfast|Euler]"'),
    "ellipsoid fluid model": swimming('density="900" viscosity=".5"', 'fluidshape="[ellipsoid|none]"'),
    "noslip on friction loss": {**tied('frictionloss="30"'), "option": NOSLIP},
    **{
        f"noslip on a {cone} cone of condim {condim}": ball(
            f'{GRIPPY} condim="{condim}"', option=f'{NOSLIP} cone="{cone}"'
        )
        for cone in ("pyramidal", "elliptic")
        for condim in (3, 6)
    },
    "noslip between two bodies": meeting("sphere", "box", option=NOSLIP),
    "implicit damping in Euler": arm(f'{TILTED} damping="20"', flags='eulerdamp="[enable|disable]"'),
    "sphere": ball('contype="[1|0]"'),
    **{type_: shape(type_) for type_ in ("capsule", "box", "cylinder", "ellipsoid")},
    **{f"sphere on {type_}": meeting("sphere", type_) for type_ in ("sphere", "capsule", "cylinder", "box")},
    "capsule on capsule": meeting("capsule", "capsule", option='cone="elliptic"'),
    "static box": meeting("sphere", "box", ""),
    "static sphere": meeting("capsule", "sphere", ""),
    "joint equality": geared('<joint joint1="j" joint2="k" polycoef=".1 [-2|1] .3 .2 .1"/>'),
    "joint held by an equality": geared('<joint joint1="k" active="[true|false]"/>'),
    "connection to the world": held('connect body1="a" anchor=".1 0 .1"'),
    "connection of two bodies": held('connect body1="a" body2="b" anchor=".1 0 .1"'),
    "connection of two sites": held('connect site1="a" site2="b"'),
    "weld to a mocap body": held('weld body1="hook" body2="b" torquescale=".5"'),
    "weld of two bodies": held('weld body1="a" body2="b" anchor=".1 0 .1" solimp=".5 .9 .3"'),
    "weld of two sites": held('weld site1="a" site2="b"'),
    "tilted plane": ball(floor='[euler=".2 .1 0"|]'),
    "condim 1": ball('priority="1" condim="[1|3]"'),
    "condim 4": ball(f'{GRIPPY} condim="[4|3]"'),
    "condim 6": ball(f'{GRIPPY} condim="[6|4]"'),
    "elliptic cone": ball(option='cone="[elliptic|pyramidal]"'),
    "impratio": ball(option='cone="elliptic" [impratio="30"|]'),
    "margin": ball('[margin=".02"|]'),
    "priority": ball('friction=".05" [priority="1"|]'),
    "solmix": ball('solref=".2 1"', option='solmix="[series|average]"'),
    "fricmix": ball('friction=".05"', option='fricmix="[min|max]"'),
    "solref": ball('[solref=".1 .5"|]'),
    "direct solref": ball('priority="1" [solref="-500 -10"|]'),
    "solimp": ball('[solimp=".1 .6 .03 .3 3"|]'),
    "explicit pair": ball(rest='<contact>[<pair geom1="floor" geom2="g" condim="1"/>|]</contact>'),
    "exclude": ball(rest='<contact>[<exclude body1="world" body2="b"/>|]</contact>'),
}


def with_and_without(parts):
    marked = re.compile(r"\[(.*?)\|(.*?)\]")
    return [
        scene(**{name: marked.sub(side, text) for name, text in parts.items()}) for side in (r"\1", r"\2")
    ]


@pytest.mark.parametrize("feature", FEATURES)
def test_a_feature_matches_and_matters(feature):
    model, without = with_and_without(FEATURES[feature])
    states = random_states(model, 40, settle=8)
    expected = stepped(model, states, 4)[1]
    assert_close(stepped_on("lanes", model, states, 4)[1], expected)
    with pytest.raises(AssertionError):
        assert_close(stepped(without, states, 4)[1], expected)


def test_a_gap_lists_contacts_that_push_nothing():
    counter = '<sensor><contact name="count" geom1="g"/></sensor>'
    model, without = with_and_without(ball('[gap=".1"|]', rest=counter))
    states = random_states(model, 40, settle=8)
    _, qvel, counts = stepped(model, states, 4)
    _, our_qvel, our_counts = stepped_on("lanes", model, states, 4)
    assert_close(our_qvel, qvel)
    np.testing.assert_array_equal(our_counts, counts)
    assert errors(stepped(without, states, 4)[2], counts).max() > 0.1
