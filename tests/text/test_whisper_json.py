"""JSON transcripts of Whisper and its derivatives, as named scripts and as sidecar files."""

import json
import math
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from l2s_dub import DubError
from l2s_dub.media.probe import MediaInfo
from l2s_dub.text.script_sources import find_scripts, load_script
from l2s_dub.text.sidecar_files import find_sidecar_files

TEXT = " Good morning. It's well-known."
SEGMENTS = [(" Good morning.", 1.0, 2.0), (" It's well-known.", 3.0, 4.5)]
WORDS = [(" Good", 1.0, 1.5), (" morning.", 1.5, 2.0), (" It's", 3.0, 3.5), (" well-known.", 3.5, 4.5)]
TOKENS = [*WORDS[:2], (" It", 3.0, 3.25), ("'s", 3.25, 3.5), (" well", 3.5, 4.0), ("-known.", 4.0, 4.5)]
BARE_WORDS = [("Good", 1, 1.5), ("morning", 1.5, 2), ("It's", 3, 3.5), ("well-known", 3.5, 4.5)]
EXPECTED_CUES = [("Good", 1, 2), ("morning.", 1, 2), ("It's", 3, 4.5), ("well-known.", 3, 4.5)]


def build_spans(spans, text_key="text"):
    return [{text_key: text, "start": start_s, "end": end_s} for text, start_s, end_s in spans]


def build_chunks(spans):
    return [{"text": text, "timestamp": [start_s, end_s]} for text, start_s, end_s in spans]


def build_cpp_spans(spans):
    return [{"text": text, "offsets": {"from": start_s * 1000, "to": end_s * 1000}} for text, start_s, end_s in spans]


def add_field(segments, key, *values):
    return [segment | {key: value} for segment, value in zip(segments, values, strict=True)]


def load_document(document):
    return load_script(json.dumps(document), None)


def list_cues(document):
    words = load_document(document).words
    return [(word.text, word.subtitle_cue.start_s, word.subtitle_cue.end_s) for word in words]


WORD_SPANS = build_spans(WORDS, "word")
TIMED_SEGMENTS = add_field(build_spans(SEGMENTS), "words", WORD_SPANS[:2], WORD_SPANS[2:])
CPP_TOKENS = build_cpp_spans([("[_BEG_]", 0, 0), *TOKENS, ("[_TT_225]", 4.5, 4.5)])
SEGMENT_DOCUMENTS = {
    "openai-whisper": {"text": TEXT, "segments": add_field(build_spans(SEGMENTS), "tokens", [50364, 2205], [467])},
    "faster-whisper": add_field(build_spans(SEGMENTS), "words", None, None),
    "whisper.cpp": {"result": {"language": "en"}, "transcription": build_cpp_spans(SEGMENTS)},
    "transformers": {"text": TEXT, "speakers": [], "chunks": build_chunks(SEGMENTS)},
}
WORD_DOCUMENTS = {
    "openai-whisper": {"text": TEXT, "segments": TIMED_SEGMENTS},
    "whisperx": {"segments": TIMED_SEGMENTS, "word_segments": WORD_SPANS},
    "api": {"text": TEXT, "segments": build_spans(SEGMENTS), "words": build_spans(BARE_WORDS, "word")},
    "api, words only": {"text": TEXT, "segments": None, "words": build_spans(BARE_WORDS, "word")},
    "whisper.cpp": {"transcription": add_field(build_cpp_spans(SEGMENTS), "tokens", CPP_TOKENS[:3], CPP_TOKENS[3:])},
    "whisper.cpp -ml 1": {"transcription": build_cpp_spans([("", 0, 1), *TOKENS])},
    "transformers": {"text": TEXT, "chunks": build_chunks(WORDS)},
}


@pytest.mark.parametrize("document", SEGMENT_DOCUMENTS.values(), ids=SEGMENT_DOCUMENTS)
def test_segments_become_cues(document):
    assert list_cues(document) == EXPECTED_CUES
    assert {word.start_hint_s for word in load_document(document).words} == {None}


@pytest.mark.parametrize("document", WORD_DOCUMENTS.values(), ids=WORD_DOCUMENTS)
def test_word_times_become_start_hints(document):
    assert list_cues(document) == EXPECTED_CUES
    assert [word.start_hint_s for word in load_document(document).words] == [1, 1.5, 3, 3.5]


@pytest.mark.parametrize("template", ["```json\n{}\n```", "// exported today\n{}", "\ufeff\r\n{}"])
def test_fence_or_comment_around_json_is_ignored(template):
    text = template.format(json.dumps(TIMED_SEGMENTS, indent=1))
    assert load_script(text, None) == load_document(TIMED_SEGMENTS)


def test_corrected_text_is_spoken_and_keeps_the_other_hints():
    segments = add_field(TIMED_SEGMENTS, "text", "Oh, good evening.", "(sighs) It's well-known~famous.")
    words = load_document({"text": TEXT, "segments": segments}).words
    expected = [("Oh,", None), ("good", 1), ("evening.", None), ("It's", 3), ("well-known.", 3.5)]
    assert [(word.text, word.start_hint_s) for word in words] == expected


@pytest.mark.parametrize("start_s", [None, math.nan, -1, 500])
def test_invalid_word_time_is_dropped(start_s):
    segment = TIMED_SEGMENTS[0] | {"words": add_field(WORD_SPANS[:2], "start", start_s, 1.5)}
    assert [word.start_hint_s for word in load_document([segment]).words] == [None, 1.5]


