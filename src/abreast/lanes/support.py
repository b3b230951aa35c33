"""What lanes covers. Only what is listed here passes, so a feature new to MuJoCo is refused by name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import mujoco
import numpy as np
from mujoco import mjtGeom, mjtObj, mjtSensor

from abreast.lanes.collision.colliders import EXACT
from abreast.lanes.collision.shapes import SHAPES
from abreast.lanes.core.model import Model
from abreast.lanes.sensors.contact_sensors import sides
from abreast.lanes.sensors.kinds import FORCE_SENSORS, FRAME_OBJECTS, STATE_SENSORS
from abreast.lanes.sensors.rangefinders import NORMAL, visible_geoms
from abreast.lanes.sensors.volumes import VOLUMES
from abreast.scene import describe
from abreast.scene.names import word
from abreast.scene.pairs import Pair, collision_pairs
from abreast.scene.scenery import scenery
from abreast.scene.triangles import SURFACES

# Code grows with the model, and past these sizes compiling takes minutes.
MAX_DOFS = 128
MAX_BODIES = 256
MAX_PAIRS = 10_000


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Counts that may be above zero. The second line is what only rendering or the user reads.
_COUNTS = _words("""
    nq nv nu nactuator nout nbody njnt ntree ngeom nsite npair nexclude nsensor nsensordata nmocap ngravcomp
    nkey nnumeric nnumericdata ntext ntextdata ntuple ntupledata nuserdata ncam nlight nmat nnames nnames_map
    nB nC nD nM nJmom narena nbuffer nconmax njmax npaths npolygonmax noct nhistory
    neq nemax na ntendon nwrap nJten
""")
_COUNT_PREFIXES = ("nuser_", "nbvh", "nmesh", "nhfield", "nskin", "ntex")
_COUNT_NAMES = {
    "nflex": mjtObj.mjOBJ_FLEX,
    "nplugin": mjtObj.mjOBJ_PLUGIN,
}

# Options that may have any value. The last two lines tune what lanes does another way, or refuses.
_OPTIONS = _words("""
    timestep gravity magnetic impratio disableflags enableflags
    iterations tolerance ls_iterations ls_tolerance jacobian ccd_iterations ccd_tolerance noslip_tolerance
    sdf_initpoints sdf_iterations sleep_tolerance o_friction o_margin o_solimp o_solref wind
    density viscosity noslip_iterations
