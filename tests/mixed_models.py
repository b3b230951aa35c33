"""Small random scenes that mix all that `lanes/support.py` accepts: options, flags, elements and sensors."""

import itertools

from oracle import model_of
from random_models import EVERY, EXACT, JOINT_SETS, ROUND, SHAPES, Generator

from abreast.lanes.support import unsupported

DISABLED = """constraint equality frictionloss limit contact spring damper gravity clampctrl warmstart
    filterparent actuation refsafe sensor midphase eulerdamp autoreset nativeccd island multiccd""".split()  # noqa: SIM905
ENABLED = ["energy", "fwdinv", "invdiscrete"]
ROOTS = [["free"]] * 4 + [["slide", "slide", "hinge"], ["hinge"], ["hinge"], ["slide"], ["ball"]]
FRAMES = ["pos", "quat", "xaxis", "yaxis", "zaxis", "linvel", "angvel"]
CONTACT_DATA = ["found", "force", "torque", "dist", "pos", "normal", "tangent", "linvel", "angvel"]


def mixed_model(seed):
    """The first scene from `seed` that lanes accepts: its XML, its model, and the sensors that it accepts."""
    scenes = (Mixer([seed, attempt]).scene() for attempt in itertools.count())
    xml = next(xml for xml in scenes if not unsupported(model_of(xml), [], []))
    model = model_of(xml)
    return xml, model, [i for i in range(model.nsensor) if not unsupported(model, [i], [])]


