"""Names all in a URDF that the importer does not read, so that nothing is lost in silence."""

from xml.etree.ElementTree import Element

from abreast.scene.editing.notes import Notes

_ATTRIBUTES = {
    "robot": "name version",
    "link": "name",
    "origin": "xyz rpy quat_xyzw",
    "mass": "value",
    "inertia": "ixx ixy ixz iyy iyz izz",
    "visual": "name",
    "collision": "name",
    "box": "size",
    "sphere": "radius",
    "cylinder": "radius length",
    "capsule": "radius length",
    "mesh": "filename scale",
    "material": "name",
    "color": "rgba",
    "joint": "name type",
    "parent": "link",
    "child": "link",
    "axis": "xyz",
    "limit": "lower upper effort velocity",
    "dynamics": "damping friction",
    "mimic": "joint multiplier offset",
}
"""What is read of each element."""
_CHILDREN = {
    "robot": "link joint material mujoco",
    "link": "inertial visual collision",
    "inertial": "origin mass inertia",
    "visual": "origin geometry material",
    "collision": "origin geometry",
    "geometry": "box sphere cylinder capsule mesh",
    "material": "color",
    "joint": "origin parent child axis limit dynamics mimic",
}
_IDLE_IN_FIXED_JOINT = ("axis", "limit", "dynamics", "mimic", "safety_controller", "calibration")


def note_unread(element: Element, notes: Notes, owner: str = "") -> None:
    """Notes each attribute and element under `element` that is left out, by its link's or joint's name."""
    if element.tag in ("link", "joint") or (element.tag == "material" and not owner):
        owner = element.get("name", "")

    def leave_out(what: str) -> None:
        notes.add(f"left out {what}", *filter(None, [owner]))

    for attribute in element.attrib:
        if attribute not in _ATTRIBUTES.get(element.tag, "").split() and not attribute.startswith("xml"):
            leave_out(f"{attribute} of <{element.tag}>")
    if element.tag in _ATTRIBUTES and not element.attrib and (element.text or "").strip():
        leave_out(f"the text in <{element.tag}>, since URDF keeps values in attributes")

    seen = set()
    for child in element:
        kind = "shape" if element.tag == "geometry" else child.tag
        may_repeat = element.tag == "robot" or kind in ("visual", "collision")
        if element.get("type") == "fixed" and child.tag in _IDLE_IN_FIXED_JOINT:
            continue
        if child.tag not in _CHILDREN.get(element.tag, "").split():
            leave_out(f"<{child.tag}>")
        elif kind in seen and not may_repeat:
            leave_out(f"all but the first {kind} in <{element.tag}>")
        elif child.tag == "mujoco":
            notes.add("took only meshdir from the <mujoco> element")
        else:
            note_unread(child, notes, owner)
        seen.add(kind)
