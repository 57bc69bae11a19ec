"""Subtitle files are parsed again with pysubs2."""

import html
from itertools import pairwise

import pysubs2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from l2s_dub import DubError, Line, Plan, Word
from l2s_dub.export.subtitles import FULLWIDTH_BRACES, WORD_JOINER, check_subtitle_path, save_subtitles
from support.media import LIPS_VIDEO

UNVOICED_LINE = Line(2.0, 2.4, 1, "none", reason="a word cannot be read")


def save_and_load_cues(path, texts, word_duration_s=0.3):
    """Save one voiced line of the words `texts` and one unvoiced line to `path`, and return the parsed cues."""
    words = tuple(
        Word(text, index * word_duration_s, (index + 1) * word_duration_s) for index, text in enumerate(texts)
    )
    line = Line(0, words[-1].end_s, 1, "script", " ".join(texts), voiced=True, words=words)
    save_subtitles(Plan(LIPS_VIDEO, None, line.end_s + 0.1, "", (line, UNVOICED_LINE)), path, overwrite=True)
    return pysubs2.load(path)


@given(st.lists(st.from_regex(r"[a-zé]{1,14},?", fullmatch=True), min_size=1, max_size=60), st.floats(0.1, 2))
def test_cues_contain_every_word_within_the_row_and_duration_limits(tmp_path_factory, texts, word_duration_s):
    cues = save_and_load_cues(tmp_path_factory.getbasetemp() / "subtitles.srt", texts, word_duration_s)
    assert " ".join(cue.plaintext for cue in cues).split() == texts
    assert all(cue.end <= next_cue.start for cue, next_cue in pairwise(cues))
    for cue in cues:
        rows = cue.plaintext.splitlines()
        assert len(rows) <= 2
        assert max(map(len, rows)) <= 42
        assert 0 < cue.duration <= 7001


@pytest.mark.parametrize("suffix", [".srt", ".vtt", ".ASS"])
def test_markup_in_text_is_escaped(suffix, tmp_path):
    texts = ["<i>a</i>", r"{\an8}", "-->", r"C:\New", r"{\p1}", "&"]
    path = tmp_path / f"subtitles{suffix}"
    (cue,) = save_and_load_cues(path, texts)
    displayed_text = html.unescape(cue.text) if suffix == ".vtt" else cue.plaintext
    expected_text = " ".join(texts).translate(FULLWIDTH_BRACES)
    assert displayed_text.replace(WORD_JOINER, "").translate(FULLWIDTH_BRACES) == expected_text
    assert path.read_text("utf-8").count("-->") == 1
    assert (cue.start, cue.end) == (0, 1800)


def test_unsupported_suffix_is_rejected(tmp_path):
    with pytest.raises(DubError, match="unsupported subtitle format"):
        check_subtitle_path(tmp_path / "subtitles.txt")


def test_save_subtitles_accepts_a_string_path_and_a_line_without_word_timestamps(tmp_path):
    line = Line(1.2, 1.6, 1, "lips", "bin blue", voiced=True, guessed=True)
    output_path = tmp_path / "subtitles.srt"
    save_subtitles(Plan(LIPS_VIDEO, None, 3.32, "", (line, UNVOICED_LINE)), str(output_path))
    assert "bin blue" in output_path.read_text()