def test_missing_segment_times_follow_from_the_adjacent_segments():
    chunks = build_chunks([("Go on.", 1, 2), ("Come in.", None, 3), ("Sit down.", 4, None)])
    assert list_cues({"chunks": chunks})[::2] == [("Go", 1, 2), ("Come", 2, 3), ("Sit", 4, math.inf)]


def test_unordered_segments_give_no_hints_and_a_note():
    script = load_document(TIMED_SEGMENTS[::-1])
    assert {(word.subtitle_cue, word.start_hint_s) for word in script.words} == {(None, None)}
    assert "segment 2 is out of time order" in script.notes[0]


@pytest.mark.parametrize(
    ("document", "expected_speakers"),
    [
        (add_field(TIMED_SEGMENTS, "speaker", "SPEAKER_00", "SPEAKER_01"), ["SPEAKER_00", "SPEAKER_01"]),
        (add_field(TIMED_SEGMENTS, "speaker", 0, "?"), ["0", None]),
        (add_field(TIMED_SEGMENTS, "words", [], add_field(WORD_SPANS[2:], "speaker", "B", "B")), [None, "B"]),
        ([TIMED_SEGMENTS[0] | {"speaker": "Ann", "speaker_turn_next": True}, TIMED_SEGMENTS[1]], ["Ann", None]),
        ({"chunks": build_chunks(WORDS), "speakers": add_field(build_chunks(WORDS), "speaker", *"AABB")}, ["A", "B"]),
    ],
)
def test_segments_keep_their_speakers(document, expected_speakers):
    assert [word.speaker for word in load_document(document).words[::2]] == expected_speakers


@pytest.mark.parametrize(
    ("text", "expected_cause"),
    [
        ('{"title": "Hello"}', "JSON, but not a Whisper transcript"),
        ('{"segments": [{"text": "Hello"}]}', "no text with times"),
        ('{"segments": [{"text": "Hello", "start": "soon"}]}', r"not a Whisper transcript .*\[0\]\.start"),
        ('{"segments": [\n{"text": "Hel', "not valid JSON .*line 2"),
        ("{'text': ' Hello', 'segments': []}", "not valid JSON .*double quotes"),
        ('[{"text": "Go on.", "start": 0}, {"text": "On 01/02/2024", "start": 1}]', "segment 2: '01/02/2024'"),
        ('[{"text": "caf\\ufffd", "start": 0}]', "segment 1 has wrongly encoded"),
        ('[{"text": " [BLANK_AUDIO]", "start": 0}]', "contains no words"),
    ],
)
def test_unusable_json_is_rejected_with_its_cause(text, expected_cause):
    with pytest.raises(DubError, match=f"--text: .*{expected_cause}"):
        load_script(text, None)


JSON_KEYS = st.sampled_from(["text", "word", "start", "end", "words", "tokens", "speaker", "timestamp", "offsets"])
JSON_VALUES = st.recursive(
    st.sampled_from([None, True, -1, 2.5, 10**400, math.inf, "", " ", "Hi", "Go on.", "\0", "\ud800", "\u0130"]),
    lambda children: st.lists(children, max_size=2) | st.dictionaries(JSON_KEYS, children, max_size=3),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    key=st.sampled_from(["segments", "words"]),
    span=st.sampled_from([TIMED_SEGMENTS[0], WORD_SPANS[0]]),
    changes=st.dictionaries(JSON_KEYS, JSON_VALUES, max_size=2),
)
def test_any_field_value_parses_or_raises_dub_error(key, span, changes):
    with suppress(DubError):
        words = load_document({key: [span | changes, TIMED_SEGMENTS[1]]}).words
        assert words[-1].text == "well-known."


@pytest.mark.parametrize(("file_name", "encoding"), [("a.json", "utf-8"), ("a.wav.JSON", "utf-16")])
def test_sidecar_transcript_is_found_after_other_formats(file_name, encoding, tmp_path):
    (tmp_path / file_name).write_text(json.dumps(TIMED_SEGMENTS), encoding)
    (tmp_path / "a.txt").write_text("Hello.")
    plain_text, transcript = find_scripts(MediaInfo(tmp_path / "a.mp4", (), {}, None))
    assert plain_text.script.words[0].text == "Hello."
    assert transcript.script.words[1].start_hint_s == 1.5


@pytest.mark.parametrize(
    "contents",
    [
        "",
        '{"lines": [{"start": 1, "text": "Hi", "words": [{"start": 1, "text": "Hi"}]}]}',
        '{"text": "A caption", "timestamp": 1700000000}',
        '{"segments": [{"start": 0, "end": 4, "label": "intro"}]}',
        '{"start": ',
    ],
)
def test_other_json_is_not_a_sidecar_file(contents, tmp_path):
    (tmp_path / "a.json").write_text(contents)
    assert find_sidecar_files(tmp_path / "a.mp4") == []


def test_report_is_not_a_sidecar_file(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "formats" / "lines" / "guessed-report.json", tmp_path / "a.json")
    assert find_sidecar_files(tmp_path / "a.mp4") == []


def test_truncated_sidecar_transcript_is_reported(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"segments": TIMED_SEGMENTS})[:-9])
    (candidate,) = find_scripts(MediaInfo(tmp_path / "a.mp4", (), {}, None))
    assert "not valid JSON" in candidate.error.cause
