"""Shot cut detection, in a whole frame or in the region of one face."""

import cv2

from l2s_dub.vision.regions import Region, YuvFrame

# The luma is subsampled to about this many points, so that the cost does not depend on the frame size.
FRAME_SAMPLE_ROW_COUNT = 36
FRAME_SAMPLE_COLUMN_COUNT = 48
REGION_SAMPLES_PER_SIDE = 24

# Differences are mean absolute differences between consecutive frames, in 8-bit luma levels.
INITIAL_MEAN_DIFFERENCE = 2.0
CUT_THRESHOLD_FACTOR = 3  # scales with the recent differences, so that sustained motion or noise is not a cut
CUT_THRESHOLD_OFFSET = 4  # keeps the threshold above a small movement in a static shot
MEAN_UPDATE_RATE = 0.25  # of the exponential moving average, per frame


class CutDetector:
    """Reports a cut where the frame difference is far above its moving average. Call it on every frame, in order."""

    def __init__(self) -> None:
        self._mean_difference = INITIAL_MEAN_DIFFERENCE

    def detect_cut(self, previous_frame: YuvFrame, frame: YuvFrame, region: Region | None = None) -> bool:
        """Return whether there is a cut between `previous_frame` and `frame`, in `region` if one is given."""
        sample_grid = _get_frame_sample_grid(frame) if region is None else _get_region_sample_grid(region)
        samples = frame.luma[sample_grid]
        if not samples.size:
            return False
        difference = cv2.norm(samples, previous_frame.luma[sample_grid], cv2.NORM_L1) / samples.size
        threshold = CUT_THRESHOLD_FACTOR * self._mean_difference + CUT_THRESHOLD_OFFSET
        # The difference is clipped, so that one cut does not mask the next.
        self._mean_difference += MEAN_UPDATE_RATE * (min(difference, threshold) - self._mean_difference)
        return difference > threshold


def _get_frame_sample_grid(frame: YuvFrame) -> tuple[slice, slice]:
    row_step = max(1, frame.height // FRAME_SAMPLE_ROW_COUNT)
    column_step = max(1, frame.width // FRAME_SAMPLE_COLUMN_COUNT)
    return slice(0, None, row_step), slice(0, None, column_step)


def _get_region_sample_grid(region: Region) -> tuple[slice, slice]:
    x, y = map(int, region.center)
    radius = int(region.side_length / 3)  # the face fills the central two thirds of its region
    step = max(1, int(region.side_length / REGION_SAMPLES_PER_SIDE))
    return slice(max(0, y - radius), y + radius, step), slice(max(0, x - radius), x + radius, step)
