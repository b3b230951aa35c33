"""Opens a user's mesh file."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trimesh import Scene


def load_mesh_file(path: Path, **options: Any) -> "Scene":
    """The objects in a file of any format that trimesh reads. `options` are its reader's."""
    import trimesh  # slow to load, and most scenes never need it

    if path.suffix.lower() != ".obj":
        return trimesh.load_scene(path, **options)
    # trimesh skips a line with a byte order mark, an indent or a tab, and faces then join the wrong vertices.
    text = trimesh.util.decode_text(path.read_bytes(), "utf-8-sig").replace("\t", " ")
    plain = io.StringIO("\n".join(line.strip() for line in text.splitlines()))
    return trimesh.load_scene(plain, "obj", trimesh.resolvers.FilePathResolver(str(path)), **options)
