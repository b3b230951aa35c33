import json

import numpy as np
import pytest
from scenes import hopper

from abreast.arena import Arena, Layout, Reading, Request, plan


@pytest.mark.parametrize("seed", range(10))
def test_fields_lie_in_their_block_and_never_overlap(seed):
    rng = np.random.default_rng(seed)
    params = tuple(
        rng.choice(["body_mass", "gravity", "geom_solimp"], rng.integers(4), replace=False).tolist()
    )
    request = Request(tuple(range(rng.integers(3))), tuple(map(Reading, range(rng.integers(4)))), params)
    layout = plan(hopper(), request, int(rng.integers(1, 100)))
    assert Layout.from_json(layout.to_json()) == layout
    assert all(start % 256 == 0 for start, _ in layout.blocks.values())

    buffer = np.zeros(layout.nbytes, np.uint8)
    arena = Arena(layout, buffer)
    for name, view in arena.items():
        start, end = layout.blocks[layout.fields[name].block]
        assert not view.size or np.shares_memory(view, buffer[start:end])
        assert not np.shares_memory(view, buffer[:start]) and not np.shares_memory(view, buffer[end:])
        assert not any(np.shares_memory(view, arena[other]) for other in arena if other != name)


def test_another_version_is_refused():
    stored = json.loads(plan(hopper(), Request(), 1).to_json()) | {"version": 99}
    with pytest.raises(ValueError, match="version 99"):
        Layout.from_json(json.dumps(stored))
