"""Arithmetic on RGB colors."""

type Color = tuple[float, float, float]  # red, green, blue, each from 0 to 255


def mix_colors(start: Color, end: Color, ratio: float) -> Color:
    """Interpolate linearly from `start`, at `ratio` 0, to `end`, at `ratio` 1."""
    red, green, blue = (first + ratio * (second - first) for first, second in zip(start, end, strict=True))
    return red, green, blue


def darken_color(color: Color, gain: float) -> Color:
    """Scale `color` by about `gain`. Red is attenuated less, since neutral gray shadows are unnatural on skin."""
    red, green, blue = color
    return red * gain**0.8, green * gain**1.05, blue * gain**1.1
