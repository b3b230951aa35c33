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
