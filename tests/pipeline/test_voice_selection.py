"""A person's voice is cloned from their speech or is a distinct stock voice, and is never cloned from another's."""

from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from l2s_dub.alignment.aligned_lines import AlignedLine, SpeechSpec
from l2s_dub.audio.voice import OWN_VOICE, list_stock_voices, load_stock_voice
from l2s_dub.constants import SAMPLE_RATE, VIDEO_FRAME_RATE
from l2s_dub.media.probe import get_video_info, probe_media
from l2s_dub.phones import PhoneSequence
from l2s_dub.pipeline.face_speech import extract_face_speech
from l2s_dub.pipeline.named_voices import NamedVoices
from l2s_dub.pipeline.processing_range import ProcessingRange
from l2s_dub.pipeline.voice_selection import VoiceSelector
from l2s_dub.results import Line
from l2s_dub.retake.line_file import LineEntry, LineFile
from l2s_dub.text.speaker_labels import normalize_speaker_name
from l2s_dub.vision.active_speaker import ActiveSpeakerTrack
from support.media import create_media
from support.timelines import create_timeline

SHOT_FRAME_COUNT = 75
SHOT_DURATION_S = SHOT_FRAME_COUNT / VIDEO_FRAME_RATE
VIDEO_WITHOUT_AUDIO = SimpleNamespace(media=SimpleNamespace(get_streams=lambda _: []))


def create_speaker_track(shots):
    """Return the track of consecutive `shots`. Each is a tuple of visible face IDs, of which the first speaks."""
    timelines = []
    for face_id in sorted(set().union(*shots)):
        lip_activity = np.repeat([2.0 if shot[0] == face_id else 0.0 for shot in shots], SHOT_FRAME_COUNT)
        is_visible = np.repeat([face_id in shot for shot in shots], SHOT_FRAME_COUNT)
        timelines.append(create_timeline(face_id, lip_activity, is_visible))
    return ActiveSpeakerTrack(timelines)


def create_line(shot_index, face_id, speaker=None, off_screen=False, voice_name=None, duration_s=SHOT_DURATION_S):
    """Return a voiced line that starts with the shot at `shot_index`."""
    start_s = shot_index * SHOT_DURATION_S
    line = Line(start_s, start_s + duration_s, face_id, "script", voiced=True, speaker=speaker, off_screen=off_screen)
    speech = SpeechSpec(0, PhoneSequence(np.ones(2, int), np.zeros(2, int)))
    return AlignedLine(line, speech, voice_name=voice_name)


def select_voices(shots, lines=None, video=VIDEO_WITHOUT_AUDIO, named_voices=None, pitch_by_face=None, line_file=None):
    """Return the selection for `lines`, by default an unlabelled line for each of `shots`."""

    def estimate_pitch(face_ids):
        return pitch_by_face[face_ids[0]] if pitch_by_face and face_ids else None

    lines = lines or [create_line(index, shot[0]) for index, shot in enumerate(shots)]
    processing_range = ProcessingRange(len(shots) * SHOT_FRAME_COUNT, None, None, None)
    speakers = create_speaker_track(shots)
    named_voices = named_voices or NamedVoices()
    selector = VoiceSelector(video, speakers, lines, named_voices, processing_range, estimate_pitch, line_file)
    return selector.select_voices(default_seed=0)


def get_references(selection):
    return [item.voice.reference for item in selection.items]


def create_named_voices(**reference_by_speaker):
    by_speaker = {normalize_speaker_name(name): load_stock_voice(voice) for name, voice in reference_by_speaker.items()}
    return NamedVoices(by_face={3: load_stock_voice("bass")}, by_speaker=by_speaker)


def create_two_shot_video(directory, speech_start_s, speech_end_s):
    """Return a video of two shots whose audio has speech from `speech_start_s` to `speech_end_s`."""
    waveform = np.zeros(round(2 * SHOT_DURATION_S * SAMPLE_RATE))
    start = round(speech_start_s * SAMPLE_RATE)
    end = round(speech_end_s * SAMPLE_RATE)
    waveform[start:end] = np.resize(load_stock_voice("soprano").waveform, end - start)
    soundfile.write(directory / "speech.wav", waveform, SAMPLE_RATE)
    video_input = f"-f lavfi -i color=s=16x16:d={2 * SHOT_DURATION_S}"
    path = create_media(directory / "in.mov", video_input, "-i", directory / "speech.wav", "-c:a copy")
    return get_video_info(probe_media(path))


