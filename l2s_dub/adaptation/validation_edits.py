"""Joins validation utterances into edited videos, with cuts and cutaways."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched

from l2s_dub.adaptation.alignment_validation import ValidationVideo
from l2s_dub.adaptation.utterances import Utterance
from l2s_dub.adaptation.validation import FACE_ID, create_timeline
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME, VIDEO_FRAME_RATE
from l2s_dub.pipeline.source import SourceVideo
from l2s_dub.text.script import Script, ScriptWord
from l2s_dub.vision.extraction import FaceTracks
from l2s_dub.vision.mouth_crops import MouthCropBatch

UTTERANCES_PER_EDIT = 10
CUTAWAY_STRIDE = 2  # every second utterance has a cutaway


def create_visible_batches(utterance: Utterance, start_frame: int, has_cutaway: bool) -> list[MouthCropBatch]:
    """Return the mouth frames of `utterance` from `start_frame`, without the middle third if `has_cutaway`."""
    frames = utterance.mouth_frames
    if not has_cutaway:
        return [MouthCropBatch(FACE_ID, start_frame, frames)]
    cutaway_start = len(frames) // 3
    cutaway_end = len(frames) - cutaway_start
    return [
        MouthCropBatch(FACE_ID, start_frame, frames[:cutaway_start]),
        MouthCropBatch(FACE_ID, start_frame + cutaway_end, frames[cutaway_end:]),
    ]


def create_edit(utterances: Sequence[Utterance], template: SourceVideo, has_cutaways: bool) -> ValidationVideo:
    """Join `utterances` into one video with a script that has no times, and with cutaways if `has_cutaways`.

    `template` supplies the media properties, which alignment does not use.
    """
    batches: list[MouthCropBatch] = []
    words: list[ScriptWord] = []
    expected_starts: list[int] = []
    frame_count = 0
    for index, utterance in enumerate(utterances):
        batches += create_visible_batches(utterance, frame_count, has_cutaways and index % CUTAWAY_STRIDE == 0)
        words += [replace(word, subtitle_cue=None, start_hint_s=None, speaker=None) for word in utterance.script_words]
        words[-1] = replace(words[-1], is_sentence_end=True)
        expected_starts += [frame_count * LATENTS_PER_VIDEO_FRAME + start for start in utterance.word_starts]
        frame_count += len(utterance.mouth_frames)
    source = replace(
        template,
        video=replace(template.video, duration_s=frame_count / VIDEO_FRAME_RATE),
        processing_range=replace(template.processing_range, frame_count=frame_count),
        tracked_frame_range=range(frame_count),
        scripts=[Script("the validation set", tuple(words), is_explicit=True)],
    )
    timeline = create_timeline(batches, frame_count)
    timeline.cut_frames = [batch.start_frame for batch in batches[1:]]
    return ValidationVideo(source, FaceTracks([timeline]), dict(enumerate(expected_starts)))


def create_edits(validation_set: Sequence[Utterance], template: SourceVideo) -> Iterator[ValidationVideo]:
    """Yield edits that contain all of `validation_set` twice: with cuts only, and with cutaways too.

    `template` is as in `create_edit`. The caller must close the edits.
    """
    for utterances in batched(validation_set, UTTERANCES_PER_EDIT, strict=False):
        for has_cutaways in (False, True):
            yield create_edit(utterances, template, has_cutaways)
