"""Seeded random scenes from all that lanes covers."""

import numpy as np
from oracle import model_of

SHAPES = {"sphere": 1, "capsule": 2, "cylinder": 2, "box": 3, "ellipsoid": 3}
JOINT_SETS = [["hinge"]] * 3 + [
    ["slide"],
    ["ball"],
    [],
    ["hinge", "hinge"],
    ["slide", "hinge"],
    ["slide", "ball"],
]


ROUND, EXACT = ["sphere", "capsule"], ["sphere", "capsule", "box"]
EVERY = [*SHAPES, "mesh"]


def random_model(seed, colliding=(), ground="plane"):
    """If `colliding` names shapes, it is made of those and they touch each other."""
    return model_of(Generator(seed, colliding, ground).scene())


class Generator:
    def __init__(self, seed, colliding, ground):
        self.colliding, self.ground, self.assets = colliding, ground, ""
        self.rng, self.joints, self.geoms, self.bodies = np.random.default_rng(seed), [], [], []

    def numbers(self, low, high, count=1):
        return " ".join(f"{x:.4f}" for x in self.rng.uniform(low, high, count))

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def maybe(self, text, chance=0.4):
        return text if self.rng.random() < chance else ""

    def softness(self, suffix=""):
        standard = f"{self.numbers(0.005, 0.05)} {self.numbers(0.6, 1.3)}"
        solref = self.pick(standard, standard, f"{self.numbers(-3000, -500)} {self.numbers(-100, -20)}")
        solimp = self.numbers([0.3, 0.9, 0.001, 0.2], [0.9, 0.99, 0.03, 0.8], 4)
        exponent = self.pick(1, 2, 3, 2.5)
        return self.maybe(f' solref{suffix}="{solref}"') + self.maybe(
            f' solimp{suffix}="{solimp} {exponent}"'
        )

    def surface(self):
        return (
            f'condim="{self.pick(1, 3, 3, 4, 6)}"'
            + f' friction="{self.numbers([0.2, 0.005, 0.002], [1.3, 0.05, 0.02], 3)}"'
            + self.maybe(f' priority="{self.pick(-1, 1)}"')
            + self.maybe(f' margin="{self.numbers(0, 0.01)}"')
            + self.maybe(f' gap="{self.numbers(0, 0.01)}"')
            + self.softness()
        )

    def geom(self):
        shape, name = self.pick(*(self.colliding or SHAPES)), f"geom{len(self.geoms)}"
        self.geoms.append(name)
        form = f'size="{self.numbers(0.04, 0.12, SHAPES[shape])}"' if shape in SHAPES else self.mesh(name)
        return (
            f'<geom name="{name}" type="{shape}" {form} contype="1"'
            f' conaffinity="{int(bool(self.colliding))}" pos="{self.numbers(-0.05, 0.05, 3)}"'
            f' quat="{self.numbers(-1, 1, 4)}"'
            f" {self.surface()}/>"
        )

    def mesh(self, name):
        self.assets += f'<mesh name="{name}" vertex="{self.numbers(-0.1, 0.1, 36)}"/>'
        return f'mesh="{name}"'

    def floor(self, tilt):
        surface = self.surface()
        if self.ground == "hfield":
            heights = f'nrow="9" ncol="11" size="1 .9 .06 .1" elevation="{self.numbers(0, 1, 99)}"'
            self.assets += f'<hfield name="field" {heights}/>'
            return f'<geom name="floor" type="hfield" hfield="field" {tilt} {surface}/>'
        boxes = "".join(
            f'<geom type="box" pos="{self.numbers([-0.4, -0.4, 0], [0.6, 0.4, 0.02], 3)}"'
            f' size="{self.numbers(0.02, [0.15, 0.15, 0.05], 3)}" {surface}'
            f' euler="{self.numbers(-0.3, 0.3, 3)}"/>'
            for _ in range(30 * (self.ground == "boxes"))
        )
        return f'<geom name="floor" type="plane" size="0 0 1" {tilt} {surface}/>{boxes}'

    def joint(self, kind):
        name = f"joint{len(self.joints)}"
        self.joints.append((name, kind))
        text = f'<joint name="{name}" type="{kind}" armature="{self.numbers(0.002, 0.05)}"'
        text += self.maybe(f' damping="{self.numbers(0, 1)}"') + self.maybe(
            f' stiffness="{self.numbers(0, 9)}"'
        )
        text += self.maybe(f' frictionloss="{self.numbers(0, 0.5)}"' + self.softness("friction"))
        if kind == "free":
            return text + "/>"
        reach = {"slide": 0.05}.get(kind, 0.8)
        low = "0" if kind == "ball" else self.numbers(-reach, -reach / 4)
        limit = f' range="{low} {self.numbers(reach / 4, reach)}" margin="{self.numbers(0, reach / 10)}"'
        text += self.maybe(limit + self.softness("limit"), 0.6) + self.maybe(
            f' pos="{self.numbers(-0.1, 0.1, 3)}"'
        )
        if kind != "ball":
            text += f' axis="{self.numbers(-1, 1, 3)}"' + self.maybe(' actuatorfrcrange="-1 1.5"')
            text += self.maybe(f' ref="{self.numbers(-0.02, 0.02)}" springref="{self.numbers(-0.1, 0.1)}"')
        return text + self.maybe(' actuatorgravcomp="true"') + "/>"

    def body(self, kinds, pos, depth):
        name = f"body{len(self.bodies)}"
        self.bodies.append(name)
        text = f'<body name="{name}" pos="{pos}"' + self.maybe(f' quat="{self.numbers(-1, 1, 4)}"', 0.6)
        text += self.maybe(f' gravcomp="{self.numbers(0, 1.2)}"', 0.2) + ">"
        text += "".join(map(self.joint, kinds)) + self.geom()
        for _ in range(self.rng.integers(0, depth + 1)):
            text += self.body(self.pick(*JOINT_SETS), self.numbers(-0.15, 0.15, 3), depth - 1)
        return text + "</body>"

    def actuator(self, joint, kind):
        gear = self.numbers(0.5, 2, {"free": 6, "ball": 3}.get(kind, 1))
        affine = (
            f'gainprm="{self.numbers([1, -0.5, -0.2], [3, 0.5, 0.2], 3)}" biasprm="{self.numbers(-1, 0, 3)}"'
        )
        element = self.pick(
            "motor",
            f'position kp="{self.numbers(1, 9)}" kv="{self.numbers(0, 0.5)}"',
            f'velocity kv="{self.numbers(0.1, 0.5)}"',
            f'general gaintype="affine" biastype="affine" {affine}',
        )
        return (
            f'<{element} {self.pick("joint", "jointinparent")}="{joint}" gear="{gear}"'
            + self.maybe(' ctrlrange="-1 0.8"')
            + self.maybe(' forcerange="-2 1.5"')
            + self.maybe(f' damping="{self.numbers(0, 0.2)}" armature="{self.numbers(0, 0.02)}"', 0.2)
            + "/>"
        )

    def pair(self):
        friction = self.numbers([0.2, 0.2, 0.005, 0.002, 0.002], [1.2, 1.2, 0.05, 0.02, 0.02], 5)
        return (
            f'<pair geom1="{self.pick(*self.geoms)}" geom2="floor" condim="{self.pick(1, 3, 4, 6)}"'
            f' friction="{friction}" margin="{self.numbers(0, 0.01)}" {self.softness()}'
            + self.maybe(' solreffriction="0.03 1"')
            + "/>"
        )

    def scene(self):
        roots = [["free"]] * 4 + [["slide", "slide", "hinge"], ["hinge"], ["ball"]]
        trees = "".join(
            self.body(self.pick(*roots), f"{i * (0.2 if self.colliding else 1)} 0 0.17", 2)
            for i in range(self.pick(1, 1, 2))
        )
        actuators = "".join(self.maybe(self.actuator(*joint), 0.6) for joint in self.joints)
        tilt = self.maybe(f'euler="{self.numbers(-0.1, 0.1, 3)}"')
        wall = self.maybe(
            f'<geom type="plane" size="0 0 1" pos="0 -0.15 0" zaxis="0.02 1 0.3" {self.surface()}/>'
        )
        exclude = self.maybe(f'<exclude body1="world" body2="{self.pick(*self.bodies)}"/>', 0.2)
        floor = self.floor(tilt)
        return f"""
            <mujoco>
              <compiler angle="radian"/>
              <asset>{self.assets}</asset>
              <option timestep="{self.pick(0.002, 0.005)}" integrator="{self.pick("Euler", "implicitfast")}"
                cone="{self.pick("pyramidal", "elliptic")}" impratio="{self.pick(1, 1, 10, 100)}"
                solmix="{self.pick("average", "series")}" fricmix="{self.pick("max", "min", "geometric")}"
                tolerance="1e-12"/>
              <worldbody>
                {floor}{wall}{trees}
              </worldbody>
              <contact>{self.maybe(self.pair())}{exclude}</contact>
              <actuator>{actuators}</actuator>
            </mujoco>"""