""")
_CHOICES = {
    "integrator": (mujoco.mjtIntegrator, _words("euler implicitfast rk4")),
    "solver": (mujoco.mjtSolver, _words("newton cg pgs")),
    "cone": (mujoco.mjtCone, _words("pyramidal elliptic")),
    "fricmix": (mujoco.mjtFricMix, _words("max min geometric")),
    "solmix": (mujoco.mjtSolMix, _words("average series")),
    "eq_type": (mujoco.mjtEq, _words("joint tendon connect weld")),
    "jnt_type": (mujoco.mjtJoint, _words("free ball slide hinge")),
    "actuator_trntype": (mujoco.mjtTrn, _words("joint jointinparent tendon site body")),
    "actuator_dyntype": (mujoco.mjtDyn, _words("none integrator filter filterexact")),
    "actuator_gaintype": (mujoco.mjtGain, _words("fixed affine")),
    "actuator_biastype": (mujoco.mjtBias, _words("none affine")),
}
_FLAGS = {
    "disableflags": (
        mujoco.mjtDisableBit,
        _words("""constraint equality frictionloss limit contact spring damper gravity clampctrl warmstart
        filterparent actuation refsafe sensor midphase eulerdamp autoreset nativeccd island multiccd"""),
    ),
    "enableflags": (mujoco.mjtEnableBit, _words("energy fwdinv invdiscrete")),
}

# For each kind of element, the fields that may have any value. Every other must be unset.
_FIELDS = {
    "body": _words("""parentid rootid weldid mocapid jntnum jntadr dofnum dofadr treeid geomnum geomadr simple
        sameframe pos quat ipos iquat mass subtreemass inertia invweight0 gravcomp margin user contype
        conaffinity bvhadr bvhnum"""),
    "jnt": _words("""qposadr dofadr bodyid actuatorid group limited actfrclimited actgravcomp solref solimp
        pos axis stiffness range actfrcrange margin user"""),
    "dof": _words("""bodyid jntid parentid treeid Madr simplenum solref solimp frictionloss armature damping
        invweight0 M0 length"""),
    "geom": _words("""type contype conaffinity condim bodyid dataid matid group priority sameframe castshadow
        solref solimp size aabb rbound pos quat friction margin gap fluid user rgba"""),
    "eq": _words("obj1id obj2id objtype active0 solref solimp data"),
    "tendon": _words("""type adr num matid group treenum treeid actuatorid limited width solref_lim solimp_lim
        solref_fri solimp_fri range actfrcrange margin stiffness damping frictionloss lengthspring length0
        invweight0 user rgba castshadow"""),
    "pair": _words("dim geom1 geom2 signature solref solreffriction solimp margin gap friction"),
    "actuator": _words("""ctrladr ctrlnum ctrlspec outadr outnum actadr actnum trnid cranklength dynprm
        gainprm biasprm actlimited actrange actearly damping armature group user forcelimited forcerange
        ctrllimited ctrlrange gear acc0 length0 lengthrange"""),
    "sensor": _words("type datatype needstage objtype objid reftype refid intprm dim adr cutoff noise user"),
}
_ELEMENTS = {
    "body": mjtObj.mjOBJ_BODY,
    "jnt": mjtObj.mjOBJ_JOINT,
    "dof": mjtObj.mjOBJ_JOINT,
    "geom": mjtObj.mjOBJ_GEOM,
    "eq": mjtObj.mjOBJ_EQUALITY,
    "tendon": mjtObj.mjOBJ_TENDON,
    "pair": mjtObj.mjOBJ_PAIR,
    "actuator": mjtObj.mjOBJ_ACTUATOR,
    "sensor": mjtObj.mjOBJ_SENSOR,
}


def unsupported(model: mujoco.MjModel, sensors: Iterable[int], params: Iterable[str]) -> list[str]:
    """What keeps `model` from running on lanes with these sensors, one line for each kind of thing."""
    sensors, params = set(sensors), set(params)
    too_large = _past_limit("degrees of freedom", model.nv, MAX_DOFS)
    too_large += _past_limit("bodies", model.nbody, MAX_BODIES)
    if too_large:
        return too_large
    pairs = collision_pairs(model, scenery(model, params))
    elements: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for feature, type_, index in (
        *_fields(model, sensors),
        *_collisions(model, pairs),
        *_tendons(model, params),
        *_drives(model),
        *_fluids(model),
        *_sensors(model, sensors),
    ):
        elements[feature][describe(model, type_, index)] = None
    reasons = [*_options(model), *_counts(model)]
    reasons += [f"{feature} ({', '.join(names)})" for feature, names in elements.items()]
    return reasons or _past_limit("pairs of geoms", len(pairs), MAX_PAIRS)


def _past_limit(what: str, size: int, most: int) -> list[str]:
    return [f"{size} {what} (the limit is {most})"] if size > most else []


def _options(model: mujoco.MjModel) -> Iterator[str]:
    defaults = mujoco.MjOption()
    for name in dir(defaults):
        value = getattr(model.opt, name)
        if name in _CHOICES:
            enum, known = _CHOICES[name]
            words = {own.value: word(own) for own in enum.__members__.values()}
            if words.get(value) not in known:
                yield f"option {name}={words.get(value, value)}"
        elif not (name in _OPTIONS or name.startswith("_") or np.array_equal(value, getattr(defaults, name))):
            yield f"option {name}={value}"
    for name, (enum, known) in _FLAGS.items():
        for bit in range(32):
            if getattr(model.opt, name) >> bit & 1 and word(enum(1 << bit)) not in known:
                yield f"flag {word(enum(1 << bit)) or bit}"


def _counts(model: mujoco.MjModel) -> Iterator[str]:
    """Names whole kinds of element. Counts that merely follow from those get no line of their own."""
    counts = [name for name in dir(model) if name.startswith("n") and isinstance(getattr(model, name), int)]
    unknown = [
        n for n in counts if getattr(model, n) and n not in _COUNTS and not n.startswith(_COUNT_PREFIXES)
    ]
    for name in [name for name in unknown if name in _COUNT_NAMES] or unknown:
        if name in _COUNT_NAMES:
            yield ", ".join(describe(model, _COUNT_NAMES[name], i) for i in range(getattr(model, name)))
        else:
            yield f"MjModel.{name}={getattr(model, name)}"


_Use = tuple[str, mjtObj, int]
"""A feature, and an element that uses it."""


def _fields(model: mujoco.MjModel, sensors: set[int]) -> Iterator[_Use]:
    for name in dir(model):
        kind, _, field = name.partition("_")
        if kind not in _FIELDS or not field or field in _FIELDS[kind]:
            continue
        for row, value in enumerate(getattr(model, name)):
            if name in _CHOICES:
                enum, known = _CHOICES[name]
                feature, used = f"{field}={word(enum(value))}", word(enum(value)) not in known
            else:
                is_reference = field.endswith(("adr", "id", "plugin"))
                feature, used = field.removesuffix("adr"), bool(np.any(value != -is_reference))
            if used and (kind != "sensor" or row in sensors):
                yield feature, _ELEMENTS[kind], model.dof_jntid[row] if kind == "dof" else row


def _tendons(model: mujoco.MjModel, params: set[str]) -> Iterator[_Use]:
    """MuJoCo derives a spatial tendon's rest length and softness from where its sites and geoms are."""
    placing = sorted(
        params & {"site_pos", "body_pos", "body_quat", "jnt_pos", "geom_pos", "geom_quat", "geom_size"}
    )
    for i, first in enumerate(model.tendon_adr):
        if model.wrap_type[first] != mujoco.mjtWrap.mjWRAP_JOINT.value and placing:
            yield f"spatial tendon with a varying {placing[0]}", mjtObj.mjOBJ_TENDON, i


