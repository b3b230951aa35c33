"""What forward dynamics has found once the solver is done. Integrators and force sensors read it."""

from collections.abc import Callable
from typing import NamedTuple

from abreast.jit.values import Array
from abreast.lanes.constraints.contacts import Contacts
from abreast.lanes.smooth.actuation import Actuation
from abreast.lanes.solver.newton import Smooth


class Forward(NamedTuple):
    """The forces and the acceleration at one state, as in an `MjData` after `mj_forward`."""

    smooth: Smooth
    actuation: Actuation
    contacts: list[Contacts]
    """Of each island."""
    qacc: Array
    soft_qacc: Array
    """What Newton's method found, before any noslip pass."""
    applied: Callable[[], Array]
    """Reads the force and torque that are applied to each body."""