class Mixer(Generator):
    def __init__(self, seed):
        super().__init__(seed, (), "plane")
        self.colliding = self.pick((), (), (), ROUND, ROUND, EXACT, EVERY)
        self.ground = self.pick(*["plane"] * 10, "hfield", "boxes")
        self.tendons, self.actuators, self.static = [], [], ["world"]

    def some(self, make, *counts):
        return "".join(make() for _ in range(self.pick(*counts)))

    def two_of(self, names):
        return self.rng.choice(names, 2, replace=False)

    def joints_of(self, *kinds):
        return [name for name, kind in self.joints if kind in kinds]

    def site(self, name):
        shape = self.pick(*SHAPES)
        place = self.maybe(f'pos="{self.numbers(-0.05, 0.05, 3)}" quat="{self.numbers(-1, 1, 4)}"', 0.7)
        return f'<site name="{name}" type="{shape}" size="{self.numbers(0.05, 0.2, 3)}" {place}/>'

    def plain_body(self, kinds, pos):
        """MuJoCo takes short cuts for a body whose mass is centred on its joints, and along its axes."""
        name = f"body{len(self.bodies)}"
        self.bodies.append(name)
        self.geoms.append(geom := f"geom{len(self.geoms)}")
        joints = ""
        for kind, axis in zip(kinds, ["0 0 1", "1 0 0", "0 1 0"], strict=False):
            self.joints.append((joint := f"joint{len(self.joints)}", kind))
            joints += f'<joint name="{joint}" type="{kind}" axis="{axis}"'
            joints += self.maybe(' armature=".02"') + self.maybe(' damping=".3"') + "/>"
        shape = f'type="{self.pick(*ROUND)}" size=".08 .05" conaffinity="{int(bool(self.colliding))}"'
        return (
            f'<body name="{name}" pos="{pos}">{joints}<geom name="{geom}" {shape}/>{self.site(name)}</body>'
        )

    def body(self, kinds, pos, depth):
        if self.rng.random() < 0.15:
            return self.plain_body(kinds, pos)
        name = f"body{len(self.bodies)}"
        self.bodies.append(name)
        text = f'<body name="{name}" pos="{pos}"' + self.maybe(f' quat="{self.numbers(-1, 1, 4)}"', 0.6)
        text += self.maybe(f' gravcomp="{self.numbers(0, 1.2)}"', 0.3) + ">"
        text += "".join(map(self.joint, kinds)) + self.geom() + self.site(name)
        for _ in range(self.pick(0, 1, 1, 2) if depth else 0):
            if len(self.bodies) < 3:
                text += self.body(self.pick(*JOINT_SETS), self.numbers(-0.15, 0.15, 3), depth - 1)
        return text + "</body>"

    def fixture(self):
        """A body that no joint moves."""
        self.static.append(name := f"fixture{len(self.static)}")
        place = f'pos="{self.numbers([-0.2, -0.2, 0], 0.2, 3)}" quat="{self.numbers(-1, 1, 4)}"'
        place += f' mocap="{self.pick("true", "false")}"'
        return f'<body name="{name}" {place}>{self.geom()}{self.site(name)}</body>'

    def tendon(self):
        self.tendons.append(name := f"tendon{len(self.tendons)}")
        joints = self.rng.permutation(self.joints_of("hinge", "slide"))[: self.pick(1, 2, 2, 3)]
        limit = f' range="{self.numbers([-0.4, 0.05], [-0.05, 0.4], 2)}" margin="{self.pick(0, 0.02, 0.3)}"'
        return (
            f'<fixed name="{name}"'
            + self.maybe(f' stiffness="{self.numbers(0, 9)}"')
            + self.pick("", ' springlength=".1"', ' springlength="-.1 .2"')
            + self.maybe(f' damping="{self.numbers(0, 3)}"', 0.6)
            + self.maybe(limit + self.softness("limit"))
            + self.maybe(f' frictionloss="{self.numbers(0, 0.5)}"' + self.softness("friction"), 0.3)
            + ">"
            + "".join(f'<joint joint="{joint}" coef="{self.numbers(-2, 2)}"/>' for joint in joints)
            + "</fixed>"
        )

    def equality(self):
        kind = self.pick("joint", "connect", "weld")
        scalars = self.joints_of("hinge", "slide")
        if kind == "joint" and scalars:
            ends = " ".join(
                f'joint{i}="{name}"' for i, name in enumerate(self.rng.permutation(scalars)[:2], 1)
            )
            ends += f' polycoef="{self.numbers(-0.1, 0.1)} {self.numbers(-1, 1, 4)}"'
        else:
            kind = self.pick("connect", "weld")
            first, second = self.two_of(self.bodies + self.static)
            anchor = f'anchor="{self.numbers(-0.1, 0.1, 3)}"'
            ends = self.pick(
                f'body1="{first}" body2="{second}" {anchor}', f'site1="{first}" site2="{second}"'
            )
            if kind == "weld":
                ends += self.maybe(f' torquescale="{self.pick(0, 0.1, 2)}"')
        return f"<{kind} {ends} {self.softness()}" + self.maybe(' active="false"', 0.15) + "/>"

    def drive(self):
        self.actuators.append(name := f"actuator{len(self.actuators)}")
        joint, kind = self.pick(*self.joints)
        target = f'{self.pick("joint", "jointinparent")}="{joint}"'
        if self.tendons and self.rng.random() < 0.5:
            target, kind = f'tendon="{self.pick(*self.tendons)}"', "tendon"
        gear = self.numbers(-2, 2, {"free": 6, "ball": 3}.get(kind, 1))
        kp, kv = self.numbers(1, 9), self.numbers(0.1, 3)
        gain = self.pick(f'gainprm="{kp}"', f'gaintype="affine" gainprm="{kp} {self.numbers(-0.5, 0.5, 2)}"')
        bias = self.pick("", f'biastype="affine" biasprm="{self.pick(0, 0.3)} -{self.pick(kp, 2)} -{kv}"')
        dynamics = f'dyntype="{self.pick("integrator", "filter", "filterexact")}" dynprm=".01"'
        dynamics += self.maybe(' actrange="-.3 .2"') + self.maybe(' actearly="true"')
        return (
            f'<general name="{name}" {target} gear="{gear}" {gain} {bias} '
            + self.maybe(dynamics, 0.4 * (kind != "ball"))
            + self.maybe(f' ctrlrange="{self.pick("-1 .8", ".2 1")}"')
            + self.maybe(f' forcerange="{self.pick("-2 1.5", "0 3")}"')
            + self.maybe(' damping=".1" armature=".01"', 0.2 * (kind != "tendon"))
            + "/>"
        )

    def pair(self):
        first, second = self.two_of(
            [*self.geoms, "floor"] if self.colliding else [self.pick(*self.geoms), "floor"]
        )
        friction = self.numbers([0.2, 0.2, 0.005, 0.002, 0.002], [1.2, 1.2, 0.05, 0.02, 0.02], 5)
        return (
            f'<pair geom1="{first}" geom2="{second}" condim="{self.pick(1, 3, 4, 6)}" friction="{friction}"'
            + self.maybe(f' margin="{self.numbers(0, 0.01)}" gap="{self.numbers(0, 0.01)}"')
            + self.maybe(' solreffriction="0.03 1"')
            + f"{self.softness()}/>"
        )

    def frame(self, prefix):
        kind = self.pick("body", "xbody", "site", "geom")
        name = self.pick(*(self.geoms if kind == "geom" else self.bodies + self.static))
        return f'{prefix}type="{kind}" {prefix}name="{name}"'

    def contact_sensor(self):
        def side(number):
            body = self.pick(*self.bodies, *self.static)
            geom = self.pick(*self.geoms, "floor")
            return self.pick(
                "", f'geom{number}="{geom}"', f'body{number}="{body}"', f'subtree{number}="{body}"'
            )

        first = self.pick(side(1), side(1), f'site="{self.pick(*self.bodies)}"')
        reduction = self.pick("none", "mindist", "maxforce", "netforce")
        fields = CONTACT_DATA[:-2] if reduction == "netforce" else CONTACT_DATA
        data = " ".join(field for field in fields if self.rng.random() < 0.4) or "found"
        second = self.maybe(side(2))
        return f'contact {first} {second} data="{data}" reduce="{reduction}" num="{self.pick(1, 2)}"'

    def sensors(self):
        def on(attribute, names, kinds):
            return [f'{kind} {attribute}="{self.pick(*names)}"' for kind in kinds.split() if names]

        everywhere = self.bodies * 3 + self.static
        scalars = self.joints_of("hinge", "slide")
        limited = [name for name in self.joints_of("hinge", "slide", "ball") if name in self.limited]
        sensors = [
            *on("site", everywhere, "gyro velocimeter accelerometer magnetometer force torque touch touch"),
            *on("body", everywhere, "subtreecom subtreelinvel subtreeangmom"),
            *on("joint", scalars, "jointpos jointvel jointactuatorfrc"),
            *on("joint", limited, "jointlimitpos jointlimitvel jointlimitfrc"),
            *on("joint", self.joints_of("ball"), "ballquat ballangvel"),
            *on("tendon", self.tendons, "tendonpos tendonvel"),
            *on("actuator", self.actuators, "actuatorpos actuatorvel actuatorfrc"),
            *(f"frame{kind} {self.frame('obj')} {self.maybe(self.frame('ref'))}" for kind in FRAMES),
            *(f"frame{kind} {self.frame('obj')}" for kind in ("linacc", "angacc")),
            *(self.contact_sensor() for _ in range(3)),
        ]
        cutoffs = [self.maybe('cutoff=".7"', 0.15 * ("axis" not in s and "quat" not in s)) for s in sensors]
        chosen = (self.maybe(f'<{s} {cutoffs[i]} name="sensor{i}"/>', 0.6) for i, s in enumerate(sensors))
        return "\n".join(filter(None, chosen))

    def joint(self, kind):
        text = super().joint(kind)
        if " range=" in text:
            self.limited.append(self.joints[-1][0])
        return text

    def options(self):
        chance = self.pick(0, 0.08, 0.2)
        integrator = self.pick("Euler", "implicitfast", "implicitfast", "RK4")
        # MuJoCo has no discrete inverse of RK4.
        enabled = ENABLED[:-1] if integrator == "RK4" else ENABLED
        flags = [f'{flag}="disable"' for flag in DISABLED] + [f'{flag}="enable"' for flag in enabled]
        return f"""<option timestep="{self.pick(0.002, 0.005)}" tolerance="1e-12"
            integrator="{integrator}"
            cone="{self.pick("pyramidal", "elliptic")}" impratio="{self.pick(1, 1, 0.5, 10)}"
            solmix="{self.pick("average", "series")}" fricmix="{self.pick("max", "min", "geometric")}"
            jacobian="{self.pick("dense", "sparse")}" {self.maybe('gravity="1 -2 -8" magnetic=".1 .2 .3"')}>
            <flag {" ".join(filter(None, (self.maybe(flag, chance) for flag in flags)))}/></option>"""

    def scene(self):
        self.limited = []
        count = self.pick(1, 1, 2)
        trees = "\n".join(self.body(self.pick(*ROOTS), f"{0.2 * i} 0 0.14", 3 - count) for i in range(count))
        fixture = self.some(self.fixture, 0, 0, 1)
        tendons = self.some(self.tendon, 0, 1, 1, 2) if self.joints_of("hinge", "slide") else ""
        actuators = self.some(self.drive, 0, 1, 2, 3)
        floor = self.floor(self.maybe(f'euler="{self.numbers(-0.1, 0.1, 3)}"'))
        exclude = '<exclude body1="{}" body2="{}"/>'.format(*self.two_of(self.bodies + self.static))
        return f"""<mujoco><compiler angle="radian"/><asset>{self.assets}</asset>
            {self.options()}
            <worldbody>{floor}{self.site("world")}
            {fixture}
            {trees}</worldbody>
            <contact>{self.maybe(self.pair(), 0.3)}{self.maybe(exclude, 0.15)}</contact>
            <tendon>{tendons}</tendon>
            <equality>{self.some(self.equality, 0, 0, 0, 1, 1, 2)}</equality>
            <actuator>{actuators}</actuator>
            <sensor>{self.sensors()}</sensor></mujoco>"""