def _fluids(model: mujoco.MjModel) -> Iterator[_Use]:
    is_implicit = model.opt.integrator == mujoco.mjtIntegrator.mjINT_IMPLICITFAST.value
    if is_implicit and (model.opt.density or model.opt.viscosity):
        for geom in np.flatnonzero(model.geom_fluid[:, 0]):
            yield "ellipsoid fluid model with implicitfast", mjtObj.mjOBJ_GEOM, int(geom)


def _drives(model: mujoco.MjModel) -> Iterator[_Use]:
    for i, (kind, target) in enumerate(zip(model.actuator_trntype, model.actuator_trnid[:, 0], strict=True)):
        name = word(mujoco.mjtTrn(kind))
        if not name.startswith("joint") and (model.actuator_damping[i] or model.actuator_armature[i]):
            yield f"damping or armature on a {name}", mjtObj.mjOBJ_ACTUATOR, i
        is_on_ball = name.startswith("joint") and model.jnt_type[target] == mujoco.mjtJoint.mjJNT_BALL.value
        if model.actuator_actnum[i] > (not is_on_ball):
            yield "activation on a ball joint, or of several values", mjtObj.mjOBJ_ACTUATOR, i


def _collisions(model: mujoco.MjModel, pairs: list[Pair]) -> Iterator[_Use]:
    by_libccd = model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_NATIVECCD.value
    for pair in pairs:
        first, second = mjtGeom(model.geom_type[pair.first]), mjtGeom(model.geom_type[pair.second])
        is_plane, is_field = first == mjtGeom.mjGEOM_PLANE, first == mjtGeom.mjGEOM_HFIELD
        if second not in SHAPES:
            yield f"contact of {word(first)} with {word(second)}", mjtObj.mjOBJ_GEOM, pair.second
        elif (is_plane or is_field) and model.body_treeid[model.geom_bodyid[pair.first]] >= 0:
            yield f"moving {word(first)}", mjtObj.mjOBJ_GEOM, pair.first
        elif by_libccd and not is_plane and (first, second) not in EXACT:
            yield "convex contact with nativeccd disabled", mjtObj.mjOBJ_GEOM, pair.second


