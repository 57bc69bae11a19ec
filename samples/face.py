"""Renders one video frame of a face from its appearance, mouth shape and head pose."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from appearance import Appearance
from canvas import Canvas, Image
from colors import darken_color, mix_colors
from head import HIGHLIGHT_COLOR, draw_eyes, draw_head
from lips import draw_mouth
from visemes import MouthShape

FRAME_WIDTH = 480
FRAME_HEIGHT = 360
SUPERSAMPLING_FACTOR = 2  # OpenCV's anti-aliasing dilates a polygon by half a pixel, which would hide thin teeth

# In interocular distances. A region's size is (half width, half height).
MAX_JAW_DROP = 0.13
HEAD_REGION_SIZE = (9, 9)  # covers the whole frame
EYE_REGION_SIZE = (0.56, 0.14)
MOUTH_REGION_SIZE = (0.52, 0.45)
JAW_REGION_SIZE = (0.95, 0.75)


@dataclass(frozen=True)
class HeadPose:
    """The head's translation and roll in one frame, and the state of the eyelids."""

    x_px: float = 0
    y_px: float = 0
    roll_deg: float = 0
    eye_closure: float = 0  # 0 is open, and 1 is closed


def generate_head_poses(seed: int, frame_count: int, frame_rate: int) -> list[HeadPose]:
    """Return `frame_count` poses at `frame_rate`: a slow sway, and a blink about every 2.5 s, both set by `seed`."""
    rng = np.random.default_rng([seed, 1])
    times_s = np.arange(frame_count) / frame_rate
    frequencies_hz = rng.uniform(0.15, 0.55, (3, 2, 1))  # two sinusoids for each of x, y and roll
    phases = rng.random((3, 2, 1))
    sinusoids = np.sin(2 * np.pi * (frequencies_hz * times_s + phases))
    sway = sinusoids.mean(axis=1).T * (2, 2, 1.5)  # (frame, x/y/roll)
    blink_times_s = np.cumsum(rng.uniform(1.8, 3.2, frame_count // frame_rate + 1)) - 1.4
    blink_distances_s = np.abs(times_s[:, None] - blink_times_s).min(axis=1)
    eye_closures = (1.3 - blink_distances_s / 0.09).clip(0, 1)
    return [HeadPose(*row) for row in np.column_stack([sway, eye_closures]).tolist()]


class FaceRenderer:
    """Renders frames of one `appearance`. The head is drawn once; a frame adds only the jaw, mouth, blink and pose."""

    def __init__(self, appearance: Appearance) -> None:
        self._appearance = appearance
        top_color = mix_colors(appearance.background_color, HIGHLIGHT_COLOR, 0.25)
        bottom_color = darken_color(appearance.background_color, 0.92)
        gradient = np.linspace(top_color, bottom_color, FRAME_HEIGHT)
        self._head_image: Image = np.repeat(gradient[:, None].astype(np.uint8), FRAME_WIDTH, axis=1)
        self._draw_supersampled(self._head_image, 0, HEAD_REGION_SIZE, lambda canvas: draw_head(canvas, appearance))
        self._open_eyes_image = self._render_eyes(eye_closure=0)

        self._jaw_region = self._get_region(appearance.mouth_y + 0.35, JAW_REGION_SIZE)
        rows, columns = np.mgrid[self._jaw_region]
        self._jaw_rows = rows.astype(np.float32)
        self._jaw_columns = columns.astype(np.float32)
        self._jaw_displacement_px = self._compute_jaw_displacement(rows, columns)

    def render_frame(self, mouth_shape: MouthShape, pose: HeadPose) -> Image:
        """Return the RGB frame (FRAME_HEIGHT, FRAME_WIDTH, 3) with `mouth_shape` and `pose`."""
        appearance = self._appearance
        image = self._render_eyes(pose.eye_closure) if pose.eye_closure else self._open_eyes_image.copy()
        source_rows = self._jaw_rows - mouth_shape.jaw * self._jaw_displacement_px
        image[self._jaw_region] = cv2.remap(image, self._jaw_columns, source_rows, cv2.INTER_LINEAR)
        self._draw_supersampled(
            image, appearance.mouth_y, MOUTH_REGION_SIZE, lambda canvas: draw_mouth(canvas, appearance, mouth_shape)
        )
        transform = cv2.getRotationMatrix2D((appearance.origin_px[0], FRAME_HEIGHT), pose.roll_deg, 1)
        transform[:, 2] = transform[:, 2] + np.array([pose.x_px, pose.y_px])
        return cv2.warpAffine(image, transform, (FRAME_WIDTH, FRAME_HEIGHT), borderMode=cv2.BORDER_REPLICATE)

    def _compute_jaw_displacement(self, rows: Image, columns: Image) -> Image:
        """Return the downward displacement of the pixels at `rows` and `columns` when the jaw is fully open."""
        origin_x_px, origin_y_px = self._appearance.origin_px
        scale_px = self._appearance.interocular_distance_px
        x = (columns - origin_x_px) / scale_px
        y = (rows - origin_y_px) / scale_px
        vertical_weights = np.interp(y, self._appearance.mouth_y + np.array([-0.15, 0.3, 0.7, 1.08]), [0, 1, 1, 0])
        horizontal_weights = np.interp(abs(x), [0.3, 0.9], [1, 0])
        return (MAX_JAW_DROP * scale_px * vertical_weights * horizontal_weights).astype(np.float32)

    def _render_eyes(self, eye_closure: float) -> Image:
        """Return a copy of the head image with eyes at `eye_closure`."""
        image = self._head_image.copy()
        self._draw_supersampled(
            image, 0, EYE_REGION_SIZE, lambda canvas: draw_eyes(canvas, self._appearance, eye_closure)
        )
        return image

    def _get_region(self, center_y: float, half_size: tuple[float, float]) -> tuple[slice, slice]:
        """Return the rows and columns of the box of `half_size` around (0, `center_y`), clipped to the frame."""
        scale_px = self._appearance.interocular_distance_px
        center_px = np.add(self._appearance.origin_px, (0, center_y * scale_px))
        half_size_px = np.multiply(half_size, scale_px)
        corners_px = np.clip([center_px - half_size_px, center_px + half_size_px], 0, (FRAME_WIDTH, FRAME_HEIGHT))
        (left, top), (right, bottom) = corners_px.astype(int)
        return slice(top, bottom), slice(left, right)

    def _draw_supersampled(
        self, image: Image, center_y: float, half_size: tuple[float, float], draw: Callable[[Canvas], None]
    ) -> None:
        """Call `draw` on an upscaled region of `image` of `half_size`, with the canvas origin at (0, `center_y`)."""
        rows, columns = self._get_region(center_y, half_size)
        origin_x_px, origin_y_px = self._appearance.origin_px
        scale_px = self._appearance.interocular_distance_px
        factor = SUPERSAMPLING_FACTOR
        upscaled = cv2.resize(image[rows, columns], None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST)
        canvas_x_px = factor * (origin_x_px - columns.start)
        canvas_y_px = factor * (origin_y_px + center_y * scale_px - rows.start)
        draw(Canvas(upscaled, (canvas_x_px, canvas_y_px), factor * scale_px))
        image[rows, columns] = cv2.resize(upscaled, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