@pytest.mark.parametrize("voice_name", [None, OWN_VOICE])
def test_muted_speaker_does_not_get_the_voice_of_the_reverse_shot(voice_name, tmp_path):
    lines = [create_line(0, 1, voice_name=voice_name), create_line(1, 2, voice_name=voice_name)]
    selection = select_voices([(1,), (2,)], lines, create_two_shot_video(tmp_path, 0, SHOT_DURATION_S))
    assert get_references(selection) == [OWN_VOICE, "baritone"]


@pytest.mark.parametrize(
    ("start_s", "end_s", "audible_face_id", "muted_face_id"),
    [(0, SHOT_DURATION_S + 0.35, 1, 2), (SHOT_DURATION_S - 0.35, 2 * SHOT_DURATION_S, 2, 1)],
    ids=["L-cut", "J-cut"],
)
def test_speech_that_overlaps_a_cut_is_not_attributed_to_the_other_face(
    start_s, end_s, audible_face_id, muted_face_id, tmp_path
):
    video = create_two_shot_video(tmp_path, start_s, end_s)
    speaker_track = create_speaker_track([(1,), (2,)])
    assert len(extract_face_speech(video, speaker_track, muted_face_id)) == 0
    assert len(extract_face_speech(video, speaker_track, audible_face_id)) > SAMPLE_RATE


@given(st.lists(st.integers(1, 9), min_size=1, max_size=12))
def test_stock_voices_are_distinct_until_all_are_in_use(face_ids):
    references = get_references(select_voices([(face_id,) for face_id in face_ids]))
    assert len(set(zip(face_ids, references, strict=True))) == len(set(face_ids))
    assert references[0] == "baritone"
    reference_by_face = dict(zip(face_ids, references, strict=True))
    usage_counts = [list(reference_by_face.values()).count(name) for name in list_stock_voices()]
    assert max(usage_counts) - min(usage_counts) <= 1


def test_reused_stock_voice_differs_from_those_of_cooccurring_faces():
    selection = select_voices([(1,), (2,), (3,), (4,), (5, 1, 2)])
    assert get_references(selection) == ["baritone", "alto", "bass", "soprano", "bass"]
    assert "guess" not in selection.description


def test_stock_voice_specified_for_one_face_is_not_assigned_to_another():
    selection = select_voices([(1,), (2,)], named_voices=NamedVoices(by_face={2: load_stock_voice("baritone")}))
    assert get_references(selection) == ["alto", "baritone"]


def test_retake_keeps_the_voices_of_lines_and_faces():
    named_voices = NamedVoices(by_reference={name: load_stock_voice(name) for name in ("baritone", "bass", "soprano")})
    stored_voices = [(2, "soprano"), (2, "baritone"), (2, "baritone"), (3, "bass"), (3, None), (None, None)]
    entries = tuple(LineEntry(start_s=0, end_s=1, face=face_id, voice=voice) for face_id, voice in stored_voices)
    lines = [create_line(0, 1), create_line(1, 2), create_line(2, 3), create_line(1, 2, voice_name="soprano")]
    line_file = LineFile(version=1, entries=entries)
    selection = select_voices([(1,), (2,), (3,)], lines, named_voices=named_voices, line_file=line_file)
    assert get_references(selection) == ["alto", "baritone", "bass", "soprano"]


def test_faces_of_one_speaker_get_one_stock_voice_and_a_note():
    lines = [create_line(0, 1, "Ann"), create_line(1, 2, "Ben"), create_line(2, 3, "ANN"), create_line(3, 3)]
    selection = select_voices([(1,), (2,), (3,), (3,)], lines)
    assert get_references(selection) == ["baritone", "alto", "baritone", "baritone"]
    assert selection.notes == ("faces 1, 3 are one person, Ann, by the speaker labels",)
    assert selection.description == "the stock voice 'baritone' for Ann, the stock voice 'alto' for Ben"


def test_voice_is_cloned_from_another_face_of_the_same_speaker(tmp_path):
    video = create_two_shot_video(tmp_path, 0, SHOT_DURATION_S)
    first_item, second_item = select_voices(
        [(1,), (2,)], [create_line(0, 1, "Ann"), create_line(1, 2, "Ann")], video
    ).items
    assert first_item.voice.reference == OWN_VOICE
    assert second_item.voice is first_item.voice


def test_faces_that_share_a_frame_are_not_joined():
    lines = [create_line(0, 1, "Ann", duration_s=1), create_line(1, 2, "Ann")]
    assert select_voices([(1, 2), (2, 1)], lines).speaker_faces == (("Ann", (2,)),)


