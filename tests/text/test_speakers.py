"""Speaker labels and turn markers: which speaker each word of a script gets."""

from itertools import groupby

import pytest

from l2s_dub.text.script_sources import load_script
from l2s_dub.text.speaker_labels import normalize_speaker_name

ASS_EVENT = "Dialogue: 0,0:00:0{0}.00,0:00:0{0}.90,Default,{1},0,0,0,,{2}\n"


def list_turns(text):
    """Return (speaker, text) for each run of words with one speaker in the script `text`."""
    runs = groupby(load_script(text, None).words, lambda word: word.speaker)
    return [(speaker, " ".join(word.text for word in words)) for speaker, words in runs]


def build_plain_text(*turns):
    return "\n".join(turns)


def build_vtt(*turns):
    return "WEBVTT\n\n" + "".join(
        f"00:0{index}.000 --> 00:0{index}.900\n{turn}\n\n" for index, turn in enumerate(turns)
    )


@pytest.mark.parametrize(
    ("label", "first_name", "second_name"),
    [
        ("{}:", "ANN", "BOB"),
        ("{}:", "Ann Lee", "Dr. O'Neil-Smith"),
        ("[{}]:", "SPEAKER_00", "SPEAKER_01"),
        ("{}", "SPEAKER_00", "SPEAKER_01"),
        ("[{}]", "Speaker 0", "Speaker 1"),
        ("{} -", "Speaker 1", "Speaker 2"),
        ("{}\n", "Speaker 1", "Speaker 2"),
        ("&gt;&gt; {}:", "ANN", "Bob"),
        ("- {}:", "ANN", "BOB"),
        ("{}: -", "ANN", "BOB"),
        ("<v.loud {}>", "Ann", "Jos\u00e9 Garc\u00eda"),
        ("{}.", "Q", "A"),
        ("**{}:**", "Ann", "Bob"),
        ("__{}__:", "Ann", "Bob"),
        ("{} (V.O.):", "ANN", "MAN #2"),
        ("[00:00:01] {}: (sighs)", "Ann", "Bob"),
        ("00:00:01 {}:", "Ann Lee", "Bob"),
    ],
)
@pytest.mark.parametrize("build_script", [build_plain_text, build_vtt])
def test_label_sets_the_speaker_until_the_next_label(label, first_name, second_name, build_script):
    text = build_script(f"{label.format(first_name)} Hello.", "It is late.", f"{label.format(second_name)} Come in.")
    assert list_turns(text) == [(first_name, "Hello. It is late."), (second_name, "Come in.")]


@pytest.mark.parametrize(
    "text",
    [
        "Ann Lee  0:01\nHello.\n\nBob  0:05\nCome in.",
        "Ann Lee (12:01):\nHello.\n\nBob (12:05): Come in.",
        "[Ann Lee] 10:02:03\nHello.\n\n[Bob] 10:02:09\nCome in.",
        "00;00;00;12 - 00;00;03;05\nAnn Lee\nHello.\n\n00;00;03;12 - 00;00;05;05\nBob\nCome in.",
        "Ann Lee: Hello. Bob: Come in.",
        build_vtt("Ann Lee\nHello.", "Bob\nCome in."),
        build_vtt("<v Ann Lee>Hello.</v> <v Bob>Come in.</v>"),
        ASS_EVENT.format(1, "Ann Lee", "Hello.") + ASS_EVENT.format(2, "Bob", "- Come in."),
    ],
)
def test_headers_and_inline_labels_set_the_speaker(text):
    assert list_turns(text) == [("Ann Lee", "Hello."), ("Bob", "Come in.")]


def test_first_spelling_of_a_name_is_used():
    text = build_vtt("<v Ann  Lee>Hi.", "<v Bob>Yes.", "ANN LEE: No.", "<v annlee>Go.")
    assert list_turns(text) == [("Ann Lee", "Hi."), ("Bob", "Yes."), ("Ann Lee", "No. Go.")]


def test_name_key_ignores_case_spacing_and_unicode_form():
    assert normalize_speaker_name(" JOSE\u0301\u00a0O\u2019Neil") == normalize_speaker_name("Jos\u00e9 O'Neil")
    assert normalize_speaker_name("Speaker 1") != normalize_speaker_name("Speaker 2")


@pytest.mark.parametrize("marker", [">>", "-", "\u2014", "Unknown Speaker:"])
@pytest.mark.parametrize("build_script", [build_plain_text, build_vtt])
def test_turn_without_a_name_has_no_speaker(marker, build_script):
    text = build_script("ANN: Hello.", f"{marker} Come in.", "ANN: Thanks.")
    assert list_turns(text) == [("ANN", "Hello."), (None, "Come in."), ("ANN", "Thanks.")]


@pytest.mark.parametrize("row", ["\u2014 and cold.", "-5 degrees.", "[00:00:09]: Very."])
def test_other_row_prefixes_keep_the_speaker(row):
    assert [speaker for speaker, _ in list_turns(f"ANN: It is late\n{row}")] == ["ANN"]


def test_only_a_change_of_speaker_ends_the_sentence():
    words = load_script("ANN: Well. I was\nANN: going to\nBOB: Stop it\n>> Why\n>> Go.", None).words
    assert [word.text for word in words if word.is_sentence_end] == ["Well.", "to", "it", "Why", "Go."]
