"""Landmark refinement with the face-alignment package, and the download of its weights."""

import hashlib
import socket
import sys
from importlib.util import find_spec
from io import BytesIO
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from l2s_dub.errors import DubError, UsageError
from l2s_dub.media.frames import read_frames
from l2s_dub.media.probe import get_video_info, probe_media
from l2s_dub.utils import download
from l2s_dub.vision import fan
from l2s_dub.vision.face_mesh import FaceMesh, Landmark
from l2s_dub.vision.regions import Region, YuvFrame
from l2s_dub.vision.tracking import FaceTracker
from support.file_server import serve_files
from support.media import LIPS_VIDEO, unpack_i420

FAN_POINT_COUNT = 68
WEIGHTS_FILENAME = "fan.pth"
DOT_POSITION = (350, 210)
MESH_DEPTH = 7.0
LANDMARKS_ON_DOT = np.tile([*DOT_POSITION, MESH_DEPTH], (len(Landmark), 1))

requires_fan = pytest.mark.skipif(not find_spec("face_alignment"), reason="the 'paper' extra is not installed")


@pytest.fixture(scope="module")
def frames():
    return list(read_frames(get_video_info(probe_media(LIPS_VIDEO))))


@pytest.fixture
def weights_path(tmp_path, monkeypatch):
    """The path of the package's weights in an empty torch.hub cache."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (tmp_path / "hub" / "checkpoints").mkdir(parents=True)
    return tmp_path / "hub" / "checkpoints" / WEIGHTS_FILENAME


@pytest.fixture
def server(monkeypatch):
    with serve_files(monkeypatch) as server:
        yield server


@pytest.fixture
def weights_url(server):
    return f"{server.url}/{WEIGHTS_FILENAME}"


def extract_crops(frames, tracker):
    return np.concatenate([batch.frames["crop"] for batch in tracker.track_faces(frames)])


def pin_weights(monkeypatch, content):
    monkeypatch.setattr(fan, "WEIGHTS_SHA256", hashlib.sha256(content).hexdigest())


def stub_face_alignment(monkeypatch, weights_path, predict_points=None):
    """Replace the package with a stub that calls `predict_points`, which maps an image to 68 points."""
    weights_path.touch()
    pin_weights(monkeypatch, b"")
    aligner = SimpleNamespace(
        face_alignment_net=torch.nn.Linear(1, 1), get_landmarks_from_image=lambda image, **_: [predict_points(image)]
    )
    package = SimpleNamespace(
        api=SimpleNamespace(models_urls={"2DFAN-4": weights_path.as_uri()}),
        LandmarksType=SimpleNamespace(TWO_D=1),
        FaceAlignment=lambda *_, **__: aligner,
    )
    monkeypatch.setitem(sys.modules, "face_alignment", package)


def create_frame_and_face():
    """Return a black frame with a white dot at DOT_POSITION, and a rotated face whose region contains the dot."""
    i420_image = np.full((720, 640), 128, np.uint8)
    i420_image[:480] = 16
    cv2.circle(i420_image, DOT_POSITION, 4, 235, -1)
    face = FaceMesh(np.full((len(Landmark), 3), MESH_DEPTH), Region(np.array([320.0, 240.0]), 300, 0.5))
    return YuvFrame(unpack_i420(i420_image)), face


def test_landmarks_are_in_frame_coordinates(monkeypatch, weights_path):
    def locate_dot(image):
        y, x = np.argwhere(image[..., 0] > 128).mean(0)
        return np.tile([x, y], (FAN_POINT_COUNT, 1))

    stub_face_alignment(monkeypatch, weights_path, locate_dot)
    refined_face = fan.FanLandmarkRefiner()(*create_frame_and_face())
    assert refined_face.landmarks == pytest.approx(LANDMARKS_ON_DOT, abs=1)


def test_tracker_crops_by_fan_landmarks_at_its_stride(monkeypatch, weights_path, frames):
    points = np.random.default_rng(0).uniform(100, 220, (FAN_POINT_COUNT, 2))
    images = []

    def record_image(image):
        images.append(image)
        return points

    stub_face_alignment(monkeypatch, weights_path, record_image)
    fan_crops = extract_crops(frames[:9], FaceTracker(4, "fan", "av-hubert"))
    assert len(images) == 3
    assert not np.array_equal(fan_crops, extract_crops(frames[:9], FaceTracker(4, "mesh", "av-hubert")))


def test_missing_package_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "face_alignment", None)
    with pytest.raises(DubError, match="'paper' extra"):
        FaceTracker(1, "fan")


def test_invalid_device_is_a_usage_error(monkeypatch, weights_path):
    stub_face_alignment(monkeypatch, weights_path)
    with pytest.raises(UsageError, match="--device cuda:99"):
        fan.FanLandmarkRefiner("cuda:99")


def test_download_from_an_unresponsive_server_times_out(monkeypatch, weights_path):
    monkeypatch.setattr(download, "TIMEOUT_S", 0.1)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/{WEIGHTS_FILENAME}"
        with pytest.raises(DubError, match=r"timed out.*--tracker mesh"):
            fan.download_weights(url, weights_path)
    assert not any(weights_path.parent.iterdir())


def test_truncated_download_is_discarded(server, weights_url, weights_path, monkeypatch):
    pin_weights(monkeypatch, b"weights")
    server.files[WEIGHTS_FILENAME] = b"weights"
    server.disconnect_after_bytes = 4
    with pytest.raises(DubError, match="cannot be downloaded"):
        fan.download_weights(weights_url, weights_path)
    assert not any(weights_path.parent.iterdir())
    fan.download_weights(weights_url, weights_path)
    assert weights_path.read_bytes() == b"weights"


def test_download_with_wrong_hash_is_discarded(server, weights_url, weights_path):
    server.files[WEIGHTS_FILENAME] = b"<html>"
    with pytest.raises(DubError, match=r"sha256 is not 11f355bf06.*--tracker mesh"):
        fan.download_weights(weights_url, weights_path)
    assert not any(weights_path.parent.iterdir())


def test_unwritable_cache_is_reported(weights_url, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DubError, match=r"cannot be written.*TORCH_HOME"):
        fan.download_weights(weights_url, tmp_path / "file" / WEIGHTS_FILENAME)


def test_cached_weights_with_wrong_hash_are_not_loaded(monkeypatch, weights_path):
    stub_face_alignment(monkeypatch, weights_path)
    monkeypatch.setattr(sys.modules["face_alignment"], "FaceAlignment", lambda *_, **__: pytest.fail("loaded"))
    weights_path.write_bytes(b"modified")
    with pytest.raises(DubError, match=r"sha256 is.*Delete it"):
        fan.FanLandmarkRefiner()
    assert weights_path.read_bytes() == b"modified"


@requires_fan
def test_pinned_hash_matches_the_prefix_in_the_published_file_name():
    import face_alignment

    assert face_alignment.api.models_urls["2DFAN-4"].endswith(f"-{fan.WEIGHTS_SHA256[:10]}.pth.tar")


@requires_fan
def test_real_network_is_downloaded_and_run(server, weights_url, weights_path, frames, monkeypatch):
    import face_alignment
    from face_alignment.models import FAN

    torch.manual_seed(0)
    checkpoint = BytesIO()
    torch.save(FAN(4).state_dict(), checkpoint, _use_new_zipfile_serialization=False)
    server.files[WEIGHTS_FILENAME] = checkpoint.getvalue()
    pin_weights(monkeypatch, checkpoint.getvalue())
    monkeypatch.setitem(face_alignment.api.models_urls, "2DFAN-4", weights_url)

    (batch,) = FaceTracker(4, "fan", "av-hubert").track_faces(frames[:3])
    assert weights_path.exists()
    assert batch.frames["crop"].shape == (3, 96, 96)
    assert np.isfinite(batch.frames["measures"]).all()

    def compute_brightness_heatmaps(images):
        return torch.nn.functional.avg_pool2d(images[:, :1], 4).repeat(1, FAN_POINT_COUNT, 1, 1)

    refiner = fan.FanLandmarkRefiner()
    refiner.aligner.face_alignment_net = compute_brightness_heatmaps
    assert refiner(*create_frame_and_face()).landmarks == pytest.approx(LANDMARKS_ON_DOT, abs=3)
