"""Draws the lips, teeth and tongue. The origin is where the lips meet at rest, and y increases downward."""

import numpy as np

from appearance import Appearance
from canvas import Canvas, Polygon, make_ellipse, make_strip
from colors import darken_color, mix_colors
from visemes import MouthShape

TEETH_COLOR = (244, 240, 230)
CAVITY_COLOR = (44, 16, 22)
TONGUE_COLOR = (208, 108, 112)
HIGHLIGHT_COLOR = (255, 246, 240)

POSITIONS = np.linspace(-1, 1, 41)  # from the left to the right corner of the mouth
CENTER_INDEX = len(POSITIONS) // 2
LIP_PROFILE = 1 - POSITIONS**2
UPPER_LIP_PROFILE = LIP_PROFILE**0.8 * (1 - 0.25 * np.exp(-((POSITIONS / 0.16) ** 2)))  # with a central notch
TEETH_BANDS = ((1, 0.72), (0.72, 0.88), (0.45, 1))  # (relative width, brightness): the dental arch darkens outward

MIN_VISIBLE_APERTURE = 0.004  # in interocular distances
MIN_VISIBLE_CHEEK_PUFF = 0.02
MIN_VISIBLE_TONGUE_PROTRUSION = 0.1


def draw_mouth(canvas: Canvas, appearance: Appearance, shape: MouthShape) -> None:
    """Draw the mouth of `appearance` with `shape` on `canvas`."""
    width_gain = 0.2 if shape.width > 0 else 0.3
    half_width = appearance.mouth_half_width * (1 + width_gain * shape.width)
    x = half_width * POSITIONS
    # Compression offsets the aperture of the adjacent phones, so that a short bilabial still closes the lips.
    aperture = 0.25 * max(shape.aperture - 0.1 * shape.compression, 0)
    opening_width = 0.96 - 0.28 * shape.rounding
    opening_profile = (1 - (POSITIONS / opening_width) ** 2).clip(0) ** 0.6
    corner_lift = (0.032 + 0.008 * shape.width) * (1 - 0.9 * shape.rounding)
    midline_y = 0.3 * aperture + 0.02 * shape.jaw - corner_lift * POSITIONS**2
    inner_top_y = midline_y - 0.45 * aperture * opening_profile
    inner_bottom_y = midline_y + 0.55 * aperture * opening_profile

    thickness = appearance.lip_thickness * (1 + 0.15 * shape.rounding - 0.65 * shape.compression - 0.12 * shape.width)
    outer_profile = LIP_PROFILE ** (0.7 - 0.2 * shape.rounding)
    upper_lip_profile = UPPER_LIP_PROFILE ** (1 - 0.35 * shape.rounding)
    outer_top_y = midline_y - 0.45 * aperture * outer_profile - 0.85 * thickness * upper_lip_profile
    outer_bottom_y = midline_y + (0.55 * aperture + 1.15 * thickness * (1 - 0.7 * shape.lip_tuck)) * outer_profile

    draw_skin_shading(canvas, appearance, shape, half_width, midline_y[0], outer_bottom_y[CENTER_INDEX])
    canvas.fill_polygon(make_strip(x, outer_top_y, midline_y), darken_color(appearance.lip_color, 0.86))
    canvas.fill_polygon(make_strip(x, midline_y, outer_bottom_y), appearance.lip_color)
    highlight_y = 0.55 * inner_bottom_y[CENTER_INDEX] + 0.45 * outer_bottom_y[CENTER_INDEX]
    highlight = make_ellipse(0.03 * appearance.light_direction, highlight_y, 0.36 * half_width, 0.16 * thickness)
    canvas.blend_polygon(highlight, HIGHLIGHT_COLOR, 0.25 * (1 - shape.lip_tuck), 0.012)
    inner_outline = make_strip(x, inner_top_y - 0.002, inner_bottom_y + 0.002)
    canvas.fill_polygon(inner_outline, darken_color(appearance.lip_color, 0.4))
    if aperture > MIN_VISIBLE_APERTURE:
        opening = make_strip(x, inner_top_y, inner_bottom_y)
        draw_oral_cavity(canvas, shape, opening, inner_top_y[CENTER_INDEX], inner_bottom_y[CENTER_INDEX])


