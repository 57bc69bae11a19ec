"""The mouth shape of each ARPAbet phone. The shapes are plausible, but more distinct than those of a real speaker."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np


class MouthShape(NamedTuple):
    """Articulatory parameters. Each is 0 at rest and about 1 at its maximum."""

    jaw: float = 0  # opening of the jaw
    aperture: float = 0  # vertical distance between the lips
    width: float = 0  # negative values are narrower than at rest
    rounding: float = 0  # rounding and protrusion of the lips
    upper_teeth: float = 0  # visible fraction
    lower_teeth: float = 0  # visible fraction
    tongue_height: float = 0  # of the tip
    tongue_protrusion: float = 0  # over the lower teeth and lip
    compression: float = 0  # of the closed lips
    cheek_puff: float = 0
    lip_tuck: float = 0  # of the lower lip under the upper teeth


MOUTH_SHAPES = {
    "SIL": MouthShape(),
    "P": MouthShape(jaw=0.05, width=0.1, compression=1, cheek_puff=1),
    "B": MouthShape(jaw=0.2, width=-0.35, compression=0.4, cheek_puff=0.8),
    "M": MouthShape(jaw=0.1, width=0.45, compression=0.9),
    "F": MouthShape(jaw=0.1, aperture=0.2, width=0.4, upper_teeth=1, lip_tuck=1),
    "V": MouthShape(jaw=0.15, aperture=0.14, width=-0.3, upper_teeth=1, lip_tuck=0.7, cheek_puff=0.5),
    "TH": MouthShape(jaw=0.3, aperture=0.36, width=0.2, upper_teeth=0.7, tongue_height=0.8, tongue_protrusion=1),
    "DH": MouthShape(jaw=0.2, aperture=0.26, width=-0.25, upper_teeth=0.35, tongue_height=0.7, tongue_protrusion=0.65),
    "T": MouthShape(jaw=0.15, aperture=0.38, width=0.3, upper_teeth=0.8, lower_teeth=0.8),
    "D": MouthShape(jaw=0.25, aperture=0.36, width=-0.1, upper_teeth=0.2, lower_teeth=0.8, tongue_height=0.9),
    "N": MouthShape(jaw=0.2, aperture=0.28, width=0.3, upper_teeth=0.45, tongue_height=1),
    "S": MouthShape(jaw=0.05, aperture=0.26, width=0.85, upper_teeth=0.9, lower_teeth=1),
    "Z": MouthShape(jaw=0.05, aperture=0.18, width=0.15, upper_teeth=0.6, lower_teeth=1),
    "L": MouthShape(jaw=0.5, aperture=0.58, upper_teeth=0.5, lower_teeth=0.3, tongue_height=1),
    "R": MouthShape(jaw=0.2, aperture=0.26, width=-0.6, rounding=0.5, upper_teeth=0.6),
    "SH": MouthShape(jaw=0.15, aperture=0.42, width=-0.35, rounding=1, upper_teeth=1, lower_teeth=1),
    "ZH": MouthShape(jaw=0.1, aperture=0.28, width=-0.7, rounding=0.9, upper_teeth=0.8, lower_teeth=1),
    "CH": MouthShape(jaw=0.2, aperture=0.5, width=0.1, rounding=0.7, upper_teeth=1, lower_teeth=1, cheek_puff=0.4),
    "JH": MouthShape(jaw=0.25, aperture=0.38, width=-0.4, rounding=0.6, upper_teeth=0.2, lower_teeth=1, cheek_puff=0.6),
    "K": MouthShape(jaw=0.4, aperture=0.44, width=0.3, lower_teeth=0.65),
    "G": MouthShape(jaw=0.35, aperture=0.34, width=-0.2, lower_teeth=0.3, cheek_puff=0.3),
    "NG": MouthShape(jaw=0.3, aperture=0.22, width=0.4, tongue_height=0.2),
    "HH": MouthShape(jaw=0.5, aperture=0.54, width=-0.1, tongue_height=0.15),
    "W": MouthShape(jaw=0.1, aperture=0.14, width=-1.15, rounding=1, cheek_puff=0.5),
    "Y": MouthShape(jaw=0.15, aperture=0.3, width=0.6, rounding=0.3, lower_teeth=0.6, tongue_height=0.7),
    "AA": MouthShape(jaw=1, aperture=1, width=-0.1, upper_teeth=0.35, tongue_height=0.15),
    "AE": MouthShape(jaw=0.85, aperture=0.86, width=0.75, upper_teeth=0.8, lower_teeth=0.45, tongue_height=0.4),
    "AH": MouthShape(jaw=0.6, aperture=0.62, upper_teeth=0.55, tongue_height=0.25),
    "AO": MouthShape(jaw=0.8, aperture=0.8, width=-0.65, rounding=0.6, tongue_height=0.1),
    "AW": MouthShape(jaw=0.9, aperture=0.9, width=0.3, rounding=0.3, lower_teeth=0.5, tongue_height=0.15),
    "AY": MouthShape(jaw=0.95, aperture=0.96, width=0.3, upper_teeth=0.9, lower_teeth=0.2, tongue_height=0.3),
    "EH": MouthShape(jaw=0.6, aperture=0.64, width=0.5, upper_teeth=0.45, lower_teeth=0.55, tongue_height=0.45),
    "ER": MouthShape(jaw=0.35, aperture=0.44, width=-0.5, rounding=0.45, upper_teeth=0.45, tongue_height=0.65),
    "EY": MouthShape(jaw=0.5, aperture=0.6, width=0.85, upper_teeth=0.95, tongue_height=0.45),
    "IH": MouthShape(jaw=0.3, aperture=0.42, width=0.55, upper_teeth=0.6, lower_teeth=0.2, tongue_height=0.3),
    "IY": MouthShape(jaw=0.2, aperture=0.4, width=1.15, upper_teeth=0.85, lower_teeth=0.5),
    "OW": MouthShape(jaw=0.55, aperture=0.6, width=-0.9, rounding=0.85, tongue_height=0.1),
    "OY": MouthShape(jaw=0.6, aperture=0.68, width=-0.7, rounding=0.8, upper_teeth=0.7, tongue_height=0.3),
    "UH": MouthShape(jaw=0.35, aperture=0.38, width=-0.65, rounding=0.65),
    "UW": MouthShape(jaw=0.3, aperture=0.32, width=-1.1, rounding=1.1),
}
DIPHTHONG_TARGETS = {"AW": "UH", "AY": "IH", "EY": "IY", "OW": "UW", "OY": "IY"}
DIPHTHONG_GLIDE_RATIO = 0.7  # how far a diphthong moves toward its target
COARTICULATION_KERNEL = (0.04, 0.22, 0.48, 0.22, 0.04)  # short enough that a 60 ms closure still closes the lips


def compute_mouth_shapes(phones: Sequence[str]) -> list[MouthShape]:
    """Return a mouth shape for each of `phones`, which are sampled every 20 ms, with coarticulation."""
    segments = []
    for phone, repeats in groupby(phones):
        start = np.array(MOUTH_SHAPES[phone])
        end = np.array(MOUTH_SHAPES[DIPHTHONG_TARGETS.get(phone, phone)])
        progress = np.linspace(0, 1, len(list(repeats)))[:, None]
        segments.append(start + DIPHTHONG_GLIDE_RATIO * progress**2 * (end - start))
    radius = len(COARTICULATION_KERNEL) // 2
    targets = np.pad(np.concatenate(segments), ((radius,), (0,)), mode="edge")  # (time, parameter)
    trajectories = [np.convolve(parameter, COARTICULATION_KERNEL, "valid") for parameter in targets.T]
    return [MouthShape(*row) for row in np.stack(trajectories, axis=1).tolist()]
