"""Writes a MuJoCo model as USD, in any units, so that MuJoCo itself can say what reading it should give."""

import mujoco
import numpy as np
from pxr import Gf, Sdf, Usd, UsdGeom, UsdPhysics


def new_stage(path, metres=1.0, kilograms=1.0, up="Z"):
    stage = Usd.Stage.CreateNew(str(path))
    UsdGeom.SetStageMetersPerUnit(stage, metres)
    UsdPhysics.SetStageKilogramsPerUnit(stage, kilograms)
    UsdGeom.SetStageUpAxis(stage, up)
    stage.SetDefaultPrim((root := UsdGeom.Xform.Define(stage, "/root")).GetPrim())
    if up == "Y":
        root.AddRotateXOp().Set(-90)
    return stage


def place(prim, pos, quat=(1, 0, 0, 0), scale=None):
    prim.AddTranslateOp().Set(Gf.Vec3d(*map(float, pos)))
    prim.AddOrientOp().Set(Gf.Quatf(*map(float, quat)))
    if scale is not None:
        prim.AddScaleOp().Set(Gf.Vec3f(*map(float, scale)))


def add_mesh(stage, path, points, faces):
    mesh = UsdGeom.Mesh.Define(stage, path)
    mesh.CreatePointsAttr(np.array(points, float).tolist())
    mesh.CreateFaceVertexCountsAttr([len(face) for face in faces])
    mesh.CreateFaceVertexIndicesAttr([int(i) for face in faces for i in face])
    return mesh


def export(model, path, metres=1.0, kilograms=1.0, up="Z", reverses=False):
    """The robot of a model that has one hinge a body, in its first keyframe. Each body is scaled by two."""
    stage, data = new_stage(path, metres, kilograms, up), mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_kinematics(model, data)
    inner, torque = 2 * metres, kilograms * metres**2
    for body in map(model.body, range(1, model.nbody)):
        place(
            prim := UsdGeom.Xform.Define(stage, f"/root/{body.name}"),
            data.xpos[body.id] / metres,
            data.xquat[body.id],
            [2] * 3,
        )
        UsdPhysics.RigidBodyAPI.Apply(prim.GetPrim())
        mass = UsdPhysics.MassAPI.Apply(prim.GetPrim())
        mass.CreateMassAttr(body.mass[0] / kilograms)
        mass.CreateCenterOfMassAttr(tuple(body.ipos / inner))
        mass.CreateDiagonalInertiaAttr(tuple(body.inertia / torque))
        mass.CreatePrincipalAxesAttr(Gf.Quatf(*body.iquat))
    for geom in (x for x in map(model.geom, range(model.ngeom)) if x.bodyid[0] and x.contype[0]):
        kind = {2: UsdGeom.Sphere, 3: UsdGeom.Capsule, 5: UsdGeom.Cylinder, 6: UsdGeom.Cube}[geom.type[0]]
        shape = kind.Define(stage, f"/root/{model.body(geom.bodyid[0]).name}/{geom.name}")
        place(shape, geom.pos / inner, geom.quat, geom.size / inner if kind is UsdGeom.Cube else None)
        if kind is not UsdGeom.Cube:
            shape.CreateRadiusAttr(geom.size[0] / inner)
        if kind in (UsdGeom.Capsule, UsdGeom.Cylinder):
            shape.CreateHeightAttr(2 * geom.size[1] / inner)
        UsdPhysics.CollisionAPI.Apply(shape.GetPrim())
    for servo in map(model.actuator, range(model.nu)):
        own = model.joint(servo.trnid[0])
        body, joint = (
            model.body(own.bodyid[0]),
            UsdPhysics.RevoluteJoint.Define(stage, f"/root/joints/{own.name}"),
        )
        mujoco.mju_quatZ2Vec(quat := np.zeros(4), own.axis * (-1 if reverses else 1))
        ends = [(model.body(body.parentid[0]).name, body.pos), (body.name, np.zeros(3))]
        for side, (name, pos) in enumerate(ends[:: -1 if reverses else 1]):
            getattr(joint, f"CreateBody{side}Rel")().SetTargets([f"/root/{name}"])
            getattr(joint, f"CreateLocalPos{side}Attr")(tuple(pos / inner))
            getattr(joint, f"CreateLocalRot{side}Attr")(Gf.Quatf(*quat))
        joint.CreateAxisAttr("Z")
        joint.CreateLowerLimitAttr(np.degrees(own.range[0]))
        joint.CreateUpperLimitAttr(np.degrees(own.range[1]))
        joint.GetPrim().CreateAttribute("physxJoint:armature", Sdf.ValueTypeNames.Float).Set(
            own.armature[0] / torque
        )
        drive = UsdPhysics.DriveAPI.Apply(joint.GetPrim(), "angular")
        drive.CreateStiffnessAttr(np.radians(servo.gainprm[0]) / torque)
        drive.CreateDampingAttr(np.radians(-servo.biasprm[2]) / torque)
        drive.CreateTargetPositionAttr(np.degrees(data.ctrl[servo.id]))
        drive.CreateMaxForceAttr(20 / torque)
    UsdPhysics.ArticulationRootAPI.Apply(stage.GetPrimAtPath(f"/root/{model.body(1).name}"))
    stage.Save()
    return path