def draw_skin_shading(
    canvas: Canvas, appearance: Appearance, shape: MouthShape, half_width: float, corner_y: float, bottom_y: float
) -> None:
    """Shade the skin below the lower lip at `bottom_y`, and beside the corners at (±`half_width`, `corner_y`)."""
    shadow_color = darken_color(appearance.skin_color, 0.6)
    lip_shadow = make_ellipse(0, bottom_y + 0.025, 0.6 * half_width, 0.028)
    canvas.blend_polygon(lip_shadow, shadow_color, 0.4 + 0.3 * shape.rounding, 0.02)
    for side in (-1, 1):
        if shape.cheek_puff > MIN_VISIBLE_CHEEK_PUFF:
            cheek_x = side * (half_width + 0.04)
            cheek_shadow = make_ellipse(cheek_x + side * 0.07, 0.02, 0.018, 0.11)
            canvas.blend_polygon(cheek_shadow, shadow_color, 0.5 * shape.cheek_puff, 0.016)
            cheek_highlight = make_ellipse(cheek_x - side * 0.04, -0.07, 0.07, 0.045)
            canvas.blend_polygon(cheek_highlight, HIGHLIGHT_COLOR, 0.3 * shape.cheek_puff, 0.02)
        corner_shadow = make_ellipse(side * half_width, corner_y, 0.016, 0.022)
        canvas.blend_polygon(corner_shadow, shadow_color, 0.5 + 0.4 * shape.compression, 0.012)


def draw_oral_cavity(canvas: Canvas, shape: MouthShape, opening: Polygon, top_y: float, bottom_y: float) -> None:
    """Draw the tongue and teeth of `shape` within `opening`, which extends from `top_y` to `bottom_y` at its center."""
    aperture = bottom_y - top_y
    layer = canvas.create_layer()
    layer.image[:] = CAVITY_COLOR
    tongue_tip_y = bottom_y - aperture * (0.1 + 0.8 * shape.tongue_height)
    tongue = make_ellipse(0, tongue_tip_y + 0.13, 0.19 - 0.09 * shape.tongue_height, 0.13)
    layer.fill_polygon(tongue, darken_color(TONGUE_COLOR, 0.6 + 0.35 * shape.tongue_height))

    x = 0.24 * POSITIONS
    lower_edge_y = bottom_y + 0.006 - 0.056 * shape.lower_teeth - 0.012 * shape.lower_teeth * POSITIONS**2
    max_upper_teeth_height = min(0.068, 0.6 * aperture + 0.03 * shape.lip_tuck + 0.006)
    upper_edge_y = top_y - 0.006 + max_upper_teeth_height * shape.upper_teeth - 0.008 * POSITIONS**2
    layer.fill_polygon(make_strip(x, lower_edge_y, lower_edge_y + 0.2), darken_color(TEETH_COLOR, 0.86))
    layer.fill_polygon(make_strip(x, upper_edge_y - 0.2, upper_edge_y + 0.006), CAVITY_COLOR)
    for relative_width, brightness in TEETH_BANDS:
        band_x = relative_width * x
        edge_y = np.interp(band_x, x, upper_edge_y)
        layer.fill_polygon(make_strip(band_x, edge_y - 0.2, edge_y), mix_colors(CAVITY_COLOR, TEETH_COLOR, brightness))
    canvas.paste_layer(layer, opening)
    if shape.tongue_protrusion > MIN_VISIBLE_TONGUE_PROTRUSION:
        draw_protruding_tongue(canvas, shape.tongue_protrusion, upper_edge_y[CENTER_INDEX])


def draw_protruding_tongue(canvas: Canvas, protrusion: float, teeth_edge_y: float) -> None:
    """Draw the tongue, scaled by `protrusion`, over the lower lip and below the upper teeth at `teeth_edge_y`."""
    half_height = 0.042 * protrusion
    tongue = make_ellipse(0, teeth_edge_y + half_height + 0.004, 0.125 * protrusion**0.5, half_height)
    canvas.fill_polygon(np.add(tongue, (0, 0.008)), darken_color(TONGUE_COLOR, 0.5))  # its shadow
    canvas.fill_polygon(tongue, mix_colors(TONGUE_COLOR, HIGHLIGHT_COLOR, 0.2))
