"""How a URDF's links hang together, whatever order the file lists them in."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element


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
