"""Flags or removes the lines that overlap damaged video frames."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from l2s_dub.alignment.aligned_lines import AlignedLine, UnvoicedCause
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME, VIDEO_FRAME_RATE
from l2s_dub.results import Line
from l2s_dub.utils.signal_processing import dilate_mask, find_runs
from l2s_dub.vision.active_speaker import ActiveSpeakerTrack

DAMAGE_REASON = "the video is damaged"
DAMAGE_RADIUS_FRAMES = 8  # about the shortest pause that separates two lines


def flag_damaged_lines(aligned_lines: Iterable[AlignedLine], speakers: ActiveSpeakerTrack) -> list[AlignedLine]:
    """Apply `speakers.is_damaged` to `aligned_lines`.

    A script line within DAMAGE_RADIUS_FRAMES of damage stays voiced and becomes doubtful. A line read from the lips
    is removed whole, because the lip reader misreads the rest of a sentence that is cut off.
    Each damaged range without a script line becomes an unvoiced line.
    """
    is_unreliable = dilate_mask(speakers.is_damaged, DAMAGE_RADIUS_FRAMES)
    is_unvoiced = is_unreliable.copy()
    has_script_line = np.zeros_like(is_unreliable)
    results = []
    for aligned_line in aligned_lines:
        line = aligned_line.line
        frames = slice(int(line.start_s * VIDEO_FRAME_RATE), math.ceil(line.end_s * VIDEO_FRAME_RATE))
        if not line.voiced or not is_unreliable[frames].any():
            results.append(aligned_line)
        elif line.source == "script":
            has_script_line[frames] = True
            results.append(replace(aligned_line, line=replace(line, doubtful=True, reason=DAMAGE_REASON)))
        else:
            is_unvoiced[frames] = True
    for start_frame, end_frame in find_runs(is_unvoiced):
        if has_script_line[start_frame:end_frame].any():
            continue
        face_id = speakers.get_dominant_face_id(
            start_frame * LATENTS_PER_VIDEO_FRAME, end_frame * LATENTS_PER_VIDEO_FRAME
        )
        line = Line(start_frame / VIDEO_FRAME_RATE, end_frame / VIDEO_FRAME_RATE, face_id, "none", reason=DAMAGE_REASON)
        results.append(AlignedLine(line, unvoiced_cause=UnvoicedCause.DAMAGED_VIDEO))
    return results
