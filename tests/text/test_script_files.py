"""Parsing of script files in each format, encoding and newline convention, and errors for malformed files."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from l2s_dub import DubError
from l2s_dub.phones import encode_pronunciation
from l2s_dub.text.annotations import SubtitleCue
from l2s_dub.text.script_sources import MAX_SCRIPT_BYTES, load_script

PLAIN_TEXT = "Caf\u00e9 prices rose. We\u2019ve paid $43,000 in 2014."
SRT = """1
00:00:00,500 --> 00:00:01,000
[door slams]

3
00:00:02,000 --> 00:00:04,000
<i>ANN: We\u2019ve paid</i>
$43,000 in 2014.

2
00:00:01,000 --> 00:00:02,500
{\\an8}- <font color="red">Caf\u00e9 prices rose.</font> (sighs)

4
00:00:05,000 --> 00:00:06,000

"""
VTT = """WEBVTT - a title

NOTE made at night

intro
00:01.000 --> 00:02.000 align:start
<v Ann>Caf&eacute; <00:01.500>prices rose.

NOTE check this figure

second-cue
00:02.000 --> 00:04.000
We\u2019ve paid $43,000 in&nbsp;2014.
"""
ASS = """[Script Info]
ScriptType: v4.00+

[V4+ Styles]

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Comment: 0,0:00:00.00,0:00:01.00,Default,,0,0,0,,not this
Dialogue: 0,0:00:01.00,0:00:02.00,Default,Ann,0,0,0,,{\\b1}Caf\u00e9{\\b0} prices\\Nrose.
Dialogue: 1,0:00:01.00,0:00:02.00,Default,Ann,0,0,0,,{\\blur2}Caf\u00e9 prices\\Nrose.
Dialogue: 0,0:00:02.00,0:00:04.00,Default,,0,0,0,,We\u2019ve paid $43,000 in 2014.
"""
ROLLING_VTT = """WEBVTT

00:00.100 --> 00:00.200

unspoken-name
00:01.000 --> 00:02.000
\x20
Caf\u00e9<00:01.200><c> prices</c><00:01.500><c> rose.</c>