def test_speakers_with_one_face_id_get_different_voices_and_only_the_owner_is_cloned(tmp_path):
    lines = [create_line(0, 1, "Ann"), create_line(1, 1, "Ben", duration_s=2)]
    selection = select_voices([(1,), (1,)], lines, create_two_shot_video(tmp_path, 0, 2 * SHOT_DURATION_S))
    assert selection.speaker_faces == (("Ann", (1,)), ("Ben", ()))
    assert get_references(selection) == [OWN_VOICE, "baritone"]


def test_listener_is_not_cloned_from_the_audio_of_an_off_screen_speaker(tmp_path):
    video = create_two_shot_video(tmp_path, SHOT_DURATION_S, 2 * SHOT_DURATION_S)
    lines = [create_line(0, 1, "Ann"), create_line(1, 1, "Narrator", off_screen=True)]
    selection = select_voices([(1,), (1,)], lines, video)
    assert get_references(selection) == ["baritone", "alto"]
    assert get_references(select_voices([(1,), (1,)], video=video)) == [OWN_VOICE, OWN_VOICE]


def test_deleting_a_line_does_not_change_a_cloned_voice(tmp_path):
    video = create_two_shot_video(tmp_path, 0, 2 * SHOT_DURATION_S)
    shots = [(1,), (2,)]
    lines = [create_line(0, 1, "Ann"), create_line(1, 2, "Ann"), create_line(1, 2, "Ben", True, duration_s=1)]
    original = select_voices(shots, lines, video)
    line_file = LineFile(
        version=1, speaker_faces=dict(original.speaker_faces), excluded_frame_ranges=original.excluded_frame_ranges
    )
    retake = select_voices(shots, lines[:1], video, line_file=line_file)
    assert np.array_equal(retake.items[0].voice.waveform, original.items[0].voice.waveform)
    assert len(select_voices(shots, lines[:1], video).items[0].voice.waveform) != len(retake.items[0].voice.waveform)


@pytest.mark.parametrize(
    ("named_voices", "expected"),
    [
        (create_named_voices(), ["bass", "baritone", "bass", "alto"]),
        (create_named_voices(ann="soprano", HOST="baritone"), ["soprano", "alto", "soprano", "baritone"]),
    ],
    ids=["face number", "name"],
)
def test_requested_voice_applies_to_the_whole_person_and_a_name_takes_precedence(named_voices, expected):
    lines = [create_line(0, 1, "Ann"), create_line(1, 2, "Ben"), create_line(2, 3, "Ann")]
    lines.append(create_line(3, 3, "Host", off_screen=True))
    assert get_references(select_voices([(1,), (2,), (3,), (3,)], lines, named_voices=named_voices)) == expected


def test_new_line_of_a_retake_gets_the_voice_of_its_speaker():
    voice = load_stock_voice("soprano")
    entry = LineEntry(start_s=0, end_s=1, face=1, speaker="Host", voice="host.flac")
    named_voices = NamedVoices(by_reference={"host.flac": voice})
    line_file = LineFile(version=1, entries=(entry,), speaker_faces={"Host": ()})
    selection = select_voices([(1,)], [create_line(0, 1, "HOST")], named_voices=named_voices, line_file=line_file)
    assert selection.items[0].voice is voice


@pytest.mark.parametrize(
    ("pitches_hz", "expected"),
    [
        ([210, 115], ["soprano", "bass"]),
        ([200, 240], ["alto", "soprano"]),
        ([135, 130], ["baritone", "bass"]),
        ([175, 180, 220], ["alto", "alto", "soprano"]),
    ],
)
def test_stock_voices_follow_the_estimated_pitch_and_are_reported_as_a_guess(pitches_hz, expected):
    pitch_by_face = dict(enumerate(pitches_hz, 1))
    selection = select_voices([(face_id,) for face_id in pitch_by_face], pitch_by_face=pitch_by_face)
    assert get_references(selection) == expected
    assert "a guess from appearance; --voice" in selection.description


@given(st.lists(st.floats(80, 135) | st.floats(165, 300), min_size=1, max_size=8))
def test_stock_voice_is_reused_rather_than_taken_from_the_other_register(pitches_hz):
    pitch_by_face = dict(enumerate(pitches_hz, 1))
    shots = [(face_id, *pitch_by_face) for face_id in pitch_by_face]
    references = get_references(select_voices(shots, pitch_by_face=pitch_by_face))
    assert [name in ("alto", "soprano") for name in references] == [pitch_hz > 150 for pitch_hz in pitches_hz]
