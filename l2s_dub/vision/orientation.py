"""Fitting the face mesh to faces that are sideways or upside down in the frame.

The mesh model expects an upright face. On an inverted face it often returns wrong, upright landmarks, with a presence
logit of up to 10. The same face in the correct orientation typically scores 15 to 35.
"""

import math
from dataclasses import replace

from l2s_dub.vision.face_mesh import FaceMesh, predict_mesh
from l2s_dub.vision.regions import Region, YuvFrame

ROTATIONS_RAD = (math.pi / 2, math.pi, -math.pi / 2)
MAX_UPRIGHT_ROLL_RAD = math.radians(30)
MIN_ROTATED_ROLL_RAD = math.radians(60)
MIN_UPRIGHT_LOGIT = 14.0  # a mesh below this is compared with the meshes at ROTATIONS_RAD
MIN_ROTATED_LOGIT = 9.0
REFINEMENT_STEP_COUNT = 4


def fit_mesh(frame: YuvFrame, region: Region) -> FaceMesh | None:
    """Predict the mesh twice, because a detector's `region` of `frame` is too imprecise for accurate landmarks."""
    coarse_face = predict_mesh(frame, region)
    return predict_mesh(frame, coarse_face.region) if coarse_face else None


def refine_mesh(frame: YuvFrame, face: FaceMesh) -> FaceMesh:
    """Iterate the prediction from `face`, because a detector's region for a rotated face is up to 20% off center."""
    for _ in range(REFINEMENT_STEP_COUNT):
        face = predict_mesh(frame, face.region) or face
    return face


def is_rotated(face: FaceMesh) -> bool:
    """Return whether `face` has a high presence logit and is sideways or upside down."""
    return abs(face.region.angle_rad) >= MIN_ROTATED_ROLL_RAD and face.presence_logit >= MIN_ROTATED_LOGIT


def fit_mesh_in_any_orientation(frame: YuvFrame, region: Region) -> FaceMesh | None:
    """Fit the mesh at the angle of `region`. Unless that gives a confident upright face, try `ROTATIONS_RAD` too."""
    face = fit_mesh(frame, region)
    if face and face.presence_logit >= MIN_UPRIGHT_LOGIT and abs(face.region.angle_rad) <= MAX_UPRIGHT_ROLL_RAD:
        return face
    candidates = [face] if face else []
    for rotation_rad in ROTATIONS_RAD:
        rotated_face = fit_mesh(frame, replace(region, angle_rad=rotation_rad))
        if rotated_face and is_rotated(rotated_face):
            candidates.append(rotated_face)
    best_face = max(candidates, key=lambda candidate: candidate.presence_logit, default=None)
    if best_face and is_rotated(best_face):
        return refine_mesh(frame, best_face)
    return best_face


def get_nearest_rotation(face: FaceMesh) -> float:
    """Return the element of `ROTATIONS_RAD` that is nearest to the roll of `face`, or 0 if it is not rotated."""
    if not is_rotated(face):
        return 0.0
    return max(ROTATIONS_RAD, key=lambda rotation_rad: math.cos(face.region.angle_rad - rotation_rad))
