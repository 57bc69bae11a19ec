"""Decides which face says each word of a script, also where the speaker is off screen."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby

import numpy as np

from l2s_dub.alignment.viterbi import AlignedSegment
from l2s_dub.constants import LATENT_FRAME_RATE
from l2s_dub.text.script import ScriptWord
from l2s_dub.vision.active_speaker import ActiveSpeakerTrack
from l2s_dub.vision.timeline import get_frame_slice

MAX_REACTION_LATENTS = 3 * LATENT_FRAME_RATE


def find_visible_face(segment: AlignedSegment, speakers: ActiveSpeakerTrack) -> int | None:
    """Return the face of `speakers` that is seen to say `segment`, or None if most of it is hidden."""
    frames = get_frame_slice(segment.start, segment.end)
    is_visible = ~speakers.is_hidden[frames]
    if 2 * is_visible.sum() <= len(is_visible):
        return None
    return int(np.bincount(speakers.face_ids[frames][is_visible]).argmax())


def fill_unknown_faces(face_by_word: dict[int, int], word_indices: Sequence[int]) -> None:
    """Give each of `word_indices` that is not in `face_by_word` the face of the previous one, or else of the next."""
    face_id = next((face_by_word[index] for index in word_indices if index in face_by_word), None)
    if face_id is None:
        return
    for index in word_indices:
        face_id = face_by_word.setdefault(index, face_id)


def remove_reaction_shots(
    face_by_word: dict[int, int], sentence_indices: Sequence[int], segment_by_word: Mapping[int, AlignedSegment]
) -> None:
    """Where the words at `sentence_indices` go briefly to another face and back, keep the first in `face_by_word`.

    The other face is a listener who laughs or murmurs. `segment_by_word` gives the words' times.
    """
    face_runs = [list(indices) for _, indices in groupby(sentence_indices, face_by_word.__getitem__)]
    for previous_run, run, next_run in zip(face_runs, face_runs[1:], face_runs[2:], strict=False):
        speaker_id = face_by_word[previous_run[0]]
        latent_count = segment_by_word[run[-1]].end - segment_by_word[run[0]].start
        if face_by_word[next_run[0]] == speaker_id and latent_count <= MAX_REACTION_LATENTS:
            face_by_word.update(dict.fromkeys(run, speaker_id))


def attribute_words_to_faces(
    segments: Sequence[AlignedSegment], script_words: Sequence[ScriptWord], speakers: ActiveSpeakerTrack
) -> dict[int, int]:
    """Return the face id of each aligned word of `segments`, keyed by its index in `script_words`.

    A hidden word never goes to the listener on screen. It takes the face of the visible words of its own sentence,
    or else of its named speaker, or else of whoever was seen speaking last.
    """
    segment_by_word = {segment.arc.source: segment for segment in segments if segment.arc}
    face_by_word = {}
    for index, segment in segment_by_word.items():
        if (face_id := find_visible_face(segment, speakers)) is not None:
            face_by_word[index] = face_id

    word_indices = list(segment_by_word)
    sentence_numbers = list(accumulate((word.is_sentence_end for word in script_words), initial=0))
    for _, sentence in groupby(word_indices, sentence_numbers.__getitem__):
        sentence_indices = list(sentence)
        fill_unknown_faces(face_by_word, sentence_indices)
        if sentence_indices[0] in face_by_word:
            remove_reaction_shots(face_by_word, sentence_indices, segment_by_word)
    indices_by_speaker: dict[str, list[int]] = {}
    for index in word_indices:
        if speaker := script_words[index].speaker:
            indices_by_speaker.setdefault(speaker, []).append(index)
    for speaker_indices in indices_by_speaker.values():
        fill_unknown_faces(face_by_word, speaker_indices)
    fill_unknown_faces(face_by_word, word_indices)
    if len(face_by_word) < len(word_indices):  # every word is hidden
        most_active_id = int(speakers.face_ids[speakers.lip_activity.argmax()])
        return dict.fromkeys(word_indices, most_active_id)
    return face_by_word
