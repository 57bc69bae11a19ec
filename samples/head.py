"""Draws the static parts of the head, and the eyes. The origin is midway between the eyes, and y increases downward."""

import numpy as np

from appearance import Appearance
from canvas import Canvas, make_ellipse, make_strip, make_symmetric_polygon, smooth_polygon
from colors import darken_color, mix_colors

HIGHLIGHT_COLOR = (255, 250, 244)
PUPIL_COLOR = (38, 26, 28)  # also of the eyelashes
SCLERA_COLOR = (238, 232, 228)
X_SIGNS = (-1, 1)  # the sign of x on the left and on the right
EYE_POSITIONS = np.linspace(0, 1, 20)  # from the inner to the outer end of an eye or eyebrow


def draw_head(canvas: Canvas, appearance: Appearance) -> None:
    """Draw all of `appearance` except the eyes and the mouth on `canvas`, from back to front."""
    draw_back_hair(canvas, appearance)
    draw_shoulders_and_neck(canvas, appearance)
    draw_ears(canvas, appearance)
    draw_face(canvas, appearance)
    draw_nose(canvas, appearance)
    draw_front_hair(canvas, appearance)


def draw_back_hair(canvas: Canvas, appearance: Appearance) -> None:
    half_width = appearance.face_half_width
    vertices = [(0.35, -1.27), (half_width + 0.1, -0.95), (half_width + 0.2, -0.3)]
    if appearance.has_long_hair:
        vertices += [(half_width + 0.24, 0.6), (half_width + 0.34, 1.35), (half_width, 1.6), (0.2, 1.5)]
    else:
        vertices.append((half_width + 0.02, 0.2))
    canvas.fill_polygon(make_symmetric_polygon(vertices), darken_color(appearance.hair_color, 0.8))


def draw_shoulders_and_neck(canvas: Canvas, appearance: Appearance) -> None:
    shoulders = make_symmetric_polygon([(0.4, 1.5), (0.75, 1.7), (1.55, 1.88), (1.75, 2.8), (1.75, 4)])
    canvas.fill_polygon(shoulders, appearance.shirt_color)
    collar = make_ellipse(0, 1.68, 0.58, 0.38)
    canvas.fill_polygon(collar, darken_color(appearance.shirt_color, 0.78))
    neck = make_symmetric_polygon([(0.45, 0.5), (0.38, 1.35), (0.52, 1.7), (0.25, 1.98)])
    canvas.fill_polygon(neck, darken_color(appearance.skin_color, 0.9))
    chin_shadow = make_ellipse(0, 1.05, 0.55, 0.4)
    canvas.blend_polygon(chin_shadow, darken_color(appearance.skin_color, 0.62), 0.8, 0.06, canvas.create_mask(neck))


def draw_ears(canvas: Canvas, appearance: Appearance) -> None:
    half_width = appearance.face_half_width
    for side in X_SIGNS:
        outer_ear = make_ellipse(side * half_width, 0.2, 0.11, 0.21)
        canvas.fill_polygon(outer_ear, darken_color(appearance.skin_color, 0.9))
        ear_shadow = make_ellipse(side * (half_width + 0.02), 0.2, 0.04, 0.12)
        canvas.blend_polygon(ear_shadow, darken_color(appearance.skin_color, 0.65), 0.7, 0.015)


def draw_face(canvas: Canvas, appearance: Appearance) -> None:
    half_width = appearance.face_half_width
    chin_y = appearance.chin_y
    upper_vertices = [(0.4, -1), (half_width, -0.6), (half_width + 0.01, 0.2)]
    jaw_vertices = [(half_width - 0.05, 0.78), (0.5, chin_y - 0.14), (0.19, chin_y + 0.02)]
    face = make_symmetric_polygon([*upper_vertices, *jaw_vertices])
    face_mask = canvas.create_mask(face)
    canvas.fill_polygon(face, darken_color(appearance.skin_color, 0.8))
    lit_area = face * (0.87, 0.95) + (0.07 * appearance.light_direction, -0.02)
    canvas.blend_polygon(lit_area, appearance.skin_color, 1, 0.08, face_mask)
    forehead_highlight = make_ellipse(0.1 * appearance.light_direction, -0.45, 0.35, 0.14)
    canvas.blend_polygon(forehead_highlight, HIGHLIGHT_COLOR, 0.13, 0.08)
    chin_highlight = make_ellipse(0, chin_y - 0.16, 0.12, 0.05)
    canvas.blend_polygon(chin_highlight, HIGHLIGHT_COLOR, 0.12, 0.04)

    eyebrow_y = -0.245 + 0.05 * EYE_POSITIONS - 0.05 * np.sin(np.pi * EYE_POSITIONS)
    half_thickness = 0.022 * np.sqrt(np.sin(0.5 + 2.6 * EYE_POSITIONS))
    for side in X_SIGNS:
        cheek = make_ellipse(side * 0.46, 0.4, 0.16, 0.12)
        canvas.blend_polygon(cheek, appearance.lip_color, 0.22, 0.08, face_mask)
        eye_socket = make_ellipse(side * 0.32, -0.04, 0.2, 0.1)
        canvas.blend_polygon(eye_socket, darken_color(appearance.skin_color, 0.68), 0.45, 0.04)
        eyebrow_x = side * (0.14 + 0.43 * EYE_POSITIONS)
        eyebrow = make_strip(eyebrow_x, eyebrow_y - half_thickness, eyebrow_y + half_thickness)
        canvas.blend_polygon(eyebrow, darken_color(appearance.hair_color, 0.7), 0.9, 0.006)


