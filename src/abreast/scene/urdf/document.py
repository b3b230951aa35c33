"""Reads a URDF's XML, and how its links hang together, whatever order the file lists them in."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from abreast import shell


def is_urdf(path: Path) -> bool:
    """Whether a file is meant as a URDF: by its suffix, or for .xml by its outermost element."""
    if path.suffix.lower() == ".xml":
        with contextlib.suppress(ValueError):
            return _parse(path).tag == "robot"
    return path.suffix.lower() in (".urdf", ".xacro")


def read_document(path: Path) -> Element:
    """The file's <robot> element."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no URDF file {path}")
    robot = _parse(path)
    parts = [part for kind in ("link", "joint") for element in robot.findall(kind) for part in element.iter()]
    has_macros = any(element.tag.startswith("xacro:") for element in [*robot, *parts])
    if has_macros or any("${" in value for part in parts for value in part.attrib.values()):
        plain = path.with_name(path.name.partition(".")[0] + ".expanded.urdf")
        command = shell.join(["xacro", str(path), "-o", str(plain)])
        raise ValueError(f"{path} is a xacro file. Expand it first (pip install xacro): {command}")
    if robot.tag != "robot" or robot.find("link") is None:
        raise ValueError(f"{path} is not a URDF: it has no <robot> with a <link>")
    return robot


def numbers(element: Element | None, attribute: str, default: list[float]) -> np.ndarray:
    """An attribute's numbers, of which there must be as many as in `default`."""
    if element is None or (text := element.get(attribute)) is None:
        return np.array(default, float)
    with contextlib.suppress(ValueError):
        values = [float(word) for word in text.split()]
        if len(values) == len(default) and all(map(math.isfinite, values)):
            return np.array(values)
    wanted = "a number" if len(default) == 1 else f"{len(default)} numbers"
    raise ValueError(f'<{element.tag} {attribute}="{text}"> should be {wanted}')


class Branch(NamedTuple):
    """A link, and what it hangs on. The root hangs on "world" by no joint."""

    parent: str
    joint: Element | None
    link: Element


def branches(robot: Element) -> Iterator[Branch]:
    """Each link after its parent."""
    links = _links(robot)
    hung: dict[str, Branch] = {}
    for joint in robot.findall("joint"):
        parent, child = (
            next((e.get("link", "") for e in joint.findall(end)), "") for end in ("parent", "child")
        )
        for name in (parent, child):
            if name not in links:
                raise ValueError(f"joint {joint.get('name')!r} joins link {name!r}, which is not there")
        if child in hung:
            raise ValueError(f"link {child!r} is the child of two joints")
        hung[child] = Branch(parent, joint, links[child])
    roots = [name for name in links if name not in hung]
    if len(roots) != 1:
        raise ValueError(f"a robot has one root link, but this has {', '.join(roots) or 'a loop'}")
    waiting = [Branch("world", None, links[roots[0]])]
    while waiting:
        yield (branch := waiting.pop(0))
        del links[name := branch.link.attrib["name"]]
        waiting += [below for below in hung.values() if below.parent == name]
    if links:
        raise ValueError(f"links {', '.join(links)} form a loop")


def _links(robot: Element) -> dict[str, Element]:
    links: dict[str, Element] = {}
    for link in robot.findall("link"):
        if not (name := link.get("name")) or name in links:
            raise ValueError(f"each link needs a name of its own, but one is named {name!r}")
        links[name] = link
    return links


def _parse(path: Path) -> Element:
    """Without namespaces, which URDFs often use and don't declare."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(path.read_bytes().lstrip(), True)
    except expat.ExpatError as error:
        raise ValueError(f"{path} is not well-formed XML: {error}") from None
    return builder.close()
