"""Searching a frame for faces that are not tracked yet."""

from dataclasses import replace
from itertools import count

from l2s_dub.vision.face_detection import FULL_RANGE_DETECTOR, SHORT_RANGE_DETECTOR, get_frame_region, split_into_tiles
from l2s_dub.vision.face_mesh import FaceMesh
from l2s_dub.vision.orientation import ROTATIONS_RAD, fit_mesh_in_any_orientation, get_nearest_rotation, is_rotated
from l2s_dub.vision.regions import Region, YuvFrame

MIN_INTEROCULAR_DISTANCE_PX = 14  # the mouth of a smaller face has too few pixels for lip reading
ROTATION_SEARCH_INTERVAL = 8  # searches between attempts at every rotation, until the first face is found


class FaceSearcher:
    """Selects the detectors, tiles and rotations for each search, to bound the cost of a search within a shot."""

    def __init__(self) -> None:
        self._tile_counter = count()
        self._search_count = 0
        self._rotation_rad: float | None = None  # of the most recently found face

    def find_new_faces(
        self, frame: YuvFrame, lost_regions: list[Region], tracked_regions: list[Region], is_new_shot: bool
    ) -> list[FaceMesh]:
        """Return the faces in `frame` that are not at `tracked_regions`, largest first.

        `lost_regions` are those of the tracks that just ended, and are tried before the detections. If `is_new_shot`,
        every tile of a large frame is searched; otherwise one tile is, in round-robin order.
        """
        tiles = split_into_tiles(frame)
        if tiles and not is_new_shot:
            tiles = [tiles[next(self._tile_counter) % len(tiles)]]
        # A close-up fills the frame, so none can appear while the same faces stay tracked.
        include_close_ups = is_new_shot or bool(lost_regions) or not tracked_regions
        detections = run_detectors(frame, tiles, include_close_ups, rotation_rad=0.0)
        faces = fit_new_faces(frame, lost_regions + detections, tracked_regions)
        self._search_count += 1
        for rotation_rad in self._select_rotations(bool(faces or tracked_regions), is_new_shot):
            detections = run_detectors(frame, tiles, include_close_ups, rotation_rad)
            occupied_regions = tracked_regions + [face.region for face in faces]
            faces.extend(filter(is_rotated, fit_new_faces(frame, detections, occupied_regions)))
        faces.sort(key=lambda face: -face.interocular_distance)
        if faces:
            self._rotation_rad = get_nearest_rotation(faces[0])
        return faces

    def _select_rotations(self, has_face: bool, is_new_shot: bool) -> tuple[float, ...]:
        """Return the rotations at which the detectors also run. A frame with an upright face needs none."""
        is_due = self._rotation_rad is None and self._search_count % ROTATION_SEARCH_INTERVAL == 0
        if not has_face and (is_new_shot or is_due):
            return ROTATIONS_RAD
        return (self._rotation_rad,) if self._rotation_rad else ()


def run_detectors(frame: YuvFrame, tiles: list[Region], include_close_ups: bool, rotation_rad: float) -> list[Region]:
    """Detect faces in the whole `frame` and in `tiles`, each rotated by `rotation_rad`.

    The short-range detector runs only if `include_close_ups`, and only on the whole frame.
    """
    areas = [replace(area, angle_rad=rotation_rad) for area in (get_frame_region(frame), *tiles)]
    detections = SHORT_RANGE_DETECTOR.detect_faces(frame, areas[0]) if include_close_ups else []
    for area in areas:
        detections.extend(FULL_RANGE_DETECTOR.detect_faces(frame, area))
    return detections


def fit_new_faces(frame: YuvFrame, candidates: list[Region], occupied_regions: list[Region]) -> list[FaceMesh]:
    """Fit the mesh to each of `candidates`, omitting duplicates, small faces and the faces at `occupied_regions`."""
    faces: list[FaceMesh] = []
    for region in candidates:
        if any(map(region.is_near, occupied_regions)):
            continue
        face = fit_mesh_in_any_orientation(frame, region)
        if face is None or any(map(face.region.is_near, occupied_regions)):
            continue
        if face.interocular_distance >= MIN_INTEROCULAR_DISTANCE_PX:
            faces.append(face)
            occupied_regions = [*occupied_regions, face.region]
    return faces