def draw_nose(canvas: Canvas, appearance: Appearance) -> None:
    skin_color = appearance.skin_color
    shadow_color = darken_color(skin_color, 0.62)
    base_shadow = make_ellipse(0, 0.5, 0.14, 0.045)
    canvas.blend_polygon(base_shadow, shadow_color, 0.7, 0.02)
    for side in X_SIGNS:
        bridge_shadow = make_ellipse(side * 0.1, 0.24, 0.025, 0.2)
        canvas.blend_polygon(bridge_shadow, shadow_color, 0.4 - 0.2 * side * appearance.light_direction, 0.03)
        wing_shadow = make_ellipse(side * 0.125, 0.45, 0.055, 0.06)
        canvas.blend_polygon(wing_shadow, shadow_color, 0.7, 0.012)
        wing = make_ellipse(side * 0.11, 0.435, 0.05, 0.055)
        canvas.blend_polygon(wing, skin_color, 0.85, 0.012)
        nostril = make_ellipse(side * 0.08, 0.49, 0.036, 0.016)
        canvas.blend_polygon(nostril, darken_color(skin_color, 0.3), 0.8, 0.008)
    tip = make_ellipse(0, 0.425, 0.065, 0.06)
    canvas.blend_polygon(tip, skin_color, 0.9, 0.015)
    bridge_highlight = make_ellipse(0.015 * appearance.light_direction, 0.33, 0.025, 0.12)
    canvas.blend_polygon(bridge_highlight, HIGHLIGHT_COLOR, 0.25, 0.02)


def draw_front_hair(canvas: Canvas, appearance: Appearance) -> None:
    half_width = appearance.face_half_width
    parting_x = appearance.parting_x
    hairline_offset = 0.16 if appearance.has_long_hair else 0
    tip_y = 0.5 if appearance.has_long_hair else 0.12
    for side in X_SIGNS:
        hair = smooth_polygon(
            [
                (parting_x - side * 0.2, -1.22),
                (side * 0.5, -1.25),
                (side * (half_width + 0.14), -0.85),
                (side * (half_width + 0.17), -0.2),
                (side * (half_width - 0.01), tip_y),
                (side * (half_width - 0.05), -0.3 + hairline_offset),
                (side * 0.55, -0.62 + hairline_offset),
                (parting_x + side * 0.08, -0.66),
                (parting_x - side * 0.1, -0.85),
            ]
        )
        shadow = hair * 0.97 + (0, 0.02)
        canvas.blend_polygon(shadow, darken_color(appearance.skin_color, 0.5), 0.3, 0.02)
        canvas.fill_polygon(hair, darken_color(appearance.hair_color, 1 - 0.06 * side * np.sign(parting_x)))
        highlight = make_ellipse(side * 0.45 + 0.3 * parting_x, -0.92, 0.22, 0.08)
        highlight_color = mix_colors(appearance.hair_color, HIGHLIGHT_COLOR, 0.4)
        canvas.blend_polygon(highlight, highlight_color, 0.35, 0.06, canvas.create_mask(hair))


def draw_eyeball(canvas: Canvas, appearance: Appearance, side: int) -> None:
    iris_x = side * 0.335
    canvas.fill_polygon(make_ellipse(side * 0.34, 0, 0.2, 0.1), SCLERA_COLOR)
    canvas.fill_polygon(make_ellipse(iris_x, -0.014, 0.074, 0.074), darken_color(appearance.iris_color, 0.55))
    canvas.fill_polygon(make_ellipse(iris_x, -0.01, 0.061, 0.061), appearance.iris_color)
    canvas.fill_polygon(make_ellipse(iris_x, -0.014, 0.035, 0.035), PUPIL_COLOR)
    highlight_x = iris_x + 0.024 * np.sign(appearance.light_direction)
    canvas.fill_polygon(make_ellipse(highlight_x, -0.034, 0.011, 0.011), HIGHLIGHT_COLOR)


def draw_eyes(canvas: Canvas, appearance: Appearance, eye_closure: float) -> None:
    """Draw the eyes of `appearance` on `canvas`. `eye_closure` ranges from 0 (open) to 1 (closed)."""
    lid_profile = np.sin(np.pi * EYE_POSITIONS**0.9).clip(0) ** 0.8
    lower_lid_y = 0.012 - 0.004 * EYE_POSITIONS + 0.036 * lid_profile
    upper_lid_y = lower_lid_y - 0.118 * lid_profile * (1 - eye_closure)
    for side in X_SIGNS:
        x = side * (0.18 + 0.32 * EYE_POSITIONS)
        lower_lid = make_strip(x, lower_lid_y, lower_lid_y + 0.004 * lid_profile)
        canvas.fill_polygon(lower_lid, darken_color(appearance.skin_color, 0.62))
        eyeball_layer = canvas.create_layer()
        draw_eyeball(eyeball_layer, appearance, side)
        canvas.paste_layer(eyeball_layer, make_strip(x, upper_lid_y, lower_lid_y))
        eyelashes = make_strip(x, upper_lid_y - 0.012 * lid_profile - 0.008 * EYE_POSITIONS, upper_lid_y)
        canvas.fill_polygon(eyelashes, PUPIL_COLOR)
