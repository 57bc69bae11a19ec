"""Refinement of face mesh landmarks with FAN (Bulat and Tzimiropoulos, 2017), from the face-alignment package."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from l2s_dub.errors import DubError
from l2s_dub.utils.atomic_write import create_write_error
from l2s_dub.utils.devices import select_device
from l2s_dub.utils.download import compute_sha256, download_file
from l2s_dub.utils.legacy_checkpoints import trust_checkpoint
from l2s_dub.utils.optional_imports import import_optional_module
from l2s_dub.vision.face_detection import FACE_REGION_SCALE
from l2s_dub.vision.face_mesh import FaceMesh
from l2s_dub.vision.regions import Region, YuvFrame

# Of 2DFAN4-11f355bf06.pth.tar, whose name contains the first ten digits by torch.hub's convention.
WEIGHTS_SHA256 = "11f355bf0693120222f5955ce3f9dc8fb5763ebb30a47d7906e509490d32e4aa"
FAN_LANDMARK_INDICES = [36, 45, 48, 54, 51, 57, 62, 66, 33, 8, 39, 42]  # into FAN's 68 points, in `Landmark` order
# The package crops about 256 pixels around a face of FACE_HEIGHT_PX from its input image.
IMAGE_SIZE_PX = 320
FACE_HEIGHT_PX = 152
FACE_BOX = IMAGE_SIZE_PX / 2 + FACE_HEIGHT_PX / 2 * np.array([-0.75, -1, 0.75, 1])  # left, top, right, bottom


def verify_weights(path: Path) -> None:
    """Raise DubError unless the hash of the file at `path` is `WEIGHTS_SHA256`."""
    remedy = "Delete it, and it will be downloaded again"
    try:
        sha256 = compute_sha256(path)
    except OSError as error:
        raise DubError(path, f"cannot be read ({error.strerror})", remedy) from error
    if sha256 != WEIGHTS_SHA256:
        raise DubError(path, f"its sha256 is {sha256}, expected {WEIGHTS_SHA256}", remedy)


def download_weights(url: str, path: Path) -> None:
    """Save `url` as `path` if its hash is `WEIGHTS_SHA256`. The package's own download has no timeout or hash check."""
    try:
        download_file(url, WEIGHTS_SHA256, path)
    except (DubError, OSError) as error:
        failure = error if isinstance(error, DubError) else create_write_error(path, error)
        cause = f"its weights are missing: {failure.subject}: {failure.cause}"
        remedy = f"Save {url} as {path} (TORCH_HOME sets that directory), or use --tracker mesh"
        raise DubError("--tracker fan", cause, remedy) from error


class FanLandmarkRefiner:
    """Runs FAN on `device`. The weights are downloaded on first use."""

    def __init__(self, device: str = "cpu") -> None:
        face_alignment = import_optional_module("face_alignment", "paper")
        torch = import_optional_module("torch", "paper")
        url = face_alignment.api.models_urls["2DFAN-4"]
        weights_path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])  # the package's cache path
        if not weights_path.exists():
            download_weights(url, weights_path)
        verify_weights(weights_path)
        device = str(select_device(device))
        with trust_checkpoint(weights_path):
            self.aligner = face_alignment.FaceAlignment(
                face_alignment.LandmarksType.TWO_D,
                # With CUDA it would enable cuDNN autotuning globally, which reruns for every input length.
                device="cpu",
                # The only detector that downloads no weights. It is never called.
                face_detector="folder",
                flip_input=False,
                compile=False,
            )
        self.aligner.face_alignment_net.to(device)
        self.aligner.device = device

    def __call__(self, frame: YuvFrame, face: FaceMesh) -> FaceMesh:
        """Return `face` with the x and y that FAN predicts in `frame`.

        The mesh's depths are kept, so that distances between landmarks do not depend on head rotation.
        """
        side_length = face.region.side_length / FACE_REGION_SCALE * IMAGE_SIZE_PX / FACE_HEIGHT_PX
        region = Region(face.region.center, side_length, face.region.angle_rad)
        image = frame.crop_rgb(region, IMAGE_SIZE_PX, oversample=2 if side_length > 2 * IMAGE_SIZE_PX else 1)
        (image_points,) = self.aligner.get_landmarks_from_image(image, detected_faces=[FACE_BOX])
        image_to_frame = cv2.invertAffineTransform(region.get_affine_transform(IMAGE_SIZE_PX))
        frame_points = image_points[FAN_LANDMARK_INDICES] @ image_to_frame[:, :2].T + image_to_frame[:, 2]
        return replace(face, landmarks=np.column_stack([frame_points, face.landmarks[:, 2]]))