00:02.000 --> 00:04.000
Caf\u00e9 prices rose.
We\u2019ve<00:02.200><c> paid $43,000 in 2014.</c>
"""
TRANSCRIPT = "0:01\nAnn Lee: Caf\u00e9 prices rose.\n0:02\nAnn Lee: We\u2019ve paid $43,000 in 2014."
MARKDOWN = "```text\n- \x1b[1mCaf&eacute;\x1b[0m [prices](https://a.org) rose.\nWe\u2019ve paid $43,000 in 2014.\n```"
WRAPPED_TEXT = "ANN:\n(quietly)\nCaf\u00e9 prices\nrose. [pause] We\u2019ve paid $43,000\n  in 2014.\n\n"


def load_words(text=None, path=None):
    """Return the words of the script `text` or `path` without cues and speakers, so that formats can be compared."""
    return [replace(word, subtitle_cue=None, speaker=None) for word in load_script(text, path).words]


def load_words_or_error(path):
    try:
        return load_words(path=path)
    except DubError as error:
        return error


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")]
)
@pytest.mark.parametrize(
    "text", [PLAIN_TEXT, SRT, VTT, ASS, WRAPPED_TEXT], ids=["plain", "srt", "vtt", "ass", "wrapped"]
)
def test_each_format_and_encoding_matches_the_plain_text(text, encoding, newline, tmp_path):
    path = tmp_path / "script"
    path.write_bytes(text.replace("\n", newline).encode(encoding))
    assert load_words(path=path) == load_words(PLAIN_TEXT)


@pytest.mark.parametrize(
    "text", [SRT, ROLLING_VTT, TRANSCRIPT, MARKDOWN], ids=["srt", "rolling", "transcript", "markdown"]
)
def test_text_option_accepts_subtitles_and_transcripts(text):
    assert load_words(text) == load_words(PLAIN_TEXT)


@pytest.mark.parametrize(
    ("contents", "expected_cause"),
    [
        (b"", "no words"),
        ("Hi.\nWe\u00e2\u20ac\u2122ve paid".encode(), "line 2 has wrongly encoded"),
        (b"{\\rtf1\\ansi hello}", "not plain text"),
        (b'{"text": "Hello", "segments": []}', "JSON, but not a Whisper transcript"),
        (b'version = 1\n[[line]]\ntext = "Hello"', "a line file. Pass it to --retake"),
        (b"PK\x03\x04\x14\x00word/document.xml", "not plain text"),
        (SRT.replace("00:00:04,000", "four").encode(), "line 6 has no valid start and end time"),
        (ASS.replace("0:00:04.00", "soon").encode(), "line 11 is not valid ASS"),
        (SRT.replace("2014", "01/02/2014").encode(), "line 8: '01/02/2014.' could be"),
        (ASS.replace("2014", "\u65e5").encode(), "line 11: .* not in English letters"),
        pytest.param(b"a" * (MAX_SCRIPT_BYTES + 1), "larger than 20 MB", id="too many bytes"),
        pytest.param(b"\r" * 200_001, "more than 200,000 lines", id="too many lines"),
    ],
)
def test_invalid_script_error_names_the_file_and_cause(contents, expected_cause, tmp_path):
    path = tmp_path / "script.srt"
    path.write_bytes(contents)
    with pytest.raises(DubError, match=rf"script\.srt: .*{expected_cause}"):
        load_words(path=path)


def test_words_have_their_subtitle_cues():
    words = load_script(SRT, None).words
    assert words[0].subtitle_cue == SubtitleCue(2, 1.0, 2.5)
    assert words[-1].subtitle_cue == SubtitleCue(3, 2.0, 4.0)


@pytest.mark.parametrize("text", [SRT, VTT, ASS], ids=["srt", "vtt", "ass"])
def test_respelling_applies_in_subtitles(text):
    word = load_words(text.replace("paid", "paid~P-EY1"))[4]
    assert word.text == "paid"
    assert word.pronunciations == (encode_pronunciation(["P", "EY1"]),)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    text=st.sampled_from([SRT, VTT, ASS]),
    offset=st.integers(0, 400),
    deleted_byte_count=st.integers(0, 30),
    inserted_bytes=st.binary(max_size=3),
)
def test_corrupted_file_parses_or_raises_dub_error(tmp_path_factory, text, offset, deleted_byte_count, inserted_bytes):
    data = text.encode()
    path = tmp_path_factory.getbasetemp() / "corrupted"
    path.write_bytes(data[:offset] + inserted_bytes + data[offset + deleted_byte_count :])
    result = load_words_or_error(path)
    if isinstance(result, DubError):
        assert str(path) in str(result)
        assert result.cause
        assert result.remedy
    elif offset > data.index(b"$43"):  # the text before the corruption is intact
        assert "We\u2019ve" in [word.text for word in result]


@pytest.mark.parametrize("cue_header", ["1\n00:00:01,000 --> 00:00:02,000", "WEBVTT\n\n00:01.000 --> 00:02.000"])
def test_final_numeric_row_is_not_a_cue_number(cue_header):
    assert load_words(f"{cue_header}\nIt was\n1984\n") == load_words("It was 1984")


@pytest.mark.parametrize(
    "template",
    [
        "00;00;00;12 - 00;00;03;05\nUnknown\n{}\n\n00;00;03;12 - 00;00;05;05\nSpeaker 2\n{}",
        "00:00:00:12 - 00:00:03:05\n{} {}",
        "Ann Lee  0:01\n{}\n\nBob  0:05\n{}",
        "Ann Lee (00:01):\n{}\n\nSpeaker 2 (00:05): {}",
        "00:01 {}\n00:05 {}",
        "0.500000\t2.000000\t{}\n2.500000\t4.000000\t{}",
        "start\tend\ttext\n0\t2000\t{}\n2000\t4000\t{}",
        "WEBVTT\n\n00:00.500 --> 00:04.000\n<00:00.600>{} <00:02.000>{}",
        "**Ann:** {}\n**Ann:** {}",
        "[00:00.000 --> 00:02.000]  {}\n[00:02.000 --> 00:04.000]  {}",
        "1\n00:00:00,500 --> 00:00:02,000 {}\n\n2\n00:00:02,500 --> 00:00:04,000 X1:40 Y1:20\n{}",
        "1.\n00:00:00,500 --> 00:00:02,000\n{}\n\n2.\n00:00:02,500 --> 00:00:04,000\n{}",
        "WEBVTT\n\n00:00.500 --> 00:02.000 line:0 {}\n\n00:02.500 --> 00:04.000 align:start position:10%\n{}",
    ],
)
def test_timestamps_and_cue_settings_are_removed(template):
    assert load_words(template.format("Good morning.", "Come in.")) == load_words("Good morning. Come in.")


@pytest.mark.parametrize("text", ["10:30 is late.\n11:00 is worse.", "We open\n9:00 - 5:30\ndaily."])
def test_times_of_day_are_spoken(text):
    assert " ".join(word.text for word in load_words(text)).split() == text.split()


def test_valid_utf_8_is_not_decoded_as_another_encoding(tmp_path):
    path = tmp_path / "script.txt"
    path.write_text("Good mor\u00adning.", "utf-8")
    assert [word.pronunciations for word in load_words(path=path)] == [
        word.pronunciations for word in load_words("Good morning.")
    ]


def test_undecodable_text_argument_is_rejected():
    with pytest.raises(DubError, match="--text: line 1 has wrongly encoded"):
        load_words(b"caf\xe9".decode("utf-8", "surrogateescape"))
