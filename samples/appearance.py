"""The random appearance of a rendered face.

Lengths are in interocular distances, measured between the outer corners of the eyes, unless their name ends in `_px`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from colors import Color, darken_color, mix_colors

SKIN_COLORS = np.array([(250, 216, 194), (232, 184, 148), (196, 140, 102), (142, 96, 70)])  # from light to dark
DARK_HAIR_COLORS = [(40, 32, 34), (78, 50, 38)]
HAIR_COLORS = [*DARK_HAIR_COLORS, (132, 70, 42), (184, 142, 84), (160, 158, 162)]
IRIS_COLORS = [(84, 54, 36), (70, 104, 130), (82, 106, 72)]
BACKGROUND_COLORS = [(196, 216, 224), (226, 216, 198), (194, 214, 196), (208, 202, 224), (112, 140, 168)]
SHIRT_COLORS = [(52, 84, 120), (58, 110, 102), (156, 72, 66), (204, 156, 70), (70, 70, 82)]
MAX_COLOR_JITTER = 6
GOLDEN_RATIO_CONJUGATE = 0.618  # as a step modulo 1, it gives consecutive seeds dissimilar skin tones


def sample_color(palette: list[tuple[int, int, int]], rng: np.random.Generator) -> Color:
    """Draw a color from `palette` with `rng`, and jitter each channel."""
    base_color = palette[rng.integers(len(palette))]
    red, green, blue = (base_color + rng.uniform(-MAX_COLOR_JITTER, MAX_COLOR_JITTER, 3)).tolist()
    return red, green, blue


@dataclass(frozen=True)
class Appearance:
    """The colors, proportions and position of one face. The origin is midway between the eyes."""

    skin_color: Color
    lip_color: Color
    hair_color: Color
    iris_color: Color
    shirt_color: Color
    background_color: Color
    has_long_hair: bool
    parting_x: float
    face_half_width: float
    chin_y: float
    mouth_y: float
    mouth_half_width: float
    lip_thickness: float
    light_direction: float  # -1 is from the left, and 1 from the right
    interocular_distance_px: float
    origin_px: tuple[float, float]
    motion_seed: int

    @classmethod
    def from_seed(cls, seed: int) -> Self:
        """Sample an appearance deterministically from `seed`."""
        rng = np.random.default_rng(seed)
        skin_tone = (0.2 + GOLDEN_RATIO_CONJUGATE * seed) % 1 * (len(SKIN_COLORS) - 1)  # a fractional index
        red, green, blue = (float(np.interp(skin_tone, range(len(SKIN_COLORS)), channel)) for channel in SKIN_COLORS.T)
        skin_color = (red, green, blue)
        lip_tint = (0.75 * red, 0.26 * red, 0.32 * red)
        return cls(
            skin_color=skin_color,
            lip_color=mix_colors(darken_color(skin_color, 0.72), lip_tint, rng.uniform(0.4, 0.7)),
            hair_color=sample_color(DARK_HAIR_COLORS if skin_tone > 2 else HAIR_COLORS, rng),
            iris_color=sample_color(IRIS_COLORS, rng),
            shirt_color=sample_color(SHIRT_COLORS, rng),
            background_color=sample_color(BACKGROUND_COLORS, rng),
            has_long_hair=seed % 2 == 0,
            parting_x=rng.choice([-1, 1]) * rng.uniform(0.15, 0.35),
            face_half_width=rng.uniform(0.72, 0.79),
            chin_y=rng.uniform(1.2, 1.28),
            mouth_y=rng.uniform(0.73, 0.77),
            mouth_half_width=rng.uniform(0.27, 0.3),
            lip_thickness=rng.uniform(0.068, 0.085),
            light_direction=rng.uniform(-1, 1),
            interocular_distance_px=rng.uniform(88, 104),
            origin_px=(rng.uniform(220, 260), rng.uniform(146, 158)),
            motion_seed=seed,
        )