def _sensors(model: mujoco.MjModel, sensors: set[int]) -> Iterator[_Use]:
    for sensor in sorted(sensors):
        type_ = mjtSensor(model.sensor_type[sensor])
        if type_ == mjtSensor.mjSENS_RANGEFINDER:
            yield from _rangefinder(model, sensor)
        elif feature := _sensor_feature(model, sensor, type_):
            yield feature, mjtObj.mjOBJ_SENSOR, sensor


def _sensor_feature(model: mujoco.MjModel, sensor: int, type_: mjtSensor) -> str | None:
    """What lanes lacks to read a sensor, if anything."""
    kind, target = word(type_), model.sensor_objid[sensor]
    objects = {mjtObj(model.sensor_objtype[sensor]), mjtObj(model.sensor_reftype[sensor])}
    if type_ not in STATE_SENSORS and type_ not in FORCE_SENSORS:
        return f"{kind} sensor"
    if kind in ("actuatorpos", "actuatorvel") and _is_adhesion(model, target):
        return f"{kind} sensor on adhesion"
    if kind.startswith("frame") and (others := objects - {*FRAME_OBJECTS, mjtObj.mjOBJ_UNKNOWN}):
        return f"frame sensor on a {word(others.pop())}"
    if kind in ("force", "torque") and not _can_read_wrench(model, sensor):
        return f"{kind} sensor on a static body, or beside a weld"
    if kind == "contact" and _sees_static_pair(model, sensor):
        return "contact sensor on a pair of two static geoms"
    has_volume = kind in ("touch", "contact") and mjtObj.mjOBJ_SITE in objects
    if has_volume and (shape := mjtGeom(model.site_type[target])) not in VOLUMES:
        return f"sensor on a {word(shape)} site"
    return None


def _rangefinder(model: mujoco.MjModel, sensor: int) -> Iterator[_Use]:
    if model.sensor_objtype[sensor] != mjtObj.mjOBJ_SITE.value or model.sensor_intprm[sensor, 0] & NORMAL:
        yield "rangefinder on a camera, or with normals", mjtObj.mjOBJ_SENSOR, sensor
    for geom in visible_geoms(model):
        if (shape := mjtGeom(model.geom_type[geom])) not in (mjtGeom.mjGEOM_PLANE, *VOLUMES, *SURFACES):
            yield f"rangefinder that may see a {word(shape)}", mjtObj.mjOBJ_GEOM, geom


def _is_adhesion(model: mujoco.MjModel, actuator: int) -> bool:
    return model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_BODY.value


def _can_read_wrench(model: mujoco.MjModel, sensor: int) -> bool:
    """The forces of connections and welds are not counted."""
    moves = model.body_treeid[model.site_bodyid[model.sensor_objid[sensor]]] >= 0
    return moves and all(word(mujoco.mjtEq(kind)) in ("joint", "tendon") for kind in model.eq_type)


def _sees_static_pair(model: mujoco.MjModel, sensor: int) -> bool:
    """MuJoCo lists the contacts of an explicit pair even if nothing in it can move. Lanes does not."""
    is_static = model.body_treeid[model.geom_bodyid] < 0
    return any(
        sides(Model(model, {}), [sensor], Pair(first, second, condim=1, margin=0, gap=0))[sensor]
        for first, second in zip(model.pair_geom1, model.pair_geom2, strict=True)
        if is_static[first] and is_static[second]
    )
