"""Reads a URDF's XML."""

import contextlib
import math
from pathlib import Path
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
