"""The segmentation of lines into cues and rows, and the display intervals of the cues."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from l2s_dub import Line, Plan, Word
from l2s_dub.export.subtitle_segmentation import CueSegmenter, create_cues

VOCABULARY = "the a of to and but I well, so can river Mr. done. why? unbelievably internationalization".split()


def create_line(text, start_s, word_duration_s=0.3, face=1, speaker=None):
    words = tuple(
        Word(word, start_s + index * word_duration_s, start_s + (index + 1) * word_duration_s)
        for index, word in enumerate(text.split())
    )
    return Line(start_s, words[-1].end_s, face, "script", text, voiced=True, words=words, speaker=speaker)


def create_plan_cues(*lines, trailing_duration_s=100):
    duration_s = max(line.end_s for line in lines) + trailing_duration_s
    return create_cues(Plan(Path("a.mp4"), None, duration_s, "", lines))


def get_cue_texts(*lines):
    return [" / ".join(cue.rows) for cue in create_plan_cues(*lines)]


@st.composite
def line_sequences(draw):
    """Consecutive lines of two named speakers, with times on the latent frame grid."""
    lines = []
    end_s = 0
    for _ in range(draw(st.integers(1, 8))):
        text = " ".join(draw(st.lists(st.sampled_from(VOCABULARY), min_size=1, max_size=25)))
        start_s = end_s + draw(st.integers(0, 150)) / 50
        lines.append(create_line(text, start_s, draw(st.integers(2, 60)) / 50, face=draw(st.integers(1, 2))))
        lines[-1] = replace(lines[-1], speaker=f"Speaker {lines[-1].face}")
        end_s = lines[-1].end_s
    return lines


@given(line_sequences())
def test_cues_have_every_word_in_order_and_meet_the_limits(lines):
    cues = create_plan_cues(*lines)
    assert " ".join(row for cue in cues for row in cue.rows) == " ".join(line.text for line in lines)
    assert cues[0].start_ms >= 0
    assert all(next_cue.start_ms - cue.end_ms >= 2000 / 23.976 for cue, next_cue in pairwise(cues))
    for cue in cues:
        assert len(cue.rows) == (1 if len(" ".join(cue.rows)) <= 42 else 2)
        assert max(map(len, cue.rows)) <= 42
        assert 5000 / 6 <= cue.end_ms - cue.start_ms <= 7000


@given(line_sequences())
def test_cue_has_one_speaker_and_no_long_pause_and_starts_with_its_speech(lines):
    remaining_words = ((line.face, word) for line in lines for word in line.words)
    previous_end_ms = -1000
    for cue in create_plan_cues(*lines):
        faces, words = zip(*(next(remaining_words) for _ in " ".join(cue.rows).split()), strict=True)
        assert len(set(faces)) == 1
        assert all(next_word.start_s - word.end_s <= 1.501 for word, next_word in pairwise(words))
        speech_start_ms = round(1000 * words[0].start_s)
        assert speech_start_ms - 120 <= cue.start_ms <= max(speech_start_ms, previous_end_ms + 90)
        assert cue.end_ms >= min(round(1000 * words[-1].end_s) - 90, cue.start_ms + 7000)
        previous_end_ms = cue.end_ms


@given(st.lists(st.sampled_from(["river", "runs", "the river", "of a town", "to us"]), min_size=1, max_size=60))
def test_no_row_ends_with_an_article_or_preposition(phrases):
    cues = create_plan_cues(create_line(" ".join(phrases), 0))
    assert {row.split()[-1] for cue in cues for row in cue.rows}.isdisjoint({"the", "a", "of", "to"})


def test_breath_groups_of_a_sentence_are_joined():
    lines = create_line("So I can", 1), create_line("well,", 2.6), create_line("start again.", 3.5)
    assert get_cue_texts(*lines) == ["So I can well, start again."]


@pytest.mark.parametrize(
    ("text", "expected_texts"),
    [
        (
            "We drove to the coast in the morning. Nobody had told us about the storm.",
            ["We drove to the coast in the morning.", "Nobody had told us about the storm."],
        ),
        ("Yes. I know.", ["Yes. I know."]),
        (
            "When the bridge finally opened in the spring, the whole town came out to see it and nobody went to work.",
            [
                "When the bridge finally opened / in the spring,",
                "the whole town came out to see it / and nobody went to work.",
            ],
        ),
        (
            "The results were checked by Dr. Jones before the meeting.",
            ["The results were checked / by Dr. Jones before the meeting."],
        ),
    ],
)
def test_breaks_follow_the_syntax(text, expected_texts):
    assert get_cue_texts(create_line(text, 0)) == expected_texts


@pytest.mark.parametrize(
    ("first_speaker", "changes", "expected_cue_count"),
    [
        (None, {}, 1),
        (None, {"face": 2}, 2),
        ("ANN", {"speaker": "BOB"}, 2),
        ("ANN", {"speaker": "ANN", "face": None, "off_screen": True}, 1),
    ],
)
def test_speaker_name_takes_precedence_over_the_face(first_speaker, changes, expected_cue_count):
    lines = create_line("So I can", 0, speaker=first_speaker), replace(create_line("start again.", 1), **changes)
    assert len(create_plan_cues(*lines)) == expected_cue_count


@pytest.mark.parametrize(
    ("texts", "expected_cue_count"),
    [(("Hello.", "He", "could help me."), 2), (("Hello.", "I was", "Stop it."), 3), (("hello", "he", "could help"), 3)],
)
def test_only_a_punctuated_sentence_continues_across_face_numbers(texts, expected_cue_count):
    lines = (create_line(text, index, face=index + 1) for index, text in enumerate(texts))
    assert len(create_plan_cues(*lines)) == expected_cue_count


def test_cue_does_not_span_unvoiced_words():
    skipped_line = Line(0.9, 0.9, None, "script", "not", reason="no speaking lips were found")
    assert get_cue_texts(create_line("I really do", 0), skipped_line, create_line("agree.", 1)) == [
        "I really do",
        "agree.",
    ]


def test_fast_speech_is_extended_to_20_characters_per_second():
    (cue,) = create_plan_cues(create_line("That was over before anybody noticed it.", 1, word_duration_s=0.16))
    assert (cue.start_ms, cue.end_ms) == (1000, 3000)


def test_last_cue_ends_with_the_video():
    (cue,) = create_plan_cues(create_line("Yes.", 1), trailing_duration_s=0.1)
    assert (cue.start_ms, cue.end_ms) == (880, 1400)


def test_simultaneous_speakers_are_shown_in_turn():
    cues = create_plan_cues(create_line("bin blue at f two now", 1), create_line("set red by a one soon", 1.1, face=2))
    assert [(cue.start_ms, cue.end_ms) for cue in cues] == [(880, 1930), (2020, 3070)]


def test_cost_evaluation_count_is_linear_in_the_word_count(monkeypatch):
    evaluated_ranges = []
    monkeypatch.setattr(CueSegmenter, "_compute_cue_cost", lambda _, *indices: evaluated_ranges.append(indices) or 0)
    create_plan_cues(create_line("word " * 2000, 0, word_duration_s=0.02))
    assert 2000 < len(evaluated_ranges) <= 17 * 2000
