"""URDFs, written as text."""

import trimesh

INERTIA = 'ixx=".002" iyy=".003" izz=".004" ixy=".0001" ixz="0" iyz=".0002"'


def link(name, shape='<box size=".1 .1 .1"/>', mass=1, at="0 0 0", inertia=INERTIA, kind="collision"):
    origin = f'<origin xyz="{at}"/>'
    inertial = f'<inertial>{origin}<mass value="{mass}"/><inertia {inertia}/></inertial>' * bool(mass)
    return f'<link name="{name}">{inertial}<{kind}>{origin}<geometry>{shape}</geometry></{kind}></link>\n'


def joint(parent, child, kind="revolute", at="0 0 .2", axis="0 1 0", limit="-2 2", rpy="0 0 0", more=""):
    low, high = limit.split()
    return f"""<joint name="{child}_joint" type="{kind}"><parent link="{parent}"/><child link="{child}"/>
        <origin xyz="{at}" rpy="{rpy}"/><axis xyz="{axis}"/>
        <limit lower="{low}" upper="{high}" effort="20" velocity="9"/>{more}</joint>\n"""


def robot(*parts):
    return f'<?xml version="1.0"?>\n<robot name="bot">\n{"".join(parts)}</robot>\n'


def arm(more=""):
    links = [link(name) for name in ("base", "upper", "lower")]
    return robot(*links, joint("base", "upper"), joint("upper", "lower", more=more))


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def save_mesh(path, extents=(0.1, 0.1, 0.1), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    trimesh.creation.box(extents).export(path, **options)


def quadruped(folder, knee="-2.7 -.6", rpy="0 0 0"):
    """With collision meshes, no foot links, and an arm that is no leg. `rpy` turns it in its root link."""
    save_mesh(folder / "trunk.stl", (0.4, 0.15, 0.08)), save_mesh(folder / "bone.stl", (0.03, 0.03, 0.2))
    bone = {"shape": '<mesh filename="bone.stl"/>', "at": "0 0 -.1"}
    parts = ['<link name="root"/>', joint("root", "trunk", "fixed", "0 0 0", rpy=rpy)]
    parts += [link("trunk", '<mesh filename="trunk.stl"/>', mass=5)]
    parts += [link("tail", mass=0.1), joint("trunk", "tail", at="-.2 0 .1")]
    for end, x in {"vorn": 0.19, "hinten": -0.19}.items():
        for side, y in {"links": 0.11, "rechts": -0.11}.items():
            hip, thigh, shin = (f"{end}_{side}_{part}" for part in ("hüfte", "schenkel", "wade"))
            parts += [
                link(hip, '<sphere radius=".02"/>', 0.5),
                link(thigh, mass=0.8, **bone),
                link(shin, mass=0.2, **bone),
            ]
            parts += [joint("trunk", hip, at=f"{x} {y} 0", axis="1 0 0"), joint(hip, thigh, at="0 0 0")]
            parts += [joint(thigh, shin, at="0 0 -.2", limit=knee)]
    return save(folder / "hund.urdf", robot(*parts))


def _bone(name, length, mass, along="z"):
    """A rod that starts at its link's origin, and goes down or sideways."""
    size, at = (f".02 .02 {length}", f"0 0 {-length / 2}")
    if along != "z":
        size, at = f".02 {abs(length)} .02", f"0 {length / 2} 0"
    return link(
        name, f'<box size="{size}"/>', mass, at, 'ixx=".0002" iyy=".0002" izz=".0002" ixy="0" ixz="0" iyz="0"'
    )


def _trunk(size, mass):
    x, y, z = size
    moments = (mass * (a * a + b * b) / 12 for a, b in ((y, z), (x, z), (x, y)))
    inertia = 'ixx="{}" iyy="{}" izz="{}" ixy="0" ixz="0" iyz="0"'.format(*moments)
    return link("trunk", f'<box size="{x} {y} {z}"/>', mass, inertia=inertia)


def hexapod(folder):
    """Drawn as such robots are, with its legs straight out to the sides."""
    parts = [_trunk((0.36, 0.14, 0.05), 2)]
    for place, (x, fan) in {"front": (0.16, -0.6), "middle": (0, 0), "back": (-0.16, 0.6)}.items():
        for side, y in {"left": 1, "right": -1}.items():
            coxa, femur, tibia = (f"{place}_{side}_{part}" for part in ("coxa", "femur", "tibia"))
            parts += [
                _bone(x, y * length, 0.1, "y") for x, length in ((coxa, 0.05), (femur, 0.11), (tibia, 0.18))
            ]
            parts += [
                joint(
                    "trunk", coxa, at=f"{x} {0.07 * y} 0", axis="0 0 1", limit="-1 1", rpy=f"0 0 {fan * y}"
                ),
                joint(coxa, femur, at=f"0 {0.05 * y} 0", axis="1 0 0"),
                joint(femur, tibia, at=f"0 {0.11 * y} 0", axis="1 0 0", limit="-2.6 2.6"),
            ]
    return save(folder / "hexapod.urdf", robot(*parts).replace('effort="20"', 'effort="4"'))


def wheeled(folder, corners=((1, 1), (1, -1), (-1, 1), (-1, -1))):
    """A quadruped with a wheel at the end of each leg. With two `corners` it balances."""
    parts = [_trunk((0.1 * len(corners), 0.15, 0.1), 2 * len(corners))]
    tyre = link("{}", '<cylinder radius=".08" length=".04"/>', 0.5).replace(
        '<collision><origin xyz="0 0 0"/>', '<collision><origin rpy="1.5708 0 0"/>'
    )
    for x, y in corners:
        leg = ("F" if x >= 0 else "H") + ("L" if y > 0 else "R")
        hip, thigh, shin, end = (f"{leg}_{part}" for part in ("hip", "thigh", "shin", "end"))
        parts += [link(hip, '<sphere radius=".03"/>', 0.6), _bone(thigh, 0.21, 1), _bone(shin, 0.21, 0.3)]
        parts += [
            tyre.format(end),
            joint("trunk", hip, at=f"{0.19 * x} {0.05 * y} 0", axis="1 0 0", limit="-1 1"),
            joint(hip, thigh, at=f"0 {0.1 * y} 0"),
            joint(thigh, shin, at="0 0 -.21", limit="-2.7 -.5"),
            joint(shin, end, "continuous", at=f"0 {0.03 * y} -.21"),
        ]
    text = robot(*parts).replace('effort="20" velocity="9"', 'effort="30" velocity="30"')
    return save(folder / "wheeled.urdf", text)
